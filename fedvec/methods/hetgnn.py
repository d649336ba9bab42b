"""HetGNN: attention and message passing between tasks and servers, trained without labels on the delay."""

import numpy as np
import torch
from torch import Tensor, nn

from fedvec.arrays import Floats, Ints
from fedvec.config import Config
from fedvec.learning.policy import UNAVAILABLE, Head
from fedvec.learning.trips import Trips
from fedvec.methods.assignment import EDGE, Edge, lateness_s, layouts
from fedvec.methods.method import Method
from fedvec.methods.places import Network, targets_of
from fedvec.methods.tables import others
from fedvec.world.settings import settings

_INPUTS = Edge.RADIO - Edge.ALONE_S


class HetGnn(Method):
    """In each layer, tasks attend to their places (eq. 18) and tell each server what they would bring it. The
    server tells each task the sum of the others' messages (eq. 16 and 17), from which the scores are revised.
    """

    home = "district"
    layers = 3

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self._s, self.targets = settings(config, 0), targets_of(config)
        self.heads, self.features = (Head(len(self.targets)),), len(self.targets) * EDGE
        tasks = config.fleet.scaled(config.fleet.vehicles or 200) * config.tasks.rate_hz * config.time.slot_s
        self.seats, self._unit_s = max(round(tasks / config.districts), 2), sum(config.tasks.deadline_s) / 8
        self.encoder = Network(_INPUTS, config.learning.hidden, 1)
        self.updates = nn.ModuleList(
            Network(_INPUTS + 5, config.learning.hidden, 1) for _ in range(self.layers)
        )

    def prepare(self, obs: Floats) -> Floats:
        return layouts(self._s, obs, self.targets).reshape(*obs.shape[:2], -1)

    def logits(self, obs: Tensor) -> Tensor:
        edges = obs.unflatten(-1, (-1, EDGE))
        times = (edges[..., Edge.ALONE_S : Edge.AWAY] / self._unit_s).clamp(max=8)
        inputs, absent = torch.cat([times, edges[..., Edge.AWAY, None]], -1), edges[..., Edge.IN_REACH] == 0
        slope, work = times[..., 1:2], times[..., 2:3]
        scores = self.encoder(inputs).squeeze(-1)
        for update in self.updates:
            weight = (self.attention(scores.masked_fill(absent, UNAVAILABLE)) * ~absent)[..., None]
            radio = others(torch.cat([weight, weight * slope], -1), edges[..., Edge.RADIO])
            server = others(weight * work, edges[..., Edge.SERVER])
            heard = torch.cat(
                [inputs, weight, radio[..., :1] / 4, radio[..., :1] * slope, radio[..., 1:], server], -1
            )
            scores = scores + update(heard.clamp(max=8)).squeeze(-1)
        return scores.masked_fill(absent, UNAVAILABLE)

    def attention(self, scores: Tensor) -> Tensor:
        return scores.softmax(-1)

    def choose(self, obs: Tensor, uniforms: Floats | None) -> Ints:
        """The loss needs no exploration, so even in training the assignment is the hard one."""
        return super().choose(obs, None)

    def loss(self, trips: Trips) -> Tensor:
        """Eq. 19 as an expectation under the softmax, with a smooth penalty for lateness."""
        edges = trips.obs.unflatten(-1, (-1, EDGE))
        chance = self.logits(trips.obs).softmax(-1) * edges[..., Edge.IN_REACH]
        delay_s = expected_delays_s(edges, chance)
        late = (4 * (delay_s - edges[..., Edge.DEADLINE_S]) / self._unit_s).sigmoid()
        return (chance * (delay_s + lateness_s(self._s) * late)).flatten(2).sum(-1) / self._unit_s

    def actions(self, chosen: Ints, obs: Floats) -> Floats:
        return super().actions(self.targets[chosen.astype(np.intp)], obs)


def expected_delays_s(edges: Tensor, chance: Tensor) -> Tensor:
    """Each task's delay at each place, where the others choose by `chance`. -> [..., tasks, places]."""
    uploads = others(chance[..., None], edges[..., Edge.RADIO])[..., 0]
    queued_s = others((chance * edges[..., Edge.WORK_S])[..., None], edges[..., Edge.SERVER])[..., 0]
    return edges[..., Edge.ALONE_S] + edges[..., Edge.SLOPE_S] * uploads + queued_s


class NoAttention(HetGnn):
    """The paper's ablation: a task's message goes to all its places alike."""

    def attention(self, scores: Tensor) -> Tensor:
        return (scores.detach() * (scores < UNAVAILABLE / 2)).softmax(-1)


class Dnn(HetGnn):
    """The same loss with no message passing. Unlike the paper's, it takes any number of vehicles."""

    layers = 0
