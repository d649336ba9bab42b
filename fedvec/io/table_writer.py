"""Writes bare samples in the manner of the table that they came from."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv as arrow_csv
import pyarrow.parquet as pq

from fedvec.io.dates import MILLISECONDS
from fedvec.io.files import open_bytes
from fedvec.io.table import first_rows
from fedvec.io.table_csv import csv_header
from fedvec.io.table_parquet import is_parquet
from fedvec.io.trace_tables import ANY_TRACE
from fedvec.io.trace_writers import Fixes

_ROWS_AT_ONCE = 1 << 16
_EARLIEST_DATE_S = 1e8


@dataclass(frozen=True)
class Manner:
    header: list[str]
    places: dict[str, int]
    """Of the columns time, id, x and y."""
    separator: str | None
    """None for Parquet."""
    named: bool
    """Whether a header line is written. Without one, the other columns keep their places, as zeros."""
    first_time: object

    @property
    def others(self) -> list[str]:
        return [name for at, name in enumerate(self.header) if name and at not in self.places.values()]


def manner_of(path: Path, order: Sequence[str], gps: bool) -> Manner:
    """For a table that has been read as a trace. `order` stands in for its header, unless it is empty."""
    columns = replace(ANY_TRACE, order=tuple(order))
    with open_bytes(path) as stream:
        if is_parquet(stream.peek()):
            source = path if stream.seekable() else pa.BufferReader(stream.read())
            separator, header = None, list(order) or pq.read_schema(source).names
        else:
            top = csv_header(path, stream, columns)
            separator, header = top.separator, top.headings
    found = ANY_TRACE.match(header)
    x, y = ("lon", "lat") if gps else ("east", "north")
    rows = first_rows(path, columns)
    assert rows is not None
    first_time = next(filter(None, rows.cells["time"].slice(0, 100).to_pylist()), 0)
    places = {"time": found["time"], "id": found["id"], "x": found[x], "y": found[y]}
    return Manner(header, places, separator, separator is None or not order, first_time)


def table_bytes(fixes: Fixes, manner: Manner) -> Iterator[bytes]:
    cells = {"time": _times(fixes, manner), "id": pa.array(fixes.vehicle).cast(pa.string())}
    cells |= {"x": pa.array(fixes.x), "y": pa.array(fixes.y)}
    columns = {at: cells[name] for name, at in manner.places.items()}
    kept = sorted(columns) if manner.named else range(len(manner.header))
    names = [re.sub("^(person|container)_", "vehicle_", manner.header[at]) for at in kept]
    table = pa.table([columns.get(at, pa.repeat(0, len(fixes.x))) for at in kept], names)
    if manner.separator is None:
        pq.write_table(table, sink := pa.BufferOutputStream())
        yield sink.getvalue().to_pybytes()
        return
    if manner.named:
        quoted = (f'"{name}"' if manner.separator in name else name for name in names)
        yield (manner.separator.join(quoted) + "\n").encode()
    options = arrow_csv.WriteOptions(include_header=False, delimiter=manner.separator, quoting_style="none")
    for batch in table.to_batches(_ROWS_AT_ONCE):
        arrow_csv.write_csv(batch, sink := pa.BufferOutputStream(), options)
        yield sink.getvalue().to_pybytes()


def _times(fixes: Fixes, manner: Manner) -> pa.Array:
    """Seconds and milliseconds stay so. Dates become YYYY-MM-DD HH:MM:SS, in UTC if they had a zone."""
    try:
        first = float(str(manner.first_time).replace(",", "."))
    except ValueError:
        first = np.inf
    if fixes.time_s[0] < _EARLIEST_DATE_S or first < MILLISECONDS[0]:
        return _plain(fixes.time_s, manner)
    if first < MILLISECONDS[1]:
        return _plain((fixes.time_s * 1e3).round(3), manner)
    stamps = (fixes.time_s * 1e6).round().astype("datetime64[us]")
    if manner.separator is None:
        return pa.array(stamps)
    text = np.datetime_as_string(stamps, "us" if (fixes.time_s % 1).any() else "s")
    return pa.array(text if manner.separator == " " else np.strings.replace(text, "T", " "))


def _plain(times: np.ndarray, manner: Manner) -> pa.Array:
    """Arrow would write a large float with an exponent."""
    return pa.array(times if manner.separator is None or (times % 1).any() else times.astype(np.int64))
