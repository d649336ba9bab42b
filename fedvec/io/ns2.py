"""Reads ns-2 movement files, as BonnMotion, ns-2's setdest and SUMO's traceExporter write them."""

import io
import math
import re
from array import array
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from fedvec.arrays import Floats
from fedvec.io.files import as_text, file_error
from fedvec.io.rows import Rows
from fedvec.io.samples import MAX_TIME_S, Coordinates, Samples
from fedvec.io.tally import Tally
from fedvec.io.trace import Trace

MAX_LINE_CHARS = 10_000
MAX_LINES = 20_000_000
STEP_S = 5.0
"""Legs and pauses are sampled this often, so that neither looks like a gap in the record."""
MOST_FILLED = 5_000_000
"""The step grows where it would give more samples than this."""
JUMP_S = 1e-3

_VALUE = r"([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)"
_COMMAND = re.compile(
    rf"""(?:\$ns_?\s+at\s+{_VALUE}\s+["{{]\s*\\?)?\$node_?\(\s*([^\s)]+)\s*\)\s+"""
    rf"""(?:set\s+([xyz])_\s+{_VALUE}|setdest\s+{_VALUE}\s+{_VALUE}\s+{_VALUE})(?(1)\s*["}}])\s*(?:;?\s*#.*|;)?""",
    re.IGNORECASE,
)
_MOVES = re.compile(r"\$.*(\bsetdest\b|\bset\s+[xy]_)|\$ns_?\s+at\s[^\"{]*(\"[^\"]*)?$", re.IGNORECASE)


def is_ns2(head: bytes) -> bool:
    return bool(re.search(rb"\$node_?\(|\$ns_?\s+at\s", head, re.IGNORECASE))


def read_ns2(path: Path, stream: io.BufferedReader, coordinates: Coordinates, tally: Tally | None) -> Trace:
    starts, orders, other_lines = _parse(path, stream)
    for name in {*starts, *orders}:
        if starts[name].keys() != {"x", "y"}:
            raise file_error(path, f"node {name} has no start: it needs `$node_({name}) set X_` and `set Y_`")
    if not orders:
        raise file_error(path, "has no setdest line, so nothing moves")
    exported = _is_export(starts, orders)
    if exported:
        paths = {name: rows[:, :3] for name, rows in orders.items()}
    else:
        paths = {
            name: _waypoints(at["x"], at["y"], orders.get(name, np.zeros((0, 4))))
            for name, at in starts.items()
        }
    end_s = max(float(points[-1, 0]) for points in paths.values())
    if not end_s <= MAX_TIME_S:
        raise file_error(path, f"a node arrives past the limit of {MAX_TIME_S:g} s; look for a speed near 0")
    step_s = max(STEP_S, end_s * len(paths) / MOST_FILLED)
    if tally:
        times_s = np.concatenate([rows[~np.isnan(rows[:, 3]), 0] for rows in orders.values()])
        tally.format = "ns2-positions" if exported else "ns2"
        tally.counts.update(setdest_lines=len(times_s), other_lines=other_lines)
        tally.facts |= {
            "last_setdest_s": round(float(times_s.max(initial=0)), 3),
            "last_arrival_s": round(end_s, 3),
        }
    samples = Samples(path, tally)
    samples.extend(
        _rows(path, name, points if exported else _filled(points, end_s, step_s))
        for name, points in paths.items()
    )
    trace = samples.into_trace("metres" if coordinates == "auto" and not exported else coordinates)
    return trace if exported else replace(trace, step_s=step_s)


def _parse(
    path: Path, stream: io.BufferedReader
) -> tuple[dict[str, dict[str, float]], dict[str, Floats], int]:
    """Each node's start, and its sorted orders as (time, x, y, speed). A timed `set` leaves the rest NaN."""
    starts: dict[str, dict[str, float]] = defaultdict(dict)
    orders: dict[str, array] = defaultdict(partial(array, "d"))
    other_lines = 0
    for number, line in _lines(path, stream):
        if not (match := _COMMAND.fullmatch(line)):
            if _MOVES.search(line):
                cause = f'{line[:70]!r} is not of the form $ns_ at TIME "$node_(N) setdest X Y SPEED"'
                raise file_error(path, f"{cause} or $node_(N) set X_ VALUE", f"line {number}")
            other_lines += 1
            continue
        time, name, axis, value, x, y, speed = match.groups()
        time_s, axis = float(time or 0), (axis or "").lower()
        numbers = [float(value)] if axis else [float(x), float(y), float(speed)]
        if not (
            0 <= time_s <= MAX_TIME_S and all(abs(n) < 1e15 for n in numbers) and (axis or numbers[2] >= 0)
        ):
            raise file_error(path, "a time or speed is negative, or a number is too large", f"line {number}")
        if not axis:
            orders[name].extend([time_s, *numbers])
        elif axis != "z" and not time_s:
            starts[name][axis] = numbers[0]
        elif axis != "z":
            orders[name].extend(
                [time_s, *(numbers[0] if axis == own else math.nan for own in "xy"), math.nan]
            )
    tables = {name: np.frombuffer(values).reshape(-1, 4) for name, values in orders.items()}
    return (
        starts,
        {name: rows[rows[:, 0].argsort(kind="stable")] for name, rows in tables.items()},
        other_lines,
    )


def _lines(path: Path, stream: io.BufferedReader) -> Iterator[tuple[int, str]]:
    with as_text(path, stream) as text:
        for number, line in enumerate(iter(partial(text.readline, MAX_LINE_CHARS + 1), ""), 1):
            if len(line) > MAX_LINE_CHARS or number > MAX_LINES:
                cause = f"is past the limit of {MAX_LINES:,} lines of {MAX_LINE_CHARS:,} characters"
                raise file_error(path, cause, f"line {number}")
            if (line := line.strip()) and not line.startswith("#"):
                yield number, line


def _is_export(starts: dict[str, dict[str, float]], orders: dict[str, Floats]) -> bool:
    """SUMO "sends" each node, at every step, to where it already is. The first time, that is its start."""
    if starts.keys() != orders.keys() or any(np.isnan(rows).any() for rows in orders.values()):
        return False
    if any(
        (rows[0, 1], rows[0, 2]) != (starts[name]["x"], starts[name]["y"]) for name, rows in orders.items()
    ):
        return False
    steps_s = np.concatenate([np.diff(rows[:, 0]) for rows in orders.values()])
    regular = len(steps_s) > 0 and np.isclose(steps_s, np.median(steps_s), atol=1e-3).mean() >= 0.9
    return bool(regular and (len(steps_s) >= 10 or any(rows[0, 3] > 0 for rows in orders.values())))


def _waypoints(x: float, y: float, orders: Floats) -> Floats:
    """The corners of a node's path, as (time, x, y). A new order ends the leg under way. [corners, 3]"""
    points = [(0.0, x, y)]
    for time_s, to_x, to_y, speed in orders.tolist():
        if (end := points[-1])[0] > time_s:
            points.pop()
            start = points[-1]
            share = (time_s - start[0]) / (end[0] - start[0])
            x, y = start[1] + share * (end[1] - start[1]), start[2] + share * (end[2] - start[2])
        else:
            _, x, y = end
        if math.isnan(speed):
            if points[-1][0] < time_s:
                points.append((max(time_s - JUMP_S, points[-1][0]), x, y))
            points.append((time_s, x if math.isnan(to_x) else to_x, y if math.isnan(to_y) else to_y))
            continue
        points.append((time_s, x, y))
        if speed > 0:
            points.append((time_s + math.hypot(to_x - x, to_y - y) / speed, to_x, to_y))
    return np.array(points)


def _filled(points: Floats, end_s: float, step_s: float) -> Floats:
    """The corners and every step between them. A node stays at its last place until the last one arrives."""
    corners_s = points[:, 0].round(6)
    last = np.append(np.diff(corners_s) > 0, True)
    time_s = np.union1d(corners_s, np.append(np.arange(0, end_s, step_s), end_s).round(6))
    return np.column_stack([time_s, *(np.interp(time_s, corners_s[last], points[last, at]) for at in (1, 2))])


def _rows(path: Path, name: str, points: Floats) -> Rows:
    cells = {
        column: pa.array(values.copy()) for column, values in zip(("time", "x", "y"), points.T, strict=True)
    }
    return Rows(path, cells | {"id": pa.repeat(name, len(points))}, lambda _: f"node {name[:40]}")
