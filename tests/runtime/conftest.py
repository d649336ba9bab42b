import pytest

from fedvec.config.loading import load_config
from fedvec.methods.lineup import Lineup
from fedvec.runs.rounds import untrained
from fedvec.runtime.budget import budgets
from fedvec.runtime.crew import InlineCrew
from fedvec.runtime.launch import prepare
from fedvec.runtime.simulation import Simulation

ONLY_VEHICLES = {"methods.procurement": "off", "methods.matching": "off", "methods.supply": "off"}
RULES = Lineup({"vehicle": "greedy", "rsu": "off", "uav": "off", "ugv": "off"})


@pytest.fixture
def rounds(small):
    """Trains the vehicles. Gives the progress at the start and after each round, and the outcomes."""

    def play(keys, count=1):
        config = load_config("city", small | ONLY_VEHICLES | keys)
        layout = prepare(config, None)
        planned = budgets(config, layout.counts)
        simulation = Simulation(config, layout, InlineCrew(config, layout, planned), planned)
        steps, outcomes = [simulation.start({"vehicle": untrained(config, "vehicle")})], []
        for _ in range(count):
            progress, outcome = simulation.train(steps[-1], RULES)
            steps.append(progress)
            outcomes.append(outcome)
        return steps, outcomes

    return play


@pytest.fixture
def step(rounds):
    """What one round adds to the vehicles' model."""

    def change(keys):
        (before, after), _ = rounds(keys)
        return after.weights["vehicle"] - before.weights["vehicle"]

    return change
