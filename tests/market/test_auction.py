import itertools

import numpy as np
import pytest
from numba import njit
from scipy.optimize import Bounds, LinearConstraint, milp

from fedvec.market.auction import clear, clear_all, transfer_s


def draw(rng, most_bids=8):
    """An auction that often has ties, empty bids, short supply or no reserve."""
    bids = int(rng.integers(0, most_bids + 1))
    price, overhead = rng.uniform(0, 3, bids), rng.uniform(0, 2, bids)
    if rng.random() < 0.3:
        price, overhead = price.round(), overhead.round()
    reserve_price = rng.choice([0.0, 1.0, 2.5, 10.0, np.inf], p=[0.05, 0.15, 0.3, 0.2, 0.3])
    return price, rng.integers(0, 9, bids), overhead, int(rng.integers(0, 20)), reserve_price


def reserve_cost(uncovered, reserve_price):
    return np.where(uncovered > 0, reserve_price, 0.0) * uncovered


def every_outcome(price, units, overhead, demand, reserve_price):
    """Each subset of the bids [subsets, bids], and its cost."""
    subsets = np.array(list(itertools.product([False, True], repeat=len(price))), bool)
    uncovered = np.maximum(demand - subsets @ units, 0)
    return subsets, subsets @ (price * units + overhead) + reserve_cost(uncovered, reserve_price)


def test_worked_example():
    price = np.array([1.5, 1.2, 1.1, 1.3, 1.4, 1.6])
    units = np.array([6, 2, 3, 5, 8, 2])
    overhead = 5 * transfer_s(np.array([100.0, 400, 450, 200, 80, 300]), 8e7, 40e6, 5e10, 3.0)
    won, payment, reserve_units, cost = clear(price, units, overhead, 10, np.inf)
    assert won.tolist() == [False, True, True, True, False, False]
    assert payment == pytest.approx([0, 3.080767, 3.411673, 6.611673, 0, 0], abs=1e-6)
    assert (reserve_units, cost) == (0, pytest.approx(15.132052, abs=1e-6))


def test_transfer_time_follows_shannon():
    assert transfer_s(10.0, 8e6, 1e6, 15_000.0, 3.0) == pytest.approx(2.0)  # log2(1 + 15) bits per hertz
    assert transfer_s(0.0, 8e6, 1e6, 15_000.0, 3.0) == 0
    assert transfer_s(np.inf, 8e6, 1e6, 15_000.0, 3.0) == np.inf


def test_winners_and_payments_match_brute_force():
    rng = np.random.default_rng(0)
    for _ in range(1000):
        price, units, overhead, demand, reserve_price = auction = draw(rng)
        won, payment, reserve_units, cost = clear(*auction)
        subsets, costs = every_outcome(*auction)
        assert cost == pytest.approx(costs.min())
        assert reserve_units == max(demand - units[won].sum(), 0)
        assert cost == pytest.approx(
            (price * units + overhead)[won].sum() + reserve_cost(reserve_units, reserve_price)
        )
        assert not won[units == 0].any()
        assert not payment[~won].any()
        assert (payment[won] >= (price * units)[won]).all()
        for bid in np.flatnonzero(won & np.isfinite(cost)):
            without = costs[~subsets[:, bid]].min()
            assert payment[bid] == pytest.approx(without - cost + price[bid] * units[bid])


@pytest.mark.parametrize("reserve_price", [1.4, np.inf])
def test_a_large_auction_matches_a_milp_solver(reserve_price):
    rng = np.random.default_rng(1)
    price, units, overhead = rng.uniform(1, 2, 150), rng.integers(1, 11, 150), rng.uniform(0, 1, 150)

    def solve(allowed):
        costs = np.append(price * units + overhead, min(reserve_price, 1e4))
        covers = LinearConstraint(np.append(units, 1)[None], lb=300)
        bounds = Bounds(0, np.append(allowed, 300))
        return milp(costs, constraints=covers, integrality=1, bounds=bounds, options={"mip_rel_gap": 0}).fun

    won, payment, _, cost = clear(price, units, overhead, 300, reserve_price)
    assert cost == pytest.approx(solve(np.ones(150)))
    for bid in np.flatnonzero(won)[::8]:
        rise = solve(np.arange(150) != bid) - cost
        assert payment[bid] == pytest.approx(rise + price[bid] * units[bid], abs=1e-5)


def test_a_false_price_never_gains():
    rng = np.random.default_rng(2)
    for _ in range(300):
        price, units, overhead, demand, _ = draw(rng)
        for seller in range(len(price)):
            profits = []
            for claimed in [price[seller], *rng.uniform(0, 5, 6)]:
                claims = np.where(np.arange(len(price)) == seller, claimed, price)
                won, payment, _, _ = clear(claims, units, overhead, demand, 4.0)
                profits.append(payment[seller] - won[seller] * price[seller] * units[seller])
            assert max(profits) <= profits[0] + 1e-9


def test_ties_go_to_the_reserve_and_then_to_the_earlier_bid():
    bids = np.ones(4), np.full(4, 2), np.zeros(4)
    assert clear(*bids, 4, 2.0)[0].tolist() == [True, True, False, False]
    won, _, reserve_units, _ = clear(*bids, 4, 1.0)
    assert (won.any(), reserve_units) == (False, 4)


def test_only_a_reserve_bounds_the_pay_of_a_pivotal_seller():
    bids = np.ones(2), np.array([5, 1]), np.array([0.5, 0.0])
    assert clear(*bids, 5, np.inf)[1].tolist() == [np.inf, 0]
    assert clear(*bids, 5, 3.0)[1].tolist() == [1 + 4 * 3 - 0.5, 0]


def test_short_supply_is_all_bought_but_for_a_seller_out_of_reach():
    bids = np.ones(3), np.array([2, 3, 50]), np.array([0.0, 0.0, np.inf])
    won, payment, reserve_units, cost = clear(*bids, 9, np.inf)
    assert (won.tolist(), payment.tolist()) == ([True, True, False], [np.inf, np.inf, 0])
    assert (reserve_units, cost) == (4, np.inf)


def test_the_table_is_no_wider_than_supply():
    _, payment, reserve_units, cost = clear(np.ones(1), np.array([3]), np.zeros(1), 10**15, 2.0)
    assert (payment[0], reserve_units, cost) == (6, 10**15 - 3, 2 * 10**15 - 3)


@pytest.mark.parametrize(
    ("price", "units", "overhead", "demand", "reserve_price"),
    [
        ([-1.0], [1], [0.0], 1, 1.0),
        ([np.nan], [1], [0.0], 1, 1.0),
        ([1.0], [-1], [0.0], 1, 1.0),
        ([1.0], [1], [np.nan], 1, 1.0),
        ([1.0], [1], [0.0], -1, 1.0),
        ([1.0], [1], [0.0], 1, np.nan),
        ([1.0], [1, 2], [0.0], 1, 1.0),
    ],
)
def test_bad_input_is_refused(price, units, overhead, demand, reserve_price):
    with pytest.raises(ValueError, match="must"):
        clear(np.array(price), np.array(units), np.array(overhead), demand, reserve_price)


def test_clear_all_is_one_auction_per_buyer():
    rng = np.random.default_rng(3)
    buyer, demand = rng.integers(-1, 20, 150), np.append(rng.integers(0, 25, 19), [0, 7])
    price, units, overhead = rng.integers(1, 4, 150).astype(float), rng.integers(0, 6, 150), np.zeros(150)
    won, payment, reserve_units = clear_all(buyer, price, units, overhead, demand, 2.5)
    assert not won[buyer == -1].any()
    assert not payment[buyer == -1].any()
    for auction, needed in enumerate(demand):
        mine = buyer == auction
        alone = clear(price[mine], units[mine], overhead[mine], needed, 2.5)
        assert won[mine].tolist() == alone[0].tolist()
        assert payment[mine].tolist() == alone[1].tolist()
        assert reserve_units[auction] == alone[2]


@pytest.mark.parametrize("buyer", [-2, 1])
def test_an_unknown_buyer_is_refused(buyer):
    with pytest.raises(ValueError, match="buyer"):
        clear_all(np.array([buyer]), np.ones(1), np.array([1]), np.zeros(1), np.array([1]), 2.0)


def test_another_kernel_can_hold_an_auction():
    @njit
    def cost(price, units):
        overhead = np.full(len(price), transfer_s(10.0, 8e6, 1e6, 15_000.0, 3.0))
        return clear(price, units, overhead, 3, np.inf)[3]

    assert cost(np.array([2.0, 1.0]), np.array([3, 3])) == pytest.approx(5.0)
