"""Finding who is near a place, in time that does not grow with the map."""

import math
from typing import NamedTuple

import numpy as np

from fedvec.arrays import Ints, Record, Records
from fedvec.kernel import in_place_kernel
from fedvec.world.radio import apart_m2
from fedvec.world.records import NOBODY


class Cells(NamedTuple):
    """Squares as wide as the V2V range, on a table whose edges are joined. Each heads a chain of bodies."""

    first: Ints
    following: Ints
    found: Ints


def make_cells(bodies: int, members: int) -> Cells:
    side = max(4, 1 << (math.isqrt(members) // 2).bit_length())  # a power of two, to wrap by a mask
    return Cells(np.zeros((side, side), np.int32), np.zeros(bodies, np.int32), np.zeros(members, np.int32))


@in_place_kernel
def clear_cells(cells: Cells) -> None:
    for column in range(len(cells.first)):
        for row in range(len(cells.first)):
            cells.first[column, row] = NOBODY


@in_place_kernel
def enter(s: Record, cells: Cells, index: int, body: Record) -> None:
    column, row = _cell(s, cells, body.x), _cell(s, cells, body.y)
    cells.following[index], cells.first[column, row] = cells.first[column, row], index


@in_place_kernel
def find_near(s: Record, cells: Cells, bodies: Records, centre: Record) -> int:
    """List the bodies within V2V range of `centre` in `cells.found`. Returns how many."""
    count, side, column, row = 0, len(cells.first), _cell(s, cells, centre.x), _cell(s, cells, centre.y)
    for across in range(column - 1, column + 2):
        for up in range(row - 1, row + 2):
            index = cells.first[across & (side - 1), up & (side - 1)]
            while index != NOBODY:
                if apart_m2(centre, bodies[index]) < s.radio.v2v_range_m**2:
                    cells.found[count] = index
                    count += 1
                index = cells.following[index]
    return count


@in_place_kernel
def _cell(s: Record, cells: Cells, metres: float) -> int:
    return math.floor(metres * (1 / s.radio.v2v_range_m)) & (len(cells.first) - 1)
