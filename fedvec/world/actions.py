"""The check on what a method hands to the world, whose kernels use actions as indices."""

import numpy as np

from fedvec.arrays import Floats
from fedvec.config import Kind
from fedvec.errors import InputError
from fedvec.kernel import in_place_kernel
from fedvec.world.layout import UGVS_IN_VIEW
from fedvec.world.observations import GROUP_CHOICES, SERVERS
from fedvec.world.records import NOBODY

BOUNDS: dict[Kind, Floats] = {
    "vehicle": np.array([(0.0, SERVERS), (0, 1)]),
    "rsu": np.array([(0, 1e6)]),
    "uav": np.array([(-1e30, 1e30)] * 2 + [(NOBODY, UGVS_IN_VIEW - 1)] * GROUP_CHOICES),
    "ugv": np.array([(0, 1), (0, 1), (0, 1e30)]),
}
"""The least and the most of each column."""


def checked(kind: Kind, actions: Floats, agents: int) -> Floats:
    """`actions` as kernels take them. [agents, columns], float32."""
    actions, bounds = np.ascontiguousarray(actions, np.float32), BOUNDS[kind]
    if actions.shape != (agents, len(bounds)):
        raise InputError(f"the {kind} actions have shape {actions.shape}, not {(agents, len(bounds))}")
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
