"""The (ε, δ) of composed Gaussian mechanisms: exact, or by dp-accounting's PLD where steps are sampled.

Without sampling, steps with noise multipliers σ_i compose to one Gaussian mechanism whose sensitivity is
μ = sqrt(Σ σ_i^-2) standard deviations, even when each depends on the earlier ones. Its privacy curve is

    δ(ε) = Φ(μ/2 - ε/μ) - e^ε Φ(-μ/2 - ε/μ).

Neighbours differ in one unit's clipped gradient being set to zero. Every result is rounded to the safe side.
"""

import math
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import NamedTuple

from scipy.special import log_ndtr

from fedvec.config import Privacy

_MOST_SAMPLED_MU = 1000.0
"""Beyond this no ε means anything, and the accountant's grid would not fit in memory."""


class Event(NamedTuple):
    """`steps` Gaussian releases, each of which holds a unit with the chance `sample_rate`."""

    noise_multiplier: float
    steps: int
    sample_rate: float = 1.0

    @property
    def mu_squared(self) -> float:
        """The privacy spent if sampling is ignored, in the measure that adds up under composition."""
        if not (0 <= self.noise_multiplier < math.inf and self.steps >= 0):
            raise ValueError(f"{self} must be finite and at least 0")
        if self.steps == 0:
            return 0.0
        variance = self.noise_multiplier**2
        return self.steps / variance if variance else math.inf


def delta_for(privacy: Privacy, units: int = 1) -> float:
    """The δ that was asked for. Else 1e-5, or a tenth of one over the protected units if that is smaller."""
    return privacy.delta or min(1e-5, 0.1 / max(units, 1))


def epsilon(events: Iterable[tuple[float, int] | Event], delta: float) -> float:
    """The ε of a unit that is in all `events`. Infinite without noise."""
    check_delta(delta)
    spent = tuple(Event(*event) for event in events)
    mu = math.sqrt(math.fsum(event.mu_squared for event in spent))
    if math.isinf(mu):
        return math.inf
    if mu == 0 or _delta(0.0, mu) <= delta:
        return 0.0
    unsampled = _least(lambda candidate: _delta(candidate, mu) <= delta)
    if all(event.sample_rate == 1 for event in spent) or mu > _MOST_SAMPLED_MU:
        return unsampled
    return min(unsampled, _sampled_epsilon(tuple(event for event in spent if event.steps), delta))


@lru_cache(maxsize=4096)
def _sampled_epsilon(events: tuple[Event, ...], delta: float) -> float:
    """An upper bound, on a grid that is fine beside the privacy loss of one step."""
    import dp_accounting as dp

    losses = [event.sample_rate / event.noise_multiplier for event in events]
    accountant = dp.pld.PLDAccountant(value_discretization_interval=max(losses) / 50)
    for event in events:
        step = dp.PoissonSampledDpEvent(event.sample_rate, dp.GaussianDpEvent(event.noise_multiplier))
        accountant.compose(step, event.steps)
    return float(accountant.get_epsilon(delta))


def calibrate(events_at: Callable[[float], Iterable[Event]], target: float, delta: float) -> float:
    """The least σ at which `events_at(σ)`, whose noise is in proportion to σ, spend at most `target`."""
    if math.isinf(target):
        return 0.0
    sigma = noise_multiplier(target, delta, 1) * math.sqrt(
        math.fsum(event.mu_squared for event in events_at(1.0))
    )
    if all(event.sample_rate == 1 for event in events_at(1.0)):
        return sigma
    best, power, spent = sigma, 1.2, epsilon(events_at(sigma), delta)
    for _ in range(12):  # secant steps on log ε against log σ, which is nearly a line
        guess = sigma * max((spent / (0.999 * target)) ** (1 / power), 0.2)
        now = epsilon(events_at(guess), delta)
        if now <= target:
            best = min(best, guess)
        if 0.997 * target <= now <= target or not now or guess == sigma:
            break
        power, sigma, spent = max(math.log(now / spent) / math.log(sigma / guess), 1.0), guess, now
    return best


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
