import math

import pytest

from fedvec.config.loading import load_config
from fedvec.runs import cells


def scenario(method, keys):
    return load_config("groups", {"methods.matching": method, "evaluation.seeds": 2} | keys)


@pytest.mark.parametrize("method", ["hierarchical", "trustgnn", "sarsa", "fairpg"])
@pytest.mark.parametrize("keys", [{"fleet.ugvs": 0}, {"groups.range_m": 0.01}, {"fleet.ugvs": 2}], ids=str)
def test_a_task_with_no_ugv_in_reach_or_too_few_vms_is_counted_as_lost(method, keys):
    scores = cells.judge(scenario(method, keys | {"evaluation.slots": 40}), None, None)
    assert scores["lost"] == scores["created"] == 2 * 2 * 9
    assert scores["groups_formed"] == scores["utility"] == 0
    assert scores["fair_utility"] == pytest.approx(math.log(0.01))


def test_private_training_teaches_the_uavs_to_avoid_half_of_the_ugvs():
    keys = {"attack.share": 0.5, "rounds": 5, "privacy.noise_seed": 0, "evaluation.slots": 1000}
    config = scenario("hierarchical", keys)
    trained = cells.train(config, None)
    before, after = (cells.judge(config, None, weights) for weights in (None, trained.weights))
    assert trained.facts["epsilon"] <= 4
    assert before["attack_resistance"] < 0.8 < 0.93 < after["attack_resistance"]
    assert after["honest_shut_out"] < 0.02
