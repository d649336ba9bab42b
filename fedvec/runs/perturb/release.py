"""What `fedvec perturb` is asked for, and what each kind of file gives back."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fedvec.arrays import Floats, Ints
from fedvec.errors import InputError
from fedvec.privacy import local
from fedvec.privacy.noise import NoiseSource

MAX_RADIUS_M = 1e6
LEAST_SIGMA_M = 1e-3


@dataclass(frozen=True)
class Guard:
    """DA-LDP's settings, and the secret behind its noise and its shuffles."""

    epsilon: float
    delta: float
    radius_m: float
    noise: NoiseSource

    def __post_init__(self) -> None:
        if not 0 < self.epsilon < math.inf:
            raise InputError(f"--epsilon must be finite and above 0, not {self.epsilon:g}")
        if not 0 < self.delta < 1:
            raise InputError(f"--delta must lie strictly between 0 and 1, not {self.delta:g}")
        if not 0 < self.radius_m <= MAX_RADIUS_M:
            raise InputError(
                f"--radius must be above 0 and at most {MAX_RADIUS_M:g} m, not {self.radius_m:g}"
            )
        if self.sigma_min < LEAST_SIGMA_M:
            raise InputError(
                f"--epsilon {self.epsilon:g} with --radius {self.radius_m:g} asks for under a millimetre of "
                "noise, which a file's digits could lose; lower the first or raise the second"
            )

    @property
    def sigma_min(self) -> float:
        return local.sigma_min(self.epsilon, self.delta, self.radius_m)

    def noised(self, points_m: Floats) -> Floats:
        """Call it once: a second call would add the same noise."""
        return local.perturb_points(
            points_m, "da-ldp", self.epsilon, self.delta, self.radius_m, self.noise, 0
        )

    def permutation(self, count: int) -> Ints:
        return self.noise.uniforms(np.zeros(1, np.int64), 0, 0, count)[0].argsort()


class Columns(NamedTuple):
    """What became of each part of the input."""

    noised: list[str]
    shuffled: list[str]
    dropped: list[str]
    kept: list[str]


class Release(NamedTuple):
    kind: str
    chunks: Iterable[bytes]
    columns: Columns
    points: int
    whole: str
    """What the largest set of points that belong together is called."""
    whole_points: int
