"""Random numbers keyed by (seed, purpose, agent, time), so that no draw depends on who asks or when."""

from enum import IntEnum, auto
from statistics import NormalDist

import numpy as np

from fedvec.arrays import Floats, Ints, Record
from fedvec.kernel import in_place_kernel

_NORMAL_QUANTILES = np.array([NormalDist().inv_cdf((rank + 0.5) / 1024) for rank in range(1024)])


class Purpose(IntEnum):
    PLACE = auto()
    TURN = auto()
    HARDWARE = auto()
    NATURE = auto()
    TASK = auto()
    SIZE = auto()
    DENSITY = auto()
    DEADLINE = auto()
    GRAPH = auto()
    SHADOW = auto()
    FADING = auto()
    SAMPLE = auto()
    PRIORITY = auto()
    EXPERT = auto()
    RELAY = auto()
    HOP = auto()
    GOAL = auto()
    CHECK = auto()
    AUCTION = auto()
    SELECTION = auto()
    LOSS = auto()
    POISON = auto()
    ACTION = 100  # one more for each kind of agent


@in_place_kernel
def _scramble(word: np.uint64) -> np.uint64:
    """SplitMix64's finaliser."""
    word = (word ^ (word >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return word ^ (word >> np.uint64(31))


@in_place_kernel
def bits(seed: int, purpose: int, agent: int, time: int) -> np.uint64:
    """The agent comes last, so a loop over agents scrambles once for each."""
    golden = np.uint64(0x9E3779B97F4A7C15)
    word = _scramble(np.uint64(seed) + np.uint64(purpose + 0) * golden)
    word = _scramble(word + np.uint64(time) * golden)
    return _scramble(word + np.uint64(agent) * golden)


@in_place_kernel
def as_uniform(word: np.uint64) -> float:
    """The high bits of a word, as a number strictly between 0 and 1."""
    return (np.int64(word >> np.uint64(12)) + 0.5) / 2.0**52


@in_place_kernel
def as_normal(word: np.uint64) -> float:
    """The low bits of a word, as one of 1,024 equally likely quantiles of the standard normal."""
    return _NORMAL_QUANTILES[word & np.uint64(1023)]


@in_place_kernel
def uniform(seed: int, purpose: int, agent: int, time: int) -> float:
    return as_uniform(bits(seed, purpose, agent, time))


@in_place_kernel
def between(span: Record, seed: int, purpose: int, agent: int, time: int) -> float:
    return span.low + (span.high - span.low) * uniform(seed, purpose, agent, time)


@in_place_kernel
def _fill(draws: Floats, seed: int, purpose: int, agents: Ints, time: int) -> None:
    width = draws.shape[1]
    for row in range(len(agents)):
        for column in range(width):
            draws[row, column] = uniform(seed, purpose, agents[row], time * width + column)


def uniforms(seed: int, purpose: int, agents: Ints, time: int, width: int) -> Floats:
    """[agents] -> [agents, width]."""
    draws = np.empty((len(agents), width))
    _fill(draws, seed, int(purpose), np.ascontiguousarray(agents, np.int64), time)
    return draws


def derived_seed(seed: int, *labels: int) -> int:
    """A seed as unrelated to `seed` as one drawn at random."""
    return int(np.random.SeedSequence([seed, *labels]).generate_state(1, np.uint64)[0] >> 1)
