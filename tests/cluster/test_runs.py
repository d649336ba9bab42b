"""Whole runs on three hosts, against the same run in one process."""

import json
import shlex
import shutil
import subprocess
import time

import pytest

import fedvec

pytestmark = pytest.mark.cluster

ROLES = ["vehicle", "rsu", "uav", "ugv", "district", "coordinator"]


def await_rounds(folder, rounds, run):
    metrics = folder / "metrics.csv"
    while not metrics.exists() or metrics.read_text().count("\n") <= rounds:
        assert run.poll() is None, run.stdout.read()
        time.sleep(0.05)


def test_a_submitted_job_gives_one_machines_numbers_from_a_trace_that_only_the_head_has(
    cluster, small, outcome, fcd_file, tmp_path
):
    keys = small | {
        "districts": 3,
        "fleet.rsus": 6,
        "fleet.uavs": 4,
        "runtime.backend": "ray",
        "runtime.nodes": 3,
    }
    shutil.copy(fcd_file, cluster.head.home / "trace.xml")
    words = shlex.join(f"{key}={value}" for key, value in keys.items())
    command = f"fedvec run {words} mobility.trace=~/trace.xml --out ~/run"
    job = f"ray job submit --address http://127.0.0.1:8265 -- {command}"
    cluster.client.run(f"cd checkout && ray exec ~/cluster.yaml {shlex.quote(job)}")

    run = fedvec.load(cluster.head.home / "run")
    here = {"runtime.backend": "inline", "runtime.nodes": 1, "mobility.trace": fcd_file}
    assert outcome(run) == outcome(fedvec.run("city", keys | here, tmp_path / "alone"))
    assert run.summary["nodes"] == 3
    assert all(run.summary["nodes_by_actor"][role] > 1 for role in ROLES[:-1])
    assert run.summary["bytes_between_nodes"] > 0 == run.summary["dropped"]
    assert cluster.down() == []


def test_a_run_survives_dead_actors_a_cut_link_a_dead_node_and_a_stop(cluster, small, outcome, tmp_path):
    keys = small | {"districts": 3, "fleet.rsus": 6, "fleet.uavs": 4, "rounds": 60}
    faults = [{"round": number, "actor": role} for number, role in enumerate(ROLES, 2)]
    there = keys | {"runtime.backend": "ray", "runtime.nodes": 3, "faults": json.dumps(faults)}
    words = shlex.join(f"{key}={value}" for key, value in there.items())
    folder, pipes = cluster.head.home / "run", {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    run = cluster.head.start(f"echo $$ > pid; exec fedvec run {words} --out run --address auto", **pipes)

    await_rounds(folder, 9, run)
    cluster.cut(cluster.workers[0])
    time.sleep(10)
    cluster.restore(cluster.workers[0])
    await_rounds(folder, 20, run)
    cluster.kill(cluster.workers[1])
    await_rounds(folder, 35, run)
    cluster.head.run("kill $(cat pid)")
    said = run.communicate(timeout=60)[0]
    print(said)
    assert f"Recovered: node {cluster.workers[0].address} was out of reach" in said
    assert f"Recovered: node {cluster.workers[1].address} died" in said
    assert "fedvec resume" in said and "Traceback" not in said

    cluster.head.run("fedvec resume run --address auto")
    resumed = fedvec.load(folder)
    assert resumed.summary["nodes"] == 2
    for role, loss in zip(ROLES, resumed.summary["recoveries"], strict=False):
        assert role in loss["from"].lower()
    assert outcome(resumed) == outcome(fedvec.run("city", keys, tmp_path / "alone"))
    assert cluster.down() == []
