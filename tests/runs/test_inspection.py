import json

import numpy as np
import pytest
from typer.testing import CliRunner

from fedvec.cli.commands import app
from fedvec.io.traces import read_trace
from fedvec.runs.bench.read import write_traces
from fedvec.runs.inspection import inspect_file

XML = """<fcd-export>
<timestep time="0"><vehicle id="a" x="1000" y="0"/><person id="p" x="0" y="0"/></timestep>
<timestep time="4"><vehicle id="a" x="1100" y="0"/><vehicle id="b" x="1900" y="50"/><!-- <person id="q"/> -->
<person id="p" x="0" y="0"/><container id="c" x="0" y="0"/></timestep><timestep time="5"/>
<timestep time="8"><vehicle id="b" x="2000" y="50"/></timestep><timestep time="9"></timestep></fcd-export>"""
CSV = """time;id;x;y;type;lane\n0;a;1000;0;car;l\n0;p;0;0;DEFAULT_PEDTYPE;\n4;a;1100;0;car;l
4;b;1900;50;car;l
4;p;0;0;DEFAULT_PEDTYPE;\n4;c;0;0;DEFAULT_CONTAINERTYPE;\n5;;;;;\n8;b;2000;50;car;l\n9;;;;;\n"""


@pytest.mark.parametrize("text", [XML, CSV], ids=["xml", "csv"])
def test_a_trace_counted_by_hand(tmp_path, text):
    (tmp_path / "trace").write_text(text)
    (tmp_path / "sites").write_text("x,y\n1390,0\n")
    words = ["inspect", str(tmp_path / "trace"), f"sites={tmp_path / 'sites'}"]
    facts = json.loads(CliRunner().invoke(app, [*words, "--json"]).stdout)
    expected = {
        "kind": "trace",
        "vehicles": 2,
        "samples": 4,
        "duration_s": 8,
        "most_at_once": 2,
        "geo": False,
    }
    expected |= {"extent_m": [1000, 50], "persons": 1, "person_samples": 2, "containers": 1, "empty_steps": 2}
    assert {name: facts[name] for name in expected} == expected
    assert ([skip["count"] for skip in facts["skipped"]], facts["coverage"]) == ([2, 1, 2], 0.25)
    assert "25.0% of the samples" in CliRunner().invoke(app, words).stdout


def test_a_trace_that_cannot_train_says_why(tmp_path):
    (tmp_path / "trace").write_text("time,id,x,y\n0,a,500,0\n1,a,510,0\n99,a,900,0\n")
    facts = inspect_file(tmp_path / "trace")
    assert (facts["longest_gap_s"], facts["coverage"]) == (98, None)
    assert "held-out" in facts["cannot_train"]


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        (
            "a",
            b"name,x,y\na,0,0\n,,\nb,,\nc,30,40\n",
            {"kind": "sites", "sites": 2, "rows": 3, "extent_m": [30, 40]},
        ),
        ("a", b"id,price,units,distance_m\na,1,4,9\nb,1,3,9\n", {"kind": "bids", "bids": 2, "supply": 7}),
        (
            "a",
            b"1 0 0 0 0 1 0 0 0 0 1 0\n1 0 0 3 0 1 0 2 0 0 1 4\n",
            {"ground_path_m": 5, "height_range_m": 2},
        ),
        (
            "a.bin",
            np.float32([[9, 8, 1, 0.5]] * 3).tobytes(),
            {"kind": "scan", "points": 3, "floats_per_point": 4},
        ),
    ],
    ids=["sites", "bids", "poses", "scan"],
)
def test_other_kinds(tmp_path, name, content, expected):
    (tmp_path / name).write_bytes(content)
    facts = inspect_file(tmp_path / name)
    assert {key: facts[key] for key in expected} == expected


def test_the_benchmarks_three_files_hold_one_trace(tmp_path):
    files = {form: tmp_path / form for form in ("xml", "csv", "parquet")}
    samples = write_traces(files, 1000)
    xml, *tables = map(read_trace, files.values())
    assert len(xml.time_s) == samples
    for table in tables:
        assert table.names == xml.names
        np.testing.assert_allclose(table.x_m, xml.x_m, atol=0.011)
