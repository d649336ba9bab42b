import numpy as np
import pytest

from fedvec.world.observations import Target
from fedvec.world.records import BLACKHOLE, HONEST
from fedvec.world.trust import fuse, update_belief


def test_three_experts_fuse_and_one_period_updates_their_belief():
    belief = fuse(np.array([(0.1, 0.2, 0.7), (0.2, 0.2, 0.6), (0.1, 0.4, 0.5)]))
    assert belief == pytest.approx([0.008772, 0.070175, 0.921053], abs=1e-6)
    update_belief(belief, 0.8, 2.0)
    assert belief == pytest.approx([0.026912, 0.353514, 0.619574], abs=1e-6)


def test_bayesian_trust_falls_within_8_slots_of_a_nodes_turning_bad_and_recovers_within_16(game):
    """A drop shows at its deadline, 3 slots on, and counts at the end of that period."""
    keys = {"fleet": {"vehicles": 10, "rsus": 1, "uavs": 0}, "mobility.area_m2": 1e4, "attack.kind": "none"}
    run = game(keys | {"trust.model": "bayes", "tasks.deadline_s": 0.3}, vehicle=(Target.NEAREST_RSU, 0))
    rsu = run.play(200).world.nodes[0]
    assert 0.9 < rsu["trust"] <= 0.95 + 0.05 / 3
    rsu["nature"] = BLACKHOLE
    run.play(8)
    assert rsu["trust"] < 0.1
    run.play(200)
    rsu["nature"] = HONEST
    run.play(16)
    assert rsu["trust"] > 0.8
