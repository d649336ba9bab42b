"""Actors that see one task each, under a critic at the edge node that sees them all."""

import numpy as np
import torch
from torch import Tensor

from fedvec.arrays import Floats, Ints
from fedvec.config import Config
from fedvec.errors import InputError
from fedvec.learning.policy import Head
from fedvec.methods.off_policy import Ddpg
from fedvec.methods.places import INPUTS, Network, Place, PlaceMethod
from fedvec.methods.tables import others


class Maddpg(Ddpg):
    """Whole tasks, with the power and the processor's speed. The shortest uploads are admitted first."""

    home = "edge"
    dials: tuple[str, ...] = ("power", "cpu")

    def claims(self, obs: Tensor, action: Tensor) -> Tensor:
        """Each task's claim to its server. One below zero is refused. -> [..., tasks]."""
        return 1 / (1 + (self.places(obs)[..., Place.UPLOAD] * self.split(action)[0][..., 0, :]).sum(-1))

    def admit(self, obs: Tensor, action: Tensor) -> Tensor:
        """An edge node sends a server as many tasks as an RSU has cores. The rest stay on board."""
        claims, picks = self.claims(obs, action), self.split(action)[0][..., 0, :]
        node = (self.places(obs)[..., Place.NODE] * picks).sum(-1)
        ahead = ((node[..., None] == node[..., None, :]) & (claims[..., None] < claims[..., None, :])).sum(-1)
        refused = (ahead >= self.config.compute.rsu_cores) | (claims < 0)
        return torch.where(refused[..., None], self._on_board(obs), action)

    def _on_board(self, obs: Tensor) -> Tensor:
        picks = obs.new_zeros(*obs.shape[:-1], 1, len(self.targets))
        picks[..., 0] = 1
        return self._complete(obs, picks)


class DeadlineMaddpg(Maddpg):
    """The tasks whose deadline is tightest are admitted first."""

    def claims(self, obs: Tensor, action: Tensor) -> Tensor:
        on_board = self.places(obs)[..., 0, :]
        return on_board[..., Place.TIGHTNESS].sqrt() / (
            on_board[..., Place.WORK] + on_board[..., Place.WAIT] + 1e-6
        )


class Ccm(Maddpg):
    """A master admits tasks by what the critic says that each gains by leaving."""

    def claims(self, obs: Tensor, action: Tensor) -> Tensor:
        return (self.judge(obs, action) - self.judge(obs, self._on_board(obs)))[..., 0]


class Mappo(PlaceMethod):
    """PPO, whose critic also sees how many of the other tasks can be expected at each place."""

    home = "edge"

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        if config.learning.network.discount:
            raise InputError(
                "learning.network.discount must be 0 for a method at the edge, whose tasks change"
            )
        self.heads = (Head(len(self.targets)),)
        self.actor, self.critic = Network(INPUTS, self.hidden, 1), Network(INPUTS + 1, self.hidden, 1)

    def logits(self, obs: Tensor) -> Tensor:
        return self.scores(self.actor, obs)

    def value(self, obs: Tensor) -> Tensor:
        places = self.places(obs)
        with torch.no_grad():
            chance = self.logits(obs).softmax(-1)[..., None] * places[..., :1]
            seen = torch.cat([places[..., :INPUTS], others(chance, places[..., Place.NODE]) / 4], -1)
        return self.critic((chance * seen).sum(-2)).squeeze(-1)

    def actions(self, chosen: Ints, obs: Floats) -> Floats:
        return self.world_actions(chosen[:, 0], np.zeros((len(chosen), 0)))
