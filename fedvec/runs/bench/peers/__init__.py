"""Running a yardstick in a virtual environment of its own, because its pins clash with fedvec's."""

import fcntl
import hashlib
import json
import os
import subprocess
import sys
import tempfile
import venv
from pathlib import Path
from typing import Any

from fedvec.errors import RunError

SCRIPTS = Path(__file__).parent
JAXMARL = ["jaxmarl==0.2.0", "jax==0.10.2", "flax==0.12.8"]

_QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # makes Ray take the loopback address, on Linux too
    "FLWR_TELEMETRY_ENABLED": "0",
    "FLWR_DISABLE_UPDATE_CHECK": "1",
}
_NOT_INHERITED = ("PYTHONPATH", "PYTHONHOME", "RAY_", "FLWR_")
_BOOTSTRAP_STUB = "provider: {type: local}\n"
"""Ray probes the clouds' metadata addresses unless it finds this file, even with usage statistics off."""


def make_venv(name: str, requirements: list[str]) -> Path:
    """The Python of a cached environment that holds `requirements`. Only the first call needs the network."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "fedvec" / "peers"
    pins = "\n".join([sys.version, sys.base_prefix, *sorted(requirements)])
    folder = cache.absolute() / f"{name}-{hashlib.sha256(pins.encode()).hexdigest()[:12]}"
    python, complete = folder / "bin" / "python", folder / "complete"
    cache.mkdir(parents=True, exist_ok=True)
    with (cache / f"{folder.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not complete.exists():
            venv.create(folder, clear=True, symlinks=True, with_pip=bool(requirements))
            if requirements:
                _run(f"Installing {name}", [str(python), "-m", "pip", "install", *requirements], _inherited())
            complete.write_text(pins)
    return python


def run_peer(name: str, requirements: list[str], script: Path, *args: object) -> dict[str, Any]:
    """Run `script` in the peer's environment and a throwaway home. Returns the last JSON object it prints."""
    python = make_venv(name, requirements)
    with tempfile.TemporaryDirectory(prefix="fedvec-peer-") as home:
        Path(home, "ray_bootstrap_config.yaml").write_text(_BOOTSTRAP_STUB)
        command = [str(python), str(script), *map(str, args)]
        output = _run(f"The {name} yardstick", command, _inherited() | _QUIET | {"HOME": home})
    for line in reversed(output.splitlines()):
        try:
            result = json.loads(line)
        except json.JSONDecodeError:
            continue
        if isinstance(result, dict):
            return result
    raise RunError(f"The {name} yardstick printed no line with a JSON object.")


def _inherited() -> dict[str, str]:
    return {key: value for key, value in os.environ.items() if not key.startswith(_NOT_INHERITED)}


def _run(what: str, command: list[str], environment: dict[str, str]) -> str:
    done = subprocess.run(command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if done.returncode:
        ending = "\n".join(done.stderr.splitlines()[-15:])
        raise RunError(f"{what} failed with status {done.returncode}:\n{ending}")
    return done.stdout
