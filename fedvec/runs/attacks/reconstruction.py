"""The two reconstruction attacks of the DA-LDP paper's section 7.5, and a street to scan for the second."""

import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.spatial import KDTree

from fedvec.arrays import Floats

WINDOWS = (3, 5, 7, 9)
NEIGHBOURS = 60


def track_error_m(reported_m: Floats, true_m: Floats) -> float:
    """The mean miss after a moving average, with whichever of the paper's windows (or none) does best.

    Both are [vehicles, samples, 2].
    """
    smoothed = (uniform_filter1d(reported_m, window, axis=1, mode="nearest") for window in (1, *WINDOWS))
    return min(float(np.linalg.norm(guess - true_m, axis=-1).mean()) for guess in smoothed)


def cloud_error_m(reported_m: Floats, true_m: Floats) -> float:
    """The Chamfer distance after flattening the cloud, or without that if it does better. Both are [n, 3]."""
    return min(chamfer_m(guess, true_m) for guess in (reported_m, flattened(reported_m)))


def flattened(points: Floats) -> Floats:
    """Each point, moved onto the plane that PCA finds in its nearest neighbours."""
    near = points[KDTree(points).query(points, min(NEIGHBOURS, len(points)))[1]]
    centre = near.mean(1)
    near -= centre[:, None]
    normal = np.linalg.eigh(near.mT @ near).eigenvectors[..., 0]
    return points - ((points - centre) * normal).sum(1, keepdims=True) * normal


def chamfer_m(one: Floats, other: Floats) -> float:
    """The distance from a point to the nearest of the other cloud, averaged both ways."""
    return float(KDTree(one).query(other)[0].mean() + KDTree(other).query(one)[0].mean()) / 2


def street_scan(rng: np.random.Generator, points: int = 5000) -> Floats:
    """A road, the house fronts on both sides, and the sides of six parked vans. [points, 3]."""
    left, right = -rng.uniform(5, 15), rng.uniform(5, 15)
    vans = rng.uniform((-25, left + 1), (20, right - 1), (6, 2))
    faces = np.array(
        [
            [(-25, left, 0), (25, right, 0)],
            *([(-25, side, 0), (25, side, rng.uniform(6, 12))] for side in (left, right)),
            *([(x, y, 0), (x + 5, y, 2.5)] for x, y in vans),
        ]
    )
    areas = np.sort(faces[:, 1] - faces[:, 0])[:, 1:].prod(1)
    hit = faces[rng.choice(len(faces), points, p=areas / areas.sum())]
    return rng.uniform(hit[:, 0], hit[:, 1])
