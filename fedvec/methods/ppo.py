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
        return self.critic(expected / 4).squeeze(-1)

    def actions(self, picks: Ints) -> Floats:
        return OPTIONS[picks[:, 0]]

    def _options(self, obs: Tensor) -> Tensor:
        rows = option_features(self._s, obs.reshape(-1, self.features).numpy())
        return torch.from_numpy(rows.reshape(*obs.shape[:-1], len(OPTIONS), WIDTH))

    def _scores(self, options: Tensor) -> Tensor:
        return self.scorer(options[..., 1:]).squeeze(-1).masked_fill(options[..., 0] == 0, UNAVAILABLE)


class Procurement(Method):
    """Aims at a number of units that grows with how hard pressed the RSU is, up to what UGVs could sell."""

    heads = (Head(5),)
    features = FEATURES["rsu"]

    def __init__(self, config: Config) -> None:
        super().__init__()
        self._shares = torch.linspace(0, 1, 5)
        self._units = (self._shares * config.compute.rsu_cores).round().numpy()
        self.aim = nn.Linear(2, 1)
        self.critic = nn.Linear(2, 1)

    def logits(self, obs: Tensor) -> Tensor:
        beyond_supply = self._shares - 0.2 > obs[..., Buyer.SUPPLY, None]
        return _around(self.aim(self._pressure(obs))).masked_fill(beyond_supply, UNAVAILABLE)

    def value(self, obs: Tensor) -> Tensor:
        return self.critic(self._pressure(obs)).squeeze(-1)

    def actions(self, picks: Ints) -> Floats:
        return self._units[picks]

    def _pressure(self, obs: Tensor) -> Tensor:
        waiting, load = _noticeable(obs[..., Buyer.RECENT_WAIT_S]), obs[..., Buyer.LOAD].clamp(max=1)
        return torch.stack([waiting * 2 - 1, load * 3 - 2], -1)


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
    """Aims at a share of its VMs for the auction, and at a mark-up. The other VMs are open to groups."""

    heads = (Head(5), Head(5))
    features = FEATURES["ugv"]
    _SHARES, _MARKUPS = np.linspace(0, 1, 5, dtype=np.float32), np.linspace(0.8, 1.2, 5, dtype=np.float32)

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.aim = nn.Linear(3, 2)
        self.critic = nn.Linear(3, 1)

    def logits(self, obs: Tensor) -> Tensor:
        return _around(self.aim(self._demand(obs)))

    def value(self, obs: Tensor) -> Tensor:
        return self.critic(self._demand(obs)).squeeze(-1)

    def actions(self, picks: Ints) -> Floats:
        shares, markups = self._SHARES[picks[:, 0]], self._MARKUPS[picks[:, 1]]
        return np.column_stack([shares, np.ones_like(shares), markups])

    def _demand(self, obs: Tensor) -> Tensor:
        signs = (
            _noticeable(obs[..., Seller.RSU_WAIT_S]),
            obs[..., Seller.HIRED_SHARE],
            obs[..., Seller.SOLD_SHARE],
        )
        return torch.stack(signs, -1) * 2 - 0.5


_LEVELS = torch.linspace(-1, 1, 5)


def _around(aims: Tensor) -> Tensor:
    """A bell over five levels from -1 to 1, for each aim. [..., heads] -> [..., heads × 5]."""
    return -1.5 * (aims[..., None] - _LEVELS).square().flatten(-2)


def _noticeable(wait_s: Tensor) -> Tensor:
    """From 0, to nearly 1 at 20 ms."""
    return (wait_s * 100).tanh()


def make_method(config: Config, kind: Kind) -> Method:
    return {"vehicle": Offloading, "rsu": Procurement, "uav": Matching, "ugv": Supply}[kind](config)
