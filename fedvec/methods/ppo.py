"""The policy that each kind of agent trains with PPO.

DP noise grows with the root of the number of weights, and a few agents cannot average it away. So each
policy is one small scorer that all its options share, over features that already have the right shape.
"""

import math

import numpy as np
import torch
from torch import Tensor, nn

from fedvec.arrays import Floats, Ints
from fedvec.config import Config, Kind
from fedvec.learning.policy import UNAVAILABLE, Head, Policy
from fedvec.methods.option_features import WIDTH, option_features
from fedvec.methods.options import OPTIONS
from fedvec.world.layout import UGVS_IN_VIEW
from fedvec.world.observations import FEATURES, FLIGHT, GROUP_CHOICES, PARTNER, Buyer, Flight, Partner, Seller
from fedvec.world.settings import settings


class Method(Policy):
    """A policy, and what its picks mean in the world."""

    def actions(self, picks: Ints) -> Floats:
        """[n, picks of all heads] -> float32 [n, the kind's action columns]."""
        raise NotImplementedError


class Offloading(Method):
    """Scores each place and split that is in reach."""

    heads = (Head(len(OPTIONS)),)
    features = FEATURES["vehicle"]

    def __init__(self, config: Config) -> None:
        super().__init__()
        self._s = settings(config, 0)
        self.scorer = nn.Linear(WIDTH - 1, 1, bias=False)
        self.critic = nn.Linear(WIDTH, 1, bias=False)

    def logits(self, obs: Tensor) -> Tensor:
        return self._scores(self._options(obs))

    def value(self, obs: Tensor) -> Tensor:
        """Linear in the features of the option that the actor can be expected to take."""
        options = self._options(obs)
        with torch.no_grad():
            expected = (self._scores(options).softmax(-1)[..., None, :] @ options).squeeze(-2)
        return self.critic(expected).squeeze(-1)

    def actions(self, picks: Ints) -> Floats:
        return OPTIONS[picks[:, 0]]

    def _options(self, obs: Tensor) -> Tensor:
        rows = option_features(self._s, obs.reshape(-1, self.features).numpy())
        return torch.from_numpy(rows.reshape(*obs.shape[:-1], len(OPTIONS), WIDTH))

    def _scores(self, options: Tensor) -> Tensor:
        return self.scorer(options[..., 1:]).squeeze(-1).masked_fill(options[..., 0] == 0, UNAVAILABLE)


class Procurement(Method):
    """Scores each number of units by its size, times how hard pressed the RSU is."""

    heads = (Head(5),)
    features = FEATURES["rsu"]

    def __init__(self, config: Config) -> None:
        super().__init__()
        self._shares = torch.linspace(0, 1, self.heads[0].options)
        self._units = (self._shares * config.compute.rsu_cores).round().numpy()
        self.appetite = nn.Linear(2, 1)
        self.critic = nn.Linear(2, 1)

    def logits(self, obs: Tensor) -> Tensor:
        return self.appetite(self._pressure(obs)) * self._shares * 4

    def value(self, obs: Tensor) -> Tensor:
        return self.critic(self._pressure(obs)).squeeze(-1)

    def actions(self, picks: Ints) -> Floats:
        return self._units[picks]

    def _pressure(self, obs: Tensor) -> Tensor:
        return torch.stack([obs[..., Buyer.RECENT_WAIT_S] * 10, obs[..., Buyer.LOAD]], -1).clamp(max=2)


class Matching(Method):
    """Scores each heading by how it lies to the crowd, and ranks the UGVs in range."""

    heads = (Head(9), Head(UGVS_IN_VIEW, GROUP_CHOICES))
    features = FEATURES["uav"]

    def __init__(self, config: Config) -> None:
        super().__init__()
        angles = torch.arange(8) * math.pi / 4
        self._courses = torch.cat([torch.zeros(1, 2), torch.stack([angles.cos(), angles.sin()], -1)])
        self._step_km = max(config.groups.uav_speed_mps * config.period_s / 1e3, 1e-9)
        self.steering = nn.Linear(1, 1, bias=False)
        self.liking = nn.Linear(4, 1, bias=False)
        self.critic = nn.Linear(1, 1)

    def logits(self, obs: Tensor) -> Tensor:
        crowd = obs[..., None, Flight.CROWD_X_KM : Flight.CROWD_Y_KM + 1] / self._step_km
        nearer = crowd.norm(dim=-1, keepdim=True) - (crowd - self._courses).norm(dim=-1, keepdim=True)
        ugvs = obs[..., FLIGHT:].unflatten(-1, (UGVS_IN_VIEW, PARTNER))
        traits = (
            ugvs[..., Partner.GHZ],
            ugvs[..., Partner.TRUST] * 4,
            ugvs[..., Partner.WAIT_S].clamp(max=1) * 2,
            ugvs[..., Partner.KM] * 4,
        )
        liking = self.liking(torch.stack(traits, -1)).squeeze(-1)
        in_range = liking.masked_fill(ugvs[..., Partner.GHZ] == 0, UNAVAILABLE)
        return torch.cat([self.steering(nearer).squeeze(-1), in_range], -1)

    def value(self, obs: Tensor) -> Tensor:
        return self.critic(obs[..., Flight.DEADLINE_S, None]).squeeze(-1)

    def actions(self, picks: Ints) -> Floats:
        return np.concatenate([self._courses.numpy()[picks[:, 0]], picks[:, 1:]], axis=1, dtype=np.float32)


class Supply(Method):
    """Scores each share of its VMs for the auction, and each mark-up. The other VMs are open to groups."""

    heads = (Head(3), Head(3))
    features = FEATURES["ugv"]
    _SHARES, _MARKUPS = np.array([0, 0.5, 1], np.float32), np.array([0.8, 1, 1.25], np.float32)

    def __init__(self, config: Config) -> None:
        super().__init__()
        self._levels = torch.linspace(-1, 1, 3)
        self.leaning = nn.Linear(2, 2)
        self.critic = nn.Linear(2, 1)

    def logits(self, obs: Tensor) -> Tensor:
        return (self.leaning(self._demand(obs))[..., None] * self._levels).flatten(-2)

    def value(self, obs: Tensor) -> Tensor:
        return self.critic(self._demand(obs)).squeeze(-1)

    def actions(self, picks: Ints) -> Floats:
        shares, markups = self._SHARES[picks[:, 0]], self._MARKUPS[picks[:, 1]]
        return np.column_stack([shares, np.ones_like(shares), markups])

    def _demand(self, obs: Tensor) -> Tensor:
        return obs[..., Seller.SOLD_SHARE : Seller.HIRED_SHARE + 1]


def make_method(config: Config, kind: Kind) -> Method:
    return {"vehicle": Offloading, "rsu": Procurement, "uav": Matching, "ugv": Supply}[kind](config)
