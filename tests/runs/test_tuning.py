from statistics import fmean

from fedvec.config.loading import load_config
from fedvec.methods.lineup import Lineup
from fedvec.runs.scores import cost_of
from fedvec.runs.tuning import tune_greedy
from fedvec.runs.watcher import Watcher
from fedvec.runtime.crew import InlineCrew
from fedvec.runtime.simulation import Simulation
from fedvec.world.layout import build_layout


def test_tuning_lowers_the_cost_in_unseen_worlds_and_leaves_off_alone():
    keys = {"fleet.vehicles": 150, "fleet.rsus": 4, "districts": 2, "evaluation.tuning_sweeps": 1}
    rules = {"offloading": "greedy", "procurement": "none", "matching": "off", "supply": "truthful"}
    config = load_config("city", keys | {"methods": rules, "mobility.area_m2": 250_000})
    layout = build_layout(config)
    tuned = tune_greedy(config, layout, Watcher())
    simulation = Simulation(config, layout, InlineCrew(config, layout, {}), {})

    def cost(lineup):
        return fmean(cost_of(simulation.trial(lineup, seed, 128, True).tallies) for seed in range(100, 104))

    assert tuned.rules["uav"] == "off"
    assert cost(tuned) < 0.97 * cost(Lineup(tuned.rules))
