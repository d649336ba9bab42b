"""Reading one SUMO trace as XML, CSV and Parquet, against sumolib's fast parser on the XML.

fedvec checks, sorts and keeps every sample; sumolib only yields their strings. The sides take turns, each
in a new process whose imports are not timed, and the least time of each counts.
"""

import math
import multiprocessing
import os
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv
import pyarrow.parquet as pq

from fedvec.errors import RunError
from fedvec.io.traces import read_trace
from fedvec.runs.bench.measure import TURNS, Row
from fedvec.runs.bench.peers import SCRIPTS, run_peer

SUMOLIB = ["sumolib==1.28.0"]

XML_BYTES = 1_000_000_000
MOST_MEMORY_BYTES = 1_000_000_000
FLOORS = {"xml": 1.0, "csv": 5.0, "parquet": 5.0}
AT_ONCE, JOURNEY_STEPS, STEPS_A_BATCH = 1000, 300, 50


def rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory(prefix="fedvec-read-") as folder:
        files = {form: Path(folder, f"fcd.{form}") for form in FLOORS}
        samples = write_traces(files, XML_BYTES)
        script = SCRIPTS / "sumolib_fcd.py"
        cpu_s: dict[str, float] = dict.fromkeys(["sumolib", *files], math.inf)
        peak_bytes = dict.fromkeys(files, 0)
        for _ in range(TURNS):
            theirs = run_peer("sumolib", SUMOLIB, script, files["xml"])
            cpu_s["sumolib"] = min(cpu_s["sumolib"], theirs["cpu_s"])
            for form, path in files.items():
                read, took_s, took_bytes = _read_apart(path)
                if not read == theirs["samples"] == samples:
                    raise RunError(
                        f"Of {samples} samples, fedvec read {read} and sumolib {theirs['samples']}."
                    )
                if took_bytes > MOST_MEMORY_BYTES:
                    raise RunError(f"Reading the {form} trace took {took_bytes / 1e6:,.0f} MB of memory.")
                cpu_s[form], peak_bytes[form] = min(cpu_s[form], took_s), max(peak_bytes[form], took_bytes)
        for form, path in files.items():
            size = f"{path.stat().st_size / 1e6:,.0f} MB of {form}"
            work = f"{samples:,} samples in {size}, at a peak of {peak_bytes[form] / 1e6:,.0f} MB"
            ours, yardstick = samples / cpu_s[form], samples / cpu_s["sumolib"]
            yield Row("read", "sumolib", work, "samples/CPU-s", ours, yardstick, FLOORS[form])


def write_traces(files: dict[str, Path], xml_bytes: int) -> int:
    """The same traffic in SUMO's three formats, until the XML has that size. Gives the number of samples."""
    steps, schema = 0, _traffic(0).schema
    as_text = pa.schema((name, pa.string()) for name in schema.names)
    plain = arrow_csv.WriteOptions(delimiter=";", quoting_style="none", include_header=False)
    with (
        files["xml"].open("w") as xml,
        files["csv"].open("wb") as csv,
        pq.ParquetWriter(files["parquet"], schema) as parquet,
    ):
        xml.write('<?xml version="1.0" encoding="UTF-8"?>\n<fcd-export>\n')
        csv.write(f"{';'.join(schema.names)}\n".encode())
        while xml.tell() < xml_bytes:
            table = _traffic(steps)
            parquet.write_table(table)
            text = pa.table([_two_decimals(column) for column in table.columns], as_text)
            arrow_csv.write_csv(text, csv, plain)
            names = [name for name in schema.names[1:] if name != "vehicle_edge"]
            parts = [
                part for name in names for part in (f' {name.removeprefix("vehicle_")}="', text[name], '"')
            ]
            tags = pc.binary_join_element_wise("        <vehicle", *parts, "/>\n", "").to_pylist()
            for at in range(0, len(tags), AT_ONCE):
                xml.write(
                    f'    <timestep time="{steps:.2f}">\n{"".join(tags[at : at + AT_ONCE])}    </timestep>\n'
                )
                steps += 1
        xml.write("</fcd-export>\n")
    return steps * AT_ONCE


def _two_decimals(column: pa.ChunkedArray) -> pa.ChunkedArray:
    return column.cast(pa.decimal64(12, 2)).cast(pa.string()) if column.type == pa.float64() else column


def _traffic(first_step: int) -> pa.Table:
    """SUMO's default columns, for vehicles that each drive straight on and then make way for a new one."""
    step, place = np.divmod(np.arange(STEPS_A_BATCH * AT_ONCE) + first_step * AT_ONCE, AT_ONCE)
    journey, age_s = np.divmod(step + place, JOURNEY_STEPS)
    vehicle = journey * AT_ONCE + place
    speed, angle, start_m = 5 + vehicle * 0.618 % 10, vehicle * 137.5 % 360, 5000 + vehicle * 61.8 % 2000
    driven_m = speed * age_s

    def numbered(prefix: str, numbers: np.ndarray) -> pa.Array:
        return pc.binary_join_element_wise(prefix, pa.array(numbers).cast(pa.string()), "")

    return pa.table(
        {
            "timestep_time": step.astype(float),
            "vehicle_id": numbered("flow.", vehicle),
            "vehicle_x": start_m + driven_m * np.sin(np.radians(angle)),
            "vehicle_y": start_m + driven_m * np.cos(np.radians(angle)),
            "vehicle_angle": angle,
            "vehicle_type": numbered("passenger", vehicle % 5),
            "vehicle_speed": speed,
            "vehicle_pos": driven_m % 200,
            "vehicle_lane": numbered("edge_", (vehicle + driven_m // 200).astype(int) % 5000),
            "vehicle_edge": pa.nulls(len(step), pa.string()),
            "vehicle_slope": np.zeros(len(step)),
        }
    )


def _read_apart(path: Path) -> tuple[int, float, int]:
    """Samples, CPU seconds and peak memory. The peak is polled: the kernel's own starts at the parent's."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        reader = psutil.Process(pool.submit(os.getpid).result())
        reading, peak_bytes = pool.submit(_read, path), 0
        while not reading.done():
            peak_bytes = max(peak_bytes, reader.memory_info().rss)
            time.sleep(0.005)
        return *reading.result(), peak_bytes


def _read(path: Path) -> tuple[int, float]:
    pa.array([0.0]).to_numpy()  # Arrow imports pandas on first use
    start_s = time.process_time()
    return len(read_trace(path).time_s), time.process_time() - start_s
