"""Reads the sites of roadside units from a table."""

from pathlib import Path

import numpy as np

from fedvec.arrays import Floats
from fedvec.io.columns import LATITUDE, LONGITUDE, Columns
from fedvec.io.files import file_error
from fedvec.io.maps import MAX_EXTENT_M, make_map, on_globe, to_map
from fedvec.io.table import table_rows
from fedvec.io.trace import Frame

MAX_SITES = 1_000_000
MAX_GAP_M = 10_000.0
"""Some site must be this close to a trace's map, or the two files are not about one place."""

_NAME = ("name", "site_id", "id", "site")
_X = ("x", "x_m")
_Y = ("y", "y_m")


def read_sites(path: Path, frame: Frame | None) -> Floats:
    """Positions in metres, in the file's order, on the frame's map or else on their own. [sites, 2]"""
    x, y, degrees, _ = site_coordinates(path, prefer_degrees=frame is not None and frame.geographic)
    looks_like_degrees = on_globe(x, y).all() and 0 < max(np.ptp(x), np.ptp(y)) < 1
    if not degrees and frame is not None and frame.geographic:
        if not on_globe(x, y).all():
            raise file_error(
                path, "the sites are in metres but the trace is in degrees; give longitude and latitude"
            )
    elif not degrees and looks_like_degrees:
        cause = "x and y look like degrees (all sites lie within 1); name them longitude and latitude"
        raise file_error(path, cause)
    if frame is None:
        return np.column_stack(make_map(path, x, y, degrees)[1:])
    if degrees and not frame.geographic:
        raise file_error(
            path,
            "the sites are in degrees but the trace is in metres; give the sites as x and y in the trace's "
            "coordinates, or write the trace with SUMO's --fcd-output.geo",
        )
    sites_m = np.column_stack(to_map(frame, x, y))
    gap_m = np.maximum(-sites_m, sites_m - frame.extent_m).max(axis=1)
    if not gap_m.min() <= MAX_GAP_M:
        raise file_error(
            path,
            f"no site is within {MAX_GAP_M / 1e3:.0f} km of the trace; check that both cover one place, "
            "both in metres or both in degrees, and that the columns are not swapped",
        )
    if not gap_m.max() <= MAX_EXTENT_M:
        i = gap_m.argmax()
        raise file_error(
            path, f"the site at ({x[i]}, {y[i]}) is over {MAX_EXTENT_M / 1e3:,.0f} km from the trace"
        )
    return sites_m


def site_coordinates(path: Path, prefer_degrees: bool = False) -> tuple[Floats, Floats, bool, int]:
    """The two columns, whether their names say degrees, and how many named sites have no position."""
    columns = Columns(
        required={"x": ("x", "longitude", *_X, *LONGITUDE), "y": ("y", "latitude", *_Y, *LATITUDE)},
        optional={"longitude": LONGITUDE, "latitude": LATITUDE, "name": _NAME, "x_m": _X, "y_m": _Y},
    )
    parts, count, degrees, unplaced = [], 0, False, 0
    for rows in table_rows(path, columns):
        has_degrees = {"longitude", "latitude"} <= rows.cells.keys()
        has_metres = {"x_m", "y_m"} <= rows.cells.keys()
        if not (has_degrees or has_metres):
            raise file_error(path, "needs the columns x and y, or longitude and latitude, not one of each")
        degrees = has_degrees and (prefer_degrees or not has_metres)
        east, north = ("longitude", "latitude") if degrees else ("x", "y")
        placed = rows.filled(east) | rows.filled(north)
        unplaced += int((rows.filled("name") & ~placed).sum()) if "name" in rows.cells else 0
        rows = rows.keep(placed)
        x, y = rows.numbers(east), rows.numbers(north)
        if degrees and not (possible := on_globe(x, y)).all():
            i = int(possible.argmin())
            raise rows.error(i, f"longitude {x[i]}, latitude {y[i]} is not on the globe; are they swapped?")
        parts.append((x, y))
        count += len(rows)
        if count > MAX_SITES:
            raise file_error(path, f"has more than the limit of {MAX_SITES:,} sites")
    if not count:
        raise file_error(path, "has no sites below its header")
    x, y = np.concatenate(parts, axis=1)
    return x, y, degrees, unplaced
