"""Records that a run writes on request: every task of the evaluation, and every vehicle's update."""

import io
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from fedvec.arrays import Records
from fedvec.config import KINDS
from fedvec.runs.files import replace_file
from fedvec.runs.folder import CLIENTS, TASKS, whole_lines

_OUTCOMES = ("done", "late", "lost")


def write_tasks(folder: Path, tasks: Mapping[str, Sequence[Records]]) -> None:
    tables = [
        pa.table(
            {
                "policy": pa.repeat(policy, len(rows)),
                "world": np.full(len(rows), world, np.int32),
                "kind": np.take(KINDS, rows["kind"]),
                "born_s": rows["end_s"] - rows["delay_s"],
                "outcome": np.take(_OUTCOMES, rows["outcome"]),
                **{name: rows[name] for name in ("agent", "server", "delay_s", "energy_j", "money", "cost")},
            }
        )
        for policy, worlds in tasks.items()
        for world, rows in enumerate(worlds)
    ]
    content = io.BytesIO()
    pq.write_table(pa.concat_tables(tables), content)
    replace_file(folder / TASKS, content.getvalue())


def append_clients(folder: Path, round: int, parcels: Records) -> None:
    with (folder / CLIENTS).open("a") as file:
        if file.tell() == 0:
            file.write("round,vehicle,edge,outcome,seconds,energy_j,bytes\n")
        file.writelines(
            f"{round},{vehicle},{edge},{_OUTCOMES[outcome]},{seconds:.6g},{energy_j:.6g},{bits / 8:.6g}\n"
            for _, seconds, energy_j, bits, vehicle, edge, outcome in parcels.tolist()
        )


def keep_clients(folder: Path, rounds: int) -> None:
    """Without the rows of later rounds, or one that a crash cut short."""
    if (path := folder / CLIENTS).exists():
        lines = whole_lines(path)
        kept = lines[:1] + [line for line in lines[1:] if int(line.split(",")[0]) <= rounds]
        replace_file(path, "".join(kept).encode())
