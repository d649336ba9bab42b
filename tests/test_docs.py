import csv
import json
import re
import runpy
import shlex
from pathlib import Path

import jsonschema
import pytest
from typer.testing import CliRunner

import fedvec
from fedvec.cli.commands import app
from fedvec.config import Config
from fedvec.config.loading import SCENARIOS, flatten, read_mapping, with_overrides
from fedvec.config.reference import generated
from fedvec.runs.studies.study import load_study

ROOT = Path(__file__).parents[1]


def test_the_reference_and_the_schema_are_current():
    stale = [name for name, text in generated().items() if (ROOT / name).read_text() != text]
    assert not stale, "run: python -m fedvec.config.reference"


def test_the_reference_explains_every_key_and_its_defaults_can_be_typed_in():
    rows = re.findall(
        r"^\| `(.+?)` \| (.*?) \| `(.+?)` \| (.*) \|$", (ROOT / "docs/keys.md").read_text(), re.M
    )
    assert {key for key, *_ in rows} == dict(flatten(Config().model_dump())).keys()
    assert with_overrides(Config(), [f"{key}={default}" for key, _, default, _ in rows]) == Config()
    assert all(meaning for *_, meaning in rows)
    units = {key: unit for key, unit, *_ in rows}
    assert [units[key] for key in ("time.slot_s", "tolls.radio_per_s", "fleet.rsus")] == ["s", "1/s", ""]


@pytest.fixture(scope="module")
def schema():
    return jsonschema.Draft202012Validator(json.loads((ROOT / "schema.json").read_text()))


def test_the_schema_accepts_run_files_and_refuses_mistakes(schema):
    for path in *SCENARIOS.values(), *(ROOT / "launch").glob("*.yaml"):
        schema.validate(read_mapping(path))
    schema.validate(json.loads(Config().model_dump_json()))
    schema.validate({"scenario": "copp", "privacy.epsilon": "inf", "tasks": {"size_bits": 1e5}})
    for wrong in {"round": 1}, {"fleet": {"rsus": 0}}, {"privacy.unit": "car"}, {"scenario": "town"}:
        assert not schema.is_valid(wrong)


def test_the_example_study_loads():
    assert "my-method" in load_study(str(ROOT / "agents/my-method.yaml"), []).variants


def test_the_tutorial_leads_from_a_trace_to_a_figure(tmp_path, monkeypatch):
    """In this process, so that torch and RLlib are imported once."""
    monkeypatch.chdir(tmp_path)
    page = (ROOT / "docs/tutorial.md").read_text()
    for name, text in re.findall(r"`(\S+)`:\n\n```\w+\n(.*?)```", page, re.S):
        Path(name).write_text(text)
    for line in "".join(re.findall(r"```sh\n(.*?)```", page, re.S)).splitlines():
        program, *words = shlex.split(line)
        if program == "python":
            runpy.run_path(*words)
        else:
            result = CliRunner().invoke(app, words, catch_exceptions=False)
            assert result.exit_code == 0, result.output
    assert all(Path(name).exists() for name in re.findall(r"`(runs/\S+|both\.html)`", page))
    assert Path("runs/load/sweep-load-cost.pdf").read_bytes().startswith(b"%PDF")
    assert fedvec.load("runs/mine").summary["fleet"]["vehicle"] == 30
    rows = csv.DictReader(Path("runs/load/sweep-load.csv").read_text().splitlines())
    assert {row["method"] for row in rows} == {"mine", "la-trust", "greedy"}
