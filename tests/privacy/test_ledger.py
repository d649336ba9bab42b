import json

import dp_accounting
import pytest

from fedvec.privacy.accounting import Event, calibrate, epsilon
from fedvec.privacy.ledger import Ledger


def trips(sigma, steps, lifetime=1):
    return Ledger(1e-5, "trip", (Event(sigma, steps),), lifetime)


def test_nothing_is_spent_before_the_first_round():
    assert trips(2.0, 4).summary() == {"epsilon": 0, "delta": 1e-5, "unit": "trip", "events": []}


@pytest.mark.parametrize(("lifetime", "steps"), [(1, 4), (3, 12), (None, 36)])
def test_a_unit_pays_for_the_rounds_that_it_is_in(lifetime, steps):
    summary = trips(2.0, 4, lifetime).charged(8).charged().summary()
    assert summary["events"] == [
        {"mechanism": "gaussian", "noise_multiplier": 2, "sample_rate": 1, "steps": steps}
    ]
    assert summary["epsilon"] == pytest.approx(dp_accounting.get_epsilon_gaussian(2 / steps**0.5, 1e-5))


def test_a_replayed_journey_composes_over_its_trips():
    assert trips(3.0, 1).charged().unsampled_epsilon(9) == pytest.approx(
        dp_accounting.get_epsilon_gaussian(1.0, 1e-5)
    )


def test_no_noise_is_no_guarantee():
    ledger = trips(0.0, 1).charged()
    assert ledger.summary()["epsilon"] is None and ledger.unsampled_epsilon(2) is None


@pytest.mark.parametrize(
    "ledger", [trips(0, 1).charged(), Ledger(1e-7, "vehicle", (Event(1.1, 3, 0.2),), None, 4)]
)
def test_a_ledger_survives_json(ledger):
    assert Ledger.from_json(json.loads(json.dumps(ledger.to_json(), allow_nan=False))) == ledger


@pytest.mark.filterwarnings("ignore:Optimal order")
def test_sampled_steps_agree_with_opacus():
    from opacus.accountants import PRVAccountant

    accountant = PRVAccountant()
    accountant.history = [(1.4, 0.25, 16)]
    assert epsilon([Event(1.4, 16, 0.25)], 1e-5) == pytest.approx(accountant.get_epsilon(1e-5), rel=0.01)


@pytest.mark.parametrize(("target", "expected"), [(1, 9.8), (3, 3.7), (8, 1.7)])
def test_hetgnns_training_needs_these_multipliers(target, expected):
    """300 epochs at batch 32 on 80% of 2,048 layouts. The expected values are a little loose."""

    def events(sigma):
        return [Event(sigma, 300 * 1638 // 32, 32 / 1638)]

    sigma = calibrate(events, target, 1e-5)
    assert 0.88 * expected < sigma < 1.03 * expected
    assert 0.99 * target < epsilon(events(sigma), 1e-5) <= target
