"""A private one-node Ray that reaches nothing beyond loopback and does not outlive its driver.

A keeper process, in a session of its own, owns Ray's processes. Signals to the driver's process group
therefore miss them, and the driver can finish its round. However the driver ends, the keeper's standard
input closes; it then kills them all and removes their folder.

`ray.init` cannot leave out the usage reporter, which probes cloud metadata addresses even when
reporting is off. So the keeper uses Ray's private `Node`, and pyproject.toml pins Ray's minor version.
"""

import ctypes
import os
import secrets
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import psutil
import ray._private.node
import ray._private.utils
from ray._private.parameter import RayParams

from fedvec.errors import RunError
from fedvec.runtime import machine

_OBJECT_STORE_BYTES = 256 << 20  # what does not fit spills to the folder
_SOCKET_NAME = "session/sockets/plasma_store"
_PR_SET_CHILD_SUBREAPER = 36
_ENVIRONMENT = {
    "RAY_AUTH_MODE": "token",  # loopback is open to the host's other users
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on any system, "0" makes loopback the node's address
    "RAY_USAGE_STATS_ENABLED": "0",
    "FLWR_TELEMETRY_ENABLED": "0",
    "FLWR_DISABLE_UPDATE_CHECK": "1",
    "OMP_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "VECLIB_MAXIMUM_THREADS": "1",
    "NUMBA_NUM_THREADS": "1",
}
_SYSTEM_CONFIG: dict[str, Any] = {
    "worker_niceness": 0,
    "enable_worker_prestart": False,
    "prestart_worker_first_driver": False,
    "enable_metrics_collection": False,
    "task_events_report_interval_ms": 0,
}


class Access(NamedTuple):
    address: str
    token: str


@contextmanager
def local_ray() -> Iterator[Access]:
    """Start Ray on free loopback ports, and end all of it on leaving."""
    token = secrets.token_hex(32)
    with machine.socket_folder(len(_SOCKET_NAME)) as folder:
        # Ray's upper-case variables name another cluster's addresses and secrets; the others only tune.
        inherited = {k: v for k, v in os.environ.items() if not (k.startswith("RAY_") and k.isupper())}
        environment = inherited | _ENVIRONMENT | {"RAY_AUTH_TOKEN": token, "TMPDIR": folder}
        with (
            tempfile.TemporaryFile("w+", errors="replace") as log,
            subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, folder],
                env=environment,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
                start_new_session=True,
            ) as keeper,
        ):
            assert keeper.stdout is not None
            try:
                if not (address := keeper.stdout.readline().strip()):
                    log.seek(0)
                    raise RunError(f"Ray did not start; runtime.backend=inline needs none.\n{log.read()}")
                yield Access(address, token)
            finally:
                keeper.terminate()
                keeper.communicate()


class _BareNode(ray._private.node.Node):
    def start_api_server(self, **_: Any) -> None:
        """Leave out the dashboard, and with it the usage reporter."""


def _start_node(folder: str) -> _BareNode:
    # Without the dashboard's dependencies, the raylet's agent starts in a minimal mode that opens no port.
    ray._private.utils.get_dashboard_dependency_error = ImportError
    memory_bytes = machine.memory_bytes()
    parameters = RayParams(
        num_cpus=machine.cpus(),
        memory=memory_bytes - _OBJECT_STORE_BYTES,
        object_store_memory=_OBJECT_STORE_BYTES,
        temp_dir=folder,
        session_name="session",
        no_monitor=True,
        include_dashboard=False,
        include_log_monitor=False,  # type: ignore[arg-type]
        _system_config=dict(_SYSTEM_CONFIG),
    )
    return _BareNode(parameters, head=True, shutdown_at_exit=False, spawn_reaper=True)


def _kill_descendants() -> None:
    found: set[psutil.Process] = set()
    # Freeze them first, or a worker that is forked meanwhile would be missed.
    while new := set(psutil.Process().children(recursive=True)) - found:
        found |= new
        for process in new:
            with suppress(psutil.Error):
                process.suspend()
    for process in found:
        with suppress(psutil.Error):
            process.kill()
    with suppress(ChildProcessError):
        while True:
            os.wait()


def _keep(folder: str) -> None:
    """The keeper: print Ray's address, then wait for SIGTERM or for the driver to disappear."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    if sys.platform == "linux":  # adopt the workers of a dead raylet, so that they can still be found
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(1))
    # Ray's processes inherit standard output, and would hold the driver's pipe open.
    to_driver = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    try:
        node = _start_node(folder)
        print(node.gcs_address, file=to_driver, flush=True)
        sys.stdin.read()
    except Exception as error:
        print(f"{type(error).__name__}: {error}", file=sys.stderr, flush=True)
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        _kill_descendants()
        shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    _keep(sys.argv[1])
