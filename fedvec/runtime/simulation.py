"""A round of federated training, and a trial of a line-up, on any crew."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np
from flwr.app import Message

from fedvec.arrays import Floats, Ints, Records
from fedvec.config import Config, Kind
from fedvec.errors import RunError
from fedvec.federation.edge import Updates
from fedvec.federation.server import Server
from fedvec.methods.lineup import Lineup, own_lineup
from fedvec.privacy.ledger import Ledger
from fedvec.runtime.budget import Budget
from fedvec.runtime.crew import Crew, Lost, Usage
from fedvec.runtime.district import Played, listeners
from fedvec.runtime.letters import Stage
from fedvec.runtime.roster import Role, by_owner
from fedvec.world.layout import Layout
from fedvec.world.movement import Replay

Result = TypeVar("Result")


@dataclass(frozen=True)
class Progress:
    """All that the next round depends on. Models and ledgers only ever change together."""

    round: int
    worlds: Sequence[Mapping[str, Records]]
    servers: Mapping[Kind, Mapping[str, Floats]]
    ledgers: Mapping[Kind, Ledger]

    @property
    def weights(self) -> dict[Kind, Floats]:
        return {kind: state["weights"] for kind, state in self.servers.items()}


class Outcome(NamedTuple):
    """What happened in a stage: each district's tally, and how many decisions were made."""

    tallies: Records
    decisions: int


class Simulation:
    """Work that loses an actor is done again from the last finished round. `recovered` hears of it."""

    def __init__(
        self,
        config: Config,
        layout: Layout,
        crew: Crew,
        budgets: Mapping[Kind, Budget],
        recovered: Callable[[str], None] = print,
    ) -> None:
        self._config, self._layout, self._crew, self._roster = config, layout, crew, crew.roster
        self._budgets, self._recovered = budgets, recovered
        self._served = {kind: _agents_served(layout, kind) for kind in self._roster.learners}
        self._faults = list(config.faults)
        self._in_place: Progress | None = None

    def start(self, weights: Mapping[Kind, Floats]) -> Progress:
        worlds = self._persist(
            lambda: self._crew.call("restore", dict.fromkeys(self._roster.districts, (None,)))
        )
        servers = {kind: self._server(kind, weights[kind], {}).state() for kind in self._roster.learners}
        ledgers = {kind: Ledger(budget.delta) for kind, budget in self._budgets.items()}
        return Progress(0, list(worlds.values()), servers, ledgers)

    def train(self, progress: Progress, greedy: Lineup) -> tuple[Progress, Outcome]:
        """The next round."""
        return self._persist(
            partial(self._round, progress, own_lineup(self._config, greedy, progress.weights))
        )

    def trial(self, lineup: Lineup, seed: int, slots: int, held_out: bool) -> Outcome:
        """A new world, in which nobody learns."""
        return self._persist(lambda: _outcome(self._play(Stage(seed, range(slots), lineup, None, held_out))))

    def usage(self) -> Usage:
        return self._persist(self._crew.usage)

    def _round(self, before: Progress, lineup: Lineup) -> tuple[Progress, Outcome]:
        config, roster, number = self._config, self._roster, before.round
        if before is not self._in_place:
            self._crew.call("restore", {district: (state,) for district, state in enumerate(before.worlds)})
        self._in_place = None

        # Agents act and collect trips.
        slots = range(number * config.time.round_slots, (number + 1) * config.time.round_slots)
        hosts = roster.hosts(self._layout.links.district[self._edges("vehicle", before.worlds)])
        played = self._play(Stage(config.seed, slots, lineup, hosts), kill=self._due_faults(number + 1))
        worlds = [district.state for district in played]

        # Each trains locally, under DP-SGD.
        jobs = {
            kind: (number, self._rate(kind, number), self._edges(kind, worlds)) for kind in roster.learners
        }
        updates = self._crew.call(
            "train", {host: jobs[kind] for kind in jobs for host in roster.cohorts[kind]}
        )

        # Each edge node averages the updates of its agents, and Flower aggregates across the edge nodes.
        servers, ledgers = {}, {}
        for kind in roster.learners:
            server = self._server(
                kind, before.weights[kind], self._route([updates[c] for c in roster.cohorts[kind]])
            )
            server.restore(before.servers[kind])
            server.aggregate(number)
            servers[kind] = server.state()
            ledgers[kind] = before.ledgers[kind].charged(
                self._budgets[kind].noise_multiplier, self._budgets[kind].steps
            )
        self._in_place = Progress(number + 1, worlds, servers, ledgers)
        return self._in_place, _outcome(played)

    def _play(self, stage: Stage, kill: Sequence[Role] = ()) -> list[Played]:
        results = self._crew.play(stage, [*self._roster.districts, *listeners(self._roster, stage)], kill)
        return [results[district] for district in self._roster.districts]

    def _persist(self, work: Callable[[], Result]) -> Result:
        losses: list[str] = []
        while True:
            try:
                if losses:
                    self._crew.repair()
                result = work()
            except Lost as lost:
                self._in_place = None
                losses.append(str(lost))
                if len(losses) > self._config.runtime.retries:
                    raise RunError(f"Gave up after {len(losses)} tries (runtime.retries): {lost}.") from lost
            else:
                for loss in losses:
                    self._recovered(loss)
                return result

    def _due_faults(self, round: int) -> list[Role]:
        due = [fault.actor for fault in self._faults if fault.round == round]
        self._faults = [fault for fault in self._faults if fault.round != round]
        return due

    def _rate(self, kind: Kind, round: int) -> float:
        ppo = self._config.learning.of(kind)
        return ppo.rate * (1 - (1 - ppo.final_rate_share) * round / max(self._config.rounds - 1, 1))

    def _edges(self, kind: Kind, worlds: Sequence[Mapping[str, Records]]) -> Ints:
        """The RSU that serves each agent."""
        if kind != "vehicle":
            return self._layout.home_rsu[self._layout.nodes(kind)]
        edges = np.empty(self._layout.counts[kind], np.int32)
        for world in worlds:
            edges[world["vehicles"]["id"]] = world["vehicles"]["rsu"]
        return edges

    def _route(self, updates: Sequence[Updates]) -> dict[int, list[Updates]]:
        """Sort the cohorts' updates by the actor that hosts their edge node."""
        routed: dict[int, list[Updates]] = {host: [] for host in self._roster.cohorts["rsu"]}
        for edges, sums in updates:
            for host, rows in by_owner(self._roster.cohort_of["rsu"][edges]):
                routed[host].append(Updates(edges[rows], sums[rows]))
        return routed

    def _server(self, kind: Kind, weights: Floats, updates: Mapping[int, list[Updates]]) -> Server:
        served, hosts = self._served[kind], self._roster.cohort_of["rsu"].tolist()

        def deliver(batches: dict[int, list[Message]]) -> list[Message]:
            args = {host: (messages, updates[host], served) for host, messages in batches.items()}
            return [reply for replies in self._crew.call("aggregate", args).values() for reply in replies]

        return Server(
            self._config.federation, weights, served.nonzero()[0].tolist(), deliver, hosts.__getitem__
        )


def _agents_served(layout: Layout, kind: Kind) -> Floats:
    """Each edge node's public weight. Vehicles move, so every node counts an equal share of them."""
    edges = layout.counts["rsu"]
    if kind != "vehicle":
        return np.bincount(layout.home_rsu[layout.nodes(kind)], minlength=edges).astype(np.float32)
    traffic = layout.traffic
    under_way = max(traffic.mean_present(), 1) if isinstance(traffic, Replay) else traffic.vehicles
    return np.full(edges, under_way / edges, np.float32)


def _outcome(played: Sequence[Played]) -> Outcome:
    return Outcome(np.concatenate([part.tally for part in played]), sum(part.decisions for part in played))
