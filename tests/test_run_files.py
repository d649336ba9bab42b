from pathlib import Path

import pytest

from fedvec.config.loading import SCENARIOS, load_config, read_mapping
from fedvec.runs.bench.scale import FLEETS
from fedvec.runs.studies.plan import Plan
from fedvec.runs.studies.study import load_study
from fedvec.runtime.launch import prepare
from fedvec.runtime.placement import memory_needed

ROOT = Path(__file__).parents[1]
FILES = sorted(path for folder in ("launch", "agents", "privacy") for path in (ROOT / folder).rglob("*.yaml"))
STUDIES = [path for path in FILES if {"metrics", "seeds", "sweeps"} & read_mapping(path).keys()]


def name(path):
    return f"{path.parent.name}/{path.name}"


@pytest.mark.parametrize("path", [*SCENARIOS.values(), *sorted({*FILES} - {*STUDIES})], ids=name)
def test_the_file_loads_and_fits_a_laptop(path, fcd_file):
    config = load_config(path, {"mobility.trace": fcd_file} if path.stem == "trace" else {})
    assert memory_needed(config, prepare(config, "auto").counts) < 12e9


@pytest.mark.parametrize("path", STUDIES, ids=name)
def test_every_setting_of_the_study_is_valid(path):
    assert Plan(load_study(path, [])).cells


def test_the_benchmark_packs_each_fleet_as_its_run_file_does():
    for vehicles, (districts, _) in FLEETS.items():
        config = load_config(ROOT / f"launch/{vehicles // 1000}k.yaml")
        assert (config.fleet.scale * 200, config.districts) == (vehicles, districts)
