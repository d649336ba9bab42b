"""Recorded vehicle movement, and the map that it lies on."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Frame:
    """How a file's coordinates become a map's: project them if they are degrees, then subtract the origin."""

    origin_m: tuple[float, float]
    extent_m: tuple[float, float]
    """The map's width and height."""
    centre_deg: tuple[float, float] | None = None
    """Longitude and latitude at the centre of a transverse Mercator projection; None for a file in metres."""

    @property
    def geographic(self) -> bool:
        return self.centre_deg is not None


@dataclass(frozen=True, eq=False)
class Trace:
    """Samples sorted by vehicle, then time. Vehicle v owns samples `first[v]:first[v + 1]`, at least one."""

    names: tuple[str, ...]
    """The vehicles' ids, in code point order. [vehicles]"""
    first: NDArray[np.int64]
    """[vehicles + 1]"""
    time_s: NDArray[np.float64]
    """Since the earliest sample. [samples]"""
    x_m: NDArray[np.float32]
    """East of the bounding box's corner. [samples]"""
    y_m: NDArray[np.float32]
    """North of the bounding box's corner. [samples]"""
    start_s: float
    """The file's time of the earliest sample."""
    step_s: float
    """The median interval between one vehicle's samples."""
    extent_m: tuple[float, float]
    """The bounding box's width and height."""
    frame: Frame

    @property
    def driven_gap_s(self) -> float:
        """The longest interval between two samples in which a vehicle is taken to drive on."""
        return max(10.0, 3 * self.step_s)
