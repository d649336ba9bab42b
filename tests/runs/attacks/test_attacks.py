import math

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from fedvec.config.loading import load_config
from fedvec.runs.attacks import attacks, reconstruction, table, tracking
from fedvec.runs.attacks.inversion import regressed
from fedvec.runs.attacks.membership import rates

EPSILONS = (math.inf, 4.0)


@pytest.fixture(scope="module")
def found():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("fedvec.runs.attacks.SCANS", 2)
        findings = attacks(load_config("city", ["privacy.noise_seed=0"]), EPSILONS, rounds=5)
    assert len(table(findings, EPSILONS).rows) == len(findings)
    return {(finding.attack, finding.measure): (finding.prior, *finding.results) for finding in findings}


@pytest.mark.parametrize("attacker", ["informed", "uninformed"])
def test_membership_inference_obeys_the_default_guarantee(found, attacker):
    true, false = (found[f"membership, {attacker}", f"{side} positives, %"][2] for side in ("true", "false"))
    assert true / 100 <= math.exp(4) * max(false, 1) / 100 + 1e-5  # 1% is the rate aimed at
    assert true < 20


def test_membership_inference_works_without_noise(found):
    assert found["membership, informed", "true positives, %"][1] > 95
    assert found["membership, informed", "false positives, %"][1] < 4


def test_an_update_tells_the_distance_to_the_rsu_only_without_noise(found):
    prior, bare, protected = found["inversion", "error in distance to RSU, m"]
    assert bare < 0.95 * prior < protected


def test_noise_on_points_hinders_each_attack_but_leaves_it_above_the_prior(found):
    for (attack, _), (prior, bare, protected) in found.items():
        if attack.startswith("tracking"):
            assert prior < protected < bare
        elif attack.startswith(("smoothing", "KNN")):
            assert bare < protected < prior


def test_the_threshold_comes_from_the_first_half():
    member = np.arange(400) % 2 == 1
    scores = np.where(np.arange(400) < 200, member, 5.0)
    assert rates(scores, member) == (1.0, 1.0)


def test_the_regression_learns_a_curve_and_not_noise():
    rng = np.random.default_rng(0)
    inputs = rng.uniform(-1, 1, (1500, 1))
    guess = regressed(inputs, np.hstack([inputs**2, rng.normal(size=(1500, 1))]), np.array([[-0.8], [0.0]]))
    assert guess == pytest.approx(np.array([[0.64, 0], [0, 0]]), abs=0.2)


def test_vehicles_that_swap_places_in_the_silence_are_followed():
    east = np.column_stack([np.arange(30.0), np.zeros(30)])
    tracks = np.stack([east, east[::-1]])
    assert tracking.linked(tracks[:, :5], tracks[::-1, 25:], 20).tolist() == [1, 0]


def test_vehicles_that_look_alike_are_followed_as_often_as_a_guess_would():
    rsu = np.tile(np.arange(40)[:, None] % 10, 5000)
    assert tracking.guessed_share(rsu, 5) == 0.25
    assert tracking.followed_share(np.zeros((40, 5000, 2)), rsu, 5) == pytest.approx(0.25, abs=0.03)


def test_smoothing_nine_samples_leaves_a_third_of_the_noise():
    noise = np.random.default_rng(0).normal(size=(20, 1000, 2))
    error_m = reconstruction.track_error_m(noise, np.zeros_like(noise))
    assert error_m == pytest.approx(math.sqrt(math.pi / 2) / 3, rel=0.03)


def test_flattening_takes_most_noise_off_a_plane():
    rng = np.random.default_rng(0)
    points = np.column_stack([rng.uniform(0, 20, (2000, 2)), rng.normal(0, 0.1, 2000)])
    assert reconstruction.flattened(points)[:, 2].std() < 0.025


def test_chamfer_distance_is_brute_forces():
    one, other = np.split(np.random.default_rng(0).normal(size=(70, 3)), [30])
    apart = cdist(one, other)
    assert reconstruction.chamfer_m(one, other) == pytest.approx(
        (apart.min(0).mean() + apart.min(1).mean()) / 2
    )
