"""The vehicles in SUMO's floating-car XML, in batches."""

import io
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

from fedvec.io.files import file_error
from fedvec.io.rows import Rows
from fedvec.io.tally import Tally
from fedvec.io.xml_tags import Tags, read_tags


def is_xml(head: bytes) -> bool:
    return head.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"<")


def xml_rows(path: Path, stream: io.BufferedReader, tally: Tally | None = None) -> Iterator[Rows]:
    """Batches with the columns time, id, x and y."""
    time, step_is_empty = None, False
    for batch, tags in enumerate(read_tags(path, stream)):
        if not batch and (root := tags.name(0)) != "fcd-export":
            cause = f"holds <{root[:40]}>, not the <fcd-export> that `sumo --fcd-output FILE` writes"
            raise file_error(path, cause)
        rows, time = _vehicles(path, tags, time)
        if tally:
            step_is_empty = _count_others(tags, step_is_empty, tally)
        yield rows
    if tally:
        tally.counts["empty_steps"] += step_is_empty


def _vehicles(path: Path, tags: Tags, time: str | None) -> tuple[Rows, str | None]:
    """The vehicles, and the time of the step that is open after these tags. `time` is that before them."""
    vehicles = np.flatnonzero(tags.named("vehicle"))
    opens = tags.named("timestep")
    borders = np.flatnonzero(opens | tags.named("/timestep"))
    inside = (opens & tags.opening)[borders]
    times = np.full(1 + len(borders), None)
    times[0], times[1:][inside] = time, tags.attribute(borders[inside], "time")
    cells = {name: tags.attribute(vehicles, name) for name in ("id", "x", "y")}
    step = np.arange(len(times)).repeat(
        np.diff(vehicles.searchsorted(borders), prepend=0, append=len(vehicles))
    )
    cells["time"] = pa.DictionaryArray.from_arrays(step, pa.array(times, pa.string()))
    return Rows(path, cells, lambda row: tags.place(vehicles[row])), times[-1]


def _count_others(tags: Tags, step_is_empty: bool, tally: Tally) -> bool:
    """Note the persons, containers and empty steps. Gives whether the last step is empty so far."""
    steps, members = tags.named("timestep"), tags.named("vehicle")
    for kind in "person", "container":
        if (others := tags.named(kind)).any():
            tally.add_others(kind, tags.attribute(np.flatnonzero(others), "id").to_pylist())
            members |= others
    is_step = np.append(step_is_empty, steps[steps | members])
    tally.counts["empty_steps"] += int((is_step[:-1] & is_step[1:]).sum())
    return bool(is_step[-1])
