"""From finished cells to means, intervals and paired differences over the training seeds."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from fedvec.runs.scores import interval
from fedvec.runs.studies.plan import Plan
from fedvec.runs.studies.store import Store
from fedvec.runs.studies.study import Setting

TO_TARGET, UNTRAINED, GAIN = "seconds_to_target", "untrained_cost", "gain_over_untrained"
SMOOTH_ROUNDS = 3

Curve = dict[str, list[float]]
Place = tuple[str, str, str]
"""A setting's name, a point's label and a method."""


class Row(NamedTuple):
    """One metric of one method at one point. NaN stands for a number that does not exist."""

    value: str
    method: str
    metric: str
    seeds: int
    """That have the metric, or that reached the target."""
    mean: float
    ci95: float
    reference: str
    difference: float
    """The mean of this method less the reference, seed by seed."""
    difference_ci95: float
    relative: float
    """The difference as a share of the reference's mean."""
    relative_ci95: float


class CurveRow(NamedTuple):
    value: str
    method: str
    metric: str
    round: int
    seeds: int
    mean: float
    ci95: float


class Results:
    def __init__(self, plan: Plan, store: Store) -> None:
        self.study = plan.study
        self.figures: dict[Place, dict[int, dict[str, float]]] = defaultdict(dict)
        """All that was measured, by seed."""
        self._curves: dict[Place, list[Curve]] = defaultdict(list)
        for entry in plan.entries:
            place, figures = (entry.setting, entry.point, entry.method), store.data(entry.judging)
            if entry.judging.training:
                trained = store.data(entry.judging.training)
                curve = trained["curve"]
                self._curves[place].append(curve)
                last_round = {name: line[-1] for name, line in curve.items() if line}
                figures = last_round | trained["facts"] | figures
                if self.study.target is not None:
                    figures[TO_TARGET] = seconds_to_target(curve, self.study.target)
            if entry.untrained:
                figures[UNTRAINED] = store.data(entry.untrained)["cost"]
                figures[GAIN] = figures[UNTRAINED] - figures["cost"]
            self.figures[place][entry.seed] = {name: _number(figure) for name, figure in figures.items()}
        self.measured = {name for seeds in self.figures.values() for one in seeds.values() for name in one}

    def metrics(self, setting: Setting) -> list[str]:
        added = [TO_TARGET] if setting.retrain else []
        added += [] if setting.name else [UNTRAINED, GAIN]
        return list(dict.fromkeys([*setting.metrics, *(name for name in added if name in self.measured)]))

    def rows(self, setting: Setting) -> list[Row]:
        """A method has no row for a metric that it lacks."""
        rows = []
        for point, method, metric in product(setting.points, setting.methods, self.metrics(setting)):
            if ours := self._samples((setting.name, point.label, method), metric):
                theirs = self._samples((setting.name, point.label, setting.reference), metric)
                paired = _paired(ours, {} if method == setting.reference else theirs)
                own = _estimate(list(ours.values()))
                rows.append(Row(point.label, method, metric, *own, setting.reference, *paired))
        return rows

    def curve_rows(self, setting: Setting) -> list[CurveRow]:
        rows = []
        for point, method in product(setting.points if setting.retrain else (), setting.methods):
            curves = self._curves[setting.name, point.label, method]
            for metric in dict.fromkeys(name for curve in curves for name in curve):
                by_round = zip(*(curve[metric] for curve in curves if metric in curve), strict=False)
                for number, samples in enumerate(by_round, 1):
                    estimate = _estimate(list(map(_number, samples)))
                    rows.append(CurveRow(point.label, method, metric, number, *estimate))
        return rows

    def _samples(self, place: Place, metric: str) -> dict[int, float]:
        return {seed: figures[metric] for seed, figures in self.figures[place].items() if metric in figures}


def seconds_to_target(curve: Curve, target: float) -> float:
    """The simulated time at which the mean cost of the last 3 rounds is first at most `target`, or NaN."""
    cost = curve.get("cost", [])
    for end in range(SMOOTH_ROUNDS, len(cost) + 1):
        if np.mean(cost[end - SMOOTH_ROUNDS : end]) <= target:
            return curve["simulated_s"][end - 1]
    return math.nan


def _number(figure: float | None) -> float:
    return math.nan if figure is None else float(figure)


def _estimate(samples: Sequence[float]) -> tuple[int, float, float]:
    """How many are numbers, their mean, and its 95% half-width."""
    known = [sample for sample in samples if not math.isnan(sample)]
    if len(known) < 2 or not all(map(math.isfinite, known)):
        return len(known), sum(known) / len(known) if known else math.nan, math.nan
    if min(known) == max(known):  # exactly, where a mean would leave rounding dust
        return len(known), known[0], 0.0
    return len(known), *interval(known)


def _paired(ours: Mapping[int, float], theirs: Mapping[int, float]) -> tuple[float, float, float, float]:
    seeds = [seed for seed in theirs if math.isfinite(ours.get(seed, math.nan) - theirs[seed])]
    _, difference, ci95 = _estimate([ours[seed] - theirs[seed] for seed in seeds])
    scale = abs(_estimate([theirs[seed] for seed in seeds])[1]) or math.nan
    return difference, ci95, difference / scale, ci95 / scale
