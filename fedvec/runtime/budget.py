"""How much noise each kind of agent adds, to keep within the run's ε."""

from collections.abc import Mapping
from typing import NamedTuple

from fedvec.config import Config, Kind
from fedvec.methods.lineup import learners
from fedvec.privacy.accounting import default_delta, noise_multiplier


class Budget(NamedTuple):
    delta: float
    steps: int
    """The noisy steps that one trip is in."""
    noise_multiplier: float


def budgets(config: Config, counts: Mapping[Kind, int]) -> dict[Kind, Budget]:
    """One for each kind that learns."""
    planned = {}
    for kind in learners(config, counts):
        trips = counts[kind] * config.time.round_trips * max(config.rounds, 1)
        delta, steps = config.privacy.delta or default_delta(trips), config.learning.of(kind).epochs
        planned[kind] = Budget(delta, steps, noise_multiplier(config.privacy.epsilon, delta, steps))
    return planned


def noise_of(planned: Mapping[Kind, Budget]) -> dict[Kind, float]:
    return {kind: budget.noise_multiplier for kind, budget in planned.items()}
