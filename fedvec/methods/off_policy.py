"""DQN, DDPG and TD3 for offloading, from which the papers' off-policy methods are built."""

import numpy as np
import torch
from torch import Tensor, nn

from fedvec.arrays import Floats
from fedvec.config import Config
from fedvec.learning.policy import UNAVAILABLE, ReplayPolicy
from fedvec.methods.places import INPUTS, Network, Place, PlaceMethod
from fedvec.methods.tables import others

_SCALING = slice(Place.UPLOAD, Place.SPENT + 1)
"""The features that grow with the share of a task that a place gets."""


class OffPolicy(PlaceMethod, ReplayPolicy):
    """An action is a one-hot place for each of `stages`, and then the dials."""

    section = "replay"
    stages = 1
    critics = 1

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self.dials += tuple(
            name for name in config.methods.allocate if name not in self.dials and self.critics
        )
        count = len(self.targets)
        self.width, self.draws = self.stages * count + len(self.dials), 1 + count + len(self.dials)
        self.chooser = Network(INPUTS, self.hidden, 1)
        if self.dials:
            self.actor = Network((1 + self.stages) * INPUTS, self.hidden, len(self.dials))
        inputs = (1 + self.stages) * INPUTS + 2 * len(self.dials) + bool(self.seats)
        self.critic = nn.ModuleList(Network(inputs, self.hidden, 1) for _ in range(self.critics))

    def pick(self, scores: Tensor) -> Tensor:
        """[..., places] -> one-hot [..., stages, places]."""
        return torch.zeros_like(scores).scatter(-1, scores.argmax(-1, keepdim=True), 1.0)[..., None, :]

    def act(self, obs: Tensor) -> Tensor:
        return self._complete(obs, self.pick(self.scores(self.chooser, obs)))

    def choose(self, obs: Tensor, uniforms: Floats | None) -> Floats:
        """To explore, now and then a random place, and always a little noise on the dials."""
        scores, count = self.scores(self.chooser, obs), len(self.targets)
        if uniforms is None:
            return self.admit(obs, self._complete(obs, self.pick(scores))).numpy()
        draws, exploration = torch.from_numpy(uniforms).float(), self.config.learning.replay.exploration
        blind = (draws[..., :1] < exploration) & (scores > UNAVAILABLE / 2)
        action = self._complete(obs, self.pick(torch.where(blind, draws[..., 1 : 1 + count], scores)))
        dials, noise = action[..., self.stages * count :], draws[..., 1 + count :]
        dials[:] = torch.where(
            draws[..., :1] > 1 - exploration, noise, (dials + (2 * noise - 1) * exploration).clamp(0, 1)
        )
        return self.admit(obs, action).numpy()

    def admit(self, obs: Tensor, action: Tensor) -> Tensor:
        """What an edge node lets through."""
        return action

    def judge(self, obs: Tensor, action: Tensor) -> Tensor:
        """A critic sees each part of the task at its place and, at an edge node, the others' work there."""
        places, (picks, dials) = self.places(obs), self.split(action)
        shares, chosen = self.shares(picks, dials), self._chosen(places, picks)
        parts = torch.cat(
            [
                chosen[..., : _SCALING.start],
                chosen[..., _SCALING] * shares[..., None],
                chosen[..., _SCALING.stop :] * (8 * shares[..., None]).clamp(max=1),
            ],
            -1,
        ).flatten(-2)
        inputs = [parts, 2 * dials - 1, (2 * dials - 1) * places[..., 0, Place.PRIVACY, None]]
        if self.seats:
            placed = (picks * shares[..., 1:, None]).sum(-2)
            load = others((placed.detach() * places[..., Place.IN_REACH])[..., None], places[..., Place.NODE])
            inputs.append((placed * load[..., 0]).sum(-1, keepdim=True) / 4)
        features = torch.cat(inputs, -1)
        return torch.cat([critic(features) for critic in self.critic], -1)

    def shares(self, picks: Tensor, dials: Tensor) -> Tensor:
        """Of the task, on board and at each stage. -> [..., 1 + stages]."""
        kept = self.share(dials, "kept") * (1 - picks[..., 0, :1])
        return torch.cat([kept, 1 - kept], -1)

    def split(self, action: Tensor) -> tuple[Tensor, Tensor]:
        count = self.stages * len(self.targets)
        return action[..., :count].unflatten(-1, (self.stages, -1)), action[..., count:]

    def actions(self, chosen: Floats, obs: Floats) -> Floats:
        count = len(self.targets)
        return self.world_actions(np.argmax(chosen[:, :count], axis=1), chosen[:, self.stages * count :])

    def _chosen(self, places: Tensor, picks: Tensor) -> Tensor:
        """The features on board and at each stage. -> [..., 1 + stages, INPUTS]."""
        rows = nn.functional.pad(picks.detach().max(-1).indices, (1, 0))
        return places.gather(-2, rows[..., None].expand(*rows.shape, INPUTS))

    def _complete(self, obs: Tensor, picks: Tensor) -> Tensor:
        if not self.dials:
            return picks.flatten(-2)
        dials = self.actor(self._chosen(self.places(obs), picks.detach()).flatten(-2) / 2).sigmoid()
        return torch.cat([picks.flatten(-2), dials], -1)


class Dqn(OffPolicy):
    """The score of a place is its Q."""

    critics = 0

    def judge(self, obs: Tensor, action: Tensor) -> Tensor:
        return self.chooser(self._chosen(self.places(obs), self.split(action)[0])[..., 1, :])


class Ddpg(OffPolicy):
    """The actor picks the place too: hard when it acts, and through a softmax when it learns."""

    dials: tuple[str, ...] = ("kept",)

    def pick(self, scores: Tensor) -> Tensor:
        if not scores.requires_grad:
            return super().pick(scores)
        soft = scores.movedim(-1, 0).softmax(0).movedim(0, -1)[..., None, :]  # faster than along the last
        return super().pick(scores) + soft - soft.detach()

    def _chosen(self, places: Tensor, picks: Tensor) -> Tensor:
        """The same features, as a product that passes a gradient to the picks."""
        if not picks.requires_grad:
            return super()._chosen(places, picks)
        inputs = places[..., :INPUTS]
        return torch.stack([inputs[..., 0, :], (picks.mT * inputs).sum(-2)], -2)


class Td3(Ddpg):
    """Twin critics, a delayed actor, and noise on the target's dials."""

    critics = actor_delay = 2

    def future(self, obs: Tensor, generator: torch.Generator) -> Tensor:
        action = self.act(obs)
        dials = self.split(action)[1]
        noise = torch.randn(dials.shape[2:], generator=generator).to(
            obs.device
        )  # public, so the same for every trip
        dials[:] = (dials + (0.1 * noise).clamp(-0.25, 0.25)).clamp(0, 1)
        return self.judge(obs, action).amin(-1, keepdim=True)
