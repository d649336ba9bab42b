"""Tasks that are decided together, and who among them meets whom at a server."""

from typing import Any

import numpy as np

from fedvec.arrays import Floats
from fedvec.kernel import kernel


@kernel
def renumber(tables: Floats, first: int, stop: int) -> None:
    """Number each table's nodes, in some columns, from 1 as they come, and -1 as 0. [tables, rows, columns].

    So the first rows of a table hold no number above their count.
    """
    most = 0
    for table in tables:
        for row in table:
            for column in range(first, stop):
                most = max(most, int(row[column]))
    numbers, owners = np.zeros(most + 2, np.int64), np.full(most + 2, -1)
    for at, table in enumerate(tables):
        count = 0
        for row in table:
            for column in range(first, stop):
                node = int(row[column])
                if node >= 0 and owners[node] != at:
                    count += 1
                    numbers[node], owners[node] = count, at
                row[column] = numbers[node]


def others(values: Any, nodes: Any) -> Any:
    """For each task and place, the sum of the other tasks' values at the same node: 0 on board.

    Tensors: [..., tasks, places, channels] and [..., tasks, places] -> [..., tasks, places, channels].
    """
    flat, index = values.flatten(-3, -2), nodes.long().flatten(-2)[..., None]
    index = index.expand_as(flat)
    totals = flat.new_zeros(*flat.shape[:-2], int(index.max()) + 1, flat.shape[-1]).scatter_add(
        -2, index, flat
    )
    return (totals.gather(-2, index).view_as(values) - values) * (nodes > 0)[..., None]
