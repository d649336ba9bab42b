"""`summary.json`: what a run did, what it used, and what its ε means."""

import hashlib
import platform
from importlib.metadata import version
from typing import Any

from fedvec.config import KINDS, Config
from fedvec.runs.checkpoint import Checkpoint
from fedvec.runs.folder import FORMAT
from fedvec.runtime.crew import Usage
from fedvec.runtime.roster import Role
from fedvec.runtime.simulation import Progress
from fedvec.world.layout import Layout
from fedvec.world.movement import Replay

_PACKAGES = ("fedvec", "ray", "flwr", "opacus", "torch", "numpy", "numba")
_ROLES: tuple[Role, ...] = (*KINDS, "district", "coordinator")


def input_hashes(config: Config) -> dict[str, str]:
    hashes = {}
    for key, path in ("mobility.trace", config.mobility.trace), ("sites", config.sites):
        if path:
            with path.open("rb") as file:
                hashes[key] = f"sha256:{hashlib.file_digest(file, 'sha256').hexdigest()}"
    return hashes


class Summariser:
    def __init__(self, config: Config, layout: Layout) -> None:
        self._config, self._layout = config, layout
        self._versions = {"python": platform.python_version()} | {name: version(name) for name in _PACKAGES}

    def summary(
        self, checkpoint: Checkpoint, usage: Usage, results: dict[str, Any] | None = None
    ) -> dict[str, Any]:
        """Without `results`, that of a run that is still training."""
        return {
            "format": FORMAT,
            "finished": results is not None,
            "rounds": checkpoint.progress.round,
            **checkpoint.totals,
            "fleet": self._layout.counts,
            "nodes": usage.nodes,
            "actors": {role: usage.actors.get(role, 0) for role in _ROLES},
            "nodes_by_actor": {role: usage.nodes_by_role.get(role, 0) for role in _ROLES},
            "versions": self._versions,
            "input_hashes": checkpoint.settings["input_hashes"],
            "privacy": self.privacy(checkpoint.progress),
            "noise": self._noise(),
            **(results or {"policies": {}}),
        }

    def privacy(self, progress: Progress) -> dict[str, Any]:
        """A kind that follows a rule releases no model, and has no entry."""
        time, traffic, replays = self._config.time, self._layout.traffic, 1
        if isinstance(traffic, Replay):
            replays = traffic.trips_per_journey(
                time.trip_slots * time.slot_s, progress.round * time.round_trips
            )
        return {
            kind: ledger.summary(replays if kind == "vehicle" else 1)
            for kind, ledger in progress.ledgers.items()
        }

    def _noise(self) -> str:
        privacy = self._config.privacy
        if privacy.epsilon == float("inf"):
            return "Off: the models have no privacy guarantee."
        if privacy.noise_seed is not None:
            return (
                "Pinned by privacy.noise_seed: this run is a simulation of privacy and protects no real data."
            )
        return "From a secret key that was never stored."
