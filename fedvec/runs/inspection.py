"""What a user's file holds, as the readers see it."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from fedvec.config import Config
from fedvec.config.loading import Overrides, load_config
from fedvec.errors import InputError
from fedvec.io import bids
from fedvec.io.columns import Columns, MissingColumns
from fedvec.io.fcd_xml import is_xml
from fedvec.io.files import open_bytes
from fedvec.io.maps import make_map
from fedvec.io.ns2 import is_ns2
from fedvec.io.poses import read_poses
from fedvec.io.scans import is_scan, read_scan
from fedvec.io.sites import read_sites, site_coordinates
from fedvec.io.table import first_rows
from fedvec.io.table_parquet import is_parquet
from fedvec.io.tally import Tally
from fedvec.io.trace import Frame, Trace
from fedvec.io.trace_tables import ANY_TRACE
from fedvec.io.traces import read_trace
from fedvec.runs.tables import Table

Facts = dict[str, Any]

_MOST_JUDGED = 1_000_000
"""Samples, evenly spread, from which coverage is worked out."""
_POSE = re.compile(
    rb"(?:\A\xef\xbb\xbf|\A|[\r\n])[ \t]*(?:[-+]?\d[-+.\deE]*(?:[ \t,;]+|(?=[\r\n])|\Z)){12}(?:[\r\n]|\Z)"
)
"""Any line of twelve numbers. Looser than `is_poses`, so that the poses' reader names any damage."""


def inspect_file(path: Path, overrides: Overrides = ()) -> Facts:
    config = load_config("city", overrides)
    kind = "trace" if config.mobility.columns else _kind(path)
    describe = {"trace": _trace, "sites": _sites, "bids": _bids, "scan": _scan, "poses": _poses}[kind]
    facts = describe(path, config)
    return {"kind": kind, **facts, "skipped": facts.get("skipped", [])}


def _kind(path: Path) -> str:
    with open_bytes(path) as stream:
        head = stream.peek()
    if is_scan(path) and not is_parquet(head):
        return "scan"
    if is_xml(head) or is_ns2(head) or path.suffix.lower() == ".sumocfg":
        return "trace"
    named = _named(path, ANY_TRACE)
    if "time" in named:
        return "trace"
    if {"x", "y"} <= named:
        return "sites"
    if _named(path, bids.COLUMNS) >= {"price"}:
        return "bids"
    return "poses" if _POSE.search(head) else "trace"


def _named(path: Path, columns: Columns) -> frozenset[str]:
    try:
        first_rows(path, columns)
    except MissingColumns as error:
        return error.found
    return frozenset(columns.required)


def _trace(path: Path, config: Config) -> Facts:
    tally = Tally()
    trace = read_trace(path, config.mobility.coordinates, config.mobility.columns, tally)
    gaps_s = np.diff(trace.time_s, append=np.nan)
    gaps_s[trace.first[1:] - 1] = np.nan
    facts = {
        "format": tally.format,
        "vehicles": len(trace.names),
        "samples": len(trace.time_s),
        "duration_s": float(trace.time_s.max()),
        "step_s": trace.step_s,
        "longest_gap_s": round(float(np.nanmax(gaps_s, initial=0)), 6),
        "most_at_once": _most_at_once(trace, gaps_s),
        **_map(trace.frame),
        **{name: count for name, count in tally.counts.items() if count or name == "empty_steps"},
        **tally.facts,
        "skipped": tally.skipped(),
    }
    return facts | _coverage(path, config, trace)


def _coverage(path: Path, config: Config, trace: Trace) -> Facts:
    """The world is slow to import, and no other kind of file needs it."""
    from fedvec.world.layout import Layout
    from fedvec.world.movement import Replay

    sites = read_sites(config.sites, trace.frame).astype(float) if config.sites else None
    config = config.model_copy(update={"mobility": config.mobility.model_copy(update={"trace": path})})
    try:
        layout = Layout(config, Replay(config, trace), sites)
    except InputError as error:
        return {"coverage": None, "cannot_train": str(error)}
    some = slice(None, None, 1 + len(trace.time_s) // _MOST_JUDGED)
    nearest_m = layout.rsu_tree.query(np.column_stack([trace.x_m[some], trace.y_m[some]]))[0]
    coverage = round(float((nearest_m <= config.radio.range_m).mean()), 4)
    return {"rsus": layout.counts["rsu"], "range_m": config.radio.range_m, "coverage": coverage}


def _most_at_once(trace: Trace, gaps_s: np.ndarray) -> int:
    """A vehicle counts from the first sample of a stint to the last. A gap too long to drive ends a stint."""
    ends = ~(gaps_s <= trace.driven_gap_s)
    starts_s, ends_s = np.sort(trace.time_s[np.roll(ends, 1)]), np.sort(trace.time_s[ends])
    return int((np.arange(1, len(starts_s) + 1) - ends_s.searchsorted(starts_s)).max())


def _map(frame: Frame) -> Facts:
    facts: Facts = {"geo": frame.geographic, "extent_m": [round(side, 2) for side in frame.extent_m]}
    if frame.centre_deg:
        facts["centre_lon_lat"] = [round(angle, 4) for angle in frame.centre_deg]
    return facts


def _sites(path: Path, config: Config) -> Facts:
    x, y, degrees, unplaced = site_coordinates(path)
    skipped = [{"count": unplaced, "what": "rows with no position"}] if unplaced else []
    frame = make_map(path, x, y, degrees)[0]
    return {"sites": len(x), "rows": len(x) + unplaced, **_map(frame), "skipped": skipped}


def _bids(path: Path, config: Config) -> Facts:
    table = bids.read_bids(path)
    return {"bids": len(table.ids), "supply": int(table.units.sum())}


def _scan(path: Path, config: Config) -> Facts:
    points = read_scan(path)
    extent_m = [round(float(side), 2) for side in np.ptp(points[:, :2], axis=0)]
    return {"points": len(points), "floats_per_point": points.shape[1], "extent_m": extent_m}


def _poses(path: Path, config: Config) -> Facts:
    """KITTI's ground is the x-z plane."""
    position_m = read_poses(path)[:, :, 3]
    width_m, height_m, depth_m = np.ptp(position_m, axis=0).round(2).tolist()
    path_m = np.linalg.norm(np.diff(position_m[:, ::2], axis=0), axis=1).sum()
    return {
        "poses": len(position_m),
        "extent_m": [width_m, depth_m],
        "height_range_m": height_m,
        "ground_path_m": round(float(path_m), 1),
    }


def facts_table(path: Path, facts: Facts) -> Table:
    notes = [f"Skipped {skip['count']:,} × {skip['what']}." for skip in facts["skipped"]]
    if facts["kind"] == "sites":
        notes.append("It has no time column. If it is a trace, name its columns in mobility.columns.")
    if "cannot_train" in facts:
        notes.append(f"A run would refuse it: {facts['cannot_train']}")
    elif "coverage" in facts:
        notes.append(
            f"{facts['coverage']:.1%} of the samples are within {facts['range_m']:g} m of one of the "
            f"{facts['rsus']:,} RSUs (fleet.rsus, sites, radio.range_m)."
        )
    told = ("kind", "skipped", "cannot_train", "coverage", "rsus", "range_m")
    rows = [[name, _text(value)] for name, value in facts.items() if name not in told]
    return Table(str(path), ["kind", facts["kind"]], rows, notes)


def _text(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return ", ".join(map(str, value)) if isinstance(value, list) else str(value)
