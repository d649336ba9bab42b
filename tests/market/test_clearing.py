import math

import numpy as np
import pytest

from fedvec.config.loading import load_config
from fedvec.market.clearing import clear_period
from fedvec.market.rules import crsa, vcg
from fedvec.world.settings import settings
from fedvec.world.trade import DEMAND, OFFER, PURCHASE, SALE


def clear(demand, bids, *keys, rule=vcg):
    """Each bid is (buyer, price, units, distance)."""
    offers = np.zeros(len(bids), OFFER)
    offers[["buyer", "price", "units", "distance_m"]] = bids
    demands = np.array([(units,) for units in demand], DEMAND)
    purchases, sales = np.zeros(len(demand), PURCHASE), np.zeros(len(bids), SALE)
    clear_period(settings(load_config("city", keys), 0), demands, offers, purchases, sales, rule)
    return purchases["reserve_units"].tolist(), sales


def test_six_bids_solved_by_brute_force():
    bids = [(1.5, 6, 100), (1.2, 2, 400), (1.1, 3, 450), (1.3, 5, 200), (1.4, 8, 80), (1.6, 2, 300)]
    reserve, sales = clear(
        [10], [(0, *bid) for bid in bids], "market.payload_bits=8e7", "market.reserve_price=1000"
    )
    assert reserve == [0]
    assert sales["units"].tolist() == [0, 2, 3, 5, 0, 0]
    assert sales["payment"] == pytest.approx([0, 3.080767, 3.411673, 6.611673, 0, 0], abs=1e-6)
    assert sales["rate_bps"][0] == pytest.approx(40e6 * math.log2(1 + 5e10 / 100**3))


def test_each_rsu_buys_from_its_own_sellers_and_then_from_the_reserve():
    bids = [(1, 1.0, 2, 100), (-1, 0.1, 9, 100), (2, 1.0, 2, 100), (0, 3.5, 4, 100)]
    reserve, sales = clear([4, 5, 0], bids, "market.delay_price=0")
    assert reserve == [4, 3, 0]
    assert sales["units"].tolist() == [2, 0, 0, 0]
    assert sales["payment"] == pytest.approx([2 * 3.0, 0, 0, 0])


def test_without_sellers_the_reserve_covers_all():
    assert clear([3, 0], [])[0] == [3, 0]


def test_another_rule_clears_each_rsus_own_bids():
    bids = [(1, 1.0, 2, 400), (0, 1.2, 3, 100), (1, 1.1, 2, 10), (-1, 0.1, 9, 100), (0, 3.5, 4, 100)]
    reserve, sales = clear([4, 2], bids, rule=crsa)
    assert reserve == [1, 0]
    assert sales["units"].tolist() == [2, 3, 0, 0, 0]
    assert sales["payment"] == pytest.approx([2, 3.6, 0, 0, 0])
