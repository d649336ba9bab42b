"""Writes bare samples, with nothing but a time, an id and a position, as FCD XML or ns-2 movement."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fedvec.arrays import Floats, Ints


class Fixes(NamedTuple):
    """Sorted by time, then by vehicle. Each is [samples]."""

    time_s: Floats
    vehicle: Ints
    x: Floats
    y: Floats


def fcd_xml(fixes: Fixes) -> Iterator[bytes]:
    yield b'<?xml version="1.0" encoding="UTF-8"?>\n\n<fcd-export>\n'
    for time_s, step in _steps(fixes):
        vehicles = "".join(f'        <vehicle id="{name}" x="{x}" y="{y}"/>\n' for name, x, y in step)
        yield f'    <timestep time="{time_s}">\n{vehicles}    </timestep>\n'.encode()
    yield b"</fcd-export>\n"


def ns2(fixes: Fixes, as_positions: bool) -> Iterator[bytes]:
    """Each `setdest` sends its node to the next fix, at the speed that gets it there on time.

    With `as_positions` it says where the node already is, as SUMO's traceExporter does.
    """
    latest: dict[int, tuple[float, float, float]] = {}
    for time_s, step in _steps(fixes):
        lines = []
        for name, x, y in step:
            node = f"$node_({name})"
            if name in latest:
                then_s, *start = latest[name]
                at_s, speed = time_s if as_positions else then_s, math.dist(start, (x, y)) / (time_s - then_s)
            else:
                at_s, speed = time_s, 0.0
                lines.append(f"{node} set X_ {x}\n{node} set Y_ {y}\n{node} set Z_ 0\n")
            if as_positions or name in latest:
                lines.append(f'$ns_ at {at_s} "{node} setdest {x} {y} {speed}"\n')
            latest[name] = time_s, x, y
        yield "".join(lines).encode()


def _steps(fixes: Fixes) -> Iterator[tuple[float, Iterator[tuple[int, float, float]]]]:
    times_s, starts = np.unique(fixes.time_s, return_index=True)
    for time_s, start, end in zip(times_s.tolist(), starts, [*starts[1:], None], strict=True):
        yield time_s, zip(*(column[start:end].tolist() for column in fixes[1:]), strict=True)
