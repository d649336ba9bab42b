import json

import dp_accounting
import pytest

from fedvec.privacy.ledger import Ledger


def test_nothing_is_spent_before_the_first_round():
    assert Ledger(1e-5).summary() == {"epsilon": 0, "delta": 1e-5, "unit": "trip", "events": []}


def test_the_costliest_round_counts_and_rounds_do_not_add_up():
    ledger = Ledger(1e-5).charged(9.0, 2).charged(2.0, 4).charged(2.0, 4).charged(1.5, 1)
    summary = ledger.summary()
    assert summary["events"] == [
        {"mechanism": "gaussian", "noise_multiplier": 2, "sample_rate": 1, "steps": 4}
    ]
    assert summary["epsilon"] == pytest.approx(dp_accounting.get_epsilon_gaussian(1.0, 1e-5))


def test_a_replayed_journey_composes_over_its_trips():
    journey = Ledger(1e-5).charged(3.0, 1).summary(replays=9)["journey"]
    assert journey == {"trips": 9, "epsilon": pytest.approx(dp_accounting.get_epsilon_gaussian(1.0, 1e-5))}


def test_one_round_without_noise_ends_the_guarantee():
    summary = Ledger(1e-5).charged(0.0, 1).charged(2.0, 1).summary(replays=2)
    assert summary["epsilon"] is None and summary["journey"]["epsilon"] is None


@pytest.mark.parametrize("ledger", [Ledger(1e-7), Ledger(1e-5).charged(1.1, 3), Ledger(1e-5).charged(0, 1)])
def test_a_ledger_survives_json(ledger):
    assert Ledger.from_json(json.loads(json.dumps(ledger.to_json(), allow_nan=False))) == ledger


def test_a_unit_that_outlives_a_round_is_refused():
    with pytest.raises(ValueError, match="compose over rounds"):
        Ledger(1e-5, unit="vehicle")
