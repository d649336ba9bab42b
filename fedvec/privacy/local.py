"""Local mechanisms: what an agent does to a value before anyone else sees it. Randomness is an argument."""

import math
from functools import lru_cache

import numpy as np

from fedvec.arrays import Floats, Ints
from fedvec.privacy import da_ldp
from fedvec.privacy.accounting import noise_multiplier
from fedvec.privacy.noise import NoiseSource

MECHANISMS = ("da-ldp", "gaussian", "laplace")
_GRID_BITS = 12
_STREAM = np.zeros(1, np.int64)


def laplace(values: Floats, sensitivity: float, epsilon: float, uniforms: Floats) -> Floats:
    """ε-private for values at most `sensitivity` apart in the L1 norm. One uniform for each value."""
    _check_epsilon(epsilon)
    centred, scale = uniforms - 0.5, sensitivity / epsilon
    noised = values - scale * np.sign(centred) * np.log1p(-2 * np.abs(centred))
    return _snapped(noised, scale) if scale else noised


def randomised_response(choices: Ints, options: int | Ints, epsilon: float, uniforms: Floats) -> Ints:
    """Each choice in range(options) stays with probability e^ε / (e^ε + options - 1), or becomes any other.

    `options` is public: one count, or one for each choice. One uniform for each choice.
    """
    _check_epsilon(epsilon)
    if math.isinf(epsilon):
        return np.array(choices)
    counts = np.maximum(options, 1)
    each_other = math.exp(-epsilon) / (1 + (counts - 1) * math.exp(-epsilon))
    with np.errstate(divide="ignore", over="ignore"):
        shift = np.minimum(1 + np.floor(uniforms / each_other), counts).astype(np.int64)
    return ((choices + shift) % counts).astype(np.asarray(choices).dtype)


@lru_cache
def sigma_min(epsilon: float, delta: float, radius_m: float) -> float:
    """The least Gaussian noise, on each axis, that hides a move of `radius_m`. Exact for every ε."""
    return radius_m * noise_multiplier(epsilon, delta, 1)


def perturb_points(
    points: Floats,
    mechanism: str,
    epsilon: float,
    delta: float,
    radius_m: float,
    noise: NoiseSource,
    tick: int,
) -> Floats:
    """Each point, made (ε, δ)-indistinguishable from any within `radius_m` of it. [n, d] -> float64 [n, d].

    `laplace` has δ = 0. The noise is a function of `noise` and `tick`, so use each pair of them once.
    """
    if mechanism not in MECHANISMS:
        raise ValueError(f"mechanism must be one of {', '.join(MECHANISMS)}, not {mechanism!r}")
    if not 0 < radius_m < math.inf:
        raise ValueError(f"radius_m must be finite and above 0, not {radius_m}")
    _check_epsilon(epsilon)
    points = np.array(points, np.float64)
    if math.isinf(epsilon) or not points.size:
        return points
    if mechanism == "laplace":
        sensitivity = radius_m * math.sqrt(points.shape[1])  # the L1 norm of a diagonal move
        uniforms = noise.uniforms(_STREAM, tick, 0, points.size).reshape(points.shape)
        return laplace(points, sensitivity, epsilon, uniforms)
    sigma = sigma_min(epsilon, delta, radius_m)
    if mechanism == "gaussian":
        normals = noise.normals(_STREAM, tick, 0, points.size).reshape(points.shape)
        return _snapped(points + sigma * normals, sigma)
    normals = noise.normals(_STREAM, tick, 0, 2 * points.size).reshape(2, *points.shape)
    return _snapped(da_ldp.perturbed(points, sigma, normals), sigma)


def _snapped(values: Floats, scale: float) -> Floats:
    """Rounded to a public grid, far coarser than the noise's last digits and far finer than the noise.

    Floating-point noise takes only some values, so the last digits of an exact sum would name the input.
    """
    step = 2.0 ** max(math.floor(math.log2(scale)) - _GRID_BITS, -500)
    return np.rint(values / step) * step + 0.0


def _check_epsilon(epsilon: float) -> None:
    if not epsilon > 0:
        raise ValueError(f"epsilon must be above 0, not {epsilon}")
