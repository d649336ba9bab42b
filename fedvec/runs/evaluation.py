"""Trained policies beside the rules, in worlds that training never saw."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from fedvec.arrays import Floats, Records
from fedvec.config import DECISIONS, KINDS, Config, Kind
from fedvec.config.loading import Overrides, with_overrides
from fedvec.errors import InputError
from fedvec.methods.lineup import Lineup, baselines, learners, own_lineup
from fedvec.runs.folder import Run
from fedvec.runs.scores import Seeds, figures, interval, over_worlds, saving
from fedvec.runs.tuning import tune_greedy
from fedvec.runs.watcher import Watcher
from fedvec.runtime.launch import prepare, simulate
from fedvec.runtime.simulation import Simulation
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
    from fedvec.methods.ppo import make_method

    weights = {}
    for kind in learners(config, layout.counts):
        if kind not in models:
            raise InputError(f"{folder} has no {kind} model: choose a rule with methods.{DECISIONS[kind]}=")
        weights[kind] = flat_weights(make_method(config, kind), models[kind])
    with simulate(config, layout, address, watcher.say, watcher.say) as simulation:
        results = compare(simulation, config, tune_greedy(config, layout, watcher), weights, watcher)
    return {key: trained[key] for key in ("format", "rounds", "privacy", "noise")} | results


def untrained(config: Config, kind: Kind) -> Floats:
    from fedvec.learning.policy import initial_weights
    from fedvec.methods.ppo import make_method

    seed = derived_seed(config.seed, Seeds.WEIGHTS, KINDS.index(kind))
    return initial_weights(partial(make_method, config, kind), seed)


def compare(
    simulation: Simulation, config: Config, greedy: Lineup, weights: Mapping[Kind, Floats], watcher: Watcher
) -> dict[str, Any]:
    """The results in `summary.json`. Every line-up meets the same worlds, tasks and channels."""
    seeds = [derived_seed(config.seed, Seeds.EVALUATION, number) for number in range(config.evaluation.seeds)]
    trained = own_lineup(config, greedy, weights)
    lineups = {"trained": trained, **baselines(greedy)}
    watcher.begin("Evaluating", (len(lineups) + len(weights)) * len(seeds))

    def trials(lineup: Lineup) -> list[Records]:
        tallies = []
        for seed in seeds:
            tallies.append(simulation.trial(lineup, seed, config.evaluation.slots, held_out=True).tallies)
            watcher.advance()
        return tallies

    played = {name: trials(lineup) for name, lineup in lineups.items()}
    policies = {name: over_worlds(tallies) for name, tallies in played.items()}
    share, ci95 = saving(policies["trained"]["costs"], policies["greedy"]["costs"])
    objectives = {}
    for kind in weights:  # against its own untrained start, among the other kinds' trained policies
        start = trials(trained._replace(weights={**weights, kind: untrained(config, kind)}))
        after, before = ([figures(t)[f"{kind}_objective"] for t in run] for run in (played["trained"], start))
        objectives[kind] = {
            "start": float(np.mean(before)),
            "trained": float(np.mean(after)),
            "gain_ci95": interval(np.subtract(after, before).tolist())[1],
        }
    return {
        "policies": policies,
        "saving_over_greedy": {"share": share, "ci95": ci95},
        "objectives": objectives,
        "greedy": {
            "rules": {DECISIONS[kind]: name for kind, name in greedy.rules.items()},
            "constants": greedy.constants._asdict(),
        },
    }
