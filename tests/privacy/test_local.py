import math

import numpy as np
import pytest
from scipy import stats

from fedvec.privacy import da_ldp
from fedvec.privacy.local import MECHANISMS, laplace, perturb_points, randomised_response, sigma_min
from fedvec.privacy.noise import NoiseSource, new_key

NOISE = NoiseSource(new_key(0), "test")
EVEN = (np.arange(100_000) + 0.5) / 100_000


@pytest.mark.parametrize(("epsilon", "sigma"), [(1, 37.306316), (5, 8.918683), (10, 4.998886)])
def test_sigma_is_the_analytic_one(epsilon, sigma):
    assert sigma_min(epsilon, 1e-5, 10.0) == pytest.approx(sigma, abs=1e-6)


def test_laplace_is_scipys():
    told = laplace(np.full(len(EVEN), 2.0), 3.0, 0.5, EVEN)
    assert np.array_equal(told, np.rint(stats.laplace(2, 6).ppf(EVEN) * 1024) / 1024)
    assert (laplace(EVEN, 3.0, math.inf, EVEN) == EVEN).all()


@pytest.mark.parametrize("epsilon", [0.1, 2.0, 800.0, math.inf])
@pytest.mark.parametrize(("options", "choice"), [(1, 0), (2, 1), (5, 3)])
def test_randomised_response_keeps_a_choice_e_to_the_epsilon_times_as_often(epsilon, options, choice):
    told = randomised_response(np.full(len(EVEN), choice), options, epsilon, EVEN)
    odds = np.where(np.arange(options) == choice, 1, math.exp(-epsilon))
    assert np.bincount(told, minlength=options) / len(EVEN) == pytest.approx(odds / odds.sum(), abs=2e-5)


def test_each_row_may_have_its_own_options():
    options = np.arange(len(EVEN)) % 4 + 1
    told = randomised_response(np.zeros(len(EVEN), np.int16), options, 0.1, EVEN)
    assert [told[options == count].max() for count in (1, 2, 3, 4)] == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("mechanism", "law"), [("gaussian", stats.norm(0, 37.306316)), ("laplace", stats.laplace(0, 10 * 3**0.5))]
)
def test_plain_noise_has_its_law(mechanism, law):
    moves = perturb_points(np.full((20_000, 3), 7.0), mechanism, 1, 1e-5, 10, NOISE, 0) - 7
    assert stats.kstest(moves.ravel(), law.cdf).pvalue > 0.01


@pytest.mark.parametrize("mechanism", MECHANISMS)
@pytest.mark.parametrize("count", [0, 1, 2, 4, 5, 23, 450])
def test_every_point_moves_and_each_tick_anew(mechanism, count):
    points = np.random.default_rng(count).uniform(0, 1000, (count, 2))
    first, again, later = (perturb_points(points, mechanism, 4, 1e-5, 10, NOISE, tick) for tick in (0, 0, 1))
    assert first.shape == points.shape
    assert (first == again).all()
    assert (first != later).any(1).all()
    assert (first != points).any(1).all()


def test_the_last_digits_do_not_depend_on_the_input():
    told = perturb_points(np.full((100, 2), math.pi), "da-ldp", 1, 1e-5, 10, NOISE, 0)
    assert (told * 128 % 1 == 0).all()


@pytest.mark.parametrize(
    ("mechanism", "epsilon", "radius_m"), [("rr", 1, 1), ("laplace", 0, 1), ("da-ldp", 1, 0)]
)
def test_bad_settings_are_refused(mechanism, epsilon, radius_m):
    with pytest.raises(ValueError, match="must be"):
        perturb_points(np.zeros((1, 2)), mechanism, epsilon, 1e-5, radius_m, NOISE, 0)


def test_the_kernel_of_three_points_on_a_line():
    assert da_ldp.kernel(np.array([[[0.0], [1.0], [3.0]]])) == pytest.approx([1.021746], abs=1e-6)


def test_the_kernel_follows_equations_23_and_24():
    group = np.random.default_rng(0).normal(size=(8, 3))
    mean_distances = np.linalg.norm(group[:, None] - group, axis=2).sum(1) / 7
    expected = stats.gmean(7 / mean_distances) / (7 / mean_distances.mean())
    assert da_ldp.kernel(group[None]) == pytest.approx([expected])


def test_neighbourhoods_cover_all_points_and_are_small():
    points = np.random.default_rng(0).random((2005, 2))
    groups = da_ldp.neighbourhoods(points, 21)
    assert set(groups.ravel()) == set(range(2005))
    assert np.median(np.ptp(points[groups], axis=1)) < 0.15


def test_da_ldp_reads_only_the_noised_points():
    """Two inputs whose first noise gives the same points get the same output."""
    rng = np.random.default_rng(0)
    points, shift, normals = (
        rng.normal(size=(300, 2)),
        rng.normal(size=(300, 2)),
        rng.normal(size=(2, 300, 2)),
    )
    other = da_ldp.perturbed(points + 2 * shift, 2.0, np.stack([normals[0] - shift, normals[1]]))
    assert da_ldp.perturbed(points, 2.0, normals) == pytest.approx(other, abs=1e-4)


def test_irregular_clouds_get_more_noise_and_none_gets_less():
    rng = np.random.default_rng(0)
    even = rng.uniform(0, 1e4, (20_000, 2))
    clumps = rng.uniform(0, 1e4, (1000, 1, 2)) + rng.normal(size=(1000, 20, 2))
    spreads = [
        (perturb_points(points, "da-ldp", 1, 1e-5, 0.1, NOISE, 0) - points).std() / 0.37306316
        for points in (even, clumps.reshape(-1, 2))
    ]
    assert 1 < spreads[0] < spreads[1] < da_ldp.MAX_WIDENING
