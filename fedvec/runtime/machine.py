"""The CPUs, memory and scratch space that this process was given, and the memory that it uses."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

_MEMBERSHIPS = Path("/proc/self/cgroup")
_CGROUPS = Path("/sys/fs/cgroup")
_MEBIBYTE = 1 << 20
_SOCKET_PATH_BYTES = 103  # on macOS; Linux allows 107


def cpus() -> int:
    """The tightest of the CPU affinity, the cgroup quotas and Slurm's allocation. At least 1."""
    limits = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1]
    for group in _cgroups("cpu"):
        match _numbers(group / "cpu.max", group / "cpu.cfs_quota_us", group / "cpu.cfs_period_us"):
            case [quota, period]:
                limits.append(quota // period)
    if allocated := _slurm("CPUS_PER_TASK") or _slurm("CPUS_ON_NODE"):
        limits.append(allocated)
    return max(1, min(limits))


def memory_bytes() -> int:
    """The tightest of the physical memory, the cgroup limits and Slurm's allocation."""
    limits = [psutil.virtual_memory().total]
    for group in _cgroups("memory"):
        limits += _numbers(group / "memory.max", group / "memory.high", group / "memory.limit_in_bytes")
    if allocated := _slurm("MEM_PER_NODE") or _slurm("MEM_PER_CPU") * (_slurm("CPUS_ON_NODE") or cpus()):
        limits.append(allocated * _MEBIBYTE)
    return min(limits)


def memory_in_use_bytes() -> int:
    """The memory of this process and its descendants. On Linux, shared pages count once (PSS)."""
    me = psutil.Process()
    total = 0
    for process in [me, *me.children(recursive=True)]:
        with suppress(psutil.Error):  # it ended meanwhile
            total += process.memory_full_info().pss if psutil.LINUX else process.memory_info().rss
    return total


def socket_folder(room_bytes: int = 16) -> tempfile.TemporaryDirectory[str]:
    """A new owner-only folder whose path leaves `room_bytes` for a Unix socket's name inside it."""
    longest = len(os.fsencode(tempfile.gettempdir())) + len("/fedvec-XXXXXXXX/") + room_bytes
    parent = None if longest <= _SOCKET_PATH_BYTES else "/tmp"
    return tempfile.TemporaryDirectory(prefix="fedvec-", dir=parent, ignore_cleanup_errors=True)


def _cgroups(controller: str) -> Iterator[Path]:
    """The folders of this process's cgroups, v1 or v2, and of their ancestors, whose limits bind too."""
    for line in _read(_MEMBERSHIPS).splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            group = Path(path.lstrip("/"))
            yield from (_CGROUPS / controllers / folder for folder in [group, *group.parents])


def _numbers(*files: Path) -> list[int]:
    """The limits in those files that exist. "max" and -1 mean no limit, and are left out."""
    return [int(word) for file in files for word in _read(file).split() if word.isdecimal()]


def _read(file: Path) -> str:
    try:
        return file.read_text()
    except OSError:
        return ""


def _slurm(name: str) -> int:
    """One of Slurm's counts, or 0 where it sets no limit."""
    value = os.environ.get(f"SLURM_{name}", "")
    return int(value) if value.isdecimal() else 0
