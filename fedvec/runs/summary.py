"""`summary.json`: what a run did, what it used, and what its ε means."""

import hashlib
import platform
from importlib.metadata import version
from typing import Any

from fedvec.config import KINDS, Config, Kind, plugins
from fedvec.privacy.accounting import delta_for, epsilon, noise_multiplier
from fedvec.privacy.ledger import Ledger
from fedvec.runs.checkpoint import Checkpoint
from fedvec.runs.folder import FORMAT
from fedvec.runtime.budget import home_of, selects
from fedvec.runtime.crew import Usage
from fedvec.runtime.roster import Role
from fedvec.runtime.simulation import Progress
from fedvec.world.layout import Layout
from fedvec.world.movement import Replay

_PACKAGES = ("fedvec", "ray", "flwr", "opacus", "torch", "numpy", "numba")
_ROLES: tuple[Role, ...] = (*KINDS, "district", "coordinator")


def input_hashes(config: Config) -> dict[str, str]:
    hashes = {}
    for key, path in config.data_files.items():
        with path.open("rb") as file:
            hashes[key] = f"sha256:{hashlib.file_digest(file, 'sha256').hexdigest()}"
    return hashes | {
        path: f"sha256:{hashlib.sha256(text).hexdigest()}" for path, text in plugins.sources(config).items()
    }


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
            "local_privacy": self._local_privacy(
                1 + checkpoint.totals["resumes"] + len(checkpoint.totals["recoveries"])
            ),
            "noise": self._noise(),
            **(results or {"policies": {}}),
        }

    def privacy(self, progress: Progress) -> dict[str, Any]:
        """A kind that follows a rule releases no model, and has no entry."""
        return {kind: self._spent(kind, ledger, progress) for kind, ledger in progress.ledgers.items()}

    def _spent(self, kind: Kind, ledger: Ledger, progress: Progress) -> dict[str, Any]:
        config, time, traffic = self._config, self._config.time, self._layout.traffic
        at_edge = home_of(config, kind) != "agent"
        entry = ledger.summary() | {"rounds": ledger.rounds, "trained_at": "edge" if at_edge else "agent"}
        if config.privacy.unit == "vehicle":
            entry["knowing_participants"] = {"epsilon": ledger.unsampled_epsilon()}
            hidden = config.federation.topology == "flat" or (
                config.privacy.secure_aggregation and selects(config, kind)
            )
            entry["against_edge"] = {"epsilon": ledger.unsampled_epsilon() if hidden else None}
        if (
            kind == "vehicle"
            and isinstance(traffic, Replay)
            and ledger.unit in ("trip", "edge-trip", "layout")
        ):
            unit_slots = (
                1 if at_edge else time.trip_slots
            )  # each of a vehicle's tasks can be in another edge's record
            units = traffic.trips_per_journey(unit_slots * time.slot_s, -(-progress.slot // unit_slots))
            units = min(units, progress.round * time.round_slots // unit_slots)
            entry["journey"] = {"trips": units, "epsilon": ledger.unsampled_epsilon(units)}
        return entry

    def _local_privacy(self, starts: int) -> dict[str, Any]:
        """What vehicles noise before it leaves them, apart from their models. Each composes with those.

        A task's points are noised anew at each of the `starts` of their actor, and each time is charged.
        """
        config, privacy, spent = self._config, self._config.privacy, {}
        if config.methods.routing == "dsql":
            from fedvec.methods.dsql import privacy_note

            spent["routing"] = privacy_note(config)
        for name, unit, own, radius_m in (
            ("positions", "position", privacy.position_epsilon, privacy.position_radius_m),
            ("points", "point", (privacy.point_epsilon or 0) * starts, privacy.point_radius_m),
        ):
            if own:
                delta = delta_for(privacy) * (privacy.local_mechanism != "laplace")
                delta *= starts if name == "points" else 1
                count = config.time.trip_slots
                many = epsilon([(noise_multiplier(own, delta, 1), count)], delta) if delta else count * own
                note = f"A {unit} is hidden within {radius_m:g} m at ε = {own:g}; {count} spend {many:.3g}."
                spent[name] = {
                    "epsilon": own,
                    "delta": delta,
                    "unit": unit,
                    "radius_m": radius_m,
                    "note": note,
                }
        return spent

    def _noise(self) -> str:
        privacy = self._config.privacy
        if privacy.epsilon == float("inf"):
            return "Off: the models have no privacy guarantee."
        if privacy.noise_seed is not None:
            return (
                "Pinned by privacy.noise_seed: this run is a simulation of privacy and protects no real data."
            )
        return "From a secret key that was never stored."
