"""A round of federated training, and a trial of a line-up, on any crew."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from fedvec.arrays import Floats, Ints, Records
from fedvec.config import Config, Kind
from fedvec.errors import RunError
from fedvec.methods.lineup import Lineup, own_lineup
from fedvec.privacy.ledger import Ledger
from fedvec.runtime import transit
from fedvec.runtime.budget import Budget
from fedvec.runtime.course import Course
from fedvec.runtime.crew import Crew, Lost, Usage
from fedvec.runtime.district import Played, listeners
from fedvec.runtime.invitations import State
from fedvec.runtime.letters import Stage
from fedvec.runtime.personal import weights_of
from fedvec.runtime.roster import Role
from fedvec.world.layout import Layout
from fedvec.world.parcels import PARCEL

Result = TypeVar("Result")


@dataclass(frozen=True)
class Progress:
    """All that the next round depends on. Models and ledgers only ever change together."""

    round: int
    worlds: Sequence[Mapping[str, Records]]
    servers: Mapping[Kind, State]
    ledgers: Mapping[Kind, Ledger]
    memories: Mapping[int, Mapping[str, Records]] = field(default_factory=dict)
    """The cohorts' replay buffers."""

    @property
    def weights(self) -> dict[Kind, Floats]:
        return {kind: weights_of(state) for kind, state in self.servers.items()}

    @property
    def slot(self) -> int:
        return int(self.worlds[0]["slot"][0])


class Outcome(NamedTuple):
    """What happened in a round or a trial."""

    tallies: Records
    decisions: int
    watched: Sequence[Mapping[str, Any]] = ()
    parcels: Records = np.zeros(0, PARCEL)
    """What became of the updates to the vehicles' model."""
    used: Mapping[Kind, int] = {}
    """The updates that went into each model that still trains."""


class Simulation:
    """Work that loses an actor is done again from the last finished round. `recovered` hears of it."""

    def __init__(
        self, config: Config, layout: Layout, crew: Crew, budgets: Mapping[Kind, Budget],
        recovered: Callable[[str], None] = print,
    ) -> None:  # fmt: skip
        self._config, self._layout, self._crew, self._roster = config, layout, crew, crew.roster
        self._budgets, self._recovered = budgets, recovered
        self._courses = {
            kind: Course(config, layout, crew.roster, kind, own, crew.call) for kind, own in budgets.items()
        }
        self._faults = list(config.faults)
        self._in_place: Progress | None = None

    def start(self, weights: Mapping[Kind, Floats]) -> Progress:
        worlds = self._persist(
            lambda: self._crew.call("restore", dict.fromkeys(self._roster.districts, (None,)))
        )
        servers = {kind: course.start(weights[kind]) for kind, course in self._courses.items()}
        return Progress(
            0, list(worlds.values()), servers, {kind: own.ledger for kind, own in self._budgets.items()}
        )

    def train(self, progress: Progress, greedy: Lineup) -> tuple[Progress, Outcome]:
        """The next round."""
        return self._persist(
            partial(self._round, progress, own_lineup(self._config, greedy, progress.weights))
        )

    def trial(
        self, lineup: Lineup, seed: int, slots: int, held_out: bool, watched: tuple[str, ...] = ()
    ) -> Outcome:
        """A new world, in which nobody learns."""
        stage = Stage(seed, range(slots), lineup, None, held_out, watched=watched)
        return self._persist(lambda: _outcome(self._play(stage)))

    def examine(self, weights: Floats) -> dict[str, float]:
        """A supervised model on its test set. Of personal models, the mean over the first few."""
        host = self._roster.cohorts["vehicle"][0]
        scores = [
            self._persist(partial(self._crew.call, "examine", {host: (own,)}))[host]
            for own in np.atleast_2d(weights)[:8]
        ]
        return {name: float(np.mean([own[name] for own in scores])) for name in scores[0]}

    def usage(self) -> Usage:
        return self._persist(self._crew.usage)

    def _round(self, before: Progress, lineup: Lineup) -> tuple[Progress, Outcome]:
        config, number, states = self._config, before.round, dict(before.servers)
        courses = {kind: own for kind, own in self._courses.items() if number < self._budgets[kind].rounds}
        on_air = courses["vehicle"] if "vehicle" in courses and courses["vehicle"].on_air else None
        self._restore(before)

        # Agents act and collect trips. Asynchronous updates of earlier rounds cross the radio meanwhile.
        hosts = self._roster.hosts(self._layout.links.district[self._vehicles(before.worlds)["rsu"]])
        stage = Stage(config.seed, range(before.slot, before.slot + config.time.round_slots), lineup, hosts)
        if on_air and config.federation.mode == "async":
            stage = stage._replace(
                errand=on_air.errand(states["vehicle"], transit.leaving(states["vehicle"], number))
            )
        played = last = self._play(stage, kill=self._due_faults(number + 1))

        # Some are asked for an update, and a synchronous round waits for those until its deadline.
        vehicles = self._vehicles([district.state for district in last])
        present = np.flatnonzero(vehicles["present"])
        invited = {
            kind: own.invite(states[kind], number, hosts[kind], present) for kind, own in courses.items()
        }
        if on_air and config.federation.mode == "sync":
            errand = on_air.errand(states["vehicle"], invited["vehicle"])
            last = self._play(
                stage._replace(slots=self._wait(stage.slots.stop), recorded=False, errand=errand)
            )
            played = played + last

        # They train under DP-SGD, edge nodes combine their updates, and Flower aggregates across those.
        parcels = np.concatenate([district.parcels for district in played])
        plans = {
            kind: own.plan(states[kind], number, hosts[kind], invited[kind], vehicles["rsu"], parcels)
            for kind, own in courses.items()
        }
        jobs = {host: (job,) for plan in plans.values() for host, job in plan.jobs.items()}
        trained = self._crew.call("train", jobs)
        ends = {
            kind: own.conclude(states[kind], hosts[kind], plans[kind], trained)
            for kind, own in courses.items()
        }
        self._in_place = Progress(
            round=number + 1,
            worlds=[district.state for district in last],
            servers=states | {kind: end.state for kind, end in ends.items()},
            ledgers={kind: ledger.charged(kind in ends) for kind, ledger in before.ledgers.items()},
            memories={host: memory for end in ends.values() for host, memory in end.memories.items()},
        )
        parcels = ends["vehicle"].parcels if "vehicle" in ends else parcels[:0]
        return self._in_place, _outcome(played)._replace(
            parcels=parcels, used={k: end.used for k, end in ends.items()}
        )

    def _restore(self, progress: Progress) -> None:
        if progress is not self._in_place:
            self._crew.call("restore", {district: (state,) for district, state in enumerate(progress.worlds)})
            cohorts = (host for kind in self._courses for host in self._roster.cohorts[kind])
            self._crew.call("remember", {host: (progress.memories.get(host, {}),) for host in cohorts})
        self._in_place = None

    def _wait(self, start: int) -> range:
        """Whole market periods, which cover the deadline."""
        periods = math.ceil(self._config.federation.deadline_s / self._config.period_s - 1e-9)
        return range(start, start + periods * self._config.market.period_slots)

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

    def _vehicles(self, worlds: Sequence[Mapping[str, Records]]) -> Mapping[str, Ints]:
        columns = {name: np.empty(self._layout.counts["vehicle"], np.int32) for name in ("rsu", "present")}
        for world in worlds:
            for name, column in columns.items():
                column[world["vehicles"]["id"]] = world["vehicles"][name]
        return columns


def _outcome(played: Sequence[Played]) -> Outcome:
    tallies, decisions = (
        np.concatenate([part.tally for part in played]),
        sum(part.decisions for part in played),
    )
    return Outcome(tallies, decisions, [part.watched for part in played])
