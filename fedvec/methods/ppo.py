"""The policy that each kind of agent trains with PPO.

DP noise grows with the root of the number of weights, and a few agents cannot average it away. So each
policy is one small scorer that all its options share, over features that already have the right shape.
"""

import math

import numpy as np
import torch
from torch import Tensor, nn

from fedvec.arrays import Floats, Ints
from fedvec.config import Config
from fedvec.learning.policy import UNAVAILABLE, Head
from fedvec.learning.trips import Trips
from fedvec.methods.method import Method
from fedvec.methods.option_features import WIDTH, expected_features, option_features
from fedvec.methods.options import OPTIONS, option_count
from fedvec.world.observations import ACT_DEFAULTS, Act, Buyer, Flight, Own, Seller, Server
from fedvec.world.settings import settings

LEVELS = {
    "power": (Act.POWER, (0.25, 0.5, 1.0)),
    "cpu": (Act.CPU, (0.5, 0.75, 1.0)),
    "bandwidth": (Act.BANDWIDTH, (0.5, 1.0, 2.0)),
    "cores": (Act.CORES, (1.0, 2.0, 4.0)),
}
"""For each of `methods.allocate`: its column of the action, and the values to choose from."""


class Offloading(Method):
    """Scores each place and split that is in reach, and each level of the resources that it allocates."""

    section = "vehicle"

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self._s, self._count = settings(config, 0), option_count(self.features)
        self._levels: list[tuple[Act, tuple[float, ...]]] = [LEVELS[name] for name in config.methods.allocate]
        if config.cost.privacy_weight:
            self._levels.append((Act.PSEUDONYM, (0.0, 1.0)))
        self.heads = (Head(self._count), *(Head(len(values)) for _, values in self._levels))
        self.scorer = nn.Linear(WIDTH - 1, 1, bias=False)
        self.critic = nn.Linear(WIDTH, 1, bias=False)
        if self._levels:
            self.allocator = nn.Linear(5, sum(len(values) for _, values in self._levels))

    def logits(self, obs: Tensor) -> Tensor:
        return self._logits(obs, self._scores(self._options(obs)))

    def value(self, obs: Tensor) -> Tensor:
        options = self._options(obs)
        return self._value(options, self._scores(options))

    def forward(self, trips: Trips) -> dict[str, Tensor]:
        options = self._options(trips.obs)
        scores = self._scores(options)
        return {"logits": self._logits(trips.obs, scores), "value": self._value(options, scores)}

    def actions(self, chosen: Ints, obs: Floats) -> Floats:
        if not self._levels:
            return OPTIONS[chosen[:, 0]]
        actions = np.tile(np.array(ACT_DEFAULTS, np.float32), (len(chosen), 1))
        actions[:, :2] = OPTIONS[chosen[:, 0]]
        for picks, (column, values) in zip(chosen.T[1:], self._levels, strict=True):
            actions[:, column] = np.take(values, picks)
        return actions

    def _options(self, obs: Tensor) -> Tensor:
        rows = option_features(self._s, obs.reshape(-1, self.features).numpy(force=True))
        return torch.from_numpy(rows.reshape(*obs.shape[:-1], self._count, WIDTH)).to(obs.device)

    def _scores(self, options: Tensor) -> Tensor:
        return self.scorer(options[..., 1:]).squeeze(-1).masked_fill(options[..., 0] == 0, UNAVAILABLE)

    def _logits(self, obs: Tensor, scores: Tensor) -> Tensor:
        if not self._levels:
            return scores
        seen, deadline_s = self.named(obs), obs[..., Own.DEADLINE_S] + 1e-6
        rsu = seen.servers.array[..., 0, :]
        times_s = (
            seen.gcycles / (seen.ghz + 1e-6),
            seen.mbit * rsu[..., Server.S_PER_MBIT],
            rsu[..., Server.RECENT_WAIT_S],
        )
        privacy = seen.privacy_bits if self.config.cost.privacy_weight else seen.ghz
        pressures = torch.stack(
            [*(time_s / deadline_s for time_s in times_s), rsu[..., Server.CROWD], privacy], -1
        )
        return torch.cat([scores, self.allocator(pressures.tanh()) / 2], -1)

    def _value(self, options: Tensor, scores: Tensor) -> Tensor:
        """Linear in the features of the option that the actor can be expected to take."""
        rows = options.reshape(-1, self._count, WIDTH), scores.reshape(-1, self._count)
        expected = torch.from_numpy(expected_features(*(own.numpy(force=True) for own in rows)))
        return self.critic(expected.view(*scores.shape[:-1], WIDTH).to(scores.device) / 4).squeeze(-1)


class Procurement(Method):
    """Aims at a number of units that grows with how hard pressed the RSU is, up to what UGVs could sell."""

    heads = (Head(5),)
    kind = section = "rsu"

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self._shares = torch.linspace(0, 1, 5)
        self._units = (self._shares * config.compute.rsu_cores).round().numpy()
        self.aim = nn.Linear(2, 1)
        self.critic = nn.Linear(2, 1)

    def logits(self, obs: Tensor) -> Tensor:
        beyond_supply = self._shares.to(obs.device) - 0.2 > obs[..., Buyer.SUPPLY, None]
        return _around(self.aim(self._pressure(obs))).masked_fill(beyond_supply, UNAVAILABLE)

    def value(self, obs: Tensor) -> Tensor:
        return self.critic(self._pressure(obs)).squeeze(-1)

    def actions(self, chosen: Ints, obs: Floats) -> Floats:
        return self._units[chosen]

    def _pressure(self, obs: Tensor) -> Tensor:
        waiting, load = _noticeable(obs[..., Buyer.RECENT_WAIT_S]), obs[..., Buyer.LOAD].clamp(max=1)
        return torch.stack([waiting * 2 - 1, load * 3 - 2], -1)


class Matching(Method):
    """Scores each heading by how it lies to the crowd, and ranks the UGVs in range."""

    kind = section = "uav"

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self.heads = (Head(9), Head(config.groups.view, config.groups.choices))
        angles = torch.arange(8) * math.pi / 4
        self._courses = torch.cat([torch.zeros(1, 2), torch.stack([angles.cos(), angles.sin()], -1)])
        self._step_km = max(config.groups.uav_speed_mps * config.period_s / 1e3, 1e-9)
        self.steering = nn.Linear(1, 1, bias=False)
        self.liking = nn.Linear(4, 1, bias=False)
        self.critic = nn.Linear(1, 1)

    def logits(self, obs: Tensor) -> Tensor:
        crowd = obs[..., None, Flight.CROWD_X_KM : Flight.CROWD_Y_KM + 1] / self._step_km
        nearer = crowd.norm(dim=-1, keepdim=True) - (crowd - self._courses.to(obs.device)).norm(
            dim=-1, keepdim=True
        )
        ugvs = self.named(obs).ugvs
        traits = ugvs.ghz, ugvs.trust * 4, ugvs.wait_s.clamp(max=1) * 2, ugvs.km * 4
        liking = self.liking(torch.stack(traits, -1)).squeeze(-1)
        in_range = liking.masked_fill(~ugvs.in_reach, UNAVAILABLE)
        return torch.cat([self.steering(nearer).squeeze(-1), in_range], -1)

    def value(self, obs: Tensor) -> Tensor:
        return self.critic(obs[..., Flight.DEADLINE_S, None]).squeeze(-1)

    def actions(self, chosen: Ints, obs: Floats) -> Floats:
        return np.concatenate([self._courses.numpy()[chosen[:, 0]], chosen[:, 1:]], axis=1, dtype=np.float32)


class Supply(Method):
    """Aims at a share of its VMs for the auction, and at a mark-up. The other VMs are open to groups."""

    heads = (Head(5), Head(5))
    kind = section = "ugv"
    _SHARES, _MARKUPS = np.linspace(0, 1, 5, dtype=np.float32), np.linspace(0.8, 1.2, 5, dtype=np.float32)

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self.aim = nn.Linear(3, 2)
        self.critic = nn.Linear(3, 1)

    def logits(self, obs: Tensor) -> Tensor:
        return _around(self.aim(self._demand(obs)))

    def value(self, obs: Tensor) -> Tensor:
        return self.critic(self._demand(obs)).squeeze(-1)

    def actions(self, chosen: Ints, obs: Floats) -> Floats:
        shares, markups = self._SHARES[chosen[:, 0]], self._MARKUPS[chosen[:, 1]]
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
    return -1.5 * (aims[..., None] - _LEVELS.to(aims.device)).square().flatten(-2)


def _noticeable(wait_s: Tensor) -> Tensor:
    """From 0, to nearly 1 at 20 ms."""
    return (wait_s * 100).tanh()
