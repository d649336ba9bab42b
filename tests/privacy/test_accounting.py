import itertools
import math

import dp_accounting
import pytest
from opacus.accountants import PRVAccountant

from fedvec.config import Privacy
from fedvec.privacy.accounting import delta_for, epsilon, noise_multiplier


@pytest.mark.parametrize(("target", "sigma"), [(1, 37.306316), (5, 8.918683), (10, 4.998886)])
def test_known_noise_for_a_sensitivity_of_ten(target, sigma):
    assert 10 * noise_multiplier(target, 1e-5, 1) == pytest.approx(sigma, abs=1e-6)


def test_calibration_is_tight_and_never_above_the_target():
    for target, delta, steps in itertools.product(
        [0.01, 0.3, 1, 4, 50, 2000], [1e-3, 1e-5, 1e-12], [1, 7, 10_000]
    ):
        spent = epsilon([(noise_multiplier(target, delta, steps), steps)], delta)
        assert target * (1 - 1e-6) < spent <= target


@pytest.mark.parametrize("events", [[(1.1, 1)], [(4.0, 4)], [(3.0, 2), (9.0, 30)]])
@pytest.mark.parametrize("delta", [1e-5, 1e-9])
def test_epsilon_matches_googles_privacy_loss_distributions(events, delta):
    accountant = dp_accounting.pld.PLDAccountant(value_discretization_interval=1e-3)
    for sigma, steps in events:
        accountant.compose(dp_accounting.GaussianDpEvent(sigma), steps)
    assert epsilon(events, delta) == pytest.approx(accountant.get_epsilon(delta), abs=1e-3)


@pytest.mark.filterwarnings("ignore")  # Opacus takes the logarithm of 1 - sample_rate
def test_epsilon_matches_opacus():
    accountant = PRVAccountant()
    for _ in range(4):
        accountant.step(noise_multiplier=2.5, sample_rate=1.0)
    upper_bound = accountant.get_epsilon(1e-5, eps_error=0.01)
    assert upper_bound - 0.021 < epsilon([(2.5, 4)], 1e-5) <= upper_bound


def test_the_ends_of_the_scale():
    assert epsilon([], 1e-5) == epsilon([(0.0, 0)], 1e-5) == epsilon([(1e9, 1)], 1e-5) == 0
    assert epsilon([(0.0, 1)], 1e-5) == math.inf
    assert noise_multiplier(math.inf, 1e-5, 3) == 0


def test_delta_shrinks_with_many_units():
    assert delta_for(Privacy(), 100) == 1e-5
    assert delta_for(Privacy(), 10**6) == pytest.approx(1e-7)


@pytest.mark.parametrize("arguments", [(0, 1e-5, 1), (math.nan, 1e-5, 1), (1, 0, 1), (1, 1, 1), (1, 1e-5, 0)])
def test_an_impossible_target_is_refused(arguments):
    with pytest.raises(ValueError):
        noise_multiplier(*arguments)


@pytest.mark.parametrize("event", [(-1.0, 1), (math.nan, 1), (1.0, -1)])
def test_an_impossible_event_is_refused(event):
    with pytest.raises(ValueError):
        epsilon([event], 1e-5)
