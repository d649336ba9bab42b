"""Updates on their way from vehicles to the global model."""

import numpy as np
import pytest

from fedvec.config.loading import load_config
from fedvec.errors import InputError
from fedvec.federation.edge import Updates
from fedvec.runtime import transit
from fedvec.runtime.launch import prepare
from fedvec.world.parcels import PARCEL
from fedvec.world.records import DONE, LATE, LOST

FREE = {"federation.radio": False}
QUIET = FREE | {"privacy.epsilon": "inf"}


@pytest.mark.parametrize("keys", [{}, {"districts": 3}, {"federation.selection": "random"}])
def test_two_level_fedavg_equals_flat_fedavg(step, keys):
    np.testing.assert_allclose(step(keys | {"federation.topology": "flat"}), step(keys), atol=2e-5)


def test_without_noise_one_federated_step_is_the_central_learners(step):
    central = step(QUIET | {"federation.strategy": "central"})
    assert np.abs(central).max() > 0.1
    np.testing.assert_allclose(step(QUIET), central, atol=1e-4)


def test_alone_each_vehicle_keeps_its_own_model_and_their_mean_is_fedavgs(step):
    alone = step({"federation.strategy": "none"})
    assert len(np.unique(alone, axis=0)) == 40
    np.testing.assert_allclose(alone.mean(axis=0), step(FREE), atol=1e-4)


def test_a_personal_layer_differs_between_vehicles_and_is_not_sent(rounds):
    steps, outcomes = rounds(FREE | {"federation.personal": "critic"}, 2)
    spread = np.ptp(steps[-1].weights["vehicle"], axis=0)
    assert not spread[:17].any() and spread[17:].all()
    assert set(outcomes[0].parcels["bits"]) == {17 * 32}


def test_training_takes_the_vehicles_time_and_energy(rounds):
    keys = {"federation.train_cycles": 3e8, "compute.vehicle_hz": 1e9, "tasks.rate_hz": 0}
    parcels = rounds(keys)[1][0].parcels
    assert (parcels["outcome"] == DONE).all() and len(parcels) == 40
    assert parcels["seconds"] == pytest.approx(0.3, abs=0.01)
    assert parcels["energy_j"] == pytest.approx(1e-27 * 1e18 * 3e8, abs=0.002)


def test_large_updates_slow_the_tasks_and_some_are_late_or_lost(rounds):
    light, heavy = (
        rounds({"federation.update_bits": bits, "radio.range_m": 150})[1][0] for bits in (1e3, 2e7)
    )
    assert set(heavy.parcels["outcome"]) == {DONE, LATE, LOST}
    assert heavy.tallies["delay_s"].sum() > light.tallies["delay_s"].sum()


def test_an_updates_journey_does_not_depend_on_the_noise(rounds):
    one, other = (rounds({"privacy.noise_seed": seed})[1][0].parcels for seed in (1, 2))
    assert one.tolist() == other.tolist()


def test_a_round_in_which_nothing_arrives_keeps_the_model(rounds):
    (before, after), (outcome,) = rounds({"federation.loss_share": 1, "federation.strategy": "fedadam"})
    assert outcome.used == {"vehicle": 0}
    np.testing.assert_array_equal(before.weights["vehicle"], after.weights["vehicle"])


@pytest.mark.parametrize("rule", ["random", "dwell", "trust", "fedcs", "power-of-choice"])
def test_a_rule_asks_its_share_and_only_a_loss_is_charged(rounds, rule):
    steps, outcomes = rounds({"federation.selection": rule, "federation.share": 0.25}, 2)
    assert [len(outcome.parcels) for outcome in outcomes] == [10, 10]
    spent = steps[-1].ledgers["vehicle"].summary()
    assert len(spent["events"]) == 1 + (rule == "power-of-choice")
    assert spent["epsilon"] == pytest.approx(4) and {event["sample_rate"] for event in spent["events"]} == {1}


def test_asynchronous_rounds_do_not_wait_and_apply_whole_buffers(rounds):
    steps, outcomes = rounds({"federation.mode": "async", "federation.buffer": 7}, 3)
    assert steps[-1].slot == 3 * 64
    assert [outcome.used["vehicle"] for outcome in outcomes[:2]] == [0, 35]


def test_buffers_fill_in_order_of_arrival_and_stale_updates_count_less():
    state, nothing = transit.empty(1), np.zeros(0, PARCEL)
    fresh = Updates(np.arange(4), np.float32([[1], [2], [3], [4]]))
    transit.advance(state, 0, nothing, np.arange(4), [fresh], 2, False)
    parcels = np.zeros(4, PARCEL)
    parcels["vehicle"], parcels["arrival_s"], parcels["edge"] = [0, 1, 2, 3], [9, 7, 1, 8], [5, 6, 7, 8]
    parcels["outcome"][2] = LOST
    ready = transit.advance(
        state, 4, parcels, np.zeros(0, int), [Updates(np.zeros(0), fresh.sums[:0])], 2, False
    )
    assert (ready.edges.tolist(), ready.sums.tolist()) == ([6, 8], [[1], [2]])
    assert state["transit_agent"].tolist() == [0]


@pytest.mark.parametrize("strategy", ["fedavg", "fedadam", "median", "trimmed-mean", "krum", "trust"])
@pytest.mark.parametrize("topology", ["edge", "flat"])
def test_no_nan_reaches_a_model(step, strategy, topology):
    keys = {"attack.kind": "poison", "attack.poison": "nan", "federation.topology": topology}
    change = step(FREE | keys | {"federation.strategy": strategy})
    assert np.isfinite(change).all() and change.any()


@pytest.mark.parametrize("strategy", ["median", "trimmed-mean", "krum", "trust"])
def test_a_robust_strategy_keeps_the_direction_that_liars_reverse(step, strategy):
    lying = QUIET | {"attack.kind": "poison", "attack.strength": 20, "attack.share": 0.1}
    clean = step(QUIET | {"attack.kind": "none"})
    robust = step(lying | {"federation.strategy": strategy, "federation.trim_share": 0.3})
    assert step(lying) @ clean < 0 < 0.8 * np.linalg.norm(robust) * np.linalg.norm(clean) < robust @ clean


def test_fedprox_shortens_one_step_by_its_proximal_factor(step):
    pulled = step(QUIET | {"federation.strategy": "fedprox", "federation.proximal_weight": 0.05})
    np.testing.assert_allclose(pulled, step(QUIET) / (1 + 20 * 0.05), atol=1e-4)


@pytest.mark.parametrize("selection", ["all", "poisson"])
def test_whole_vehicles_get_the_stated_noise_at_each_edge_even_from_nobody(rounds, selection):
    keys = FREE | {"privacy.unit": "vehicle", "federation.selection": selection, "federation.loss_share": 1}
    steps, _ = rounds(keys | {"learning.vehicle.final_rate_share": 1, "rounds": 20}, 20)
    (event,) = steps[-1].ledgers["vehicle"].events
    assert (event.steps, event.sample_rate) == (20, 0.5 if selection == "poisson" else 1)
    config = load_config()
    clip = config.privacy.update_clip * config.learning.vehicle.rate
    moves = np.diff([progress.weights["vehicle"] for progress in steps], axis=0)
    assert moves.std() == pytest.approx(
        event.noise_multiplier * clip * 4**0.5 / (40 * event.sample_rate), rel=0.1
    )


def test_secure_sums_equal_plain_ones_and_none_is_released_for_too_few(step):
    keys = QUIET | {
        "privacy.unit": "vehicle",
        "federation.selection": "all",
        "fleet.vehicles": 8,
        "fleet.rsus": 1,
    }
    secure = keys | {"privacy.secure_aggregation": True}
    np.testing.assert_allclose(step(secure), step(keys), atol=1e-3)
    assert not step(secure | {"privacy.fewest_survivors": 9}).any()


def test_training_stops_before_the_budget_is_passed(rounds):
    keys = FREE | {"privacy.unit": "vehicle", "federation.selection": "all", "privacy.noise_multiplier": 1.6}
    steps, _ = rounds(keys | {"rounds": 4}, 4)
    assert [progress.ledgers["vehicle"].rounds for progress in steps] == [0, 1, 2, 2, 2]
    assert steps[-1].ledgers["vehicle"].summary()["epsilon"] < 4
    np.testing.assert_array_equal(steps[2].weights["vehicle"], steps[4].weights["vehicle"])


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        (
            ["privacy.unit=vehicle", "privacy.secure_aggregation=true", "federation.strategy=median"],
            "single updates",
        ),
        (["privacy.secure_aggregation=true"], "needs privacy.unit=vehicle"),
        (["privacy.epsilon=1e-6", "privacy.delta=1e-9"], "too small to train"),
        (["privacy.noise_multiplier=0.3"], "one round spends"),
        (["privacy.unit=example"], "needs task.model"),
        (["federation.strategy=fedav"], "did you mean fedavg"),
        (["federation.strategy=json:loads"], "cannot be made"),
        (["federation.selection=dwel"], "did you mean dwell"),
        (["federation.personal=critik"], "has no critik"),
        (["federation.strategy=central", "districts=2"], "one learner"),
    ],
)
def test_settings_that_cannot_work_are_refused(keys, cause):
    with pytest.raises(InputError, match=cause):
        prepare(load_config("city", keys), None)
