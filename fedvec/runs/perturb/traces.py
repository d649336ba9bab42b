"""Traces. The output is written afresh from times and noised positions, so nothing else can slip through."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import pyproj

from fedvec.arrays import Floats
from fedvec.errors import InputError
from fedvec.io.files import file_error, open_bytes
from fedvec.io.samples import Coordinates
from fedvec.io.sumo import is_scenario
from fedvec.io.table_writer import manner_of, table_bytes
from fedvec.io.tally import Tally
from fedvec.io.trace import Trace
from fedvec.io.trace_writers import Fixes, fcd_xml, ns2
from fedvec.io.traces import read_trace
from fedvec.runs.perturb.release import Columns, Guard, Release

_METRE_DECIMALS, _DEGREE_DECIMALS = 4, 9


def trace_release(path: Path, guard: Guard, coordinates: Coordinates, order: Sequence[str]) -> Release:
    trace, tally = _read(path, coordinates, order)
    if tally.format == "ns2":
        trace = _at_even_times(trace)
    samples = np.diff(trace.first)
    time_s = (trace.start_s + trace.time_s).round(6)
    vehicle = guard.permutation(len(samples)).repeat(samples)
    rows = np.lexsort((vehicle, time_s))
    fixes = Fixes(time_s[rows], vehicle[rows], *_noised(trace, guard)[:, rows])
    noised = ["longitude", "latitude"] if trace.frame.geographic else ["x", "y"]
    if tally.format == "fcd-xml":
        chunks = fcd_xml(fixes)
        dropped = ["every other attribute (speed, angle, lane, pos, type, ...)", "comments"]
    elif tally.format.startswith("ns2"):
        chunks = ns2(fixes, as_positions=tally.format == "ns2-positions")
        dropped = ["speed (worked out anew from the noised positions)", "Z_ (written as 0)", "comments"]
    else:
        headings = str(tally.facts.get("columns", ""))
        manner = manner_of(path, headings.split(",") if headings else (), tally.format == "gps")
        chunks, dropped = table_bytes(fixes, manner), manner.others
    dropped += [f"{skipped['count']:,} {skipped['what']}" for skipped in tally.skipped()]
    shuffled = ["ids (replaced by random numbers)", "the order of rows at one time"]
    columns = Columns(noised, shuffled, dropped, ["times", "which samples belong to one vehicle"])
    return Release("trace", chunks, columns, len(time_s), "trajectory", int(samples.max()))


def _read(path: Path, coordinates: Coordinates, order: Sequence[str]) -> tuple[Trace, Tally]:
    with open_bytes(path) as stream:
        if is_scenario(path, stream.peek()):
            raise file_error(path, "is a SUMO scenario; perturb the trace that `sumo --fcd-output` writes")
    try:
        return read_trace(path, coordinates, order, tally := Tally()), tally
    except InputError as error:
        raise InputError(str(error).replace("mobility.co", "--co")) from None


def _at_even_times(trace: Trace) -> Trace:
    """The moment at which an ns-2 node arrives tells how far it went, so only the clock picks the samples."""
    time_s = np.arange(max(int(trace.time_s.max() / trace.step_s + 1e-6), 1) + 1) * trace.step_s
    x_m, y_m = (
        np.concatenate([np.interp(time_s, trace.time_s[a:b], axis[a:b]) for a, b in pairwise(trace.first)])
        for axis in (trace.x_m, trace.y_m)
    )
    first = np.arange(len(trace.first)) * len(time_s)
    return replace(trace, first=first, time_s=np.tile(time_s, len(trace.names)), x_m=x_m, y_m=y_m)


def _noised(trace: Trace, guard: Guard) -> Floats:
    """In the file's own coordinates. [2, samples].

    The trace's map is fitted to its positions, so noise on that map would betray them. Degrees are noised in
    Earth-centred coordinates, where no two places are further apart than on the ground.
    """
    flat_m, centre = np.column_stack([trace.x_m, trace.y_m]) + trace.frame.origin_m, trace.frame.centre_deg
    if centre is None:
        return guard.noised(flat_m).T.round(_METRE_DECIMALS)
    projection = pyproj.Proj(proj="tmerc", lon_0=centre[0], lat_0=centre[1], ellps="WGS84")
    to_space = pyproj.Transformer.from_pipeline("+proj=cart +ellps=WGS84")
    longitude, latitude = projection(flat_m[:, 0], flat_m[:, 1], inverse=True)
    x, y, z = guard.noised(np.column_stack(to_space.transform(longitude, latitude, np.zeros(len(flat_m))))).T
    return np.round(to_space.transform(x, y, z, direction="INVERSE")[:2], _DEGREE_DECIMALS)
