"""Membership inference: was this trip among those that an update was trained on?"""

from typing import NamedTuple

import numpy as np

from fedvec.arrays import Bools, Floats
from fedvec.config import Config
from fedvec.learning.trips import Trips
from fedvec.privacy.noise import NoiseSource
from fedvec.runs.attacks.drive import updates

FALSE_POSITIVE_RATE = 0.01


class Rates(NamedTuple):
    true_positive: float
    false_positive: float


class Membership:
    """Each row's first trip is the candidate, and a coin decides whether its agent trains on it.

    The attacker learns from the first half of the rows, and is judged on the second.
    """

    def __init__(self, config: Config, trips: Trips, noise: NoiseSource) -> None:
        self._config, self._trips = config, trips
        self._member = np.random.default_rng(config.seed).random(len(trips.mask)) < 0.5
        self._without = updates(config, self._holding(np.zeros_like(self._member)), np.inf, noise)
        self._effect = updates(config, trips, np.inf, noise) - self._without

    def attack(self, epsilon: float, noise: NoiseSource) -> dict[str, Rates]:
        """Both attackers know the candidate. The `informed` one knows the agent's other trips as well."""
        seen = updates(self._config, self._holding(self._member), epsilon, noise)
        shadow = seen[: len(seen) // 2][~self._member[: len(seen) // 2]]
        precision = np.linalg.pinv(np.cov(shadow.T), rcond=1e-6, hermitian=True)
        scores = {
            "informed": _log_odds(seen - self._without, self._effect, np.eye(seen.shape[1])),
            "uninformed": _log_odds(seen - shadow.mean(0), self._effect, precision),
        }
        return {name: rates(score, self._member) for name, score in scores.items()}

    def _holding(self, member: Bools) -> Trips:
        mask = self._trips.mask.copy()
        mask[~member, 0] = False
        return self._trips._replace(mask=mask)


def rates(scores: Floats, member: Bools) -> Rates:
    """Over the second half, at the threshold that gives FALSE_POSITIVE_RATE over the first."""
    half = len(member) // 2
    accused = scores[half:] > np.quantile(scores[:half][~member[:half]], 1 - FALSE_POSITIVE_RATE)
    return Rates(float(accused[member[half:]].mean()), float(accused[~member[half:]].mean()))


def _log_odds(residual: Floats, effect: Floats, precision: Floats) -> Floats:
    """That a Gaussian residual has the mean `effect`, and not 0. [rows, weights] -> [rows]."""
    return ((residual - effect / 2) @ precision * effect).sum(1)
