"""Each test runs its driver as a program, since signals, the environment and Ray are process-wide."""

import ipaddress
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from fedvec.errors import InputError, RunError
from fedvec.runtime import cluster, machine

DRIVER = """
import json, os, signal, sys
import ray
from fedvec.runtime.cluster import live_nodes, ray_session

@ray.remote(num_cpus=0)
class Actor:
    def describe(self):
        return {"nice": os.nice(0), "threads": os.environ["OMP_NUM_THREADS"], "folder": os.environ["TMPDIR"]}

def stop(number, frame):
    raise KeyboardInterrupt

signal.signal(signal.SIGINT, stop)
signal.signal(signal.SIGTERM, stop)
environment = dict(os.environ)
with ray_session(*sys.argv[1:]):
    with ray_session():
        actor = Actor.remote()
    facts = ray.get(actor.describe.remote()) | {
        "nodes": live_nodes(),
        "address": ray.get_runtime_context().gcs_address,
        "token": os.environ["RAY_AUTH_TOKEN"],
    }
    try:
        print(json.dumps(facts), flush=True)
        sys.stdin.read()
    except KeyboardInterrupt:
        print("stopping")
    ray.get(actor.describe.remote())
assert os.environ == environment and not ray.is_initialized()
"""


@pytest.fixture
def start(tmp_path):
    """Starts a driver, with an empty home and a long TMPDIR. It ends when its standard input closes."""
    home, scratch = tmp_path / "home", tmp_path / ("long" * 30)
    home.mkdir()
    scratch.mkdir()
    drivers = []

    def start_driver(*arguments, wrapper=(), **variables):
        drivers.append(
            subprocess.Popen(
                [*wrapper, sys.executable, "-c", DRIVER, *arguments],
                env=os.environ | {"HOME": str(home), "TMPDIR": str(scratch)} | variables,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                text=True,
                start_new_session=True,
            )
        )
        return drivers[-1]

    yield start_driver
    for driver in drivers:
        driver.kill()
        driver.wait()
    assert not [*home.iterdir(), *scratch.iterdir()]


def facts_of(driver):
    line = driver.stdout.readline()
    assert line, driver.stderr.read()
    return json.loads(line)


def finish(driver):
    output, errors = driver.communicate(timeout=60)
    assert (driver.returncode, errors) == (0, "")
    return output


def running(processes):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if process.status() != psutil.STATUS_ZOMBIE:
                yield process


def is_loopback(text):
    address = ipaddress.ip_address(text)
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
def test_a_private_ray_names_no_address_but_loopback(start, tmp_path):
    if subprocess.run(["strace", "true"], capture_output=True).returncode:
        pytest.skip("tracing is not permitted")
    trace = tmp_path / "trace"
    calls = "trace=connect,bind,sendto,sendmsg,sendmmsg"
    driver = start(wrapper=["strace", "-f", "--seccomp-bpf", "-s0", "-e", calls, "-o", trace])
    facts_of(driver)
    time.sleep(2)  # for what Ray does in the background
    finish(driver)
    found = re.findall(r'port=htons\((\d+)\).*?inet_(?:addr\(|pton\(AF_INET6, )"(.*?)"', trace.read_text())
    assert len(found) > 10
    assert [(host, port) for port, host in found if not is_loopback(host) or port == "53"] == []


def test_two_private_rays_keep_apart_and_keep_to_what_they_were_given(start):
    first = start(SLURM_CPUS_PER_TASK="1", SLURM_MEM_PER_NODE="3072")
    one = facts_of(first)
    second = start(RAY_ADDRESS=one["address"], RAY_AUTH_TOKEN=one["token"])
    other = facts_of(second)
    assert [node[1:] for node in one["nodes"]] == [["127.0.0.1", 1, 3 << 30]]
    assert [node[2] for node in other["nodes"]] == [machine.cpus()]
    assert one["address"] != other["address"] and one["token"] != other["token"]
    assert (one["nice"], one["threads"]) == (os.nice(0), "1")
    finish(first)
    finish(second)


@pytest.mark.parametrize("ending", [None, signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_nothing_outlives_the_driver(start, ending):
    driver = start()
    folder = Path(facts_of(driver)["folder"])
    processes = psutil.Process(driver.pid).children(recursive=True)
    assert folder.exists() and len(processes) >= 4
    if ending:
        os.killpg(driver.pid, ending)
    if ending == signal.SIGKILL:
        deadline = time.monotonic() + 30
        while any(running(processes)) and time.monotonic() < deadline:
            time.sleep(0.05)
    else:
        assert not ending or driver.stdout.readline() == "stopping\n"
        finish(driver)
    assert not list(running(processes))
    assert not folder.exists()


def test_joining_needs_the_token_and_leaves_the_cluster_running(start):
    owner = start()
    facts = facts_of(owner)
    # Ray's own switch for a cluster on loopback.
    local = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_ADDRESS": facts["address"]}
    guest = start("auto", RAY_AUTH_TOKEN=facts["token"], **local)
    stranger = start(facts["address"], RAY_AUTH_TOKEN="wrong", **local)
    assert facts_of(guest)["nodes"] == facts["nodes"]
    finish(guest)
    assert re.search("RunError: .* needs its token", stranger.communicate(timeout=60)[1])
    finish(owner)


def test_a_failed_start_says_why(start):
    errors = start(SLURM_MEM_PER_NODE="1").communicate(timeout=60)[1]
    assert re.search("RunError: Ray did not start.*\n.*\\w", errors)


@pytest.mark.parametrize("address", ["", "head", "head:port", "head:99999", "ray://head:10001", "local"])
def test_a_malformed_address_is_the_users_error(address):
    with pytest.raises(InputError, match="HOST:PORT"):
        cluster._check_reachable(address)


def test_an_address_where_nothing_listens_is_reported(monkeypatch):
    monkeypatch.setattr(cluster.ray, "is_initialized", lambda: False)
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{reserved.getsockname()[1]}"
        with pytest.raises(RunError, match=address), cluster.ray_session(address):
            pass


def test_waiting_for_nodes_reports_each_change_and_gives_up(monkeypatch):
    nodes = [cluster.Node(name, name, 1, 1) for name in "abc"]
    views = iter([nodes[:1], nodes[:1], nodes[:2]])
    monkeypatch.setattr(cluster, "live_nodes", lambda: next(views, nodes))
    monkeypatch.setattr(cluster, "_POLL_S", 0)
    said = []
    assert cluster.wait_for_nodes(3, 60, said.append) == nodes
    assert [re.search(r"\d of 3", line)[0] for line in said] == ["1 of 3", "2 of 3"]
    with pytest.raises(RunError, match="3 of 4 nodes"):
        cluster.wait_for_nodes(4, 0, said.append)
