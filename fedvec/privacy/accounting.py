"""The exact (ε, δ) of composed Gaussian mechanisms, with no amplification by sampling.

Steps with noise multipliers σ_i compose to one Gaussian mechanism whose sensitivity is μ = sqrt(Σ σ_i^-2)
standard deviations, even when each step depends on the earlier ones. Its privacy curve is

    δ(ε) = Φ(μ/2 - ε/μ) - e^ε Φ(-μ/2 - ε/μ).

Neighbours differ in one unit's clipped gradient being set to zero. Every result is rounded to the safe side.
"""

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

from scipy.special import log_ndtr


class Event(NamedTuple):
    """`steps` Gaussian releases that one unit is in."""

    noise_multiplier: float
    steps: int

    @property
    def mu_squared(self) -> float:
        """The privacy spent, in the measure that adds up under composition."""
        if not (0 <= self.noise_multiplier < math.inf and self.steps >= 0):
            raise ValueError(f"{self} must be finite and at least 0")
        if self.steps == 0:
            return 0.0
        variance = self.noise_multiplier**2
        return self.steps / variance if variance else math.inf


def default_delta(units: int) -> float:
    """1e-5, or a tenth of one over the number of protected units where that is smaller."""
    return min(1e-5, 0.1 / max(units, 1))


def epsilon(events: Iterable[tuple[float, int]], delta: float) -> float:
    """The ε of a unit that is in all `events`, each (noise multiplier, steps). Infinite without noise."""
    check_delta(delta)
    mu = math.sqrt(math.fsum(Event(*event).mu_squared for event in events))
    if math.isinf(mu):
        return math.inf
    if mu == 0 or _delta(0.0, mu) <= delta:
        return 0.0
    return _least(lambda candidate: _delta(candidate, mu) <= delta)


def noise_multiplier(epsilon: float, delta: float, steps: int) -> float:
    """The least noise with which `steps` releases spend at most `epsilon`; 0 for an infinite one."""
    check_delta(delta)
    if not (epsilon > 0 and steps >= 1):
        raise ValueError(f"epsilon must be above 0 and steps at least 1, not {epsilon} and {steps}")
    if math.isinf(epsilon):
        return 0.0
    least = _least(lambda candidate: _delta(epsilon, math.sqrt(steps) / candidate) <= delta)
    return least * (1 + 1e-9)  # so that rounding cannot put the ε reported for it above the target


def check_delta(delta: float) -> None:
    if not 0 < delta < 1:
        raise ValueError(f"delta must lie strictly between 0 and 1, not {delta}")


def _delta(epsilon: float, mu: float) -> float:
    """The privacy curve, in logarithms so that e^ε cannot overflow."""
    first = log_ndtr(mu / 2 - epsilon / mu)
    second = epsilon + log_ndtr(-mu / 2 - epsilon / mu)
    return -math.exp(first) * math.expm1(min(second - first, 0.0))


def _least(is_enough: Callable[[float], bool]) -> float:
    """The least positive number that is enough, approached from above by bisection."""
    low, high = 0.0, 1.0
    while not is_enough(high):
        low, high = high, 2 * high
    while low < (middle := (low + high) / 2) < high:
        low, high = (low, middle) if is_enough(middle) else (middle, high)
    return high
