from pathlib import Path

import pytest

from fedvec.config.loading import load_config
from fedvec.runs.bench.scale import FLEETS
from fedvec.runtime.launch import prepare
from fedvec.runtime.placement import memory_needed

ROOT = Path(__file__).parents[1]
FILES = sorted(path for folder in ("launch", "agents", "privacy") for path in (ROOT / folder).glob("*.yaml"))


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_the_file_loads_and_fits_a_laptop(path, fcd_file):
    config = load_config(path, {"mobility.trace": fcd_file} if path.stem == "trace" else {})
    assert memory_needed(config, prepare(config, "auto").counts) < 12e9


def test_the_benchmark_packs_each_fleet_as_its_run_file_does():
    for vehicles, (districts, _) in FLEETS.items():
        config = load_config(ROOT / f"launch/{vehicles // 1000}k.yaml")
        assert (config.fleet.scale * 200, config.districts) == (vehicles, districts)
