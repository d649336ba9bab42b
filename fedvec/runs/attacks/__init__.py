"""Simulated attacks on fedvec's own outputs, each beside a guess from the prior alone."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from statistics import fmean
from typing import NamedTuple

import numpy as np

from fedvec.arrays import Floats
from fedvec.config import Config
from fedvec.learning.threads import torch_threads
from fedvec.privacy.accounting import delta_for
from fedvec.privacy.local import MECHANISMS, perturb_points
from fedvec.privacy.noise import NoiseSource, new_key
from fedvec.runs.attacks import reconstruction, tracking
from fedvec.runs.attacks.drive import Drive, drive
from fedvec.runs.attacks.inversion import Inversion
from fedvec.runs.attacks.membership import FALSE_POSITIVE_RATE, Membership
from fedvec.runs.tables import Table

SILENCES_S = (0.5, 5.0)
REPORT_S = 0.5
"""Between the samples of a trajectory, as in nuScenes."""
SCANS = 5


class Finding(NamedTuple):
    attack: str
    measure: str
    prior: float
    results: list[float]
    """One for each ε."""


def attacks(config: Config, epsilons: Sequence[float], rounds: int = 12) -> list[Finding]:
    """An attacker that learns does so on the first half of the vehicles, and is judged on the rest."""
    with torch_threads(config.runtime.threads):
        driven = drive(config, rounds)
        return [
            *_on_updates(config, epsilons, driven),
            *_on_positions(config, epsilons, driven),
            *_on_scans(config, epsilons),
        ]


def table(findings: Sequence[Finding], epsilons: Sequence[float]) -> Table:
    levels = ["no noise" if math.isinf(epsilon) else f"ε = {epsilon:g}" for epsilon in epsilons]
    rows = [[f.attack, f.measure, *(f"{value:.2f}" for value in (f.prior, *f.results))] for f in findings]
    note = "ε is per trip for membership and inversion, and per point for the rest."
    return Table("Attacks", ["attack", "measure", "prior alone", *levels], rows, [note])


def _on_updates(config: Config, epsilons: Sequence[float], driven: Drive) -> Iterator[Finding]:
    membership = Membership(config, driven.trips, _noise(config, "unused"))
    found = [membership.attack(epsilon, _noise(config, f"membership {epsilon}")) for epsilon in epsilons]
    for name in found[0]:
        for side, measure in enumerate(("true positives, %", "false positives, %")):
            percents = [100 * rates[name][side] for rates in found]
            yield Finding(f"membership, {name}", measure, 100 * FALSE_POSITIVE_RATE, percents)
    inversion = Inversion(config, driven)
    errors = [inversion.attack(epsilon, _noise(config, f"inversion {epsilon}")) for epsilon in epsilons]
    for at, measure in enumerate(("error in distance to RSU, m", "error in position, m")):
        yield Finding("inversion", measure, inversion.prior()[at], [error[at] for error in errors])


def _on_positions(config: Config, epsilons: Sequence[float], driven: Drive) -> Iterator[Finding]:
    report = partial(_reported, config, config.privacy.position_radius_m)
    reports = [report(driven.position_m, config.privacy.local_mechanism, epsilon) for epsilon in epsilons]
    for silence_s in SILENCES_S:
        slots = round(silence_s / config.time.slot_s)
        percents = [100 * tracking.followed_share(reported, driven.rsu, slots) for reported in reports]
        guessed = 100 * tracking.guessed_share(driven.rsu, slots)
        yield Finding(f"tracking, {silence_s:g} s of silence", "vehicles followed, %", guessed, percents)
    tracks = driven.position_m[:, :: max(round(REPORT_S / config.time.slot_s), 1)]
    prior_m = float(np.linalg.norm(tracks - tracks.mean((0, 1)), axis=-1).mean())
    for mechanism in MECHANISMS:
        errors = [reconstruction.track_error_m(report(tracks, mechanism, e), tracks) for e in epsilons]
        yield Finding(f"smoothing a trajectory, {mechanism}", "error, m", prior_m, errors)


def _on_scans(config: Config, epsilons: Sequence[float]) -> Iterator[Finding]:
    """The guess from the prior is the scan of another street."""
    rng = np.random.default_rng(config.seed)
    report = partial(_reported, config, config.privacy.point_radius_m)
    scans = np.stack([reconstruction.street_scan(rng) for _ in range(SCANS)])
    prior_m = fmean(map(reconstruction.chamfer_m, np.roll(scans, 1, axis=0), scans))
    for mechanism in MECHANISMS:
        errors = [
            fmean(map(reconstruction.cloud_error_m, report(scans, mechanism, epsilon), scans))
            for epsilon in epsilons
        ]
        yield Finding(f"KNN and PCA on a scan, {mechanism}", "Chamfer distance, m", prior_m, errors)


def _reported(config: Config, radius_m: float, clouds: Floats, mechanism: str, epsilon: float) -> Floats:
    """Each vehicle's points, noised on their own. [vehicles, points, d]."""
    noise, delta = _noise(config, f"{mechanism} {epsilon} {clouds.shape}"), delta_for(config.privacy)
    return np.stack(
        [
            perturb_points(cloud, mechanism, epsilon, delta, radius_m, noise, at)
            for at, cloud in enumerate(clouds)
        ]
    )


def _noise(config: Config, purpose: str) -> NoiseSource:
    return NoiseSource(new_key(config.privacy.noise_seed), f"attack on {purpose}")
