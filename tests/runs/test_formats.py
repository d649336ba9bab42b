"""What a released fedvec stored must open in every later one. Never remake these folders; add new ones."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import fedvec
from fedvec.errors import InputError
from fedvec.runs.report import write_report


@pytest.fixture
def stored(tmp_path):
    """A run of two rounds, stopped after the first."""
    return fedvec.load(shutil.copytree(Path(__file__).with_name("stored") / "format-1", tmp_path / "run"))


def test_format_1_opens_reports_and_resumes(stored):
    first, weights = stored.metrics["cost"].tolist(), stored.models["vehicle"]["scorer.weight"]
    np.testing.assert_array_equal(stored.policy().scorer.weight.detach(), weights)
    write_report(stored)
    assert fedvec.evaluate(stored.folder)["rounds"] == 1
    resumed = fedvec.resume(stored.folder)
    assert resumed.summary["finished"] and resumed.summary["privacy"]["vehicle"]["rounds"] == 2
    assert resumed.metrics["cost"].tolist()[:1] == first and len(first) == 1


@pytest.mark.parametrize(
    ("name", "text"),
    [("metrics.csv", "round,cost\n1,what\n"), ("metrics.csv", "a,b\n1\n"), ("scenes.json", "{")],
)
def test_a_damaged_file_is_named(stored, name, text):
    (stored.folder / name).write_text(text)
    with pytest.raises(InputError, match=f"Cannot read .*{name}"):
        getattr(stored, Path(name).stem)
