"""Traces that are tables: SUMO's floating-car data as CSV or Parquet, and GPS logs."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fedvec.arrays import Bools
from fedvec.errors import InputError
from fedvec.io.columns import LATITUDE, LONGITUDE, Columns, MissingColumns
from fedvec.io.dates import ORDERS, Dates
from fedvec.io.files import file_error
from fedvec.io.maps import on_globe
from fedvec.io.rows import Rows
from fedvec.io.samples import FASTEST_M_S, Coordinates, Samples
from fedvec.io.table import first_rows, table_rows
from fedvec.io.tally import Tally
from fedvec.io.trace import Trace

HEADERLESS = ("id", "time", "lon", "lat")
NAME_THEM = "name the columns in order, as in mobility.columns=[id,time,skip,lat,lon]"


def _headings(name: str) -> tuple[str, ...]:
    """In a table, SUMO gives all kinds the same columns, and names them after the kind that came first."""
    return f"vehicle_{name}", name, f"person_{name}", f"container_{name}"


_CARRIERS = ("taxi", "cab", "car", "bus", "veh", "device", "driver")
_VEHICLE = ("vehicle_id", "taxi_id", *(f"{name}_id" for name in _CARRIERS[1:]), "id", "vehicle", *_CARRIERS)
_VEHICLE_OR_TRIP = (*_VEHICLE, "node_id", "node", "user_id", "track_id", "trip_id", "trajectory_id")
_TIME = (
    "timestep_time",
    "time",
    "timestamp",
    "datetime",
    "gps_time",
    "time_s",
    "unix_time",
    "epoch",
    "t",
    "date",
)
_FCD = {
    "time": _TIME,
    "id": (*_VEHICLE_OR_TRIP, *_headings("id")),
    **{name: (*_headings(name), f"{name}_m") for name in "xy"},
}
_GPS = {"time": _TIME, "id": _VEHICLE_OR_TRIP, "x": LONGITUDE, "y": LATITUDE}
_DATE = {"date": ("date", "day")}
ANY_TRACE = Columns(
    _FCD | {"x": ("x", *LONGITUDE, *_FCD["x"]), "y": ("y", *LATITUDE, *_FCD["y"])},
    {"lon": LONGITUDE, "lat": LATITUDE, "east": _FCD["x"], "north": _FCD["y"]},
)
_NOT_VEHICLES = ("DEFAULT_PEDTYPE", "DEFAULT_CONTAINERTYPE")

Choice = Callable[[Rows, Tally | None], Rows]
"""Picks a batch's samples of vehicles."""


def read_trace_table(
    path: Path, coordinates: Coordinates, names: Sequence[str], tally: Tally | None
) -> Trace:
    order, date_order = _column_order(names)
    columns, found = _layout(path, order)
    gps = {"lon", "lat"} <= found and (coordinates == "degrees" or not {"east", "north"} <= found)
    if tally:
        tally.format = "gps" if gps else "fcd-table"
        tally.facts |= {"columns": ",".join(columns.order)} if columns.order else {}

    def collect(required: dict, optional: dict, choose: Choice) -> Samples:
        numeric = ("time", "x", "y") if choose is _on_lanes else ()
        batches = partial(
            table_rows, path, replace(columns, required=required, optional=optional | _DATE, numeric=numeric)
        )
        dates = Dates(lambda: (choose(rows, None) for rows in batches()), date_order)
        samples = Samples(path, tally, gps)
        samples.extend(dates.in_seconds(choose(rows, tally)) for rows in _counted(batches(), tally))
        return samples

    if gps:
        return _plausible(path, collect(_GPS, {}, _with_fix).into_trace("degrees"))
    kinds = {"type": _headings("type"), "vehicle": _VEHICLE_OR_TRIP}
    samples = (
        collect(_FCD, {"lane": _headings("lane")} | (kinds if tally else {}), _on_lanes)
        if "lane" in found
        else None
    )
    if not samples:
        if tally:
            tally.restart()
        samples = collect(_FCD, kinds, _of_vehicle_types)
    return samples.into_trace(coordinates)


def _column_order(names: Sequence[str]) -> tuple[tuple[str, ...], str | None]:
    """The headings in `mobility.columns`, and the order of day and month if it gives one."""
    order, date_order = [], None
    for name in map(str.strip, ",".join(names).lower().split(",") if names else ()):
        heading, _, suffix = name.rpartition("-")
        order.append(heading if suffix in ORDERS else name)
        date_order = suffix if suffix in ORDERS else date_order
    found = ANY_TRACE.match(order)
    if order and (ANY_TRACE.missing(found) or any(order.count(order[at]) > 1 for at in found.values())):
        raise InputError(
            f"mobility.columns={','.join(names)} must name id, time, and lon and lat or x and y, once each; "
            "call any other column skip"
        )
    return tuple(order), date_order


def _layout(path: Path, order: tuple[str, ...]) -> tuple[Columns, set[str]]:
    """How to find the columns, and which are there."""
    columns = replace(ANY_TRACE, optional={**ANY_TRACE.optional, "lane": _headings("lane")}, order=order)
    try:
        rows = first_rows(path, columns)
    except MissingColumns as error:
        columns = replace(columns, order=HEADERLESS, guessed=True)
        try:
            if order or len(error.found) > 1:
                raise
            rows = first_rows(path, columns)
        except MissingColumns:
            raise InputError(f"{error}; {NAME_THEM}") from None
    if rows is None:
        raise file_error(path, "has no vehicles: there are no rows below its header")
    return columns, set(rows.cells)


def _counted(batches: Iterator[Rows], tally: Tally | None) -> Iterator[Rows]:
    for rows in batches:
        if tally:
            tally.counts["rows"] += int((rows.filled("time") | rows.filled("id")).sum())
        yield rows


def _with_fix(rows: Rows, tally: Tally | None) -> Rows:
    """Receivers mark a missing fix with empty cells or with zeros."""
    listed = int((rows.filled("time") | rows.filled("id")).sum()) if tally else 0
    rows = rows.keep(rows.filled("x") | rows.filled("y"))
    named = replace(rows, cells={"longitude": rows.cells["x"], "latitude": rows.cells["y"]})
    x, y = named.numbers("longitude"), named.numbers("latitude")
    if not (possible := on_globe(x, y)).all():
        i = int(possible.argmin())
        raise rows.error(i, f"longitude {x[i]}, latitude {y[i]} is not on the globe; {NAME_THEM}")
    rows = replace(rows, cells=rows.cells | {"x": pa.array(x), "y": pa.array(y)}).keep((x != 0) | (y != 0))
    if tally:
        tally.counts["rows_without_fix"] += listed - len(rows)
    return rows


def _plausible(path: Path, trace: Trace) -> Trace:
    """Swapped ids and times, or times in days, would pass unseen but for the speeds that they imply."""
    pairs = np.setdiff1d(np.arange(min(len(trace.time_s), 100_000)), trace.first[1:] - 1)
    if not len(pairs):
        raise file_error(path, f"no vehicle has two fixes; if the ids are in another column, {NAME_THEM}")
    time_s, x_m, y_m = (values[pairs + 1] - values[pairs] for values in (trace.time_s, trace.x_m, trace.y_m))
    speeds = np.hypot(x_m, y_m) / time_s
    if speeds.any() and (speed := np.median(speeds[speeds > 0])) > FASTEST_M_S:
        cause = f"vehicles would drive at {speed:,.0f} m/s; give times as dates or seconds, or {NAME_THEM}"
        raise file_error(path, cause)
    return trace


def _on_lanes(rows: Rows, tally: Tally | None) -> Rows:
    """Only vehicles have a lane: persons, containers and steps with nobody in them do not."""
    return _keep(rows, rows.filled("lane"), tally)


def _of_vehicle_types(rows: Rows, tally: Tally | None) -> Rows:
    """For a table with no lanes, from a mesoscopic run or with chosen attributes."""
    if "vehicle" not in rows.cells:
        raise file_error(
            rows.path,
            "has no vehicles that a lane tells apart from its persons or containers; "
            "write it as XML, or with SUMO's --person-fcd-output",
        )
    wanted = rows.filled("id") | rows.filled("x") | rows.filled("y")
    if "type" in rows.cells:
        wanted &= ~rows.among("type", _NOT_VEHICLES)
    return _keep(rows, wanted, tally)


def _keep(rows: Rows, wanted: Bools, tally: Tally | None) -> Rows:
    if tally:
        named = rows.filled("id")
        tally.counts["empty_steps"] += int((~named & rows.filled("time")).sum())
        others = rows.keep(named & ~wanted)
        for kind, pattern in ("container", "container"), ("person", "ped|person"):
            types = others.text("type") if "type" in others.cells else pa.repeat("", len(others))
            is_kind = np.asarray(pc.match_substring_regex(types, pattern, ignore_case=True), bool)
            if is_kind.any():
                tally.add_others(kind, others.keep(is_kind).text("id").to_pylist())
            others = others.keep(~is_kind)
        tally.counts["unknown_samples"] += len(others)
    return rows.keep(wanted)
