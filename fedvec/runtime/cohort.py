"""The actors that host agents: they act, keep their own trips, and train."""

from collections.abc import Sequence
from functools import partial
from typing import cast

import numpy as np
import torch
from flwr.app import Message

from fedvec.arrays import Floats, Ints
from fedvec.config import KINDS, Config, Kind
from fedvec.federation.edge import Updates, average_and_answer
from fedvec.learning.acting import Chooser
from fedvec.learning.trainer import Trainer
from fedvec.learning.trips import TripRecorder
from fedvec.methods.ppo import Method, make_method
from fedvec.privacy.noise import NoiseSource, Protection, new_key
from fedvec.runtime.letters import Post, Stage, Topic, Waiting
from fedvec.runtime.roster import Roster
from fedvec.world.draws import Purpose, uniforms


class Cohort:
    """Agents of one kind. Their trips and their noise key never leave it."""

    def __init__(self, me: int, config: Config, roster: Roster, noise_multiplier: float) -> None:
        self._me, self._config = me, config
        self._kind = cast(Kind, roster.members[me].role)
        make = partial(make_method, config, self._kind)
        ppo, privacy = config.learning.of(self._kind), config.privacy
        noise = NoiseSource(new_key(privacy.noise_seed), f"{self._kind} of seed {config.seed}")
        protection = Protection(privacy.clip_norm, noise_multiplier, noise)
        self._trainer = Trainer(make, ppo, protection, config.runtime.chunk)
        self._method = cast(Method, self._trainer.policy)
        self._chooser = Chooser(self._method)

    def play(self, post: Post, stage: Stage) -> Waiting[None]:
        method, purpose = self._method, Purpose.ACTION + KINDS.index(self._kind)
        options = sum(head.options for head in method.heads)
        self._weights = stage.lineup.weights[self._kind]
        self._chooser.load(self._weights)
        self._recorder = recorder = self._new_recorder(stage)
        playing = self._config.districts
        while playing:
            sender, topic, slot, parts = yield
            if topic == Topic.OBSERVED:
                agents, obs = parts[0], parts[1].reshape(-1, method.features)
                draws = uniforms(stage.seed, purpose, agents, slot, options) if recorder else None
                picks = self._chooser.choose(obs, draws)
                post.send(sender, Topic.CHOSEN, slot, method.actions(picks).ravel())
                if recorder:
                    recorder.decided(agents, slot, obs, picks)
            elif topic == Topic.END:
                playing -= 1
            elif recorder:
                recorder.rewarded(parts[0]["agent"], parts[0]["slot"], parts[0]["reward"])

    def train(self, round: int, rate: float, edge_of: Ints) -> Updates:
        """Train every agent on the round just played, and add up the private updates bound for each edge."""
        assert self._recorder is not None
        recorder, self._recorder = self._recorder, None
        edges, places = np.unique(edge_of[recorder.agents], return_inverse=True)
        sums = torch.zeros(len(edges), len(self._weights))
        for rows, trained in self._trainer.train(self._weights, recorder.trips, recorder.agents, round, rate):
            sums.index_add_(0, torch.from_numpy(places[rows]), torch.from_numpy(trained - self._weights))
        return Updates(edges, sums.numpy())

    def aggregate(self, messages: list[Message], updates: Sequence[Updates], served: Floats) -> list[Message]:
        """An RSU is also an edge node, and so a Flower client."""
        return average_and_answer(messages, updates, served)

    def _new_recorder(self, stage: Stage) -> TripRecorder | None:
        if stage.cohort_of is None:
            return None
        stride = 1 if self._kind == "vehicle" else self._config.market.period_slots
        agents = np.flatnonzero(stage.cohort_of[self._kind] == self._me)
        return TripRecorder(self._method, agents, stage.slots[::stride], self._config.time.round_trips)
