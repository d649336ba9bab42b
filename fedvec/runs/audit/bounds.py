"""Lower bounds on ε, from how well an observer tells releases with a canary from those without.

Half of the trials choose a score and a threshold. The other half only count hits, so the Clopper-Pearson
intervals of those counts hold however hard the first half was searched.
"""

import math
from collections.abc import Callable

import numpy as np
from scipy.special import betaincinv, ndtri

from fedvec.arrays import Bools, Floats, Ints
from fedvec.privacy.accounting import epsilon

Score = Callable[[Floats], Floats]
Measure = Callable[[Floats, Floats], Floats]
"""Of a true-positive and a false-positive rate: the higher, the more has leaked."""

_THRESHOLDS = 200


def lower_bound(releases: Floats, member: Bools, delta: float, error: float) -> float:
    """From TPR ≤ e^ε FPR + δ, for any mechanism. It is too high with probability `error` at most.

    releases [trials, values], member [trials].
    """
    return _held_out(
        releases, member, lambda tpr, fpr: np.log(np.maximum(tpr - delta, 1e-300) / fpr), error / 2
    )


def gaussian_lower_bound(releases: Floats, member: Bools, delta: float, error: float) -> float:
    """Far sharper: the ε of the most private Gaussian mechanism that allows the same rates."""
    mu = _held_out(releases, member, lambda tpr, fpr: ndtri(tpr) - ndtri(fpr), error / 2)
    return epsilon([(1 / mu, 1)], delta) if mu else 0.0


def least_rate(hits: Ints, trials: int, error: float) -> Floats:
    """Clopper-Pearson's lower limit, which is too high with probability `error`."""
    return np.where(hits > 0, betaincinv(np.maximum(hits, 1), trials - hits + 1, error), 0.0)


def greatest_rate(hits: Ints, trials: int, error: float) -> Floats:
    return 1 - least_rate(trials - hits, trials, error)


def _held_out(releases: Floats, member: Bools, measure: Measure, error: float) -> float:
    """Each of its two rates is wrong with probability `error`."""

    def measured(scores: Floats, positive: Bools, thresholds: Floats, error: float) -> Floats:
        hits, false = _reaching(scores[positive], thresholds), _reaching(scores[~positive], thresholds)
        positives = int(positive.sum())
        return measure(
            least_rate(hits, positives, error), greatest_rate(false, len(scores) - positives, error)
        )

    releases = np.nan_to_num(releases.astype(np.float64), nan=1e30, posinf=1e30, neginf=-1e30)
    half, best, found = len(member) // 2, -math.inf, 0.0
    for positive in (member, ~member):
        for score in _scores(releases[:half], positive[:half]):
            scores = score(releases)
            ranks = np.geomspace(1, half, _THRESHOLDS).astype(np.int64)
            thresholds = np.unique(np.sort(scores[:half])[-ranks])
            promise = measured(scores[:half], positive[:half], thresholds, error**2)  # wary of lucky tails
            if promise.max() > best:
                best, threshold = promise.max(), thresholds[[promise.argmax()]]
                found = float(measured(scores[half:], positive[half:], threshold, error)[0])
    return max(found, 0.0)


def _reaching(scores: Floats, thresholds: Floats) -> Ints:
    """How many scores are at or above each threshold."""
    return len(scores) - np.sort(scores).searchsorted(thresholds)


def _scores(releases: Floats, positive: Bools) -> list[Score]:
    """The best tests under Gaussian and under Laplace noise, and one for values that got no noise."""
    direction = releases[positive].mean(0) - releases[~positive].mean(0)
    middle, other = (np.median(releases[rows], axis=0) for rows in (positive, ~positive))
    return [
        lambda values: values @ direction,
        lambda values: (np.abs(values - other) - np.abs(values - middle)).sum(1),
        lambda values: -np.square(values - middle).sum(1),
    ]
