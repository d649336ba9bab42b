import math

import numpy as np
import pytest
import torch

from fedvec.config.loading import load_config
from fedvec.learning.trips import Trips
from fedvec.methods.group_baselines import FairPg, Sarsa
from fedvec.methods.hierarchical import Hierarchical, TrustGnn, estimated_values, later_conduct
from fedvec.methods.partners import view_of
from fedvec.world.actions import checked
from fedvec.world.observations import SUBTASKS, Partner, Past, features

UGVS = 6
CONFIG = load_config("groups", {"groups.view": UGVS, "groups.choices": UGVS})
METHODS = [Hierarchical, TrustGnn, Sarsa, FairPg]


def made(kind):
    with torch.random.fork_rng():
        torch.manual_seed(0)
        return kind(CONFIG)


def strangers(*leading):
    """Equal subtasks and equal UGVs that have had no job, and a view that writes to them."""
    obs = torch.zeros(*leading, features(CONFIG, "uav"))
    view = view_of(CONFIG, obs)
    view.goals[:] = torch.tensor([0.5, 0.3, 0.8, 1.0, 0.8])
    view.partners[..., Partner.GHZ], view.pasts[..., :4] = 1, torch.tensor([0.1, 0.5, 0, 1])
    return obs, view


def descend(method, trips, steps):
    optimizer = torch.optim.Adam(method.parameters(), 0.1)
    for _ in range(steps):
        batch = trips()
        optimizer.zero_grad()
        method.loss(batch).mean().backward()
        optimizer.step()
    return method.requires_grad_(False)


def test_the_estimated_value_is_the_hand_calculation():
    # 0.05 s to deal, 0.05 s on air and 0.3 s of work in 0.8 s; 7.5 of 10 mJ; half of the data in secret.
    reliable = ((1 - 0.501 / 2) + 0.5) / 2 / 0.8
    expected = (0.5 + 0.25 + reliable) / 3 / (1 + (1 - reliable) / 3)
    np.testing.assert_allclose(estimated_values(CONFIG, strangers(1)[1]), expected, rtol=1e-5)


def test_labels_come_from_later_steps_only():
    news = torch.from_numpy(np.random.default_rng(0).choice([-1, 0, 0, 1], (9, 20)))
    labelled, reliable = later_conduct(news)
    for step, ugv in np.ndindex(news.shape):
        later = news[step + 1 :, ugv].tolist()
        assert (labelled[step, ugv], reliable[step, ugv]) == (any(later), -1 not in later)


@pytest.mark.parametrize("kind", METHODS)
@pytest.mark.parametrize("in_range", [0, 2])
@pytest.mark.parametrize("explores", [False, True])
def test_only_ugvs_in_range_are_named(kind, in_range, explores):
    method, (obs, view) = made(kind).requires_grad_(False), strangers(20)
    view.partners[:, in_range:], view.pasts[:, in_range:] = 0, 0
    chosen = method.choose(obs, np.random.default_rng(0).random((20, method.draws)) if explores else None)
    assert chosen.shape == (20, method.width)
    for row in checked(CONFIG, "uav", method.actions(chosen, obs.numpy()), 20)[:, 2:]:
        named = np.flatnonzero(row) % UGVS if kind is Hierarchical else row[row >= 0]
        assert set(named) == set(range(in_range))


@pytest.mark.parametrize("kind", METHODS)
def test_an_absent_trip_has_no_gradient(kind):
    method, steps = made(kind), (1, 1, 4)
    obs, action = torch.zeros(*steps, features(CONFIG, "uav")), torch.zeros(*steps, method.width)
    method.loss(Trips(obs, action, torch.zeros(steps), torch.zeros(steps, dtype=bool))).sum().backward()
    assert all(weights.grad.eq(0).all() for weights in method.parameters())


@pytest.mark.parametrize("kind", [Hierarchical, TrustGnn])
def test_trust_learns_to_refuse_an_on_off_attacker_even_after_a_good_job(kind):
    steps = 1, 1, 8
    obs, view = strangers(*steps)
    view.pasts[..., :3, Past.NEWS :] = 1  # UGV 0 attacks, 1 and 2 are honest, and the rest strangers
    view.pasts[..., 0, Past.KEPT_SHARE] = 0.6
    for step in range(8):
        view.pasts[0, 0, step, 0, Past.NEWS :] = (-1) ** step * torch.tensor([1, 1, -1, 1, -1, 1, -1])
    trips = Trips(obs, None, None, torch.ones(steps, dtype=bool))
    assert made(kind).trust(obs[0, 0], None).all()
    trust = descend(made(kind), lambda: trips, 15).trust(obs[0, 0, :1], None)[0, 0]
    assert 0 == trust[0] < trust[3] < trust[1]


@pytest.mark.parametrize("kind", [Sarsa, FairPg])
def test_a_baseline_learns_to_leave_out_the_ugv_that_costs_utility(kind):
    method, rng, (obs, view) = made(kind), np.random.default_rng(0), strangers(64)
    view.partners[:, 0, Partner.GHZ] = 0.5

    def trips():
        with torch.no_grad():
            action = torch.from_numpy(method.choose(obs, rng.random((64, method.draws))))
        reward = 0.3 - 0.1 * (action[:, :SUBTASKS] == 0).any(1)
        return Trips(*(part[None, None] for part in (obs, action, reward, torch.ones(64, dtype=bool))))

    assert descend(method, trips, 10).choose(obs[:1], None)[0, -1] == 0


def test_fairpg_scores_a_ranking_by_plackett_luce():
    obs, _ = strangers(1, 1, 2)
    action = torch.tensor([[[[3, 1, 0, 2, 5, 4], [-1] * UGVS]]])
    trips = Trips(obs, action, torch.tensor([[[2.0, 0.0]]]), torch.ones(1, 1, 2, dtype=bool))
    first_return = 1 - CONFIG.learning.network.discount  # of the centred rewards 1 and -1
    assert made(FairPg).loss(trips).item() == pytest.approx(first_return * math.log(math.perm(6, 5)), 1e-5)
