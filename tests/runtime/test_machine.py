import os
import stat
import subprocess
import sys
import tempfile

import psutil
import pytest

from fedvec.runtime import machine

GIB = 1 << 30


@pytest.fixture
def given(tmp_path, monkeypatch):
    """A machine of 64 CPUs and 256 GiB, and a function that lays out its cgroup files."""
    for name in [name for name in os.environ if name.startswith("SLURM_")]:
        monkeypatch.delenv(name)
    memory = psutil.virtual_memory()._replace(total=256 * GIB)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: memory)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(64)), raising=False)
    monkeypatch.setattr(machine, "_MEMBERSHIPS", tmp_path / "memberships")
    monkeypatch.setattr(machine, "_CGROUPS", tmp_path)

    def lay_out(files):
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{content}\n")

    return lay_out


def test_without_limits_the_whole_machine_is_given(given):
    assert (machine.cpus(), machine.memory_bytes()) == (64, 256 * GIB)


def test_a_system_without_affinity_counts_its_cpus(given, monkeypatch):
    monkeypatch.delattr(os, "sched_getaffinity")
    monkeypatch.setattr(os, "cpu_count", lambda: 10)
    assert machine.cpus() == 10


def test_an_ancestor_limits_a_v2_cgroup(given):
    given(
        {
            "memberships": "0::/job/step",
            "job/cpu.max": "350000 100000",
            "job/memory.max": 8 * GIB,
            "job/step/cpu.max": "max 100000",
            "job/step/memory.max": "max",
        }
    )
    assert (machine.cpus(), machine.memory_bytes()) == (3, 8 * GIB)


@pytest.mark.parametrize(("quota", "cpus"), [(400000, 4), (20000, 1), (-1, 64)])
def test_a_container_sees_its_v1_cgroup_at_the_root(given, quota, cpus):
    given(
        {
            "memberships": "4:memory:/docker/abc\n2:cpu,cpuacct:/docker/abc\n1:name=systemd:/",
            "cpu,cpuacct/cpu.cfs_quota_us": quota,
            "cpu,cpuacct/cpu.cfs_period_us": 100000,
            "memory/memory.limit_in_bytes": 2 * GIB,
        }
    )
    assert (machine.cpus(), machine.memory_bytes()) == (cpus, 2 * GIB)


@pytest.mark.parametrize(
    ("variables", "cpus", "gibibytes"),
    [
        ({"CPUS_ON_NODE": "8", "MEM_PER_NODE": "4096"}, 8, 4),
        ({"CPUS_ON_NODE": "8", "CPUS_PER_TASK": "2", "MEM_PER_CPU": "2048"}, 2, 16),
        ({"MEM_PER_NODE": "0"}, 64, 256),
    ],
)
def test_slurm_limits_both(given, monkeypatch, variables, cpus, gibibytes):
    for name, value in variables.items():
        monkeypatch.setenv(f"SLURM_{name}", value)
    assert (machine.cpus(), machine.memory_bytes()) == (cpus, gibibytes * GIB)


def test_memory_in_use_includes_descendants():
    hold = "data = b'x' * 200_000_000; print(flush=True); input()"
    before = machine.memory_in_use_bytes()
    with subprocess.Popen(
        [sys.executable, "-c", hold], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as child:
        child.stdout.readline()
        grown = machine.memory_in_use_bytes() - before
        child.communicate(b"\n")
    assert grown == pytest.approx(200e6, rel=0.2)


def test_a_socket_folder_is_short_and_private_under_a_long_tmpdir(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / ("long" * 30)))
    with machine.socket_folder() as folder:
        assert len(folder) < 80
        assert stat.S_IMODE(os.stat(folder).st_mode) == 0o700
