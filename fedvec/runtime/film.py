"""A short record of one district of a trial, for the report's map and its charts of prices and trust."""

from typing import Any

import numpy as np

from fedvec.arrays import Floats
from fedvec.world.observations import Act, Target
from fedvec.world.records import CLOUD_KIND, IDLE_KIND, NOBODY, UAV_KIND, UGV_KIND
from fedvec.world.trade import Deals
from fedvec.world.world import World

FRAMES, VEHICLES, NODES, SALES = 64, 400, 150, 2000


class Film:
    """Follows the vehicles and nodes that start nearest the district's centre, period by period."""

    def __init__(self, world: World) -> None:
        self._world, nodes, layout = world, world.nodes, world.layout
        own = np.flatnonzero(layout.links.district == world.district)
        own = own[~np.isin(nodes["kind"][own], (CLOUD_KIND, IDLE_KIND))]
        centre = layout.homes[own].mean(axis=0)
        self._nodes = np.sort(own[np.linalg.norm(layout.homes[own] - centre, axis=1).argsort()[:NODES]])
        cars = world.vehicles[world.ids]
        away_m = np.hypot(cars["x"] - centre[0], cars["y"] - centre[1]) + 1e9 * (cars["present"] == 0)
        self._cars = np.sort(world.ids[away_m.argsort()[:VEHICLES]])
        self._uavs, self._ugvs = (own[nodes["kind"][own] == kind] for kind in (UAV_KIND, UGV_KIND))
        self._frames: list[dict[str, Any]] = []
        self._sales: list[list[float]] = []

    def shoot(self, actions: Floats) -> None:
        world = self._world
        if world.slot % world.config.market.period_slots or len(self._frames) == FRAMES:
            return
        cars, nodes, tasks = world.vehicles[self._cars], world.nodes[self._nodes], world.new_tasks
        here = (cars["present"] > 0) & np.isin(self._cars, world.ids)
        links = []
        if len(tasks):
            target = actions[:, Act.TARGET].astype(int)
            ends = tasks["servers"][np.arange(len(tasks)), np.where(target == Target.CLOUD, 1, target) - 1]
            shown = (target > 0) & np.isin(tasks["vehicle"], self._cars) & np.isin(ends, self._nodes)
            links = _segments(world.vehicles[tasks["vehicle"][shown]], world.nodes[ends[shown]])
        frame = {"time_s": round(world.now_s, 3), "vehicles": _places(cars[here]), "nodes": _places(nodes)}
        self._frames.append(frame | {"links": links, "groups": []})

    def note(self, deals: Deals) -> None:
        world, (_, offers, requests) = self._world, self._world.market.orders
        sold = np.flatnonzero(deals.sales["units"])[: max(SALES - len(self._sales), 0)]
        paid = deals.sales["payment"][sold] / deals.sales["units"][sold]
        self._sales += (
            np.column_stack([np.full(len(sold), world.now_s), offers["price"][sold], paid]).round(3).tolist()
        )
        uav, part = np.nonzero(deals.groups["places"] != NOBODY)
        ugvs = self._ugvs[requests["choices"][uav, deals.groups["places"][uav, part]]]
        shown = np.isin(self._uavs[uav], self._nodes) & np.isin(ugvs, self._nodes)
        if self._frames and self._frames[-1]["time_s"] > world.now_s - world.config.period_s:
            self._frames[-1]["groups"] = _segments(
                world.nodes[self._uavs[uav][shown]], world.nodes[ugvs[shown]]
            )

    def reel(self) -> dict[str, Any]:
        nodes = self._world.nodes[self._nodes]
        traits = {"kinds": nodes["kind"].tolist(), "natures": nodes["nature"].tolist()}
        return traits | {
            "trust": nodes["trust"].round(3).tolist(),
            "frames": self._frames,
            "sales": self._sales,
        }


def _places(bodies: Any) -> list[list[int]]:
    return np.column_stack([bodies["x"], bodies["y"]]).round().astype(int).tolist()


def _segments(starts: Any, ends: Any) -> list[list[int]]:
    return [one + other for one, other in zip(_places(starts), _places(ends), strict=True)]
