"""The worst record that each mechanism can be given, sent through the code that a run uses.

Each function takes, for every trial, whether it holds the canary, and returns what leaves: [trials, values].
"""

import math
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from fedvec.arrays import Bools, Floats
from fedvec.config import KINDS, Config, Ppo
from fedvec.federation import edge, updates
from fedvec.learning.policy import Head, MlpPolicy, ReplayPolicy, initial_weights
from fedvec.learning.trainer import Trainer
from fedvec.learning.trips import Trips
from fedvec.privacy import local
from fedvec.privacy.accounting import delta_for
from fedvec.privacy.noise import NoiseSource, Protection
from fedvec.runtime import budget, secrets

OUTLIER = 1e4
"""How many times an ordinary record's size a canary has."""
OPTIONS = 3
_TRIPS, _CHUNK, _WEIGHTS = 8, 4000, 4
_RATE = 1e-7  # the policy hardly moves, so that the canary pulls as hard in every step


class _Critic(ReplayPolicy):
    """One weight, for how much better action 1 is than action 0."""

    features = width = draws = 1

    def __init__(self) -> None:
        super().__init__()
        self.worth = nn.Linear(1, 1, bias=False)

    def act(self, obs: Tensor) -> Tensor:
        return torch.zeros_like(obs)

    def choose(self, obs: Tensor, uniforms: Floats | None) -> Floats:
        return self.act(obs).numpy()

    def judge(self, obs: Tensor, action: Tensor) -> Tensor:
        return self.worth(obs * (2 * action - 1))


def trip(config: Config, member: Bools) -> Floats:
    """Each trial is an agent. Its canary trip pulls against its other trips, with huge rewards.

    Unclipped, the canary would swamp the noise. Through any statistic that trips share, it would silence the
    others, and so move the update by many clip norms.
    """
    return _train(config, _source(config), _trips(config, member), round=0)


def trip_alone(config: Config, member: Bools) -> Floats:
    """The agent has no other trips, whose sampling would hide the canary's."""
    trips = _trips(config, member)
    return _train(config, _source(config), Trips(*(array[:, :1] for array in trips)), round=0)


def trip_less_rerun(config: Config, member: Bools) -> Floats:
    """The observer has the run's config, starts it again without the canary, and subtracts the result."""
    return trip(config, member) - trip(config, np.zeros_like(member))


def trip_less_last_round(config: Config, member: Bools) -> Floats:
    """The observer subtracts the round before, which had no canary. That cancels noise that is reused."""
    noise, before, now = _source(config), _trips(config, np.zeros_like(member)), _trips(config, member)
    return _train(config, noise, now, round=1) - _train(config, noise, before, round=0)


def vehicle(config: Config, member: Bools) -> Floats:
    """Each trial is an edge node. The canary vehicle sends it a huge update in every round."""
    noise, norm = _source(config), config.privacy.update_clip
    sigma = norm * _multiplier(config)
    sent = updates.clipped(np.outer(member, np.full(_WEIGHTS, OUTLIER * norm)).astype(np.float32), norm)
    nodes = np.arange(len(sent))
    return np.hstack([edge.noised(sent, sigma, noise, nodes, round) for round in range(config.rounds)])


def point(config: Config, member: Bools) -> Floats:
    """Each trial is a point of one cloud. A canary lies the whole radius away, on the diagonal."""
    privacy, radius_m = config.privacy, config.privacy.position_radius_m
    points = np.outer(member, np.full(2, radius_m / math.sqrt(2)))
    return local.perturb_points(
        points,
        privacy.local_mechanism,
        privacy.epsilon,
        delta_for(config.privacy),
        radius_m,
        _source(config),
        0,
    )


def reward(config: Config, member: Bools) -> Floats:
    """The two ends of a clipped reward's range."""
    return local.laplace(member * 1.0, 1.0, config.privacy.epsilon, _uniforms(config, len(member)))[:, None]


def action(config: Config, member: Bools) -> Floats:
    """Two different choices."""
    uniforms = _uniforms(config, len(member))
    told = local.randomised_response(member.astype(np.int64), OPTIONS, config.privacy.epsilon, uniforms)
    return np.eye(OPTIONS)[told]


def _source(config: Config) -> NoiseSource:
    return secrets.noise_source(config, "audit")


def _uniforms(config: Config, count: int) -> Floats:
    return _source(config).uniforms(np.zeros(1, np.int64), 0, 0, count)[0]


def _multiplier(config: Config) -> float:
    """As a run with these settings works it out."""
    return budget.budgets(config, dict.fromkeys(KINDS, 0) | {"vehicle": 1})["vehicle"].noise_multiplier


def _train(config: Config, noise: NoiseSource, trips: Trips, round: int) -> Floats:
    settings = budget.learning_of(config, "vehicle")
    probe = partial(MlpPolicy, 1, [Head(2)], hidden=()) if isinstance(settings, Ppo) else _Critic
    trainer = Trainer(
        probe, settings, Protection(config.privacy.clip_norm, _multiplier(config), noise), _CHUNK
    )
    start = np.zeros_like(initial_weights(probe, 0))
    chunks = trainer.train(start, trips, np.arange(len(trips.mask)), round, _RATE)
    return np.concatenate([weights / _RATE for _, weights in chunks])


def _trips(config: Config, member: Bools) -> Trips:
    """Two decisions a trip: one action earns what the other loses. Every gradient is above the clip norm."""
    shape = len(member), max(_TRIPS, config.learning.vehicle.minibatches), 2
    obs = np.full((*shape, 1), min(32 * max(config.privacy.clip_norm, 1), 6e4), np.float16)
    action = np.broadcast_to(np.array([[0], [1]], np.int16), (*shape, 1)).copy()
    rewards = np.broadcast_to(np.array([1, -1], np.float32), shape).copy()
    rewards[:, 0] *= -OUTLIER
    mask = np.ones(shape, bool)
    mask[~member, 0] = False
    return Trips(obs, action, rewards, mask)
