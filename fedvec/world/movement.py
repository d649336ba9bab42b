"""How vehicles move: on a street grid, on a highway, or as a trace says."""

import math
from typing import Protocol

import numpy as np
from scipy.cluster.vq import kmeans2

from fedvec.arrays import Floats, Ints, Record, Records
from fedvec.config import Config
from fedvec.errors import InputError
from fedvec.io.trace import Trace
from fedvec.kernel import in_place_kernel
from fedvec.world.draws import Purpose, between, uniform, uniforms
from fedvec.world.settings import speed_mps

DEFAULT_VEHICLES = 200
LANE_M, LANES = 4.0, 6
MOST_BLOCKS, MOST_CROSSINGS_A_SLOT = 1_000_000, 100
SHORTEST_MAP_M, LONGEST_MAP_M = 1.0, 1e8


class Traffic(Protocol):
    vehicles: int
    extent_m: tuple[float, float]

    def spread(self, count: int) -> Floats:
        """`count` places where the traffic is. [count, 2]."""

    def start(self, s: Record, vehicles: Records, held_out: bool) -> None:
        """Put every vehicle where it is in slot 0."""

    def move(self, s: Record, vehicles: Records, ids: Ints, slot: int, held_out: bool) -> None:
        """Bring the vehicles `ids` from the slot before to `slot`."""


def _fleet_size(config: Config) -> int:
    return config.fleet.scaled(config.fleet.vehicles or DEFAULT_VEHICLES)


def _map_length_m(length_m: float, key: str) -> float:
    if not SHORTEST_MAP_M <= length_m <= LONGEST_MAP_M:
        raise InputError(
            f"{key} and fleet.scale make the map {length_m:g} m long;"
            f" it must be from {SHORTEST_MAP_M:g} m to {LONGEST_MAP_M / 1e3:,.0f} km"
        )
    return length_m


class Grid:
    """Manhattan streets. At a crossing, half go straight on and a quarter each way (TR 37.885, 6.1.2)."""

    def __init__(self, config: Config, least_side_m: float = 0.0) -> None:
        self.vehicles = _fleet_size(config)
        side_m = _map_length_m(math.sqrt(config.mobility.area_m2 * config.fleet.scale), "mobility.area_m2")
        side_m = max(side_m, least_side_m)
        if side_m > MOST_BLOCKS * config.mobility.block_m:
            raise InputError(
                f"mobility.block_m is too short: a side of the map has over {MOST_BLOCKS:,} blocks"
            )
        self.blocks = max(1, round(side_m / config.mobility.block_m))
        self.block_m = side_m / self.blocks
        self.extent_m = (side_m, side_m)
        if speed_mps(config)[1] * config.time.slot_s > MOST_CROSSINGS_A_SLOT * self.block_m:
            raise InputError(
                f"a vehicle would pass over {MOST_CROSSINGS_A_SLOT} crossings in a slot:"
                " lower mobility.speed_mps or time.slot_s, or raise mobility.block_m"
            )

    def spread(self, count: int) -> Floats:
        """In even rows, each moved to the kerb of the nearest street."""
        rows = np.array_split(np.arange(count), max(1, round(math.sqrt(count))))
        even = [
            ((at + 0.5) / len(row), (y + 0.5) / len(rows))
            for y, row in enumerate(rows)
            for at in range(len(row))
        ]
        places = np.reshape(even, (count, 2)) * self.extent_m
        to_street = np.round(places / self.block_m) * self.block_m - places
        return places + to_street * np.eye(2)[np.abs(to_street).argmin(axis=1)]

    def start(self, s: Record, vehicles: Records, held_out: bool) -> None:
        _start_on_grid(s, vehicles, self.blocks, self.block_m)

    def move(self, s: Record, vehicles: Records, ids: Ints, slot: int, held_out: bool) -> None:
        _drive_on_grid(s, vehicles, ids, slot, self.blocks, self.block_m)


@in_place_kernel
def _start_on_grid(s: Record, vehicles: Records, blocks: int, block_m: float) -> None:
    for car in vehicles:
        street_m = int(uniform(s.seed, Purpose.PLACE, car.id, 0) * (blocks + 1)) * block_m
        along_m = uniform(s.seed, Purpose.PLACE, car.id, 1) * blocks * block_m
        speed = between(s.mobility.speed_mps, s.seed, Purpose.PLACE, car.id, 2)
        heading = int(uniform(s.seed, Purpose.PLACE, car.id, 3) * 4)
        speed *= 1 if heading < 2 else -1
        car.x, car.y, car.vx, car.vy = (
            (along_m, street_m, speed, 0.0) if heading % 2 else (street_m, along_m, 0.0, speed)
        )
        car.present = 1


@in_place_kernel
def _drive_on_grid(s: Record, vehicles: Records, ids: Ints, slot: int, blocks: int, block_m: float) -> None:
    for car_id in ids:
        car = vehicles[car_id]
        speed = abs(car.vx + car.vy)
        dx, dy, left_m, crossings = np.sign(car.vx), np.sign(car.vy), speed * s.time.slot_s, 0
        while True:
            ahead = (car.x * dx + car.y * dy) * (1 / block_m)
            to_crossing_m = (math.floor(ahead + 1e-9) + 1 - ahead) * block_m
            if left_m < to_crossing_m - 1e-6 * block_m:
                break
            column = round((car.x + dx * to_crossing_m) / block_m)
            row = round((car.y + dy * to_crossing_m) / block_m)
            car.x, car.y, left_m = column * block_m, row * block_m, max(left_m - to_crossing_m, 0.0)
            draw = uniform(s.seed, Purpose.TURN, car_id, (slot << 16) + crossings)
            crossings += 1
            side = 1 if draw < 0.25 or 0.5 <= draw < 0.75 else -1
            if draw >= 0.5 or not (0 <= column + dx <= blocks and 0 <= row + dy <= blocks):
                dx, dy = -dy * side, dx * side
                if not (0 <= column + dx <= blocks and 0 <= row + dy <= blocks):
                    dx, dy = -dx, -dy
        car.x, car.y, car.vx, car.vy = car.x + dx * left_m, car.y + dy * left_m, dx * speed, dy * speed


class Highway:
    """Three lanes each way. A vehicle that leaves at one end enters again at the other."""

    def __init__(self, config: Config) -> None:
        self.vehicles = _fleet_size(config)
        length_m = _map_length_m(config.mobility.highway_m * config.fleet.scale, "mobility.highway_m")
        self.extent_m = (length_m, LANES * LANE_M)

    def spread(self, count: int) -> Floats:
        along_m = (np.arange(count) + 0.5) / max(count, 1) * self.extent_m[0]
        return np.column_stack([along_m, np.full(count, self.extent_m[1] / 2)])

    def start(self, s: Record, vehicles: Records, held_out: bool) -> None:
        along, lane, pace = uniforms(s["seed"], Purpose.PLACE, vehicles["id"], 0, 3).T
        speed = np.interp(pace, (0, 1), s["mobility"]["speed_mps"].item())
        vehicles["x"], vehicles["y"] = along * self.extent_m[0], (np.floor(lane * LANES) + 0.5) * LANE_M
        vehicles["vx"], vehicles["present"] = np.where(lane < 0.5, speed, -speed), 1

    def move(self, s: Record, vehicles: Records, ids: Ints, slot: int, held_out: bool) -> None:
        x = vehicles["x"]
        x[ids] = (x[ids] + vehicles["vx"][ids] * s["time"]["slot_s"]) % self.extent_m[0]


class Replay:
    """A trace, played in a loop. Training gets the first part of its window and evaluation the last.

    Time in which no vehicle at all is under way is skipped.
    """

    def __init__(self, config: Config, trace: Trace) -> None:
        mobility = config.mobility
        length_s = float(trace.time_s.max())
        start_s, end_s = mobility.start_s, min(mobility.end_s or length_s, length_s)
        if start_s >= end_s:
            raise InputError(
                f"mobility.start_s={start_s:g} is not before the window's end, {end_s:g} s into the trace"
            )
        split_s = end_s - (end_s - start_s) * mobility.held_out_share
        self.training_s, self.held_out_s = (start_s, split_s), (split_s, end_s)
        self.longest_gap_s = trace.driven_gap_s
        self.extent_m = (float(trace.extent_m[0]), float(trace.extent_m[1]))
        self.time_s, self.x_m, self.y_m = trace.time_s, trace.x_m, trace.y_m

        first, last = trace.first[:-1], trace.first[1:] - 1
        seen = np.flatnonzero((trace.time_s[first] < end_s) & (trace.time_s[last] > start_s) & (last > first))
        wanted = min(math.ceil(len(seen) * mobility.share), config.fleet.vehicles or len(seen))
        kept = np.sort(seen[uniforms(0, Purpose.SAMPLE, seen, 0, 1)[:, 0].argsort()[:wanted]])
        self.first, self.last, self.vehicles = first[kept], last[kept], len(kept)
        self._busy_s = [self._busy_spans_s(window_s) for window_s in (self.training_s, self.held_out_s)]
        self._played_s = [np.append(0, np.diff(spans_s).cumsum()) for spans_s in self._busy_s]
        for name, window_s in ("training", self.training_s), ("held-out", self.held_out_s):
            if not self._driven_s(window_s):
                raise InputError(
                    f"{mobility.trace}: no vehicle drives in the {name} stretch,"
                    f" {window_s[0]:g} to {window_s[1]:g} s; change mobility.start_s, mobility.end_s,"
                    " mobility.share or mobility.held_out_share"
                )

    def spread(self, count: int) -> Floats:
        """The k-means of the training stretch's samples."""
        marks = np.zeros(len(self.time_s) + 1, np.int8)
        marks[self.first] += 1
        marks[self.last + 1] -= 1
        usable = (marks.cumsum(dtype=np.int8)[:-1] > 0) & (self.time_s <= self.training_s[1])
        samples = np.flatnonzero(usable & (self.time_s >= self.training_s[0] - self.longest_gap_s))
        rng = np.random.default_rng(0)
        samples = rng.choice(samples if len(samples) else self.first, max(20_000, 20 * count))
        points = np.column_stack([self.x_m[samples], self.y_m[samples]]) + rng.normal(size=(len(samples), 2))
        return kmeans2(points, count, iter=20, minit="++", seed=rng)[0] if count else np.zeros((0, 2))

    def start(self, s: Record, vehicles: Records, held_out: bool) -> None:
        vehicles["sample"] = self.first
        self.move(s, vehicles, np.arange(self.vehicles), 0, held_out)

    def move(self, s: Record, vehicles: Records, ids: Ints, slot: int, held_out: bool) -> None:
        played_s, entry = self._played_s[held_out], uniform(s["seed"], Purpose.PLACE.value, -1, 0)
        into_s = (entry * played_s[-1] + slot * s["time"]["slot_s"]) % played_s[-1]
        span = played_s.searchsorted(into_s, "right") - 1
        now_s = self._busy_s[held_out][span, 0] + into_s - played_s[span]
        _follow(
            vehicles, ids, now_s, self.first, self.last, self.time_s, self.x_m, self.y_m, self.longest_gap_s
        )

    def mean_present(self) -> float:
        """Vehicles under way at a moment of the training stretch, on average."""
        return float(self._driven_s(self.training_s) / self._played_s[0][-1])

    def trips_per_journey(self, trip_s: float, trips: int) -> int:
        """A bound on how many of a run's `trips` hold a part of any one recorded journey."""
        passes = math.ceil(trips * trip_s / self._played_s[0][-1]) + 1
        return min(trips, passes * (math.ceil(self._stays_s(self.training_s).max() / trip_s) + 1))

    def _busy_spans_s(self, window_s: tuple[float, float]) -> Floats:
        """The parts of a window in which some vehicle drives, in order. [spans, 2]."""
        marks = np.zeros(len(self.time_s) + 1, np.int8)
        marks[self.first] += 1
        marks[self.last] -= 1
        driven = (marks.cumsum(dtype=np.int8)[:-2] > 0) & (np.diff(self.time_s) <= self.longest_gap_s)
        turns = np.flatnonzero(np.diff(driven, prepend=False, append=False)).reshape(-1, 2)
        starts_s, ends_s = np.sort(self.time_s[turns].clip(*window_s), axis=0).T
        apart = starts_s[1:] > ends_s[:-1]
        if not len(turns):
            return np.zeros((0, 2))
        return np.column_stack([starts_s[np.append(True, apart)], ends_s[np.append(apart, True)]])

    def _stays_s(self, window_s: tuple[float, float]) -> Floats:
        """From each vehicle's first moment in the window to its last, gaps included."""
        return np.clip(self.time_s[self.last], *window_s) - np.clip(self.time_s[self.first], *window_s)

    def _driven_s(self, window_s: tuple[float, float]) -> float:
        return _time_present_s(self.first, self.last, self.time_s, *window_s, self.longest_gap_s)


@in_place_kernel
def _time_present_s(
    first: Ints, last: Ints, time_s: Floats, start_s: float, end_s: float, longest_gap_s: float
) -> float:
    total_s = 0.0
    for car in range(len(first)):
        for at in range(first[car], last[car]):
            if time_s[at + 1] - time_s[at] <= longest_gap_s:
                total_s += max(min(time_s[at + 1], end_s) - max(time_s[at], start_s), 0.0)
    return total_s


@in_place_kernel
def _follow(
    vehicles: Records, ids: Ints, now_s: float, first: Ints, last: Ints, time_s: Floats, x_m: Floats,
    y_m: Floats, longest_gap_s: float,
) -> None:  # fmt: skip
    """Interpolate between samples. An absent vehicle waits where it will next appear."""
    for car_id in ids:
        car = vehicles[car_id]
        at = car.sample if time_s[car.sample] <= now_s else first[car_id]
        while at < last[car_id] and time_s[at + 1] <= now_s:
            at += 1
        car.sample = at
        after = first[car_id] if at == last[car_id] or now_s < time_s[at] else at + 1
        gap_s = time_s[after] - time_s[at]
        car.present = 0 < gap_s <= longest_gap_s
        if car.present:
            car.vx, car.vy = (x_m[after] - x_m[at]) / gap_s, (y_m[after] - y_m[at]) / gap_s
            car.x, car.y = x_m[at] + car.vx * (now_s - time_s[at]), y_m[at] + car.vy * (now_s - time_s[at])
        else:
            car.x, car.y, car.vx, car.vy = x_m[after], y_m[after], 0.0, 0.0
