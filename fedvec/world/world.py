"""One district of the world, stepped a slot at a time."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from fedvec.arrays import Floats, Ints, Records
from fedvec.config import KINDS, Config, Kind
from fedvec.world import offloading, trade
from fedvec.world.actions import checked
from fedvec.world.draws import Purpose, uniforms
from fedvec.world.layout import Layout
from fedvec.world.nodes import build_nodes, close_slot
from fedvec.world.observations import FEATURES
from fedvec.world.outcomes import Books, count_ended
from fedvec.world.paths import PATHS
from fedvec.world.records import ENDING, RECEIPT, REWARD, TALLY, UPLOAD, VEHICLE, Table
from fedvec.world.settings import settings
from fedvec.world.trade import Deals, Orders


class Seen(NamedTuple):
    agents: Ints
    obs: Floats


def first_vehicles(config: Config, layout: Layout, seed: int, held_out: bool = False) -> Records:
    """Every vehicle as it is in slot 0."""
    vehicles = np.zeros(layout.counts["vehicle"], VEHICLE)
    vehicles["id"] = np.arange(len(vehicles))
    speed = uniforms(seed, Purpose.HARDWARE, vehicles["id"], 0, 1)[:, 0]
    vehicles["hz"] = np.interp(speed, (0, 1), config.compute.vehicle_hz)
    layout.traffic.start(settings(config, seed), vehicles, held_out)
    vehicles["rsu"] = layout.rsu_tree.query(np.column_stack([vehicles["x"], vehicles["y"]]))[1]
    return vehicles


class World:
    """A slot is `observe`, then `step`, then `emigrate` and `immigrate` if there are other districts.

    In the first slot of a market period `step` returns orders, whose deals go to `settle` before the next
    slot. Arrays span the whole map, so that numbers mean the same in every district, but only this
    district's rows are alive.
    """

    def __init__(
        self, config: Config, layout: Layout, seed: int, district: int = 0, held_out: bool = False
    ) -> None:
        self.config, self.layout, self.district, self.held_out = config, layout, district, held_out
        self.seed, self.s = seed, settings(config, seed)
        self.slot = 0
        self.vehicles = first_vehicles(config, layout, seed, held_out)
        self.ids = np.flatnonzero(layout.links.district[self.vehicles["rsu"]] == district)
        self.nodes = build_nodes(config, layout, seed)
        self.free_s = np.zeros(self.nodes["cores"].sum())
        self.uploads, self.endings = Table(UPLOAD), Table(ENDING)
        self.receipts, self.rewards = Table(RECEIPT), Table(REWARD)
        self.tally = np.zeros(1, TALLY)

        own = layout.links.district == district
        self._own_nodes, self._own_cores = np.flatnonzero(own), np.repeat(own, self.nodes["cores"])
        self._kin = {kind: layout.nodes(kind)[own[layout.nodes(kind)]] for kind in KINDS[1:]}
        self._row_of = np.zeros(len(own), np.int32)
        for kin in self._kin.values():
            self._row_of[kin] = np.arange(len(kin))
        self._orders = Orders(
            np.zeros(len(self._kin["rsu"]), trade.DEMAND),
            np.zeros(len(self._kin["ugv"]), trade.OFFER),
            np.zeros(len(self._kin["uav"]), trade.REQUEST),
        )
        self._tasks, self._arrivals = Table(offloading.TASK), Table(offloading.ARRIVAL)
        self._bounds = np.zeros(len(layout.links.co_channel) + 1, np.int64)
        self._paths = np.zeros(2, PATHS)
        self._leaving = offloading.associate(self.vehicles, self.ids, self.nodes, layout.links, district)
        self._close_nodes()

    @property
    def in_flight(self) -> int:
        asked = self._orders.requests["wanted"].sum()
        return len(self.uploads) + len(self.endings) + int(asked)

    def observe(self, new_tasks: bool = True) -> dict[Kind, Seen]:
        """The agents that decide in this slot, by kind. Without new tasks nobody does, and queues drain."""
        s, nodes, links, slot = self.s, self.nodes, self.layout.links, self.slot
        rows, size = self._tasks.with_room(len(self.ids) - len(self._tasks))
        size[0] = new_tasks and offloading.create_tasks(s, self.vehicles, self.ids, slot, rows)
        if not new_tasks:
            return {}
        tasks = self._tasks.live
        seen: dict[Kind, Seen] = {"vehicle": _blank("vehicle", tasks["vehicle"])}
        offloading.observe(
            s, self.vehicles, nodes, links, tasks, self._now_s, self._paths, seen["vehicle"].obs
        )
        if slot % self.config.market.period_slots == 0:
            seen |= {
                kind: _blank(kind, kin - self.layout.first_node[kind]) for kind, kin in self._kin.items()
            }
            trade.observe_rsus(s, nodes, self._kin["rsu"], links, seen["rsu"].obs)
            trade.observe_uavs(
                s, nodes, self._kin["uav"], links.ugvs, slot, self._orders.requests, seen["uav"].obs
            )
            trade.observe_ugvs(nodes, self._kin["ugv"], seen["ugv"].obs)
        return seen

    def step(self, actions: Mapping[Kind, Floats]) -> Orders | None:
        """Carry out an action, float32, for each row of `observe`, and let the slot pass."""
        s, vehicles, nodes, links, slot = self.s, self.vehicles, self.nodes, self.layout.links, self.slot
        tasks = self._tasks.live
        choices = checked("vehicle", actions["vehicle"], len(tasks)) if len(tasks) else None
        orders = self._order(actions) if "rsu" in actions else None
        books = self._books(len(tasks) + len(self.uploads))
        uploads = self.uploads.with_room(len(tasks))
        if choices is not None:
            offloading.submit(s, vehicles, nodes, tasks, choices, slot, *uploads, books)
            self._tasks.size[0] = 0
        offloading.transmit(s, vehicles, nodes, links.co_channel, self.uploads.live, slot, self._paths)
        arrivals = self._arrivals.with_room(len(self.uploads))[0]
        arrivals = arrivals[: offloading.sort_arrivals(self.uploads.live, self._bounds, arrivals)]
        offloading.deliver(s, vehicles, nodes, links, self.free_s, *uploads, arrivals, slot, books)

        self.slot += 1
        count_ended(s, books.endings, books.ended, self.tally, self._now_s)
        self._close_nodes()
        self.layout.traffic.move(s, vehicles, self.ids, self.slot, self.held_out)
        self._leaving = offloading.associate(vehicles, self.ids, nodes, links, self.district)
        return orders

    def settle(self, deals: Deals) -> None:
        s, nodes, slot = self.s, self.nodes, self.slot - 1
        rsus, uavs, ugvs = self._kin.values()
        books = self._books(len(rsus) + trade.SUBTASKS * len(uavs) + len(ugvs))
        trade.lease(s, nodes, rsus, ugvs, self._orders.offers, deals.purchases, deals.sales, slot, books)
        trade.run_groups(s, nodes, self.free_s, uavs, ugvs, self._orders.requests, deals.groups, slot, books)
        self._orders.requests["wanted"] = 0

    def emigrate(self) -> Iterator[tuple[int, Records, Records]]:
        """Give up the vehicles that crossed a border: (district, its new vehicles, their tasks on board).

        A task at a server stays there, and its result follows the vehicle.
        """
        if not self._leaving:
            return
        bound = self.layout.links.district[self.vehicles["rsu"][self.ids]]
        for district in np.unique(bound[bound != self.district]).tolist():
            leavers, endings = self.ids[bound == district], self.endings.take()
            going = np.isin(endings["on_board"], leavers)
            self.endings.extend(endings[~going])
            yield district, self.vehicles[leavers], endings[going]
        self.tally["handovers"] += self._leaving
        self.ids, self._leaving = self.ids[bound == self.district], 0

    def immigrate(self, vehicles: Records, endings: Records) -> None:
        if len(vehicles):
            self.vehicles[vehicles["id"]] = vehicles
            ids = np.sort(vehicles["id"])
            self.ids = np.insert(self.ids, self.ids.searchsorted(ids), ids)
            self.endings.extend(endings)

    def take_tally(self) -> Records:
        tally, self.tally = self.tally, np.zeros(1, TALLY)
        return tally

    def state(self) -> dict[str, Records]:
        """All that a world of the same seed needs to go on from here, between two market periods."""
        return {
            "slot": np.array([self.slot]),
            "vehicles": self.vehicles[self.ids],
            "nodes": self.nodes[self._own_nodes],
            "free_s": self.free_s[self._own_cores],
            **{name: table.live.copy() for name, table in self._tables.items()},
        }

    def restore(self, state: Mapping[str, Records]) -> None:
        self.slot = int(state["slot"][0])
        self.ids = state["vehicles"]["id"].astype(np.int64)
        self.vehicles[self.ids] = state["vehicles"]
        self.nodes[self._own_nodes], self.free_s[self._own_cores] = state["nodes"], state["free_s"]
        for name, table in self._tables.items():
            table.take()
            table.extend(state[name])

    @property
    def _now_s(self) -> float:
        return self.slot * self.config.time.slot_s

    @property
    def _tables(self) -> dict[str, Table]:
        return {"uploads": self.uploads, "endings": self.endings, "receipts": self.receipts}

    def _books(self, room: int) -> Books:
        tables = self.endings.with_room(room), self.receipts.with_room(room), self.rewards.with_room(room)
        return Books(*tables[0], *tables[1], *tables[2], self.tally)

    def _close_nodes(self) -> None:
        receipts = self.receipts
        close_slot(
            self.s, self.nodes, self._own_nodes, self.free_s, receipts.rows, receipts.size, self._now_s
        )

    def _order(self, actions: Mapping[Kind, Floats]) -> Orders:
        demands, offers, requests = self._orders
        _, uavs, ugvs = self._kin.values()
        actions = {kind: checked(kind, actions[kind], len(kin)) for kind, kin in self._kin.items()}
        demands["units"] = actions["rsu"][:, 0]
        trade.make_offers(self.s, self.nodes, ugvs, self._row_of, actions["ugv"], offers)
        trade.make_requests(
            self.s, self.nodes, uavs, self.layout.links.ugvs, self._row_of, actions["uav"], requests
        )
        if self.config.methods.matching != "off":
            requests["wanted"] = 1
            self.tally["created"] += len(requests)
        return self._orders


def _blank(kind: Kind, agents: Ints) -> Seen:
    return Seen(agents, np.zeros((len(agents), FEATURES[kind]), np.float32))
