import errno
import os
import shutil

import pytest

import fedvec
from fedvec.runs import checkpoint
from fedvec.runs.watcher import Watcher


@pytest.fixture(scope="module")
def keys(small):
    return small | {"districts": 2, "federation.strategy": "fedadam", "evaluation.slots": 4}


@pytest.fixture(scope="module")
def unbroken(keys, outcome, tmp_path_factory):
    return outcome(fedvec.run("city", keys, tmp_path_factory.mktemp("unbroken")))


class StopAfterRoundTwo(Watcher):
    def __init__(self):
        self.said = []

    def advance(self, note=""):
        self.rounds = getattr(self, "rounds", 0) + bool(note)
        if self.rounds == 2:
            raise KeyboardInterrupt

    def say(self, text):
        self.said.append(text)


def stop(keys, folder):
    with pytest.raises(KeyboardInterrupt):
        fedvec.run("city", keys, folder, watcher=StopAfterRoundTwo())
    return folder


@pytest.fixture
def stopped(keys, tmp_path):
    return stop(keys, tmp_path / "run")


def test_a_stopped_run_shows_its_finished_rounds_and_goes_on_to_the_same_end(stopped, outcome, unbroken):
    run = fedvec.load(stopped)
    assert (run.summary["finished"], run.summary["rounds"], len(run.metrics["cost"])) == (False, 2, 2)
    assert run.summary["privacy"] == {
        kind: own | {"rounds": 2} for kind, own in unbroken[0]["privacy"].items()
    }
    assert outcome(fedvec.resume(stopped)) == unbroken
    assert outcome(fedvec.resume(stopped)) == unbroken


@pytest.mark.parametrize("failing", [2, 3, *range(16, 24)])
def test_a_full_disk_at_any_write_loses_at_most_that_round(
    keys, outcome, unbroken, tmp_path, monkeypatch, failing
):
    calls, replace = iter(range(1, 1000)), os.replace

    def full(source, target):
        if next(calls) >= failing:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        replace(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", full)
        with pytest.raises(fedvec.RunError, match=r"No space left.*fedvec resume"):
            fedvec.run("city", keys, tmp_path)
    assert not list(tmp_path.rglob("*.draft"))
    assert outcome(fedvec.resume(tmp_path)) == unbroken


@pytest.mark.parametrize("copy", checkpoint.COPIES)
@pytest.mark.parametrize(
    "damage", [lambda b: b[: len(b) // 2], lambda b: b[:5000] + bytes([b[5000] ^ 1]) + b[5001:]]
)
def test_a_damaged_copy_is_named_and_the_other_one_used(stopped, outcome, unbroken, copy, damage):
    path, watcher = stopped / "checkpoint" / copy, StopAfterRoundTwo()
    path.write_bytes(damage(path.read_bytes()))
    with (stopped / "metrics.csv").open("a") as file:
        file.write("3,12")
    assert outcome(fedvec.resume(stopped, watcher=watcher)) == unbroken
    assert watcher.rounds == 1
    assert f"{copy} is damaged" in watcher.said[0]


def test_without_a_sound_copy_nothing_is_trained_again_and_the_models_still_serve(stopped):
    for copy in checkpoint.COPIES:
        (stopped / "checkpoint" / copy).write_bytes(b"")
    with pytest.raises(fedvec.InputError, match=r"damaged.*fedvec eval"):
        fedvec.resume(stopped)
    shutil.rmtree(stopped / "checkpoint")
    with pytest.raises(fedvec.InputError, match="cannot go on"):
        fedvec.resume(stopped)
    assert fedvec.evaluate(stopped)["rounds"] == 2


def test_a_later_format_is_refused(stopped, monkeypatch):
    monkeypatch.setattr(checkpoint, "FORMAT", 0)
    with pytest.raises(fedvec.InputError, match="has format 1"):
        fedvec.resume(stopped)


def test_a_setting_that_shapes_the_result_cannot_change(stopped):
    with pytest.raises(fedvec.InputError, match=r"began with privacy\.epsilon=4"):
        fedvec.resume(stopped, ["privacy.epsilon=8"])


def test_a_trace_may_move_but_not_change(keys, fcd_file, tmp_path):
    folder = stop(keys | {"mobility.trace": fcd_file}, tmp_path / "run")
    moved = fcd_file.rename(tmp_path / "moved.xml")
    fcd_file.write_text(moved.read_text().replace('x="10"', 'x="11"'))
    with pytest.raises(fedvec.InputError, match="not the file that the run began with"):
        fedvec.resume(folder)
    assert fedvec.resume(folder, {"mobility.trace": moved}).summary["finished"]
