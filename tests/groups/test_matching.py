import itertools
import math
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st

from fedvec.config import Config
from fedvec.groups.matching import form_groups
from fedvec.groups.tiers import cluster, match_sets
from fedvec.world.graph_tasks import GRAPHS, GROUP, REQUEST
from fedvec.world.settings import settings
from fedvec.world.trade import OFFER

S = settings(Config(), 0)
RANGE_M, SPEED_MPS, THRESHOLD = 500, 5, 0.9


def draw(seed, uavs, ugvs):
    rng = np.random.default_rng(seed)
    requests, offers = np.zeros(uavs, REQUEST), np.zeros(ugvs, OFFER)
    offers["x"], offers["y"] = rng.uniform(0, 650, (2, ugvs))
    offers["group_vms"] = rng.integers(0, 6, ugvs)
    requests["wanted"] = rng.random(uavs) < 0.9
    requests["bits"] = rng.uniform(2e5, 1e6, (uavs, 5))
    requests["rate_bps"][:, :4] = 10 ** rng.uniform(5, 7.5, (uavs, 4))
    requests["count"], requests["choices"][:, :4] = 4, rng.integers(-1, ugvs, (uavs, 4))
    requests["liking"][..., :4] = (requests["choices"][:, None, :4] >= 0) / np.arange(1, 5)
    for exchange_s in requests["exchange_s"]:
        for one, other in rng.choice(GRAPHS):
            exchange_s[one, other] = exchange_s[other, one] = rng.uniform(0.1, 0.3) * (one != other)
    return requests, offers


def feasible(request, offers, free, places):
    ugvs = [request["choices"][place] for place in places]
    if -1 in ugvs or any(count > free[ugv] for ugv, count in Counter(ugvs).items()):
        return False
    sent_s = request["bits"] / request["rate_bps"][list(places)]
    for one, other in np.argwhere(request["exchange_s"]):
        if ugvs[one] != ugvs[other]:
            apart_m = math.dist(*offers[["x", "y"]][[ugvs[one], ugvs[other]]].tolist())
            mean_contact_s = (RANGE_M - apart_m) / (2 * SPEED_MPS)
            needed_s = abs(sent_s[one] - sent_s[other]) + request["exchange_s"][one, other]
            if needed_s > -math.log(THRESHOLD) * mean_contact_s:
                return False
    return True


def formed(requests, offers, turn):
    groups = np.zeros(len(requests), GROUP)
    form_groups(S, requests, offers, turn * S["market"]["period_slots"], groups)
    return groups["places"]


@hypothesis_settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(st.integers(0, 2**32), st.integers(0, 4), st.integers(0, 6), st.integers(0, 9))
def test_each_uav_in_turn_gets_its_favourite_feasible_group(seed, uavs, ugvs, turn):
    requests, offers = draw(seed, uavs, ugvs)
    places, free = formed(requests, offers, turn), offers["group_vms"].copy()
    for row in np.roll(np.arange(uavs), -turn):
        request = requests[row]
        every = itertools.product(range(4), repeat=5) if request["wanted"] else ()
        best = next((group for group in every if feasible(request, offers, free, group)), None)
        assert tuple(places[row]) == (best or (-1,) * 5)
        for place in best or ():
            free[request["choices"][place]] -= 1


def test_uavs_take_turns_at_a_ugv_that_holds_one_group():
    requests, offers = draw(0, 3, 1)
    requests["liking"] = 1
    requests["wanted"], requests["choices"], offers["group_vms"] = 1, 0, 9
    assert [np.flatnonzero(formed(requests, offers, turn)[:, 0] == 0).tolist() for turn in range(4)] == [
        [0],
        [1],
        [2],
        [0],
    ]


def with_trust(seed, uavs, ugvs):
    """Requests for the two-level matching, which refuse a fifth of the pairs."""
    (requests, offers), rng = draw(seed, uavs, ugvs), np.random.default_rng(seed + 1)
    trust = rng.uniform(0.05, 1, (uavs, 5, 4)) * (rng.random((uavs, 5, 4)) > 0.2)
    requests["liking"][..., :4] = trust * (requests["choices"][:, None, :4] >= 0)
    requests["claim"], offers["hz"] = rng.uniform(1, 3, uavs), rng.uniform(2e9, 4e9, ugvs)
    requests["cycles"], requests["time_goal_s"] = requests["bits"] * 600, rng.uniform(0.2, 0.9, (uavs, 5))
    requests["reliability_goal"] = rng.choice([0.2, 0.5, 0.8], (uavs, 5))
    return requests, offers


def open_groups(request, offers, free):
    liked = [np.flatnonzero(liking).tolist() for liking in request["liking"]]
    return (group for group in itertools.product(*liked) if feasible(request, offers, free, group))


@hypothesis_settings(max_examples=100, deadline=None, derandomize=True, database=None)
@given(st.integers(0, 2**32), st.integers(0, 4), st.integers(0, 6))
def test_by_claim_each_uav_gets_a_feasible_group_of_trusted_ugvs_if_one_is_left(seed, uavs, ugvs):
    requests, offers = with_trust(seed, uavs, ugvs)
    places, free = formed(requests, offers, 0), offers["group_vms"].copy()
    for row in (-requests["claim"]).argsort():
        request, group = requests[row], places[row]
        if group[0] < 0:
            assert not request["wanted"] or next(open_groups(request, offers, free), None) is None
        else:
            assert request["wanted"] and feasible(request, offers, free, group)
            assert request["liking"][range(5), group].all()
            np.subtract.at(free, request["choices"][group], 1)


def test_the_matching_is_near_the_best_of_all_pairs_of_groups():
    """The worth of a matching is the sum of claim × trust."""
    found = best = 0
    for seed in range(25):
        requests, offers = with_trust(seed, 2, 4)
        requests["wanted"], vms = 1, offers["group_vms"]
        worth, taken = [], []
        for request, group in zip(requests, formed(requests, offers, 0), strict=True):
            every = np.array(list(open_groups(request, offers, vms)), int).reshape(-1, 5)
            worth.append(np.append(request["claim"] * request["liking"][range(5), every].sum(axis=1), 0))
            taken.append(np.vstack([np.eye(4)[request["choices"][every]].sum(axis=1), np.zeros(4)]))
            found += request["claim"] * request["liking"][range(5), group].sum() * (group[0] >= 0)
        best += (np.add.outer(*worth) * (taken[0][:, None] + taken[1] <= vms).all(axis=2)).max()
    print(f"{1 - found / best:.1%} below the optimum")
    assert 0.9 * best < found <= best * (1 + 1e-6)


def test_sets_of_subtasks_get_the_sets_of_ugvs_that_they_gain_most_from():
    worth = np.array([[0.9, 0.8], [0.9, 0.1]])
    assert match_sets(worth, np.array([4, 3]), np.array([5.0, 9])) == pytest.approx(
        np.array([[2, 2], [3, 0]])
    )


def test_three_heaps_of_points_make_three_sets():
    heaps = np.repeat([0, 1, 2], [30, 20, 25])
    points = heaps[:, None] * [10, 1e9] + np.random.default_rng(0).normal(size=(75, 2))
    assert cluster(points).tolist() == heaps.tolist()
