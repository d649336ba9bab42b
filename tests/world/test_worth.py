import numpy as np
import pytest

from fedvec.world.records import NODE, UAV_KIND
from fedvec.world.worth import alpha_fair, cvar, mean_utility, shortfall

GOALS = {"groups.goals": True, "tasks.rate_hz": 0, "attack.kind": "none"}


@pytest.mark.parametrize(("alpha", "risk"), [(0.2, 0.6), (0.1, 1), (1.0, 0.12)])
def test_risk_is_the_mean_of_the_worst_losses(alpha, risk):
    assert cvar(np.array([0] * 8 + [0.2, 1], np.float32), alpha) == pytest.approx(risk)


def test_each_goal_that_is_missed_adds_to_the_loss():
    assert shortfall(0.9, 1.0, 1.2) == 0
    assert shortfall(1.3, 0.5, 1.0) == pytest.approx(0.1)
    assert shortfall(np.inf, 1.5, 0.7) == pytest.approx((1 + 0.5 + 0.3) / 3)


def test_a_uav_that_has_had_no_utility_has_a_finite_claim():
    least = mean_utility(np.zeros(1, NODE)[0])
    assert (alpha_fair(least, 1.0), alpha_fair(least, 2.0)) == pytest.approx((np.log(0.01), -100))


@pytest.mark.parametrize("rule", ["most-trusted", "running-average", "gdtrust"])
def test_utility_lies_between_0_and_1_and_is_credited_to_its_uav(game, rule):
    run = game(GOALS, uav=rule, ugv="groups").play(80)
    rewards = run.world.rewards.take()
    utility = rewards[rewards["kind"] == UAV_KIND]["utility"]
    assert 0 <= utility.min() < utility.max() < 1
    assert utility.sum() == pytest.approx(run.total("utility"))
    assert not rewards[rewards["kind"] != UAV_KIND]["utility"].any()


@pytest.mark.parametrize(
    "keys", [{"groups.range_m": 1e-3}, {"fleet.ugvs": 0}, {"fleet.ugvs": 1, "compute.ugv_vms": 4}]
)
def test_a_graph_task_that_fits_nowhere_is_lost_and_counted(game, keys):
    run = game(GOALS | keys, uav="gdtrust", ugv="groups").play(20).drain()
    assert run.total("created") == run.total("graph_tasks") == run.total("lost") == 4 * 5
    assert run.total("groups_formed") == run.total("utility") == 0


def test_a_subtask_that_no_vm_could_finish_in_time_is_counted_apart(game):
    keys = {"groups.size_bits": 1e6, "groups.cycles_per_bit": 1000, "compute.ugv_hz": 1e9}
    run = game(GOALS | keys | {"groups.deadline_s": (0.5, 2.5)}).play(200)
    assert run.total("hopeless") / (5 * run.total("graph_tasks")) == pytest.approx(0.25, abs=0.04)


def test_a_running_average_shuts_blackholes_out(game):
    keys = GOALS | {"attack.kind": "blackhole", "attack.share": 0.25}
    blind, wary = (game(keys, uav=rule, ugv="groups").play(200) for rule in ("random", "running-average"))
    assert wary.total("attackers_hired") < blind.total("attackers_hired") / 4
