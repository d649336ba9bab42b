"""Collects (vehicle, time, x, y) samples in any order, and makes a Trace of them."""

from collections.abc import Iterable
from pathlib import Path
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import DTypeLike, NDArray

from fedvec.arrays import Bools, Floats, Ints
from fedvec.io.files import file_error
from fedvec.io.maps import MAX_EXTENT_M, METRES_PER_DEGREE, make_map, on_globe
from fedvec.io.rows import Rows, byte_lengths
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
_NAMES_AT_ONCE = 1 << 14
_SLAB_VALUES = 1 << 21
_PAIRS_TO_JUDGE = 100_000


class _Column:
    """Batches of values, packed into slabs so large that NumPy asks for huge pages, which fill faster."""

    def __init__(self, dtype: DTypeLike) -> None:
        self.batches: list[NDArray] = []
        self._room: NDArray = np.empty(0, dtype)

    def append(self, values: NDArray) -> None:
        if len(values) > len(self._room):
            self._room = np.empty(max(len(values), _SLAB_VALUES), self._room.dtype)
        self._room[: len(values)] = values
        self.batches.append(self._room[: len(values)])
        self._room = self._room[len(values) :]

    def moved_to(self, places: "_Column") -> NDArray:
        """One array, with each value at the index that `places` holds for it."""
        moved = np.empty(sum(map(len, self.batches)), self._room.dtype)
        for at, values in zip(places.batches, self.batches, strict=True):
            moved[at.astype(np.intp)] = values
        return moved


class Samples:
    """28 bytes a sample."""

    def __init__(self, path: Path, tally: Tally | None = None, gps: bool = False) -> None:
        """With `gps`, x and y are fixes in degrees, of which a receiver may give two in one tick."""
        self._path, self._tally, self._gps = path, tally, gps
        self._names = pa.array([], pa.string())
        self._waiting: list[pa.DictionaryArray] = []
        self._waiting_names = self._count = 0
        self._vehicle = _Column(np.int32)
        self._values = {name: _Column(np.float64) for name in ("time", "x", "y")}

    def __len__(self) -> int:
        return self._count

    def extend(self, batches: Iterable[Rows]) -> None:
        """Takes batches with the columns time, id, x and y."""
        for rows in filter(len, batches):
            self._add(rows)

    def _add(self, rows: Rows) -> None:
        if len(self) + len(rows) > MAX_SAMPLES:
            cause = f"has more than the limit of {MAX_SAMPLES:,} samples; raise SUMO's --device.fcd.period"
            raise file_error(self._path, cause)
        names = rows.labels("id")
        lengths = byte_lengths(names.dictionary)
        unfit = (lengths == 0) | (lengths > MAX_NAME_BYTES)
        if unfit.any() and (bad := unfit[names.indices.to_numpy()]).any():
            raise rows.error(
                int(bad.argmax()), f"id is missing, or over the limit of {MAX_NAME_BYTES:,} bytes"
            )
        time_s = rows.seconds("time")
        if (bad := np.abs(time_s) > MAX_TIME_S).any():
            raise rows.error(
                int(bad.argmax()), f"time is past the limit of {MAX_TIME_S:g}; it must be in seconds"
            )
        for name, values in ("time", time_s), ("x", rows.numbers("x")), ("y", rows.numbers("y")):
            self._values[name].append(values)
        self._count += len(rows)
        self._waiting.append(names)
        self._waiting_names += len(names.dictionary)
        if self._waiting_names > max(_NAMES_AT_ONCE, len(self._names)):
            self._number_vehicles()

    def _number_vehicles(self) -> None:
        """Arrow numbers values by first appearance, so the names that are known keep their numbers."""
        known = pa.DictionaryArray.from_arrays(pa.array([], pa.int32()), self._names)
        known, *numbered = pa.chunked_array([known, *self._waiting]).unify_dictionaries().chunks
        for batch in numbered:
            self._vehicle.append(batch.indices.to_numpy())
        self._names, self._waiting, self._waiting_names = known.dictionary, [], 0

    def into_trace(self, coordinates: Coordinates) -> Trace:
        """Hands the samples over, so it can be called once."""
        path = self._path
        if not len(self):
            raise file_error(path, "has no vehicles (persons and containers do not count)")
        names, first, (time_s, x, y) = self._by_vehicle()
        time_s.round(6, out=time_s)  # so that 0.1 * 3, 0.3 and 00:00:00.30 are one time
        same_vehicle = np.ones(len(time_s) - 1, np.bool_)
        same_vehicle[first[1:-1] - 1] = False
        if (same_vehicle & (time_s[1:] < time_s[:-1])).any():
            order = np.lexsort((time_s, np.arange(len(names), dtype=np.int32).repeat(np.diff(first))))
            for column in time_s, x, y:
                column[:] = column[order]

        def vehicle(sample: np.integer) -> str:
            return f"vehicle {names[first.searchsorted(sample, 'right') - 1]!r}"

        repeated = same_vehicle & (time_s[1:] == time_s[:-1])
        if repeated.any():
            twins = np.flatnonzero(repeated)
            apart = np.hypot(x[twins + 1] - x[twins], y[twins + 1] - y[twins])
            if (clash := apart > self._gps * SAME_FIX_M / METRES_PER_DEGREE).any():
                i = twins[clash.argmax()]
                places = f"at {time_s[i]} s: ({x[i]}, {y[i]}) and ({x[i + 1]}, {y[i + 1]})"
                raise file_error(path, f"{vehicle(i)} is at two places {places}")
            if self._tally:
                self._tally.counts.update(duplicate_rows=int((apart == 0).sum()))
                self._tally.counts.update(repeated_fixes=int((apart > 0).sum()))
            kept = np.append(True, ~repeated)
            time_s, x, y = time_s[kept], x[kept], y[kept]
            same_vehicle, first = same_vehicle[~repeated], first - twins.searchsorted(first)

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
                f"{vehicle(i)} is at ({x[i]}, {y[i]}) at {time_s[i]} s, which is no "
                "longitude and latitude; if the trace is in metres, set mobility.coordinates=metres",
            )
        frame, x_m, y_m = make_map(path, x, y, degrees, np.float32)
        time_s -= start_s
        return Trace(
            names=names,
            first=first,
            time_s=time_s.round(6, out=time_s),
            x_m=x_m,
            y_m=y_m,
            start_s=start_s,
            step_s=step_s,
            extent_m=frame.extent_m,
            frame=frame,
        )

    def _by_vehicle(self) -> tuple[tuple[str, ...], NDArray[np.int64], list[NDArray[np.float64]]]:
        """The names in order, where each one's samples start, and the columns time, x and y.

        A counting sort, batch by batch so that its work stays in the cache.
        """
        self._number_vehicles()
        vehicle, self._vehicle = self._vehicle, _Column(np.int32)
        counts = np.zeros(len(self._names), np.int64)
        for batch in vehicle.batches:
            np.add.at(counts, batch, 1)
        by_name = pc.sort_indices(self._names).to_numpy()
        by_name = by_name[counts[by_name] > 0]
        first = np.append(0, counts[by_name].cumsum())
        free = np.zeros_like(counts)
        free[by_name] = first[:-1]
        for batch in vehicle.batches:
            _seat(batch, free)
        columns = [self._values.pop(name).moved_to(vehicle) for name in ("time", "x", "y")]  # one at a time
        return tuple(self._names.take(by_name).to_pylist()), first, columns


def _seat(vehicles: Ints, free: Ints) -> None:
    """Replace each sample's vehicle by that vehicle's next free place, which moves on."""
    narrow = vehicles.astype(np.min_scalar_type(len(free)))  # 16 bits get a radix sort
    order = narrow.argsort(kind="stable")
    grouped = narrow.take(order)
    starts = np.flatnonzero(np.append(True, grouped[1:] != grouped[:-1]))
    present, lengths = grouped[starts], np.diff(starts, append=len(order))
    vehicles[order] = np.arange(len(order)) + (free[present] - starts).repeat(lengths)
    free[present] += lengths


def _typical_step_s(time_s: Floats, same_vehicle: Bools) -> float:
    """The lower median of the vehicles' intervals or, if each is seen once, of those between all times."""
    if not same_vehicle.any():
        time_s = np.unique(time_s)
        same_vehicle = np.ones(len(time_s) - 1, np.bool_)
    intervals_s, middle = np.diff(time_s), (int(np.count_nonzero(same_vehicle)) - 1) // 2
    intervals_s[~same_vehicle] = np.inf
    intervals_s.partition([0, middle])  # for one rank alone, NumPy is 100 times slower on equal values
    return round(float(intervals_s[middle]), 6)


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
