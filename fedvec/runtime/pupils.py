"""The agents of a cohort as learners: of a policy, or of a supervised task."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from fedvec.arrays import Floats, Ints, Records
from fedvec.config import KINDS, Config, Kind, Replay
from fedvec.learning.acting import Chooser
from fedvec.learning.policy import seeded_policy
from fedvec.learning.trips import Trips
from fedvec.methods.catalog import make_method
from fedvec.methods.reward import own_reward
from fedvec.privacy.noise import Protection
from fedvec.runtime.budget import learning_of
from fedvec.runtime.desks import Desk, EdgeDesk
from fedvec.runtime.letters import Stage
from fedvec.world.draws import Purpose, uniforms
from fedvec.world.observations import features


class PolicyPupils:
    def __init__(self, config: Config, kind: Kind, protection: Protection) -> None:
        self._config, self._kind, self._learning = config, kind, learning_of(config, kind)
        federation, runtime = config.federation, config.runtime
        proximal = federation.proximal_weight * (federation.strategy == "fedprox")
        make = partial(make_method, config, kind)
        if config.rounds:  # evaluation need not wait for RLlib and Opacus to load
            from fedvec.learning.trainer import Trainer

            self._trainer = Trainer(
                make, self._learning, protection, runtime.chunk, proximal, runtime.device, runtime.precision
            )
        self._method: Any = seeded_policy(make, 0)
        self._chooser, self._width = Chooser(self._method), features(config, kind)
        self._reward = own_reward(config) if kind == "vehicle" else None
        self.memory: dict[str, Records] = {}
        """The replay buffer."""

    def begin(self, stage: Stage, agents: Ints) -> None:
        method, purpose, time = self._method, Purpose.ACTION + KINDS.index(self._kind), self._config.time
        recorded = stage.training and stage.recorded

        def draw(deciders: Ints, slot: int) -> Floats | None:
            return uniforms(stage.seed, purpose, deciders, slot, method.draws) if stage.training else None

        self._chooser.load(stage.lineup.weights[self._kind])
        slots = stage.slots[:: 1 if self._kind == "vehicle" else self._config.market.period_slots]
        desk = Desk if method.home == "agent" else EdgeDesk
        self._desk = desk(method, self._chooser, draw, agents, slots, time.round_trips * recorded)
        if recorded:
            self._round = self._desk

    def answer(self, agents: Ints, slot: int, obs: Floats) -> Floats:
        return np.asarray(self._desk.answer(agents, slot, obs.reshape(-1, self._width)), np.float32)

    def rewarded(self, outcomes: Records) -> None:
        if not len(outcomes):
            return
        if self._reward:
            outcomes = outcomes.copy()
            outcomes["reward"] = self._reward(outcomes)
        self._round.rewarded(outcomes, self._method.reward(outcomes))

    def losses(self, weights: Floats, agents: Ints) -> tuple[Floats, int]:
        """Each agent's sum over its trips of the mean cost, cut to 0 to 1. Also the number of trips."""
        trips, rows = self._round.trips, self._round.agents.searchsorted(agents)
        costs = -(trips.reward[rows] * trips.mask[rows]).sum(2) / np.maximum(trips.mask[rows].sum(2), 1)
        return costs.clip(0, 1).sum(1), costs.shape[1]

    def train(self, weights: Floats, agents: Ints, round: int, rate: float) -> Iterator[tuple[Ints, Floats]]:
        """`weights` is [weights], or [all agents of the kind, weights]. Yields ids and their new weights."""
        everyone, trips = self._round.agents, self._replayed(self._round.trips)
        del self._round, self._desk
        if self._config.federation.strategy == "central":  # one agent that holds every trip
            pooled = Trips(*(array.reshape(1, -1, *array.shape[2:]) for array in trips))
            for _, trained in self._trainer.train(weights, pooled, everyone[:1], round, rate):
                yield agents, trained.repeat(len(agents), axis=0)
            return
        own, among = weights if weights.ndim == 1 else weights[everyone], everyone.searchsorted(agents)
        for rows, trained in self._trainer.train(own, trips, everyone, round, rate, among):
            yield everyone[rows], trained

    def _replayed(self, trips: Trips) -> Trips:
        if isinstance(self._learning, Replay):
            held = self._learning.rounds * trips.mask.shape[1]
            self.memory = {
                name: np.concatenate([self.memory.get(name, new[:, :0]), new], axis=1)[:, -held:]
                for name, new in trips._asdict().items()
            }
            return Trips(**self.memory)
        return trips


class TaskPupils:
    def __init__(self, config: Config, first_rsus: Ints, rsu_districts: Ints, protection: Protection) -> None:
        from fedvec.learning.supervised import SupervisedTrainer, count_examples

        regions = rsu_districts[first_rsus] if config.districts > 1 else first_rsus
        self._trainer = SupervisedTrainer(config, regions, protection)
        self._examples = max(count_examples(config) // len(first_rsus), 1)
        self.examine, self.memory = self._trainer.examine, dict[str, Records]()

    def losses(self, weights: Floats, agents: Ints) -> tuple[Floats, int]:
        return self._trainer.losses(weights if weights.ndim == 1 else weights[agents], agents), self._examples

    def train(self, weights: Floats, agents: Ints, round: int, rate: float) -> Iterator[tuple[Ints, Floats]]:
        for rows, trained in self._trainer.train(
            weights if weights.ndim == 1 else weights[agents], agents, round, rate
        ):
            yield agents[rows], trained


def make_pupils(config: Config, kind: Kind, roster: Any, protection: Protection) -> Any:
    if kind == "vehicle" and config.task.model:
        return TaskPupils(config, roster.first_rsus, roster.rsu_districts, protection)
    return PolicyPupils(config, kind, protection)
