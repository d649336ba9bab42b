"""Puts coordinates, in metres or degrees, on a flat map."""

from pathlib import Path

import numpy as np
import pyproj
from numpy.typing import DTypeLike, NDArray

from fedvec.arrays import Bools, Floats
from fedvec.io.files import file_error
from fedvec.io.trace import Frame

MAX_EXTENT_M = 2e6
"""Up to here, float32 resolves 13 cm and the projection stretches lengths by 1.3 % at most."""
METRES_PER_DEGREE = 111_320.0


def on_globe(x: Floats, y: Floats) -> Bools:
    """Which points could be a longitude and a latitude."""
    return (x >= -180) & (x <= 180) & (y >= -90) & (y <= 90)


def make_map(
    path: Path, x: Floats, y: Floats, degrees: bool, dtype: DTypeLike = np.float64
) -> tuple[Frame, NDArray, NDArray]:
    """The frame whose origin is the corner of the points' bounding box, and the points in it."""
    centre_deg = None
    if degrees:
        west, east = x.min(), x.max()
        if east - west > 180:  # across the antimeridian
            west, east = x[x > 0].min(), x[x <= 0].max() + 360
        centre_deg = (float(west + east) / 2, float(y.min() + y.max()) / 2)
        x, y = _project(centre_deg, x, y)
    origin_m = (float(x.min()), float(y.min()))
    width_m, height_m = float(x.max()) - origin_m[0], float(y.max()) - origin_m[1]
    if not (width_m <= MAX_EXTENT_M and height_m <= MAX_EXTENT_M):
        cause = f"positions span more than the limit of {MAX_EXTENT_M / 1e3:,.0f} km; look for a stray one"
        raise file_error(path, cause)
    x_m, y_m = np.empty(len(x), dtype), np.empty(len(y), dtype)
    np.subtract(x, origin_m[0], out=x_m)
    np.subtract(y, origin_m[1], out=y_m)
    return Frame(origin_m, (width_m, height_m), centre_deg), x_m, y_m


def to_map(frame: Frame, x: Floats, y: Floats) -> tuple[Floats, Floats]:
    """Metres on the frame's map, from coordinates in the units of the file that the frame came from."""
    if frame.centre_deg is not None:
        x, y = _project(frame.centre_deg, x, y)
    return x - frame.origin_m[0], y - frame.origin_m[1]


def _project(centre_deg: tuple[float, float], longitude: Floats, latitude: Floats) -> tuple[Floats, Floats]:
    projection = pyproj.Proj(proj="tmerc", lon_0=centre_deg[0], lat_0=centre_deg[1], ellps="WGS84")
    return projection(longitude, latitude)
