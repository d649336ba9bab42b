"""The policy and the sizes that the training benchmarks share."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from fedvec.learning.policy import Head, MlpPolicy

AGENTS, TRIPS, STEPS = 200, 8, 32
FEATURES, HIDDEN, OPTIONS = 24, (64, 64), 9


def make_policy() -> MlpPolicy:
    return MlpPolicy(FEATURES, [Head(OPTIONS)], HIDDEN)


@contextmanager
def one_thread() -> Iterator[None]:
    """Idle torch threads spin, which a CPU clock would count as work."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
