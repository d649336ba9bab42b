"""Whole runs on Ray, against the same runs in one process."""

import os
import signal

import psutil
import pytest

import fedvec
from fedvec.runs.watcher import Watcher
from fedvec.runtime.cluster import ray_session

ROLES = ["vehicle", "rsu", "uav", "ugv", "district", "coordinator"]


@pytest.fixture(scope="module", autouse=True)
def one_ray():
    with ray_session():
        yield


def test_ray_gives_the_inline_numbers_though_an_actor_of_each_kind_dies(small, outcome, tmp_path, fcd_file):
    keys = small | {"districts": 2, "rounds": 6, "mobility.trace": fcd_file}
    inline = fedvec.run("city", keys, tmp_path / "inline")
    faults = [{"round": number, "actor": role} for number, role in enumerate(ROLES, 1)]
    on_ray = fedvec.run("city", keys | {"runtime.backend": "ray", "faults": faults}, tmp_path / "ray")

    assert outcome(on_ray) == outcome(inline)
    summary = on_ray.summary
    assert summary["actors"] == dict.fromkeys(ROLES, 2) | {"coordinator": 1, "uav": summary["actors"]["uav"]}
    assert [loss["round"] for loss in summary["recoveries"]] == [1, 2, 3, 4, 5, 6]
    for role, loss in zip(ROLES, summary["recoveries"], strict=True):
        assert role in loss["from"].lower()
    assert summary["bytes_sent"] > 0 == summary["bytes_between_nodes"] == summary["dropped"]


class Freezer(Watcher):
    """After the first round, stops the coordinator's process without killing it."""

    frozen = None

    def advance(self, note=""):
        if note and not self.frozen:
            ours = psutil.Process().children(recursive=True)
            (self.frozen,) = [
                p.pid for p in ours if p.status() != "zombie" and "Coordinator" in p.cmdline()[0]
            ]
            os.kill(self.frozen, signal.SIGSTOP)


def test_one_actor_for_each_agent_and_a_frozen_one_is_replaced(small, outcome, tmp_path, monkeypatch):
    monkeypatch.setattr("fedvec.runtime.ray_crew._GRACE_S", 3.0)
    fleet = {"fleet.vehicles": 2, "fleet.rsus": 1, "fleet.uavs": 1, "fleet.ugvs": 2}
    keys = small | fleet | {"runtime.agents_per_actor": 1, "runtime.timeout_s": 12}
    inline = fedvec.run("city", keys, tmp_path / "inline")
    on_ray = fedvec.run("city", keys | {"runtime.backend": "ray"}, tmp_path / "ray", watcher=Freezer())

    assert outcome(on_ray) == outcome(inline)
    assert on_ray.summary["actors"] == {
        "vehicle": 2,
        "rsu": 1,
        "uav": 1,
        "ugv": 2,
        "district": 1,
        "coordinator": 1,
    }
    assert "coordinator" in on_ray.summary["recoveries"][-1]["from"]
