import math

import numpy as np
import pytest
from scipy.optimize import brentq

from fedvec.world.observations import ACT_DEFAULTS, MORE, OWN, SERVER, Act, More, Server, Target
from fedvec.world.outcomes import task_cost
from fedvec.world.radio import attempt_probability, contended_rate_bps
from fedvec.world.records import IDLE_KIND

ALONE = {
    "fleet": {"vehicles": 1, "rsus": 2, "uavs": 0, "ugvs": 0},
    "mobility": {"area_m2": 1e4, "speed_mps": 1e-9},
    "attack.kind": "none",
    "radio": {"fading": False, "model": "power-law", "bandwidth_hz": 2e6},
    "compute": {"vehicle_hz": 1e9, "rsu_hz": 1e9},
    "tasks": {"rate_hz": 10, "size_bits": 4e6, "cycles_per_bit": 100, "deadline_s": 5},
}
"""One parked vehicle, whose task takes 0.4 s on any core and several slots on air."""


def action(**columns):
    return [columns.get(column.name.lower(), ACT_DEFAULTS[column]) for column in Act]


def one_task(game, keys=None, **columns):
    """The run, and the seconds that all of the task would take on air to each RSU."""
    run = game(ALONE | (keys or {}), vehicle=action(**columns), rsu="none").play()
    on_air_s = 4 * run.seen[0]["vehicle"].obs[0, [OWN + Server.S_PER_MBIT, OWN + SERVER + Server.S_PER_MBIT]]
    return run.drain(), on_air_s


@pytest.mark.parametrize("dependent", [False, True])
@pytest.mark.parametrize(("kept", "share"), [(0, 0.1), (0, 0.5), (0, 0.9), (0.8, 0.5)])
def test_a_stage_ends_after_its_data_and_the_stage_before(game, dependent, kept, share):
    run, on_air_s = one_task(
        game, {"tasks.dependent": dependent}, target=1, kept=kept, second=2, second_share=share
    )
    parts = (1 - kept) * np.array([1 - share, share])
    end_s = 0.4 * kept
    for arrival_s, work_s in zip((parts * on_air_s).cumsum(), 0.4 * parts, strict=True):
        end_s = max(end_s, arrival_s) + work_s if dependent else max(end_s, arrival_s + work_s)
    assert run.mean("delay_s") == pytest.approx(end_s, rel=1e-5)
    assert run.mean("energy_j") == pytest.approx(0.4 * kept + 0.2 * parts @ on_air_s, rel=1e-5)


def test_a_pipeline_on_one_radio_saves_at_most_a_quarter(game):
    """Both RSUs stand as far away. The best case is two halves, each as long on air as at work."""
    keys = {"tasks.dependent": True, "radio.exponent": 1e-9, "radio.reference_gain": 1e-12}
    on_air_s = float(one_task(game, keys)[1][0])

    def saved(share, work_s):
        more = {"tasks.cycles_per_bit": work_s * 250}
        run, _ = one_task(game, keys | more, target=1, second=2, second_share=share)
        return 1 - run.mean("delay_s") / (on_air_s + work_s)

    assert saved(0.5, on_air_s) == pytest.approx(0.25, rel=1e-4)
    assert all(0 < saved(share, on_air_s * ratio) < 0.25 for share in (0.2, 0.5, 0.7) for ratio in (0.3, 2))


def test_a_slower_processor_takes_longer_and_spends_less(game):
    run, _ = one_task(game, cpu=0.5)
    assert (run.mean("delay_s"), run.mean("energy_j")) == pytest.approx((0.8, 0.1))


@pytest.mark.parametrize(("asked", "given"), [(1, 1), (4, 4), (256, 8)])
def test_a_gang_divides_the_work_and_is_never_larger_than_its_server(game, asked, given):
    run, on_air_s = one_task(game, {"compute.price_per_ghz": 3}, target=1, cores=asked)
    assert run.mean("delay_s") == pytest.approx(on_air_s[0] + 0.4 / given, rel=1e-5)
    assert (np.count_nonzero(run.world.free_s), run.mean("money")) == (given, 3 * given)


def test_gangs_do_no_more_work_than_their_servers_cores_can(game):
    keys = {"fleet.vehicles": 20, "fleet.rsus": 1, "radio.bandwidth_hz": 1e12, "radio.reference_gain": 1e6}
    run = game(ALONE | keys, vehicle=action(target=1, cores=3), rsu="none")
    run.world.ended = []
    ends_s = np.sort(np.concatenate(run.play().drain().world.ended)["end_s"])
    assert ends_s == pytest.approx(0.4 / 3 * (np.arange(20) // 2 + 1), abs=0.14)
    assert (0.4 * np.arange(1, 21) <= 8 * ends_s).all()


def test_privacy_is_the_entropy_of_those_that_change_together_less_its_age(game):
    keys = {"fleet.vehicles": 8, "fleet.rsus": 1, "cost.privacy_weight": 1, "pseudonyms.decay_per_s": 2}
    run = game(ALONE | keys, vehicle=action(pseudonym=1)).play()
    run.ways["vehicle"] = action()
    seen = [run.play().seen[0]["vehicle"].obs[0, MORE + More.PRIVACY_BITS] for _ in range(20)]
    assert seen == pytest.approx(np.maximum(math.log2(8) - 0.2 * np.arange(1, 21), 0), abs=1e-6)


def test_a_change_of_pseudonym_costs_its_silence_and_a_lack_of_privacy_its_weight(game):
    run, on_air_s = one_task(game, {"cost.privacy_weight": 0.5}, target=1, pseudonym=1)
    assert run.mean("delay_s") == pytest.approx(0.1 + on_air_s[0] + 0.4, rel=1e-5)
    assert run.mean("cost") == pytest.approx(
        0.59 * run.mean("delay_s") + 0.39 * run.mean("energy_j") + 0.5 * 3
    )


def test_slack_lowers_the_cost(game):
    s = game({"cost.slack_weight": 1, "cost.delay_weight": 0}).world.s
    costs = np.array([task_cost(s, 1 - slack_s, 1.0, 2.0, 0.0, 0.0, False) for slack_s in (0.0, 0.3, 1.0)])
    assert costs == pytest.approx(2 * (math.log(2) - np.log1p([0, 0.3, 1])), abs=1e-7)


@pytest.mark.parametrize("users", [1.0, 2.0, 10.0, 50.0])
def test_contention_is_bianchis_model(users):
    def excess(tau):
        p = 1 - (1 - tau) ** (users - 1)
        return tau - 2 * (1 - 2 * p) / ((1 - 2 * p) * 17 + 16 * p * (1 - (2 * p) ** 6))

    tau = brentq(excess, 1e-6, 0.2)
    busy, success = 1 - (1 - tau) ** users, users * tau * (1 - tau) ** (users - 1)
    slot_s = (1 - busy) * 13e-6 + success * (400e-6 + 12_000 / 27e6) + (busy - success) * 130e-6
    assert attempt_probability(users) == pytest.approx(tau, rel=1e-4)
    assert users * contended_rate_bps(27e6, users) == pytest.approx(success * 12_000 / slot_s, rel=1e-4)


def test_a_task_for_a_peer_runs_on_the_nearest_idle_vehicle(game):
    run = game({"fleet.idle_share": 0.3}, vehicle="peer").play()
    agents, obs = run.seen[0]["vehicle"]
    start = game({"fleet.idle_share": 0.3}).world.vehicles
    places, idle = start["x"] + 1j * start["y"], start["idle"] > 0
    apart_m = abs(places[agents, None] - places[idle])
    expected = np.where(apart_m.min(axis=1) < 200, start["idle"][idle][apart_m.argmin(axis=1)], -1)
    assert not idle[agents].any()
    assert obs[:, MORE + More.NODE + Target.PEER - 1].tolist() == expected.tolist()
    busy = run.drain().world.free_s[run.world.nodes["first_core"]] > 0
    assert set() < set(np.flatnonzero(busy & (run.world.nodes["kind"] == IDLE_KIND))) <= set(expected)
