from dataclasses import replace

import numpy as np
import pytest

from fedvec.config import KINDS
from fedvec.config.loading import load_config
from fedvec.errors import RunError
from fedvec.learning.trainer import Trainer
from fedvec.methods.lineup import Lineup
from fedvec.runs.rounds import untrained
from fedvec.runtime.budget import budgets
from fedvec.runtime.crew import InlineCrew, Lost
from fedvec.runtime.simulation import Simulation
from fedvec.world.layout import build_layout

RULES = Lineup({"vehicle": "greedy", "rsu": "fixed", "uav": "nearest", "ugv": "truthful"})


def started(overrides, crew=InlineCrew, recovered=None):
    config = load_config("city", overrides)
    layout = build_layout(config)
    planned = budgets(config, layout.counts)
    simulation = Simulation(config, layout, crew(config, layout, planned), planned, recovered)
    return simulation, simulation.start({kind: untrained(config, kind) for kind in planned})


@pytest.fixture
def trainings(monkeypatch):
    """The trips that each cohort trained on, its agents, and their new weights."""
    seen, train = [], Trainer.train

    def spy(self, weights, trips, agents, *rest):
        chunks = list(train(self, weights, trips, agents, *rest))
        seen.extend(
            [(type(self.policy).__name__, trips, agents, np.concatenate([w for _, w in chunks]))]
            * bool(chunks)
        )
        return chunks

    monkeypatch.setattr(Trainer, "train", spy)
    return seen


@pytest.mark.parametrize("packing", [{}, {"districts": 3}, {"districts": 2, "runtime.agents_per_actor": 3}])
def test_two_levels_of_averaging_give_the_mean_of_all_agents_models(small, trainings, packing):
    simulation, progress = started(small | packing | {"federation.radio": False})
    progress, _ = simulation.train(progress, RULES)
    for kind, policy, count in zip(
        KINDS, ("Offloading", "Procurement", "Matching", "Supply"), (40, 4, 2, 6), strict=True
    ):
        own = [training for training in trainings if training[0] == policy]
        assert sorted(np.concatenate([agents for _, _, agents, _ in own])) == list(range(count))
        models = np.concatenate([weights for *_, weights in own])
        assert len(np.unique(models, axis=0)) == count
        np.testing.assert_allclose(progress.weights[kind], models.mean(axis=0), rtol=1e-4, atol=1e-5)


def test_each_reward_reaches_the_decision_that_earned_it(small, trainings):
    simulation, progress = started(
        small | {"districts": 3, "federation.radio": False, "tolls": {"radio_per_s": 0, "queue_per_s": 0}}
    )
    _, outcome = simulation.train(progress, RULES)
    trips = [trips for policy, trips, *_ in trainings if policy == "Offloading"]
    assert sum(part.mask.sum() for part in trips) == outcome.tallies["scored"][:, 0].sum() > 1000
    total = sum(part.reward.sum(dtype=float) for part in trips)
    assert total == pytest.approx(outcome.tallies["objective"][:, 0].sum(), rel=1e-5)
    for part in trips:
        deadline_s, missed = part.obs[part.mask][:, 2].astype(float), part.reward[part.mask] < -1.0
        assert (deadline_s > 0).all()
        assert (-part.reward[part.mask][missed] >= 1 + 0.59 * deadline_s[missed] - 1e-3).all()


def test_every_task_of_a_trial_ends_once_though_vehicles_cross_borders(small):
    simulation, progress = started(small | {"districts": 4, "mobility.speed_mps": 30})
    created = set()
    for lineup in RULES, RULES._replace(weights=progress.weights):
        tallies = simulation.trial(lineup, seed=5, slots=100, held_out=True).tallies
        assert tallies["handovers"].sum() > 10
        assert tallies["created"].sum() == sum(tallies[end].sum() for end in ("done", "late", "lost"))
        created.add(tallies["created"].sum())
    assert len(created) == 1


def test_the_coordinators_deals_reach_the_world(small):
    simulation, _ = started(small | {"attack.kind": "none"})
    dealing = simulation.trial(RULES, 0, 64, False).tallies
    idle = simulation.trial(
        RULES._replace(rules=RULES.rules | {"rsu": "none", "ugv": "off"}), 0, 64, False
    ).tallies
    assert dealing["units_bought"] >= 16 * 4 * 2
    assert dealing["groups_formed"] > 0 == idle["groups_formed"] == idle["units_bought"]


class Flaky(InlineCrew):
    """Loses an actor in the chosen calls of `aggregate`, when some kinds have their new model already."""

    failing, calls = (3,), 0

    def call(self, method, args):
        self.calls += method == "aggregate"
        if method == "aggregate" and self.calls in self.failing:
            raise Lost("an actor died")
        return super().call(method, args)


def test_a_repeated_round_leaves_no_trace_and_is_charged_once(small):
    heard, ends = [], []
    for crew in InlineCrew, Flaky:
        simulation, progress = started(small | {"federation.strategy": "fedadam"}, crew, heard.append)
        for _ in range(2):
            progress, _ = simulation.train(progress, RULES)
        ends.append(
            replace(progress, worlds=None, servers={k: w.tolist() for k, w in progress.weights.items()})
        )
    assert ends[0] == ends[1]
    assert heard == ["an actor died"]


def test_losses_without_end_stop_the_run(small, monkeypatch):
    monkeypatch.setattr(Flaky, "failing", range(100))
    simulation, progress = started(small | {"runtime.retries": 1}, Flaky)
    with pytest.raises(RunError, match="after 2 tries"):
        simulation.train(progress, RULES)
