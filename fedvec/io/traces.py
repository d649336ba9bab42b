"""Reads SUMO floating-car data (FCD) from XML, CSV or Parquet."""

from collections.abc import Iterator
from pathlib import Path

from fedvec.io.fcd_xml import is_xml, xml_rows
from fedvec.io.files import open_bytes
from fedvec.io.rows import Rows
from fedvec.io.samples import Coordinates, Samples
from fedvec.io.table import Columns, read_table
from fedvec.io.trace import Trace

_COLUMNS = Columns(
    required={
        "time": ("timestep_time", "time"),
        "id": ("vehicle_id", "id"),
        "x": ("vehicle_x", "x"),
        "y": ("vehicle_y", "y"),
    },
    optional={"lane": ("vehicle_lane", "lane"), "edge": ("vehicle_edge", "edge")},
)


def read_trace(path: Path, coordinates: Coordinates = "auto") -> Trace:
    """The vehicles in an FCD file. Its content tells its format; its name does not matter."""
    samples = Samples(path)
    with open_bytes(path) as stream:
        if is_xml(stream.peek()):
            batches = xml_rows(path, stream)
        else:
            batches = _vehicle_rows(read_table(path, stream, _COLUMNS))
        for rows in batches:
            samples.add(rows)
    return samples.into_trace(coordinates)


def _vehicle_rows(batches: Iterator[Rows]) -> Iterator[Rows]:
    """SUMO puts persons and containers in the vehicles' columns, with an edge in place of a lane."""
    for rows in batches:
        wanted = rows.filled("id")
        if not wanted.all():
            wanted |= rows.filled("x") | rows.filled("y")
        if "lane" in rows.cells and "edge" in rows.cells:
            wanted &= rows.filled("lane") | ~rows.filled("edge")
        yield rows.keep(wanted)
