"""The command as a user runs it, in a process of its own."""

import json
import os
import random
import re
import shutil
import signal
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import psutil
import pytest
from typer.testing import CliRunner

import fedvec
from fedvec.cli.commands import app

ROOT = Path(__file__).parents[2]
FEDVEC = [sys.executable, "-m", "fedvec"]


def words(keys):
    return [f"{key}={value}" for key, value in keys.items()]


def command(*arguments, **options):
    return subprocess.run(
        [*FEDVEC, *map(str, arguments)], capture_output=True, text=True, timeout=300, **options
    )


def start(*arguments, **options):
    """With Ctrl-C in effect, even if the tests run in the background, where it is ignored."""
    heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    options |= {"stderr": subprocess.PIPE, "text": True, "start_new_session": True, "preexec_fn": heed}
    return subprocess.Popen([*FEDVEC, *map(str, arguments)], **options)


def await_rounds(folder, rounds, process):
    metrics = folder / "metrics.csv"
    while not metrics.exists() or metrics.read_text().count("\n") <= rounds:
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.02)


def test_help_loads_nothing_heavy():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "fedvec", "--help"], capture_output=True, text=True
    )
    assert "resume" in done.stdout
    assert not re.search(r"\| +(numpy|torch|ray|pydantic)\n", done.stderr)


def test_run_ends_with_its_tables_and_eval_prints_only_json(small, tmp_path):
    done = command("run", "highway", *words(small), cwd=tmp_path)
    (folder,) = tmp_path.glob("runs/highway-*")
    summary = fedvec.load(folder).summary
    for name, scores in summary["policies"].items():
        assert re.search(rf"{name} +{scores['cost']:.4f} ± {scores['cost_ci95']:.4f}", done.stdout)
    assert len(re.findall(r"4\.00 +1e-05 +trip", done.stdout)) == 4
    assert json.loads(command("eval", folder, "--json").stdout)["policies"] == summary["policies"]


def test_what_a_plug_in_prints_stays_out_of_the_json(small, tmp_path):
    (tmp_path / "loud.py").write_text(
        "import fedvec, numpy\n"
        "class Loud(fedvec.Rule):\n"
        "    def decide(self, obs):\n"
        "        print('deciding')\n"
        "        return numpy.full(len(obs.mbit), fedvec.Target.LOCAL)\n"
    )
    keys = [*words(small), f"methods.offloading={tmp_path}/loud.py:Loud", "rounds=1"]
    done = CliRunner().invoke(app, ["run", *keys, "--out", str(tmp_path / "run"), "--json"])
    assert json.loads(done.stdout)["finished"]
    assert "deciding" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["fleet.vehicels=5"], "did you mean fleet.vehicles"),
        (["fleet.vehicles=-5"], "fleet.vehicles=-5"),
        (["privacy.epsilon=nan"], "privacy.epsilon=nan"),
        (["methods.offloading=gredy"], "did you mean greedy"),
        (["mobility.trace=missing.xml"], "missing.xml"),
        (["mobility.trace=empty.xml"], "empty"),
        (["mobility.trace=cut.xml"], "cut.xml"),
        (["fleet.scale=100000"], "GB on one machine"),
        (["runtime.nodes=2"], "--address"),
        (["--out", "taken"], "already holds a run"),
    ],
)
def test_bad_input_gets_one_message_and_changes_nothing(tmp_path, fcd_file, arguments, cause):
    (tmp_path / "empty.xml").touch()
    (tmp_path / "cut.xml").write_text(fcd_file.read_text()[:5000])
    (tmp_path / "taken").mkdir()
    (tmp_path / "taken/config.yaml").write_text("rounds: 1")
    before = {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}
    done = command("run", *arguments, cwd=tmp_path)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert cause in done.stderr
    assert before == {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}


def test_two_runs_share_a_host_listen_on_loopback_and_stop_cleanly(small, tmp_path):
    temp = tmp_path / ("long" * 30)
    temp.mkdir()
    rules = {"methods.procurement": "none", "methods.matching": "nearest", "methods.supply": "truthful"}
    keys = words(small | rules | {"runtime.backend": "ray", "rounds": 100_000})
    runs = {
        sign: start("run", *keys, "--out", tmp_path / sign.name, env=os.environ | {"TMPDIR": str(temp)})
        for sign in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        for sign, run in runs.items():
            await_rounds(tmp_path / sign.name, 2, run)
        assert "Another fedvec is writing" in command("resume", tmp_path / "SIGINT").stderr
        for sign, run in runs.items():
            folder = tmp_path / sign.name
            await_rounds(folder, len(fedvec.load(folder).metrics["round"]) + 2, run)
            family = [psutil.Process(run.pid), *psutil.Process(run.pid).children(recursive=True)]
            hosts = {link.laddr.ip for process in family for link in process.net_connections("inet")}
            assert hosts and hosts <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}

            os.killpg(run.pid, sign)
            message = run.communicate(timeout=60)[1]
            assert run.returncode == 1 and "fedvec resume" in message and "Traceback" not in message
            assert not [process for process in family if process.is_running()]
            assert fedvec.load(folder).summary["rounds"] >= 4
    finally:
        for run in runs.values():
            run.kill()
    assert not list(temp.glob("fedvec-*"))


@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
def test_a_local_run_attempts_no_connection_beyond_loopback(small, tmp_path):
    log, home = tmp_path / "calls", tmp_path / "home"
    home.mkdir()
    strace = ["strace", "-f", "--seccomp-bpf", "-o", log, "-e", "trace=connect,bind,sendto,sendmmsg"]
    keys = words(small | {"runtime.backend": "ray", "rounds": 1})
    subprocess.run(
        [*strace, *FEDVEC, "run", *keys], cwd=tmp_path, env=os.environ | {"HOME": str(home)}, check=True
    )
    calls = log.read_text()
    addresses = set(re.findall(r'(?:inet_addr\(|inet_pton\(AF_INET6, )"([^"]+)"', calls))
    assert addresses and addresses <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
    assert "htons(53)" not in calls
    assert not list(home.iterdir())


def test_a_driver_killed_at_random_moments_ends_as_an_unbroken_one(small, outcome, tmp_path):
    keys, folder, rng = small | {"rounds": 40, "districts": 2}, tmp_path / "killed", random.Random(0)
    run = start("run", *words(keys), "--out", folder)
    for rounds in 2, 10, 18:
        await_rounds(folder, rounds, run)
        time.sleep(rng.uniform(0, 0.1))
        run.kill()
        run.communicate()
        run = start("resume", folder)
    assert "Traceback" not in run.communicate()[1]
    assert outcome(fedvec.load(folder)) == outcome(fedvec.run("city", keys, tmp_path / "unbroken"))


def test_the_wheel_holds_every_file_of_the_package(tmp_path):
    import zipfile

    source = tmp_path / "source"
    shutil.copytree(ROOT / "fedvec", source / "fedvec", ignore=shutil.ignore_patterns("__pycache__"))
    files = {path.relative_to(source).as_posix() for path in source.rglob("*") if path.is_file()}
    for name in "pyproject.toml", "README.md", "LICENSE":
        shutil.copy(ROOT / name, source)
    subprocess.run(
        [sys.executable, "-m", "build", "--wheel", "--no-isolation"],
        cwd=source,
        check=True,
        capture_output=True,
    )
    (wheel,) = source.glob("dist/*.whl")
    assert files <= set(zipfile.ZipFile(wheel).namelist())
