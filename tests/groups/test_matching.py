import itertools
import math
from collections import Counter

import numpy as np
from hypothesis import given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st

from fedvec.config import Config
from fedvec.groups.matching import form_groups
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
