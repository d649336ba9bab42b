"""What stays put whatever the seed: the traffic's map, the nodes' homes and the districts."""

import math
from typing import NamedTuple

import numpy as np
from scipy.spatial import Delaunay, KDTree

from fedvec.arrays import Floats, Ints
from fedvec.config import Config, Kind
from fedvec.errors import InputError
from fedvec.world.movement import DEFAULT_VEHICLES, Grid, Highway, Replay, Traffic
from fedvec.world.records import CO_CHANNEL, NOBODY

UAVS_IN_VIEW = 3
EAVESDROPPERS_IN_VIEW = 6
MOST = {"vehicles": 100_000_000, "rsus": 1_000_000, "uavs": 1_000_000, "ugvs": 1_000_000}
"""Vehicles and cores are numbered in 32 bits."""


class Links(NamedTuple):
    """Who is near whom, by node number. Rows are padded with NOBODY, and only `adjacent` crosses a border."""

    district: Ints  # [nodes]
    first_adjacent: Ints  # [rsus + 1], into `adjacent`
    adjacent: Ints  # the RSUs whose Voronoi cells touch
    co_channel: Ints  # [nodes that receive uploads, CO_CHANNEL]
    uavs: Ints  # [rsus, UAVS_IN_VIEW]
    ugvs: Ints  # [uavs, groups.view]


class Layout:
    """Nodes are numbered RSUs first, then UAVs, UGVs, each RSU's share of the cloud, and the idle vehicles.

    A district is a set of RSUs, and all the ground that is nearer to them than to any other.
    """

    def __init__(self, config: Config, traffic: Traffic, sites: Floats | None = None) -> None:
        fleet = config.fleet
        rsus = traffic.spread(fleet.scaled(fleet.rsus)) if sites is None else sites
        if config.districts > len(rsus):
            raise InputError(f"districts={config.districts}: each needs an RSU, and there are {len(rsus)}")
        # A few centimetres of play leave no two RSUs in one place and no three in a line.
        rsus = rsus + np.random.default_rng(0).uniform(-0.05, 0.05, rsus.shape)
        uavs, ugvs = traffic.spread(fleet.scaled(fleet.uavs)), traffic.spread(fleet.scaled(fleet.ugvs))

        self.traffic, self.districts = traffic, config.districts
        self.counts: dict[Kind, int] = {
            "vehicle": traffic.vehicles,
            "rsu": len(rsus),
            "uav": len(uavs),
            "ugv": len(ugvs),
        }
        self.first_node: dict[Kind, int] = {"rsu": 0, "uav": len(rsus), "ugv": len(rsus) + len(uavs)}
        self.homes = np.concatenate([rsus, uavs, ugvs, rsus])
        self.rsu_tree = KDTree(rsus)
        self.home_rsu = self.rsu_tree.query(self.homes)[1]
        self.idle = np.flatnonzero(
            np.diff(np.floor(np.arange(traffic.vehicles + 1) * fleet.idle_share + 1e-9))
        )
        self.links = self._link(_bisect(rsus, config.districts)[self.home_rsu], config)
        self.eavesdroppers = self._eavesdroppers(
            uavs, math.ceil(len(ugvs) * config.groups.eavesdropper_share)
        )

    def nodes(self, kind: Kind) -> Ints:
        return self.first_node[kind] + np.arange(self.counts[kind])

    def neighbours(self, district: int) -> list[int]:
        """The districts that share a border with this one."""
        links = self.links
        origins = np.repeat(links.district[self.nodes("rsu")], np.diff(links.first_adjacent))
        return sorted(set(links.district[links.adjacent[origins == district]].tolist()) - {district})

    def _eavesdroppers(self, uavs: Floats, count: int) -> Floats:
        """Those nearest each UAV's home, padded with ones far away. [uavs, EAVESDROPPERS_IN_VIEW, 2]."""
        places = np.random.default_rng(1).random((count, 2)) * self.traffic.extent_m
        places = np.concatenate([places, np.full((EAVESDROPPERS_IN_VIEW, 2), 1e15)])
        return places[KDTree(places).query(uavs, EAVESDROPPERS_IN_VIEW)[1]]

    def _link(self, district: Ints, config: Config) -> Links:
        channels = config.radio.channels
        rsus, uavs, ugvs = self.nodes("rsu"), self.nodes("uav"), self.nodes("ugv")
        if len(rsus) > 3:
            first_adjacent, adjacent = Delaunay(self.homes[rsus]).vertex_neighbor_vertices
        else:
            first_adjacent, adjacent = np.arange(len(rsus) + 1) * len(rsus), np.tile(rsus, len(rsus))
        co_channel = []
        for kin in rsus, uavs:
            band = district * channels
            band[kin] += _colour(self.homes[kin], channels)
            near = self._nearest(kin, kin, CO_CHANNEL + 1, band)
            others_first = (near == kin[:, None]).argsort(axis=1, kind="stable")  # two UAVs can share a home
            co_channel.append(np.take_along_axis(near, others_first[:, :CO_CHANNEL], axis=1))
        if len(self.idle):  # V2V links have a band of their own
            co_channel.append(np.full((len(ugvs) + len(rsus) + len(self.idle), CO_CHANNEL), NOBODY))
        tables = (
            *(district, first_adjacent, adjacent, np.concatenate(co_channel)),
            self._nearest(rsus, uavs, UAVS_IN_VIEW, district),
            self._nearest(uavs, ugvs, config.groups.view, district),
        )
        return Links(*(np.ascontiguousarray(table, np.int32) for table in tables))

    def _nearest(self, seekers: Ints, sought: Ints, count: int, group: Ints) -> Ints:
        """For each seeker, the nearest `count` of `sought` in its own group."""
        found = np.full((len(seekers), count), NOBODY)
        for label in np.unique(group[sought]):
            rows, members = group[seekers] == label, sought[group[sought] == label]
            ranks = KDTree(self.homes[members]).query(self.homes[seekers[rows]], range(1, count + 1))[1]
            found[rows] = np.append(members, NOBODY)[ranks]
        return found


def build_layout(config: Config) -> Layout:
    """Read the user's trace and sites, if any, and lay the nodes out."""
    _check_fleet(config)
    traffic: Traffic
    frame, sites = None, None
    if config.mobility.trace:
        from fedvec.io.traces import read_trace

        trace = read_trace(config.mobility.trace, config.mobility.coordinates, config.mobility.columns)
        traffic, frame = Replay(config, trace), trace.frame
    if config.sites:
        from fedvec.io.sites import read_sites

        sites = read_sites(config.sites, frame).astype(float)
    if not config.mobility.trace:
        on_grid = config.mobility.map == "grid"
        traffic = Grid(config, 0 if sites is None else sites.max()) if on_grid else Highway(config)
    if sites is not None:
        outside_m = np.linalg.norm(sites - np.clip(sites, 0, traffic.extent_m), axis=1).min()
        if outside_m > config.radio.range_m:
            raise InputError(
                f"{config.sites}: the nearest site is {outside_m / 1000:,.1f} km from the traffic's map"
            )
    return Layout(config, traffic, sites)


def _check_fleet(config: Config) -> None:
    fleet = config.fleet
    counts = fleet.model_dump() | {
        "vehicles": 0 if config.mobility.trace else fleet.vehicles or DEFAULT_VEHICLES
    }
    for name, most in MOST.items():
        if counts[name] > most / fleet.scale:
            raise InputError(f"fleet.{name} times fleet.scale is above the limit of {most:,}")


def _bisect(places: Floats, parts: int) -> Ints:
    """Cut the places across their longer side, again and again, into `parts` of nearly equal number."""
    labels = np.zeros(len(places), int)
    if parts > 1:
        order = places[:, np.ptp(places, axis=0).argmax()].argsort()
        half = parts // 2
        low, high = np.split(order, [len(places) * half // parts])
        labels[low], labels[high] = _bisect(places[low], half), half + _bisect(places[high], parts - half)
    return labels


def _colour(places: Floats, channels: int) -> Ints:
    """Give each node in turn the channel whose nearest user is farthest away."""
    colours = np.full(len(places) + 1, NOBODY)
    if len(places):
        for node, near in enumerate(KDTree(places).query(places, min(4 * channels, 64))[1]):
            taken = list(dict.fromkeys(colour for colour in colours[near].tolist() if colour != NOBODY))
            colours[node] = next(
                (colour for colour in range(channels) if colour not in taken), taken[-1] if taken else 0
            )
    return colours[:-1]
