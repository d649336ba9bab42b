"""Reads SUMO floating-car data (FCD) from XML, CSV or Parquet."""

from collections.abc import Iterator
from io import BufferedReader
from pathlib import Path

from fedvec.io.columns import Columns
from fedvec.io.fcd_xml import is_xml, xml_rows
from fedvec.io.files import file_error, open_bytes
from fedvec.io.rows import Rows
from fedvec.io.samples import Coordinates, Samples
from fedvec.io.table import read_table
from fedvec.io.trace import Trace


def _headings(name: str) -> tuple[str, ...]:
    """In a table, SUMO gives all kinds the same columns, and names them after the kind that came first."""
    return f"vehicle_{name}", name, f"person_{name}", f"container_{name}"


_REQUIRED = {"time": ("timestep_time", "time"), **{name: _headings(name) for name in ("id", "x", "y")}}
_NOT_VEHICLES = ("DEFAULT_PEDTYPE", "DEFAULT_CONTAINERTYPE")


def read_trace(path: Path, coordinates: Coordinates = "auto") -> Trace:
    """The vehicles in an FCD file. Its content tells its format; its name does not matter."""
    samples = Samples(path)
    with open_bytes(path) as stream:
        xml = is_xml(stream.peek())
        samples.extend(xml_rows(path, stream) if xml else _rows_on_lanes(path, stream))
    if not xml and not len(samples):
        with open_bytes(path) as stream:
            samples.extend(_rows_of_vehicle_types(path, stream))
    return samples.into_trace(coordinates)


def _rows_on_lanes(path: Path, stream: BufferedReader) -> Iterator[Rows]:
    """Only vehicles have a lane: persons, containers and steps with nobody in them do not."""
    for rows in read_table(path, stream, Columns(_REQUIRED, {"lane": _headings("lane")})):
        if "lane" not in rows.cells:
            return
        yield rows.keep(rows.filled("lane"))


def _rows_of_vehicle_types(path: Path, stream: BufferedReader) -> Iterator[Rows]:
    """For a table with no lanes, from a mesoscopic run or with chosen attributes."""
    columns = Columns(_REQUIRED, {"type": _headings("type"), "vehicle": ("vehicle_id", "id")})
    for rows in read_table(path, stream, columns):
        if "vehicle" not in rows.cells:
            raise file_error(
                path,
                "has no vehicles that a lane tells apart from its persons or containers; "
                "write it as XML, or with SUMO's --person-fcd-output",
            )
        wanted = rows.filled("id") | rows.filled("x") | rows.filled("y")
        if "type" in rows.cells:
            wanted &= ~rows.among("type", _NOT_VEHICLES)
        yield rows.keep(wanted)
