"""Reads a trace from any of the formats that hold one."""

from collections.abc import Sequence
from io import BufferedReader
from pathlib import Path

from fedvec.io.fcd_xml import is_xml, xml_rows
from fedvec.io.files import open_bytes
from fedvec.io.ns2 import is_ns2, read_ns2
from fedvec.io.samples import Coordinates, Samples
from fedvec.io.sumo import is_scenario, simulated
from fedvec.io.tally import Tally
from fedvec.io.trace import Trace
from fedvec.io.trace_tables import read_trace_table


def read_trace(
    path: Path, coordinates: Coordinates = "auto", columns: Sequence[str] = (), tally: Tally | None = None
) -> Trace:
    """The vehicles in SUMO floating-car data, a SUMO scenario, an ns-2 movement file or a GPS table.

    The content tells the format. `columns` names a table's columns in order, in place of its header.
    `tally` is told what else the file holds, which takes longer.
    """
    with open_bytes(path) as stream:
        head = stream.peek()
        if is_scenario(path, head):
            with simulated(path) as fcd, open_bytes(fcd) as output:
                return _read_xml(path, output, coordinates, tally, "sumo-scenario")
        if is_xml(head):
            return _read_xml(path, stream, coordinates, tally, "fcd-xml")
        if is_ns2(head):
            return read_ns2(path, stream, coordinates, tally)
    return read_trace_table(path, coordinates, columns, tally)


def _read_xml(
    path: Path, stream: BufferedReader, coordinates: Coordinates, tally: Tally | None, name: str
) -> Trace:
    if tally:
        tally.format = name
    samples = Samples(path, tally)
    samples.extend(xml_rows(path, stream, tally))
    return samples.into_trace(coordinates)
