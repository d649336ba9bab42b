"""The actors that host agents: they act, keep their own trips, train, and send what may leave them."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple, cast

import numpy as np
from flwr.app import Message
from scipy.special import ndtri

from fedvec.arrays import Bools, Floats, Ints, Records
from fedvec.config import KINDS, Config, Kind
from fedvec.federation.edge import Terms, Updates, combine_and_answer
from fedvec.federation.updates import clipped, compressed, poisoned
from fedvec.privacy.noise import Protection
from fedvec.runtime.budget import LOSS_NOISE, Budget
from fedvec.runtime.letters import Post, Stage, Topic, Waiting
from fedvec.runtime.roster import Roster, by_owner
from fedvec.runtime.secrets import noise_source
from fedvec.world.draws import Purpose, uniforms


class Job(NamedTuple):
    """A round of local training for some of a cohort's agents."""

    weights: Floats
    agents: Ints
    edges: Ints
    """Where each one's update goes."""
    round: int
    rate: float
    personal: Ints
    """The weights that stay with each agent."""
    singles: bool
    """Whether each update is needed on its own. If not, those for one edge node are added up at once."""
    clip: float = 0.0
    """Of a whole update, with privacy.unit=vehicle."""
    secure: bool = False


class Trained(NamedTuple):
    updates: Updates
    own: Floats
    """[agents, personal]."""
    lengths: Floats
    """Of each agent's update as it arrived."""
    memory: Mapping[str, Records]


class Cohort:
    """Agents of one kind. Their noise key never leaves it, and their trips only for the checkpoint."""

    def __init__(self, me: int, config: Config, roster: Roster, budgets: Mapping[Kind, Budget]) -> None:
        self._me, self._config, self._roster = me, config, roster
        self._kind, privacy = cast(Kind, roster.members[me].model), config.privacy
        self._edge_noise = {kind: noise_source(config, f"edge sums of {kind}") for kind in budgets}
        if self._kind in budgets:
            from fedvec.runtime.pupils import make_pupils  # a cohort that is only an edge node needs no torch

            self._sigma, self._noise = budgets[self._kind].noise_multiplier, noise_source(config, self._kind)
            protection = Protection(privacy.clip_norm, self._sigma * (privacy.unit != "vehicle"), self._noise)
            self._pupils = make_pupils(config, self._kind, roster, protection)

    def play(self, post: Post, stage: Stage) -> Waiting[None]:
        hosts = (stage.cohort_of or self._roster.cohort_of)[self._kind]
        self._pupils.begin(stage, np.flatnonzero(hosts == self._me))
        playing = self._config.districts
        while playing:
            sender, topic, slot, parts = yield
            if topic == Topic.OBSERVED:
                post.send(sender, Topic.CHOSEN, slot, self._pupils.answer(parts[0], slot, parts[1]).ravel())
            elif topic == Topic.END:
                playing -= 1
            else:
                self._pupils.rewarded(parts[0])

    def losses(self, weights: Floats, agents: Ints, round: int) -> Floats:
        """Each agent's mean loss, with the noise that its ledger is charged for."""
        sums, records = self._pupils.losses(weights, agents)
        means, reach = sums / records, 1 / records
        if self._config.privacy.unit == "vehicle":
            means, reach = means.clip(0, 1), 1.0
        return means + LOSS_NOISE * self._sigma * reach * self._noise.normals(agents, round, -2, 1)[:, 0]

    def train(self, job: Job) -> Trained:
        keys, rows = np.unique(job.agents if job.singles or job.secure else job.edges, return_inverse=True)
        sums, lengths = np.zeros((len(keys), job.weights.shape[-1]), np.float32), np.zeros(len(job.agents))
        own = np.zeros((len(job.agents), len(job.personal)), np.float32)
        for agents, trained in self._pupils.train(job.weights, job.agents, job.round, job.rate):
            at = job.agents.searchsorted(agents)
            updates = trained - (job.weights if job.weights.ndim == 1 else job.weights[agents])
            own[at], updates[:, job.personal] = trained[:, job.personal], 0
            updates = self._sent(updates, agents, job)
            lengths[at] = np.linalg.norm(updates, axis=1)
            sound = (
                np.isfinite(lengths[at]) | job.singles
            )  # as the edge node would find before it adds them up
            if len(agents) == 1:  # a large model, for which `add.at` is slow
                sums[rows[at][sound]] += updates[sound]
            else:
                np.add.at(sums, rows[at][sound], updates[sound])
        sent = (
            self._secure_sums(sums, job) if job.secure else Updates(job.edges if job.singles else keys, sums)
        )
        return Trained(sent, own, lengths, self._pupils.memory)

    def aggregate(
        self, kind: Kind, messages: list[Message], updates: Sequence[Updates], terms: Terms
    ) -> list[Message]:
        """An RSU is also an edge node, and so a Flower client."""
        return combine_and_answer(messages, updates, terms, self._config.federation, self._edge_noise[kind])

    def remember(self, memory: Mapping[str, Records]) -> None:
        self._pupils.memory = dict(memory)

    def examine(self, weights: Floats) -> dict[str, Any]:
        return self._pupils.examine(weights)

    def _sent(self, updates: Floats, agents: Ints, job: Job) -> Floats:
        config = self._config
        updates = compressed(updates, config.federation)
        if config.attack.kind == "poison":
            lying = self._liars[agents]
            normals = ndtri(uniforms(config.seed, Purpose.POISON, agents[lying], job.round, updates.shape[1]))
            updates[lying] = poisoned(updates[lying], config.attack, normals)
        return clipped(updates, job.clip) if job.clip else updates

    @cached_property
    def _liars(self) -> Bools:
        config, count = self._config, len(self._roster.cohort_of[self._kind])
        lots = uniforms(config.seed, Purpose.POISON, np.arange(count), -1 - KINDS.index(self._kind), 1)[:, 0]
        return lots.argsort().argsort() < math.floor(count * config.attack.share + 0.5)

    def _secure_sums(self, updates: Floats, job: Job) -> Updates:
        """Each agent adds its share of the noise, enough for the fewest survivors that a sum may have."""
        from fedvec.federation.secure import secure_sum

        fewest = self._config.privacy.fewest_survivors
        sigma = self._sigma * job.clip / math.sqrt(fewest)
        updates = updates + np.float32(sigma) * self._noise.normals(
            job.agents, job.round, -1, updates.shape[1]
        )
        totals = {
            edge: secure_sum(updates[rows], job.clip + 10 * sigma, fewest)
            for edge, rows in by_owner(job.edges)
        }
        released = {edge: total for edge, total in totals.items() if total is not None}
        return Updates(
            np.array(list(released), int), np.reshape(list(released.values()), (-1, updates.shape[1]))
        )
