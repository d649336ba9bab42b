import numpy as np
import pytest

from fedvec.world.observations import Target
from fedvec.world.records import BLACKHOLE, RSU_KIND, VEHICLE_KIND

FREE = {"tolls.radio_per_s": 0, "tolls.queue_per_s": 0}
CELL = {
    "fleet": {"rsus": 1, "uavs": 0, "ugvs": 0},
    "mobility.area_m2": 1e4,
    "attack.kind": "none",
    "radio": {"fading": False, "model": "power-law"},
    "compute": {"rsu_cores": 1, "rsu_hz": 1e9, "cloud_hz": 1e9, "backhaul_bps": 1e15},
    "tasks": {"rate_hz": 10, "size_bits": 1e6, "cycles_per_bit": 200, "deadline_s": 10},
}
"""One core, at which every job takes 0.2 s."""
INSTANT_UPLOADS = {"radio.bandwidth_hz": 1e14, "radio.reference_gain": 1e12}
TO_RSU = (Target.NEAREST_RSU, 0)


def rewards(run, kind):
    rows = run.world.rewards.take()
    return np.sort(rows[rows["kind"] == kind], order=["slot", "agent"])["reward"]


def tolls(game, keys):
    """What each vehicle pays for one task, all of them sent in the same slot."""
    free, charged = (game(CELL | keys | more, vehicle=TO_RSU).play().drain() for more in (FREE, {}))
    return rewards(free, VEHICLE_KIND) - rewards(charged, VEHICLE_KIND)


def test_a_task_that_meets_no_other_pays_no_toll(game):
    assert tolls(game, {"fleet.vehicles": 1}) == pytest.approx([0], abs=1e-7)


def test_an_upload_pays_for_its_share_of_the_others_time_on_air(game):
    keys = {"fleet.vehicles": 3, "tolls.radio_per_s": 2, "tolls.queue_per_s": 0}
    world = game(CELL | keys).world
    cars, rsu, band_hz = world.vehicles, world.nodes[0], 40e6 / 3
    signal_w = 0.2 * 1e-3 * ((cars["x"] - rsu["x"]) ** 2 + (cars["y"] - rsu["y"]) ** 2 + 5**2) ** -1.5
    airtime_s = 1e6 / (band_hz * np.log2(1 + signal_w / (10**-19.5 * band_hz)))
    assert airtime_s.max() < 0.1
    assert tolls(game, keys) == pytest.approx(2 * (airtime_s.sum() - airtime_s) / 3, abs=1e-6)


def test_a_job_pays_the_mean_wait_at_its_server(game):
    """Three jobs wait 0, 0.2 and 0.4 s, so the means as they join are 0, 0.1 and 0.2 s."""
    keys = INSTANT_UPLOADS | {"fleet.vehicles": 3, "tolls.radio_per_s": 0, "tolls.queue_per_s": 5}
    assert sorted(tolls(game, keys)) == pytest.approx([0, 0.5, 1], abs=1e-6)


@pytest.mark.parametrize(
    ("deadline_s", "saved"), [(10, 0.59 * 0.1), (0.35, 0.59 * 0.05 + 1)], ids=["time", "a miss"]
)
def test_an_rsu_earns_what_its_bought_core_saves_less_its_payment(game, deadline_s, saved):
    """The second of two jobs would end after 0.4 s. The cloud, 0.1 s away, ends it after 0.3 s, for 3."""
    keys = CELL | INSTANT_UPLOADS | {"fleet.vehicles": 2, "tasks.deadline_s": deadline_s}
    run = game(keys, vehicle="local", rsu=(1,)).play()
    run.ways["vehicle"] = TO_RSU
    run.play()
    run.ways["vehicle"] = "local"
    run.play(3)
    assert run.total("objective")[RSU_KIND] == pytest.approx(saved - 0.02 * 3, abs=1e-6)
    assert rewards(run, RSU_KIND) == pytest.approx([saved - 0.02 * 3], abs=1e-6)


def test_an_rsu_earns_a_share_of_the_queue_toll_of_a_job_that_it_sends_to_a_bought_core(game):
    """Of four jobs, the second and fourth go to the cloud and save 0.1 s each.

    The second is charged the first one's wait, 0. The fourth is charged the mean of 0, 0.1 and 0.2 s.
    """
    keys = CELL | INSTANT_UPLOADS | {"fleet.vehicles": 4, "tolls.queue_per_s": 5}
    run = game(keys, vehicle="local", rsu=(1,)).play()
    run.ways["vehicle"] = TO_RSU
    run.play()
    run.ways["vehicle"] = "local"
    assert rewards(run.play(3), RSU_KIND) == pytest.approx([0.59 * 0.2 + 0.4 * 5 * 0.1 - 0.02 * 3], abs=1e-6)


def test_an_rsu_loses_by_a_bought_core_that_drops_its_job(game):
    """Both jobs go to the faster UGV. Each would have ended after 0.2 s of its 1 s at the idle RSU."""
    keys = CELL | FREE | INSTANT_UPLOADS | {"fleet.vehicles": 2, "fleet.ugvs": 1, "tasks.deadline_s": 1}
    run = game(keys, vehicle="local", rsu=(1,), ugv=(1, 0, 0.1))
    run.world.nodes["nature"][run.layout.nodes("ugv")] = BLACKHOLE
    paid = run.play().total("paid")
    run.ways["vehicle"] = TO_RSU
    run.play()
    run.ways["vehicle"] = "local"
    assert rewards(run.play(3), RSU_KIND) == pytest.approx([2 * (-0.59 * 0.8 - 1) - 0.02 * paid], abs=1e-5)


@pytest.mark.parametrize("rule", ["greedy", "random"])
def test_tolls_change_no_cost_under_a_rule(game, rule):
    free, charged = (game(keys, vehicle=rule, rsu="fixed").play(100).drain() for keys in (FREE, {}))
    for name in set(free.world.tally.dtype.names) - {"objective"}:
        assert np.array_equal(free.total(name), charged.total(name))
    objectives = [np.delete(run.total("objective"), RSU_KIND) for run in (free, charged)]
    assert np.array_equal(*objectives)
    untolled, tolled = rewards(free, VEHICLE_KIND), rewards(charged, VEHICLE_KIND)
    assert untolled.sum(dtype=float) == pytest.approx(objectives[0][VEHICLE_KIND])
    assert (tolled <= untolled + 1e-6).all()
    assert tolled.sum() < untolled.sum()
