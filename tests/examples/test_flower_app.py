import runpy
import socket
import sys
import tomllib
from pathlib import Path

import numpy as np
import psutil
import pytest

from fedvec.federation.grid import HostedGrid  # isort: skip  (first, to turn Flower's telemetry off)
from flwr.app import ArrayRecord, Context, Message, RecordDict

from fedvec.config.loading import flatten

FOLDER = Path(__file__).parents[2] / "agents/flower_app"


@pytest.fixture(scope="module")
def app():
    return runpy.run_path(str(FOLDER / "lidar_app.py"))


def context(vehicle):
    keys = dict(
        flatten(tomllib.loads((FOLDER / "pyproject.toml").read_text())["tool"]["flwr"]["app"]["config"])
    )
    return Context(1, 0, {"vehicle": vehicle}, RecordDict(), keys | {"rounds": 2, "learning.task.steps": 3})


def test_the_ledger_lasts_in_the_context_and_stops_a_greedy_server(app):
    nodes, replies = {2: context(0), 3: context(1)}, []

    def deliver(batches):
        replies.extend(app["client"](m, nodes[m.metadata.dst_node_id]) for m in batches[0])
        return replies

    class Patient(HostedGrid):
        def send_and_receive(self, messages, *, timeout=None):
            return super().send_and_receive(messages)

    app["server"](Patient([0, 1], deliver, lambda node: 0), context(0))
    spent = [reply.content["metrics"]["epsilon"] for reply in replies]
    assert 0 < spent[0] == spent[1] < spent[2] == spent[3] == pytest.approx(4, rel=0.01) and spent[3] <= 4
    assert all(set(reply.content["metrics"]) == {"public-weight", "epsilon"} for reply in replies)
    again = Message(RecordDict({"arrays": ArrayRecord([np.zeros(149, np.float32)])}), 2, "train")
    assert "is spent" in app["client"](again, nodes[2]).error.reason


def test_a_service_and_its_children_end_with_the_block(tmp_path):
    launcher = runpy.run_path(str(FOLDER / "superlink.py"))
    (port,) = launcher["free_ports"](1)
    service = (
        "import socket, subprocess, sys, time;"
        "child = subprocess.Popen([sys.executable, '-c', 'import time; time.sleep(60)']);"
        "print(child.pid, flush=True);"
        "server = socket.create_server(('127.0.0.1', int(sys.argv[-1])));"
        "child.wait()"
    )
    launcher["stop"].__globals__["STOP_S"] = 1
    with launcher["serving"]([sys.executable, "-c", service], port, tmp_path / "home"):
        child = psutil.Process(int((tmp_path / "home/log").read_text()))
    assert not child.is_running() or child.status() == psutil.STATUS_ZOMBIE
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", port))
