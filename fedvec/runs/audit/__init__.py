"""Tests the privacy that fedvec claims: `fedvec audit`."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from fedvec.arrays import Bools, Floats
from fedvec.config import Config
from fedvec.config.loading import with_overrides
from fedvec.errors import InputError
from fedvec.learning.threads import torch_threads
from fedvec.privacy.accounting import delta_for
from fedvec.runs.audit import canaries
from fedvec.runs.audit.bounds import gaussian_lower_bound, lower_bound
from fedvec.runs.tables import Table
from fedvec.runs.watcher import Watcher

CONFIDENCE = 0.999
"""That all the bounds of one audit hold together."""
TRIALS = 40_000
_PASSED, _FAILED = "No bound is above its claim.", "A bound is above its claim: that ε is false."


class Check(NamedTuple):
    name: str
    release: Callable[[Config, Bools], Floats]
    keys: Mapping[str, Any] = {}
    claim: Literal["gaussian", "sampled", "pure"] = "gaussian"
    """A Gaussian mechanism's whole curve, the one (ε, δ) of a sampled one, or ε with δ = 0."""


_ALWAYS = {"methods.offloading": "ppo", "privacy.unit": "trip", "privacy.noise_multiplier": None}
_STANDARDISED = {"learning.vehicle.advantage_scale": None}
_STEPS = {"learning.vehicle.epochs": 2, "learning.vehicle.minibatches": 2}
_REPLAY = {"methods.offloading": "dqn", "learning.replay.optimizer": "sgd", "learning.replay.rounds": 1}
_UNSAMPLED = {"learning.replay.steps": 2, "learning.replay.sample_rate": 1}

CHECKS = (
    Check("trip", canaries.trip),
    Check("trip, standardised advantages", canaries.trip, _STANDARDISED),
    Check("trip, several steps", canaries.trip, _STEPS),
    Check("trip, noise regenerated", canaries.trip_less_rerun),
    Check("trip, noise reused", canaries.trip_less_last_round),
    Check("trip, replayed", canaries.trip, _REPLAY | _UNSAMPLED),
    Check("trip, replayed and sampled", canaries.trip_alone, _REPLAY, "sampled"),
    Check(
        "vehicle", canaries.vehicle, {"privacy.unit": "vehicle", "federation.selection": "all", "rounds": 2}
    ),
    Check("point, da-ldp", canaries.point, {"privacy.local_mechanism": "da-ldp"}),
    Check("point, gaussian", canaries.point, {"privacy.local_mechanism": "gaussian"}),
    Check("point, laplace", canaries.point, {"privacy.local_mechanism": "laplace"}, "pure"),
    Check("reward, laplace", canaries.reward, claim="pure"),
    Check("action, randomised response", canaries.action, claim="pure"),
)


def audit(
    config: Config, trials: int = TRIALS, names: Sequence[str] = (), watcher: Watcher | None = None
) -> dict[str, Any]:
    """Holds every mechanism, or those in `names`, to `privacy.epsilon`."""
    watcher = watcher or Watcher()
    if math.isinf(config.privacy.epsilon):
        raise InputError("privacy.epsilon=inf claims nothing, so there is nothing to audit")
    chosen = [check for check in CHECKS if not names or check.name in names]
    watcher.begin("Auditing", len(chosen))
    rng, rows = np.random.default_rng(config.seed), []
    with torch_threads(config.runtime.threads):
        for check in chosen:
            rows.append(_verdict(config, check, rng.random(trials) < 0.5, (1 - CONFIDENCE) / len(chosen)))
            watcher.advance(check.name)
    passed = all(row["passed"] for row in rows)
    return {"passed": passed, "confidence": CONFIDENCE, "trials": trials, "checks": rows}


def _verdict(config: Config, check: Check, member: Bools, error: float) -> dict[str, Any]:
    """One of its two bounds is too high with probability `error` at most."""
    claim, delta = config.privacy.epsilon, delta_for(config.privacy)
    releases = check.release(
        with_overrides(config, {**_ALWAYS, "privacy.delta": delta, **check.keys}), member
    )
    delta = 0.0 if check.claim == "pure" else delta
    bound = lower_bound(releases, member, delta, error / 2)
    sharper = gaussian_lower_bound(releases, member, delta, error / 2) if check.claim == "gaussian" else None
    return {
        "name": check.name,
        "epsilon": claim,
        "delta": delta,
        "lower_bound": bound,
        "gaussian_lower_bound": sharper,
        "passed": max(bound, sharper or 0) <= claim,
    }


def table(result: dict[str, Any]) -> Table:
    rows = [
        [
            *(row["name"], f"{row['epsilon']:g}", f"{row['delta']:g}", f"{row['lower_bound']:.2f}"),
            "" if row["gaussian_lower_bound"] is None else f"{row['gaussian_lower_bound']:.2f}",
            "passed" if row["passed"] else "FAILED",
        ]
        for row in result["checks"]
    ]
    notes = [
        f"{result['trials']:,} trials each, half held out. "
        f"All bounds hold together with confidence {result['confidence']:.1%}.",
        _PASSED if result["passed"] else _FAILED,
    ]
    columns = ["canary", "claimed ε", "δ", "ε at least", "if Gaussian, at least", ""]
    return Table("Privacy audit", columns, rows, notes)
