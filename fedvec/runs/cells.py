"""The three kinds of work in a study, each done in this process and in memory."""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from fedvec.arrays import Floats
from fedvec.config import KINDS, Config
from fedvec.config.loading import with_overrides
from fedvec.methods.catalog import is_learned
from fedvec.methods.lineup import Lineup, learners, own_lineup
from fedvec.runs import tuning
from fedvec.runs.evaluation import play_worlds
from fedvec.runs.rounds import round_figures, untrained
from fedvec.runs.scores import over_worlds
from fedvec.runs.watcher import Watcher
from fedvec.runtime.launch import simulate_inline
from fedvec.runtime.simulation import Simulation
from fedvec.world.layout import Layout, build_layout

_TUNED = ("greedy", "backlog", "fixed", "truthful", "running-average")
_SUMMED = ("update_bytes", "update_joules", "lost_updates", "updates_sent")


class Trained(NamedTuple):
    weights: dict[Any, Floats]
    curve: dict[str, list[float]]
    facts: dict[str, float]


def tuning_config(config: Config) -> Config:
    return tuning.rules_only(config).model_copy(update={"seed": 0})


def needs_tuning(config: Config) -> bool:
    by_rule = not is_learned(config, "vehicle") and config.cost.privacy_weight > 0
    return config.evaluation.tuning_sweeps > 0 and (
        by_rule or any(config.methods.of(kind) in _TUNED for kind in KINDS)
    )


def tune(config: Config) -> dict[str, Any]:
    return tuning.to_json(tuning.tune_greedy(config, build_layout(config), Watcher()))


def learns(config: Config) -> bool:
    fleet = config.fleet
    return bool(learners(config, dict(zip(KINDS, (1, fleet.rsus, fleet.uavs, fleet.ugvs), strict=True))))


def train(config: Config, greedy: dict[str, Any] | None) -> Trained:
    started, rows = time.process_time(), []
    with _inline(config) as (simulation, layout):
        rules = _rules(config, greedy)
        progress = simulation.start(
            {kind: untrained(config, kind) for kind in learners(config, layout.counts)}
        )
        while progress.round < config.rounds:
            progress, outcome = simulation.train(progress, rules)
            rows.append(round_figures(config, simulation, progress, outcome))
    curve = {name: [float(row[name]) for row in rows] for name in (rows[0] if rows else ())}
    spent = [ledger.summary()["epsilon"] for ledger in progress.ledgers.values()]
    facts = {name: sum(curve.get(name, ())) for name in _SUMMED} | {"cpu_s": time.process_time() - started}
    return Trained(progress.weights, curve, facts | ({} if None in spent else {"epsilon": max(spent)}))


def judge(
    config: Config, greedy: dict[str, Any] | None, weights: Mapping[Any, Floats] | None
) -> dict[str, float]:
    with _inline(with_overrides(config, {"rounds": 0, "export.tasks": False})) as (simulation, layout):
        weights = weights or {kind: untrained(config, kind) for kind in learners(config, layout.counts)}
        lineup = own_lineup(config, _rules(config, greedy), weights)
        scores = over_worlds(
            [outcome.tallies for outcome in play_worlds(simulation, config, lineup, Watcher())]
        )
        scores |= simulation.examine(weights["vehicle"]) if config.task.model else {}
    return {name: score for name, score in scores.items() if np.isscalar(score)}  # type: ignore[misc]


def _rules(config: Config, greedy: dict[str, Any] | None) -> Lineup:
    return tuning.from_json(greedy) if greedy else tuning.untuned(config)


@contextmanager
def _inline(config: Config) -> Iterator[tuple[Simulation, Layout]]:
    layout = build_layout(config)
    with simulate_inline(config, layout) as simulation:
        yield simulation, layout
