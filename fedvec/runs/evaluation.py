"""Trained policies beside the rules, in worlds that training never saw."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fedvec.arrays import Floats, Records
from fedvec.config import DECISIONS, Config, Kind
from fedvec.config.loading import Overrides, with_overrides
from fedvec.errors import InputError
from fedvec.methods.catalog import make_model
from fedvec.methods.lineup import Lineup, baselines, learners, own_lineup
from fedvec.runs import tuning
from fedvec.runs.folder import Run
from fedvec.runs.rounds import untrained
from fedvec.runs.scores import Seeds, delay_curve, figures, interval, over_worlds, saving
from fedvec.runs.watcher import Watcher
from fedvec.runtime.budget import home_of
from fedvec.runtime.launch import prepare, simulate
from fedvec.runtime.personal import has_personal
from fedvec.runtime.simulation import Outcome, Simulation
from fedvec.world.draws import derived_seed


def evaluate(
    folder: str | Path, overrides: Overrides = (), address: str | None = None, watcher: Watcher | None = None
) -> dict[str, Any]:
    """Evaluate a run's models again, in a world changed by `overrides`. The folder is only read."""
    stored, watcher = Run(Path(folder)), watcher or Watcher()
    here = {"rounds": 0, "faults": (), "runtime.nodes": 1, "runtime.backend": "ray" if address else "inline"}
    config = with_overrides(with_overrides(stored.config, here), overrides)
    layout, models, trained = prepare(config, address), stored.models, stored.summary

    from fedvec.learning.policy import flat_weights

    weights = {}
    for kind in learners(config, layout.counts):
        if kind not in models:
            raise InputError(f"{folder} has no {kind} model: choose a rule with methods.{DECISIONS[kind]}=")
        holders = (layout.counts[kind if home_of(config, kind) == "agent" else "rsu"],) * has_personal(
            config, kind
        )
        weights[kind] = flat_weights(make_model(config, kind), models[kind], holders)
    with simulate(config, layout, address, watcher.say, watcher.say) as simulation:
        results = compare(
            simulation, config, tuning.tune_greedy(config, layout, watcher), weights, watcher
        ).results
    return {key: trained[key] for key in ("format", "rounds", "privacy", "local_privacy", "noise")} | results


class Comparison(NamedTuple):
    results: dict[str, Any]
    """For `summary.json`."""
    scenes: dict[str, Any]
    """For the report: each policy's delays, and a film of the trained one."""
    tasks: dict[str, list[Records]]
    """With `export.tasks`, each policy's tasks in each world."""


def play_worlds(
    simulation: Simulation, config: Config, lineup: Lineup, watcher: Watcher, film: bool = False
) -> list[Outcome]:
    """Every line-up meets the same unseen worlds, tasks and channels."""
    outcomes = []
    for number in range(config.evaluation.seeds):
        seed = derived_seed(config.seed, Seeds.EVALUATION, number)
        watched = ("tasks",) * config.export.tasks + ("film",) * (film and not number)
        outcomes.append(simulation.trial(lineup, seed, config.evaluation.slots, True, watched))
        watcher.advance()
    return outcomes


def compare(
    simulation: Simulation, config: Config, greedy: Lineup, weights: Mapping[Kind, Floats], watcher: Watcher
) -> Comparison:
    trained = own_lineup(config, greedy, weights)
    lineups = {"trained": trained, **baselines(greedy)}
    watcher.begin("Evaluating", (len(lineups) + len(trained.weights)) * config.evaluation.seeds)
    played = {
        name: play_worlds(simulation, config, own, watcher, name == "trained")
        for name, own in lineups.items()
    }
    tallies = {name: [outcome.tallies for outcome in outcomes] for name, outcomes in played.items()}
    policies = {name: over_worlds(own) for name, own in tallies.items()}
    share, ci95 = saving(policies["trained"]["costs"], policies["greedy"]["costs"])
    objectives = {}
    for kind in trained.weights:  # against its own untrained start, among the other kinds' trained policies
        lineup = trained._replace(weights={**trained.weights, kind: untrained(config, kind)})
        runs = played["trained"], play_worlds(simulation, config, lineup, watcher)
        after, before = ([figures(outcome.tallies)[f"{kind}_objective"] for outcome in run] for run in runs)
        objectives[kind] = {
            "start": float(np.mean(before)),
            "trained": float(np.mean(after)),
            "gain_ci95": interval(np.subtract(after, before).tolist())[1],
        }
    results = {
        "policies": policies,
        "saving_over_greedy": {"share": share, "ci95": ci95},
        "objectives": objectives,
        "greedy": tuning.to_json(greedy),
    } | ({"task": simulation.examine(weights["vehicle"])} if config.task.model else {})
    delays = {name: delay_curve(np.concatenate(own)) for name, own in tallies.items()}
    tasks = {
        name: [np.concatenate([part["tasks"] for part in outcome.watched]) for outcome in outcomes]
        for name, outcomes in played.items()
        if config.export.tasks
    }
    return Comparison(results, {"delays": delays, "film": played["trained"][0].watched[0]["film"]}, tasks)
