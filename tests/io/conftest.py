import gzip
import io
from xml.sax.saxutils import quoteattr

import pyarrow as pa
import pyarrow.parquet as pq
import pytest


def as_xml(samples):
    lines = ['<?xml version="1.0" encoding="UTF-8"?>', "<fcd-export>"]
    for time, name, x, y in samples:
        lines += [
            f'<timestep time="{time}">',
            f'  <vehicle id={quoteattr(name)} x="{x}" y="{y}" lane="a_0"/>',
            '  <person id="walker" x="-7000.00" y="0.00" edge="a"/>',
            "</timestep>",
        ]
    return "\n".join([*lines, "</fcd-export>\n"]).encode()


def as_csv(samples):
    lines = ["timestep_time;vehicle_id;vehicle_x;vehicle_y;vehicle_lane;vehicle_edge", "-5.00;;;;;"]
    for time, name, x, y in samples:
        lines += [f"{time};{name};{x};{y};a_0;", f"{time};walker;-7000.00;0.00;;a"]
    return "\n".join([*lines, ""]).encode()


def as_parquet(samples):
    rows = [(*sample, "a_0") for sample in samples] + [(samples[0][0], "walker", -7000.0, 0.0, None)]
    names = ["timestep_time", "vehicle_id", "vehicle_x", "vehicle_y", "vehicle_lane"]
    buffer = io.BytesIO()
    pq.write_table(pa.table(list(map(list, zip(*rows, strict=True))), names), buffer, row_group_size=7)
    return buffer.getvalue()


@pytest.fixture(scope="session", params=["xml", "csv", "parquet", "xml.gz", "csv.gz", "parquet.gz"])
def encode(request):
    """Turns (time, id, x, y) samples into each of SUMO's formats, with a person among them."""
    plain = {"xml": as_xml, "csv": as_csv, "parquet": as_parquet}[request.param.removesuffix(".gz")]
    return (
        (lambda samples: gzip.compress(plain(samples), mtime=0)) if request.param.endswith(".gz") else plain
    )


@pytest.fixture(scope="session")
def save(tmp_path_factory):
    """Writes text or bytes to a file whose name says nothing about its format."""
    path = tmp_path_factory.mktemp("io") / "input.dat"

    def write(content):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write
