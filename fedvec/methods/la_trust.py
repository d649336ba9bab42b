"""LA-Trust's Algorithm 1: at each edge node a DQN picks two nodes, and an actor the ratios, under one critic.

The Bayesian trust and the pipelining of dependent parts are the world's (`trust.model`, `tasks.dependent`).
"""

import numpy as np
import torch
from torch import Tensor

from fedvec.arrays import Floats, Records
from fedvec.learning.policy import UNAVAILABLE
from fedvec.methods.off_policy import OffPolicy
from fedvec.methods.places import INPUTS
from fedvec.world.observations import Act

TRUST_WEIGHT = 0.02
"""λ₃ of eq. 14."""


class LaTrust(OffPolicy):
    home = "edge"
    stages = 2
    dials: tuple[str, ...] = ("kept", "second")

    def pick(self, scores: Tensor) -> Tensor:
        """The two best places. There is no second stage where either is the vehicle itself."""
        best, order = scores.detach().topk(min(2, scores.shape[-1]))
        away = (order > 0).all(-1) & (best[..., -1] > UNAVAILABLE / 2)
        picks = torch.stack([order[..., 0], order[..., -1] * away], -1)
        return torch.nn.functional.one_hot(picks, scores.shape[-1]).float()

    def shares(self, picks: Tensor, dials: Tensor) -> Tensor:
        kept, leaving = super().shares(picks, dials).split(1, -1)
        second = leaving * self.share(dials, "second") * (1 - picks[..., 1, :1])
        return torch.cat([kept, leaving - second, second], -1)

    def judge(self, obs: Tensor, action: Tensor) -> Tensor:
        """The critic, and the DQN's value of the two nodes (eq. 19), weighted by their shares."""
        picks, dials = self.split(action.detach())
        q = self.chooser(self._chosen(self.places(obs), picks)[..., 1:, :INPUTS]).squeeze(-1)
        shares = self.shares(picks, dials)[..., 1:]
        selected = (q * shares).sum(-1, keepdim=True) / shares.sum(-1, keepdim=True)
        return torch.cat([super().judge(obs, action), selected], -1)

    def future(self, obs: Tensor, generator: torch.Generator) -> Tensor:
        """Eq. 15 and 20. An empty seat has no place at all."""
        scores = self.scores(self.chooser, obs)
        best = scores.amax(-1, keepdim=True)
        critic = OffPolicy.judge(self, obs, self._complete(obs, self.pick(scores)))
        return torch.cat([critic, best * (best > UNAVAILABLE / 2)], -1)

    def actions(self, chosen: Floats, obs: Floats) -> Floats:
        actions, count = super().actions(chosen, obs), len(self.targets)
        actions[:, Act.SECOND] = self.targets[np.argmax(chosen[:, count : 2 * count], axis=1)]
        return actions

    def reward(self, outcomes: Records) -> Floats:
        trusting = outcomes.copy()
        trusting["reward"] += TRUST_WEIGHT * outcomes["trust"]
        return super().reward(trusting)
