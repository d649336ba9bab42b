import os
from pathlib import Path

import pytest

from fedvec.errors import RunError
from fedvec.runs.bench.peers import make_venv, run_peer


@pytest.fixture
def run_script(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))

    def run(source, *args):
        (tmp_path / "script.py").write_text(source)
        return run_peer("bare", [], tmp_path / "script.py", *args)

    return run


def test_a_peer_has_its_own_python_and_home(run_script, tmp_path, monkeypatch):
    monkeypatch.setenv("RAY_ADDRESS", "auto")
    seen = run_script(
        """
import json, os, sys
home = os.listdir(os.environ["HOME"])
print(json.dumps({"prefix": sys.prefix, "args": sys.argv[1:], "home": home, "env": dict(os.environ)}))
print("done")
""",
        3,
    )
    assert Path(seen["prefix"]).is_relative_to(tmp_path)
    assert (seen["args"], seen["home"]) == (["3"], ["ray_bootstrap_config.yaml"])
    assert seen["env"]["RAY_USAGE_STATS_ENABLED"] == seen["env"]["FLWR_TELEMETRY_ENABLED"] == "0"
    assert "RAY_ADDRESS" not in seen["env"]
    assert not os.path.exists(seen["env"]["HOME"])


def test_an_environment_is_made_once_unless_it_was_left_unfinished(run_script):
    folder = make_venv("bare", []).parents[1]
    (folder / "mark").touch()
    make_venv("bare", [])
    assert (folder / "mark").exists()
    (folder / "complete").unlink()
    make_venv("bare", [])
    assert not (folder / "mark").exists()


@pytest.mark.parametrize(
    ("source", "message"), [("raise OSError('no luck')", "no luck"), ("print(1)", "JSON")]
)
def test_a_failing_peer_is_reported(run_script, source, message):
    with pytest.raises(RunError, match=message):
        run_script(source)
