"""One district of the world, stepped a slot at a time."""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from fedvec.arrays import Floats, Ints, Records
from fedvec.config import Config, Kind
from fedvec.world import mesh, parcels, serving, tasks
from fedvec.world.actions import checked
from fedvec.world.association import associate
from fedvec.world.cells import make_cells
from fedvec.world.draws import Purpose, uniforms
from fedvec.world.layout import Layout
from fedvec.world.marketplace import Marketplace
from fedvec.world.mix import own_mix
from fedvec.world.nodes import build_nodes, close_slot, follow_idle
from fedvec.world.observations import features
from fedvec.world.outcomes import Books, count_ended
from fedvec.world.paths import PATHS
from fedvec.world.records import ENDING, NOBODY, RECEIPT, REWARD, TALLY, UPLOAD, VEHICLE, Table, blank_rows
from fedvec.world.settings import settings
from fedvec.world.submission import submit
from fedvec.world.trade import Deals, Orders
from fedvec.world.uplink import transmit


class Seen(NamedTuple):
    agents: Ints
    obs: Floats


class Router(NamedTuple):
    """`weigh(links, slot)` sets each link's weight. `rank(packets, now_s)` is lowest for the first to go."""

    weigh: Callable[[Records, int], None]
    rank: Callable[[Records, float], Floats] | None = None


def first_vehicles(config: Config, layout: Layout, seed: int, held_out: bool = False) -> Records:
    """Every vehicle as it is in slot 0."""
    vehicles = blank_rows(layout.counts["vehicle"], VEHICLE)
    vehicles["id"] = np.arange(len(vehicles))
    speed = uniforms(seed, Purpose.HARDWARE, vehicles["id"], 0, 1)[:, 0]
    vehicles["hz"] = np.interp(speed, (0, 1), config.compute.vehicle_hz)
    vehicles["idle"][layout.idle] = len(layout.homes) + np.arange(len(layout.idle))
    layout.traffic.start(settings(config, seed), vehicles, held_out)
    vehicles["rsu"] = layout.rsu_tree.query(np.column_stack([vehicles["x"], vehicles["y"]]))[1]
    return vehicles


class World:
    """A slot is `observe`, then `step`, then `emigrate` and `immigrate` if there are other districts.

    In the first slot of a market period `step` returns orders, whose deals go to `settle` before the next
    slot. Arrays span the whole map, so that numbers mean the same in every district, but only this
    district's rows are alive. Without a `router`, a vehicle carries its packets until it is in range.
    """

    def __init__(
        self, config: Config, layout: Layout, seed: int, district: int = 0, held_out: bool = False
    ) -> None:
        self.config, self.layout, self.district, self.held_out = config, layout, district, held_out
        self.seed, self.s = seed, settings(config, seed)
        self.slot = 0
        self.router: Router | None = None
        self.blur: Callable[[Floats, int], Floats] | None = None
        """Turns true positions [n, 2] in a slot into those that vehicles report, and are advised by."""
        self.vehicles = first_vehicles(config, layout, seed, held_out)
        self.ids = np.flatnonzero(layout.links.district[self.vehicles["rsu"]] == district)
        self.nodes = build_nodes(config, layout, seed)
        self.free_s = np.zeros(self.nodes["cores"].sum())
        self.mesh = mesh.Mesh(np.zeros(0, mesh.LINK), np.zeros(len(self.vehicles), mesh.SPAN))
        self.uploads, self.packets, self.training = Table(UPLOAD), Table(UPLOAD), Table(UPLOAD)
        self.endings, self.receipts = Table(ENDING), Table(RECEIPT)
        self.rewards, self.parcels = Table(REWARD), Table(parcels.PARCEL)
        self.tally = np.zeros(1, TALLY)
        self.ended: list[Records] | None = None
        """Set it to a list, and it gets every task that ends."""

        own = np.append(layout.links.district == district, np.ones(len(layout.idle), bool))
        self._own_nodes, self._own_cores = np.flatnonzero(own), np.repeat(own, self.nodes["cores"])
        self._idle = np.arange(len(layout.homes), len(self.nodes))
        self.market = Marketplace(config, layout, self.s, self.nodes, own)
        self._slot_s, self._period_slots = config.time.slot_s, config.market.period_slots
        self._tasks, self._arrivals = Table(tasks.TASK), Table(serving.ARRIVAL)
        self._width, self._mix = features(config, "vehicle"), own_mix(config, seed)
        self._wide, self._updates_on_air, self._tallied = config.wide_offloading, 0, 0
        self._peers = make_cells(len(self.nodes), len(self._idle))
        self._neighbours = make_cells(len(self.vehicles), len(self.vehicles))
        self._bounds = np.zeros(len(layout.links.co_channel) + 1, np.int64)
        self._paths, self._delays_s = np.zeros(2, PATHS), np.zeros(0)
        self._leaving = associate(self.vehicles, self.ids, self.nodes, layout.links, district)
        self._close_nodes()

    @property
    def in_flight(self) -> int:
        uploads = self.uploads.live
        on_air = np.count_nonzero((uploads["server"] != NOBODY) & (uploads["follows"] == 0))
        return int(
            on_air + len(self.packets) + len(self.endings) + self.market.orders.requests["wanted"].sum()
        )

    @property
    def new_tasks(self) -> Records:
        """Those that `observe` has shown and `step` not yet carried out."""
        return self._tasks.live

    @property
    def now_s(self) -> float:
        return self.slot * self._slot_s

    def observe(self, new_tasks: bool = True) -> dict[Kind, Seen]:
        """The agents that decide in this slot, by kind. Without new tasks nobody does, and queues drain."""
        s, vehicles, nodes, slot = self.s, self.vehicles, self.nodes, self.slot
        period_starts = slot % self._period_slots == 0
        if len(self._idle):
            follow_idle(vehicles, self.ids, nodes, self._idle)
        if period_starts and self.router:
            self._greet(self.router)
        rows, size = self._tasks.rows, self._tasks.size
        if len(rows) < len(self.ids):
            rows, size = self._tasks.with_room(len(self.ids))
        size[0] = count = new_tasks and tasks.create_tasks(s, vehicles, self.ids, slot, rows)
        if not new_tasks:
            return {}
        born = rows[:count]
        if self._mix:
            self._mix(born, slot)
        if self.blur:
            vehicles, ids = vehicles.copy(), born["vehicle"]
            true_m = np.column_stack([vehicles["x"][ids], vehicles["y"][ids]])
            vehicles["x"][ids], vehicles["y"][ids] = self.blur(true_m, slot).T
        obs = np.zeros((len(born), self._width), np.float32)
        tasks.observe(s, vehicles, nodes, self.layout.links, born, self.now_s, self._paths, obs)
        if self._wide:
            tasks.observe_more(
                s, vehicles, nodes, self._idle, self._peers, born, self.now_s, self._paths, obs
            )
        if len(self.mesh.links):
            mesh.show_routes(s, vehicles, nodes, self.mesh, born, obs)
        seen: dict[Kind, Seen] = {"vehicle": Seen(born["vehicle"], obs)}
        if period_starts:
            seen |= {kind: Seen(*view) for kind, view in self.market.observe(slot).items()}
        return seen

    def step(self, actions: Mapping[Kind, Floats]) -> Orders | None:
        """Carry out an action, float32, for each row of `observe`, and let the slot pass."""
        s, vehicles, nodes, links, slot = self.s, self.vehicles, self.nodes, self.layout.links, self.slot
        born = self._tasks.live
        choices = checked(self.config, "vehicle", actions["vehicle"], len(born)) if len(born) else None
        orders = self.market.order(actions, self.tally) if "rsu" in actions else None
        training = self.training.size.item()
        room = 2 * len(born) + self.packets.size.item() + training
        books, uploads = self._books(room + self.uploads.size.item()), self.uploads.with_room(room)
        if choices is not None:
            submit(
                s, vehicles, nodes, born, choices, slot, *uploads, *self.packets.with_room(len(born)), books
            )
            self._tasks.size[0] = 0
        if self.packets.size.item():
            self._forward(books)
        if training:
            end_s = (slot + 1) * self._slot_s
            parcels.release(vehicles, *self.training.with_room(0), end_s, *uploads)
            self._updates_on_air = 1
        on_air = self.uploads.live
        transmit(s, vehicles, nodes, links.co_channel, on_air, slot, self._paths)
        if self._updates_on_air:
            self._updates_on_air = parcels.collect(on_air, *self.parcels.with_room(len(on_air)))
        arrivals = self._arrivals.with_room(2 * len(on_air))[0]
        arrivals = arrivals[: serving.sort_arrivals(on_air, self._bounds, arrivals)]
        serving.deliver(s, vehicles, nodes, self.free_s, *uploads, arrivals, slot, books)

        self.slot += 1
        if self.ended is not None:
            self.ended.append(self.endings.live[self.endings.live["end_s"] <= self.now_s])
        if len(self._delays_s) < len(books.endings):
            self._delays_s = np.empty(len(books.endings))
        count_ended(books.endings, books.ended, self.tally, self.now_s, self._delays_s)
        self._close_nodes()
        self.layout.traffic.move(s, vehicles, self.ids, self.slot, self.held_out)
        self._leaving = associate(vehicles, self.ids, nodes, links, self.district)
        return orders

    def settle(self, deals: Deals) -> None:
        self.market.settle(deals, self.free_s, self.slot - 1, self._books(self.market.room))

    def send_updates(self, errand: parcels.Errand) -> None:
        """What becomes of them goes to `parcels`."""
        senders = np.intersect1d(errand.vehicles, self.ids, assume_unique=True)
        self.training.extend(parcels.start_training(self.s, self.vehicles, senders, errand, self.now_s))

    def prospects(self) -> Records:
        """The vehicles that are under way, as their edge nodes see them."""
        ids = self.ids[self.vehicles["present"][self.ids] > 0]
        seen = np.zeros(len(ids), parcels.PROSPECT)
        parcels.survey(self.s, self.vehicles, ids, self.nodes, self.now_s, seen)
        return seen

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
            self.mesh.spans["radio_free_s"][leavers] = 0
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
        self.market.close(tally)
        tally["seconds"] = (self.district == 0) * (self.slot - self._tallied) * self._slot_s
        self._tallied = self.slot
        return tally

    def state(self) -> dict[str, Records]:
        """All that a world of the same seed needs to go on from here, between two market periods."""
        return {
            "slot": np.array([self.slot]),
            "vehicles": self.vehicles[self.ids],
            "nodes": self.nodes[self._own_nodes],
            "free_s": self.free_s[self._own_cores],
            "links": self.mesh.links.copy(),
            "radio_free_s": self.mesh.spans["radio_free_s"][self.ids],
            "pasts": self.market.pasts.copy(),
            **{name: table.live.copy() for name, table in self._tables.items()},
        }

    def restore(self, state: Mapping[str, Records]) -> None:
        self.slot = self._tallied = int(state["slot"][0])
        self.ids = state["vehicles"]["id"].astype(np.int64)
        self.vehicles[self.ids] = state["vehicles"]
        self.nodes[self._own_nodes], self.free_s[self._own_cores] = state["nodes"], state["free_s"]
        self.market.pasts[:], self.mesh.spans["radio_free_s"][self.ids] = (
            state["pasts"],
            state["radio_free_s"],
        )
        links = np.zeros(len(state["links"]), mesh.LINK)
        links[:] = state["links"]
        mesh.index_links(self.mesh.links, links, self.mesh.spans)
        self.mesh, self._updates_on_air = self.mesh._replace(links=links), 1
        for name, table in self._tables.items():
            table.take()
            table.extend(state[name])

    @property
    def _tables(self) -> dict[str, Table]:
        return {
            name: getattr(self, name) for name in ("uploads", "packets", "training", "endings", "receipts")
        }

    def _books(self, room: int) -> Books:
        tables = self.endings.with_room(room) + self.receipts.with_room(room) + self.rewards.with_room(room)
        return Books(*tables, self.tally)

    def _close_nodes(self) -> None:
        receipts = self.receipts
        close_slot(self.s, self.nodes, self._own_nodes, self.free_s, receipts.rows, receipts.size, self.slot)

    def _greet(self, router: Router) -> None:
        links = mesh.exchange_hellos(
            self.s, self.vehicles, self.ids, self.nodes, self._neighbours, *self.mesh
        )
        self.mesh = self.mesh._replace(links=links)
        if len(links):
            router.weigh(links, self.slot)
            if self.config.tasks.kind == "data":
                mesh.mark_sound(self.s, self.mesh)

    def _forward(self, books: Books) -> None:
        if self.router and self.router.rank:
            waiting = self.packets.live
            waiting[:] = waiting[self.router.rank(waiting, self.now_s).argsort(kind="stable")]
        packets, uploads, districts = (
            self.packets.with_room(0),
            self.uploads.with_room(0),
            self.layout.links.district,
        )
        mesh.forward(
            self.s, self.vehicles, self.nodes, districts, self.mesh, *packets, self.slot, *uploads, books
        )
