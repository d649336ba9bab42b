"""The check on what a method hands to the world, whose kernels use actions as indices."""

from functools import cache
from typing import Any

import numpy as np

from fedvec.arrays import Floats
from fedvec.config import Config, Kind
from fedvec.errors import InputError
from fedvec.kernel import in_place_kernel
from fedvec.world.observations import SERVERS, SUBTASKS, Act
from fedvec.world.records import NOBODY

_TASK = [(0, SERVERS), (0, 1), (0, SERVERS), (0, 1), (0.001, 1), (0.001, 1), (0.01, 100), (1, 256), (0, 1)]
_COURSE = [(-1e30, 1e30)] * 2


@cache
def _bounds(kind: Kind, view: int) -> dict[int, Floats]:
    """For each width that an action may have, the least and the most of each column.

    A UAV gives its course, and then either ranks UGVs by their place in view, or gives its trust in each UGV
    for each subtask. A UGV gives the shares of its VMs for the auction and for groups, and its mark-up.
    """
    shapes: dict[Kind, list[Any]] = {
        "vehicle": [_TASK[:width] for width in range(Act.KEPT + 1, len(Act) + 1)],
        "rsu": [[(0, 1e6)]],
        "uav": [_COURSE + [(NOBODY, view - 1)] * ranks for ranks in range(1, view + 1)]
        + [_COURSE + [(0, 1)] * (SUBTASKS * view)],
        "ugv": [[(0, 1), (0, 1), (0, 1e30)]],
    }
    return {len(columns): np.array(columns, np.float32) for columns in shapes[kind]}


def checked(config: Config, kind: Kind, actions: Floats, agents: int) -> Floats:
    """`actions` as kernels take them. [agents, columns], float32."""
    actions, widths = np.ascontiguousarray(actions, np.float32), _bounds(kind, config.groups.view)
    if not agents:
        return np.zeros((0, min(widths)), np.float32)
    if actions.ndim != 2 or len(actions) != agents or actions.shape[1] not in widths:
        raise InputError(
            f"the {kind} actions have shape {actions.shape}; they need a row for each of the {agents} agents "
            f"and {' or '.join(map(str, widths))} columns"
        )
    bounds = widths[actions.shape[1]]
    wrong = _first_outside(actions, bounds)
    if wrong != NOBODY:
        row, column = divmod(wrong, len(bounds))
        low, high = bounds[column]
        raise InputError(
            f"column {column} of a {kind}'s action is {actions[row, column]}, not from {low:g} to {high:g}"
        )
    return actions


@in_place_kernel
def _first_outside(actions: Floats, bounds: Floats) -> int:
    for row in range(len(actions)):
        for column in range(len(bounds)):
            if not bounds[column, 0] <= actions[row, column] <= bounds[column, 1]:
                return row * len(bounds) + column
    return NOBODY
