"""Run the app in this folder on a SuperLink and two SuperNodes, on free loopback ports, and stop them.

Arguments go to `flwr run`, such as: --run-config rounds=5
"""

import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil

HOST = "127.0.0.1"
NODES = 2
START_S, RUN_S, STOP_S = 90, 1800, 10


def main(arguments: list[str]) -> int:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    with ExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="fedvec-flower-")))
        port, *node_ports = free_ports(1 + NODES)
        address = f"{HOST}:{port}"
        (home / "config.toml").write_text(
            f'[superlink]\ndefault = "own"\n[superlink.own]\naddress = "{address}"\ninsecure = true\n'
        )
        link = ["flower-superlink", "--disable-runtime-dependency-installation"]
        stack.enter_context(serving(link, port, home / "superlink"))
        for vehicle, node_port in enumerate(node_ports):
            node = ["flower-supernode", "--superlink", address, "--node-config", f"vehicle={vehicle}"]
            stack.enter_context(serving(node, node_port, home / f"supernode-{vehicle}"))
        run = ["flwr", "run", str(Path(__file__).parent), "--stream", *arguments]
        if status := subprocess.run(run, env=environment(home), timeout=RUN_S).returncode:
            return status
        ending = outcome(home)
        print(f"The run is {ending}.")
        return int(ending != "finished:completed")


def outcome(home: Path) -> str:
    """The run's status. `flwr run` exits with 0 even if the run fails."""
    listing = subprocess.check_output(
        ["flwr", "list", "--format", "json"], env=environment(home), timeout=START_S
    )
    runs = json.loads(listing).get("runs")
    return runs[0]["status"] if runs else "not started"


def environment(home: Path) -> dict[str, str]:
    return os.environ | {
        "FLWR_HOME": str(home),
        "FLWR_TELEMETRY_ENABLED": "0",
        "FLWR_DISABLE_UPDATE_CHECK": "1",
        "OMP_NUM_THREADS": "1",
        "no_proxy": HOST,
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
    }


def free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server((HOST, 0))).getsockname()[1] for _ in range(count)]


@contextmanager
def serving(command: list[str], port: int, home: Path) -> Iterator[None]:
    """A Flower service that listens on `port`. It and its children end with the block."""
    home.mkdir()
    with (home / "log").open("w") as log:
        process = psutil.Popen(
            [*command, "--insecure", "--host", HOST, "--port", str(port)],
            env=environment(home),
            cwd=home,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    try:
        deadline = time.monotonic() + START_S
        while not is_listening(port):
            if process.poll() is not None or time.monotonic() > deadline:
                sys.exit(f"{command[0]} did not start:\n{(home / 'log').read_text()}")
            time.sleep(0.2)
        yield
    finally:
        stop(process)


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


def stop(process: psutil.Popen) -> None:
    family = [process]
    with suppress(psutil.NoSuchProcess):
        family += process.children(recursive=True)
    for end in (signal.SIGTERM, signal.SIGKILL):
        for member in family:
            with suppress(psutil.NoSuchProcess):
                member.send_signal(end)
        _, family = psutil.wait_procs(family, STOP_S)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
