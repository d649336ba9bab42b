"""Distribution-aware local differential privacy (DA-LDP, section 5), in a form that is private.

Every point first gets Gaussian noise of the calibrated σ_min, and that alone gives the guarantee. The paper's
kernel k_n is then measured on the noised points, and irregular neighbourhoods are topped up to k_n σ_min.
The top-up reads nothing raw, so it is post-processing and spends nothing.
"""

import math

import numpy as np

from fedvec.arrays import Floats, Ints

MAX_NEIGHBOURS = 20
"""The paper's k (table 3). Its rule, k = sqrt(points), holds up to here."""
MAX_WIDENING = 2.0
"""σ_max / σ_min. Table 3 has 20 / 9.69."""


def perturbed(points: Floats, sigma_min: float, normals: Floats) -> Floats:
    """Algorithm 2, corrected. points [n, d], normals [2, n, d] -> [n, d]."""
    noised = points + sigma_min * normals[0]
    top_up = sigma_min * np.sqrt(widening(noised) ** 2 - 1)
    return noised + top_up[:, None] * normals[1]


def widening(points: Floats) -> Floats:
    """h / σ_min of eq. 27, for each point's neighbourhood. k_n has no unit, so it scales σ_min. [n]."""
    factors = np.ones(len(points))
    size = min(math.isqrt(len(points)), MAX_NEIGHBOURS) + 1
    if size > 2:  # k_n of a pair is 1
        groups = neighbourhoods(points, size)
        factors[groups] = kernel(points[groups]).clip(1.0, MAX_WIDENING)[:, None]
    return factors


def kernel(groups: Floats) -> Floats:
    """k_n of eq. 23–24: the geometric mean of the members' densities, over the group's density.

    That is the arithmetic over the geometric mean of their mean distances, so it is at least 1.
    [groups, k + 1, d] -> [groups].
    """
    axes = np.ascontiguousarray((groups - groups[:, :1]).transpose(2, 1, 0), np.float32)
    spread = np.stack([np.sqrt(np.square(axes - axes[:, [i]]).sum(0)).sum(0) for i in range(axes.shape[1])])
    spread = spread.astype(np.float64).clip(1e-30)
    return spread.mean(0) / np.exp(np.log(spread).mean(0))


def neighbourhoods(points: Floats, size: int) -> Ints:
    """Groups of `size` nearby points, by sort-tile-recursive packing. [n, d] -> indices [groups, size].

    Where `size` does not divide n, the last group borrows from the one before it.
    """
    count, dimensions = points.shape
    cuts = math.ceil((count / size) ** (1 / dimensions))
    order = np.arange(count)
    for axis in range(dimensions):
        slab = size * cuts ** (dimensions - axis)
        for start in range(0, count, slab):
            members = order[start : start + slab]
            members[:] = members[points[members, axis].argsort()]
    starts = np.minimum(np.arange(0, count, size), count - size)
    return order[starts[:, None] + np.arange(size)]
