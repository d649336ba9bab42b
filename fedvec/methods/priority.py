"""DSQL's perceptron, which sorts waiting packets into classes of urgency (section IV-C).

It learns from synthetic packets, so it holds nobody's data and spends no privacy.
"""

from functools import cache
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from fedvec.arrays import Floats, Records
from fedvec.config import Config
from fedvec.world.records import LEVELS

CLASSES = 4
_WIDTHS = (3, 16, 16, 16, 16, CLASSES)
_EXAMPLES, _BATCH, _EPOCHS, _RATE = 5000, 180, 12, 0.01


class SineSigmoid(nn.Module):
    """Eq. 12."""

    def forward(self, inputs: Tensor) -> Tensor:
        return inputs.sin().sigmoid()


def examples(count: int, seed: int) -> tuple[Tensor, Tensor]:
    """Packets as (time left, size, priority), each in [0, 1], and their classes, of which 0 goes first.

    A class is a quartile of time left plus size, over priority: what is urgent, short and important leads.
    """
    packets = torch.rand(count, 3, generator=torch.Generator().manual_seed(seed))
    left, size, priority = packets.T
    patience = (left + size / 4) / (1 + 2 * priority)
    return packets, patience.argsort().argsort() * CLASSES // count


@cache
def classifier() -> nn.Module:
    """Table III's network, but with cross-entropy and a rate of 0.01: as published it stays at chance."""
    with torch.random.fork_rng(devices=[]), torch.enable_grad():
        torch.default_generator.manual_seed(0)
        layers = [part for shape in pairwise(_WIDTHS) for part in (nn.Linear(*shape), SineSigmoid())]
        network = nn.Sequential(*layers[:-1])
        optimizer = torch.optim.Adam(network.parameters(), _RATE, fused=True)
        packets, classes = examples(_EXAMPLES, seed=0)
        for _ in range(_EPOCHS):
            for batch in torch.randperm(_EXAMPLES).split(_BATCH):
                optimizer.zero_grad()
                nn.functional.cross_entropy(network(_centred(packets[batch])), classes[batch]).backward()
                optimizer.step()
    return network.requires_grad_(False)


def classify(packets: Tensor) -> Tensor:
    """[n, 3] -> [n]."""
    return classifier()(_centred(packets)).argmax(-1)


def rank(config: Config, packets: Records, now_s: float) -> Floats:
    """Each waiting packet's class. Within a class, packets keep their order."""
    tasks = config.tasks
    left, size = (packets["due_s"] - now_s) / tasks.deadline_s[1], packets["bits"] / tasks.size_bits[1]
    seen = np.stack([left, size, packets["level"] / (LEVELS - 1)], axis=1, dtype=np.float32)
    return classify(torch.from_numpy(seen.clip(0, 1))).numpy()


def _centred(packets: Tensor) -> Tensor:
    return 4 * packets - 2
