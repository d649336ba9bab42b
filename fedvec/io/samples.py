"""Collects (vehicle, time, x, y) samples in any order, and makes a Trace of them."""

from array import array
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fedvec.arrays import Bools, Floats, Ints
from fedvec.io.files import file_error
from fedvec.io.maps import MAX_EXTENT_M, METRES_PER_DEGREE, make_map, on_globe
from fedvec.io.rows import Rows
from fedvec.io.tally import Tally
from fedvec.io.trace import Trace

Coordinates = Literal["auto", "metres", "degrees"]

MAX_SAMPLES = 200_000_000
MAX_NAME_BYTES = 1000
MAX_TIME_S = 1e11
FASTEST_M_S = 200.0
SLOWEST_M_S = 0.05
"""Between these lies the median speed of vehicles that move at all."""
SAME_FIX_M = 60.0
"""What a vehicle drives within a second, the tick of most GPS logs."""
_NAMES_AT_ONCE = 1 << 20
_PAIRS_TO_JUDGE = 100_000


class Samples:
    """28 bytes a sample, in buffers that grow in place."""

    def __init__(self, path: Path, tally: Tally | None = None, gps: bool = False) -> None:
        """With `gps`, x and y are fixes in degrees, of which a receiver may give two in one tick."""
        self._path, self._tally, self._gps = path, tally, gps
        self._names = pa.array([], pa.string())
        self._waiting: list[pa.Array] = []
        self._vehicle = array("i")
        self._values = {"time": array("d"), "x": array("d"), "y": array("d")}

    def __len__(self) -> int:
        return len(self._values["time"])

    def extend(self, batches: Iterable[Rows]) -> None:
        """Takes batches with the columns time, id, x and y."""
        for rows in batches:
            self._add(rows)

    def _add(self, rows: Rows) -> None:
        if len(self) + len(rows) > MAX_SAMPLES:
            cause = f"has more than the limit of {MAX_SAMPLES:,} samples; raise SUMO's --device.fcd.period"
            raise file_error(self._path, cause)
        names = rows.text("id")
        lengths = pc.binary_length(names).to_numpy()
        if (bad := (lengths == 0) | (lengths > MAX_NAME_BYTES)).any():
            raise rows.error(
                int(bad.argmax()), f"id is missing, or over the limit of {MAX_NAME_BYTES:,} bytes"
            )
        time_s = rows.seconds("time")
        if (bad := np.abs(time_s) > MAX_TIME_S).any():
            raise rows.error(
                int(bad.argmax()), f"time is past the limit of {MAX_TIME_S:g}; it must be in seconds"
            )
        # To the microsecond, so that 0.1 * 3, 0.3 and 00:00:00.30 are one time.
        self._values["time"].frombytes(time_s.round(6).view(np.uint8).data)
        self._values["x"].frombytes(rows.numbers("x").view(np.uint8).data)
        self._values["y"].frombytes(rows.numbers("y").view(np.uint8).data)
        self._waiting.append(names)
        if len(self) - len(self._vehicle) > max(_NAMES_AT_ONCE, len(self._names)):
            self._number_vehicles()

    def _number_vehicles(self) -> None:
        """Arrow numbers values by first appearance, so the names that are known keep their numbers."""
        encoded = pa.chunked_array([self._names, *self._waiting]).dictionary_encode().combine_chunks()
        self._vehicle.frombytes(encoded.indices.to_numpy()[len(self._names) :].tobytes())
        self._names, self._waiting = encoded.dictionary, []

    def into_trace(self, coordinates: Coordinates) -> Trace:
        """Hands the samples over, one column at a time to keep the peak of memory low."""
        path = self._path
        if not len(self):
            raise file_error(path, "has no vehicles (persons and containers do not count)")
        names, vehicle, time_s, x, y = self._sorted()

        same_vehicle = vehicle[1:] == vehicle[:-1]
        repeated = same_vehicle & (time_s[1:] == time_s[:-1])
        if repeated.any():
            twins = np.flatnonzero(repeated)
            apart = np.hypot(x[twins + 1] - x[twins], y[twins + 1] - y[twins])
            if (clash := apart > self._gps * SAME_FIX_M / METRES_PER_DEGREE).any():
                i = twins[clash.argmax()]
                places = f"at {time_s[i]} s: ({x[i]}, {y[i]}) and ({x[i + 1]}, {y[i + 1]})"
                raise file_error(path, f"vehicle {names[vehicle[i]]!r} is at two places {places}")
            if self._tally:
                self._tally.counts.update(duplicate_rows=int((apart == 0).sum()))
                self._tally.counts.update(repeated_fixes=int((apart > 0).sum()))
            kept = np.append(True, ~repeated)
            vehicle, time_s, x, y = vehicle[kept], time_s[kept], x[kept], y[kept]
            same_vehicle = same_vehicle[~repeated]

        start_s = float(time_s.min())
        if time_s.max() == start_s:
            raise file_error(path, f"has vehicles at only one time step ({start_s} s); movement needs two")
        step_s = _typical_step_s(time_s, same_vehicle)

        degrees = coordinates == "degrees" or (
            coordinates == "auto" and _are_degrees(path, time_s, x, y, same_vehicle)
        )
        if degrees and not (possible := on_globe(x, y)).all():
            i = possible.argmin()
            raise file_error(
                path,
                f"vehicle {names[vehicle[i]]!r} is at ({x[i]}, {y[i]}) at {time_s[i]} s, which is no "
                "longitude and latitude; if the trace is in metres, set mobility.coordinates=metres",
            )
        frame, x, y = make_map(path, x, y, degrees)
        time_s -= start_s
        return Trace(
            names=names,
            first=np.concatenate(([0], np.flatnonzero(~same_vehicle) + 1, [len(time_s)]), dtype=np.int64),
            time_s=time_s.round(6, out=time_s),
            x_m=x.astype(np.float32),
            y_m=y.astype(np.float32),
            start_s=start_s,
            step_s=step_s,
            extent_m=frame.extent_m,
            frame=frame,
        )

    def _sorted(self) -> tuple[tuple[str, ...], Ints, NDArray[np.float64], Floats, Floats]:
        self._number_vehicles()
        by_name = pc.sort_indices(self._names).to_numpy()
        rank = np.argsort(by_name).astype(np.min_scalar_type(len(by_name)))  # 16 bits get a radix sort
        vehicle = rank[np.frombuffer(self._vehicle, np.intc)]
        self._vehicle = array("i")
        time_s = np.frombuffer(self._values["time"])
        in_time_order = (time_s[1:] >= time_s[:-1]).all()
        order = np.argsort(vehicle, kind="stable") if in_time_order else np.lexsort((time_s, vehicle))
        del time_s
        time_s, x, y = (np.frombuffer(self._values.pop(name))[order] for name in ("time", "x", "y"))
        return tuple(self._names.take(by_name).to_pylist()), vehicle[order], time_s, x, y


def _typical_step_s(time_s: Floats, same_vehicle: Bools) -> float:
    intervals_s = np.diff(time_s)[same_vehicle] if same_vehicle.any() else np.diff(np.unique(time_s))
    return round(float(np.quantile(intervals_s, 0.5, method="lower", overwrite_input=True)), 6)


def _are_degrees(path: Path, time_s: Floats, x: Floats, y: Floats, same_vehicle: Bools) -> bool:
    """SUMO calls both x and y. Read in the wrong unit, speeds are off by a factor of 100,000."""
    if on_globe(x, y).mean() < 0.5:
        return False
    moves = np.flatnonzero(same_vehicle & ((x[1:] != x[:-1]) | (y[1:] != y[:-1])))
    if len(moves):
        i = moves[:: 1 + len(moves) // _PAIRS_TO_JUDGE]
        east = (x[i + 1] - x[i] + 180) % 360 - 180  # the short way round
        speed = np.median(np.hypot(east, y[i + 1] - y[i]) / (time_s[i + 1] - time_s[i]))
        if speed >= SLOWEST_M_S:
            return False
        if speed <= FASTEST_M_S / METRES_PER_DEGREE:
            return True
    if max(np.ptp(x), np.ptp(y)) * METRES_PER_DEGREE > MAX_EXTENT_M:
        return False
    raise file_error(
        path,
        "x and y could be metres or degrees, and the vehicles' speeds do not tell; "
        "set mobility.coordinates=metres or mobility.coordinates=degrees",
    )
