import numpy as np
import pytest

from fedvec.errors import InputError
from fedvec.market.rules import RULES, Bids, crsa, market_rule, paper, random, vcg

PRICE, UNITS = np.array([1.5, 1.2, 1.1, 1.3, 1.4, 1.6]), np.array([6, 2, 3, 5, 8, 2])
DISTANCE_M = np.array([100.0, 400, 450, 200, 80, 300])
OVERHEAD = 5 * 8e7 / (4e7 * np.log2(1 + 5e10 / DISTANCE_M**3))
EXAMPLE = Bids(PRICE, UNITS, DISTANCE_M, OVERHEAD, np.linspace(0, 0.9, 6), 10, np.inf, 1.0)


def names(won):
    return "".join(np.array(list("ABCDEF"))[won])


def test_algorithm_3_misses_the_optimum():
    weight = PRICE * UNITS + OVERHEAD
    (printed, paid), best = paper(EXAMPLE), vcg(EXAMPLE)[0]
    assert (names(printed), names(best)) == ("BCDF", "BCD")
    assert (weight[printed].sum(), weight[best].sum()) == pytest.approx((19.253241, 15.132052), abs=1e-6)
    assert paid == pytest.approx([0, 2.4 * 401 / 400, 3.3 * 451 / 450, 6.5 * 201 / 200, 0, 3.2 * 301 / 300])


def test_the_baselines_take_bids_in_their_order():
    assert (names(crsa(EXAMPLE)[0]), names(random(EXAMPLE)[0])) == ("BCD", "ABC")
    assert crsa(EXAMPLE)[1] == pytest.approx([0, 2.4, 3.3, 6.5, 0, 0])
    assert names(random(EXAMPLE._replace(reserve_price=1.25))[0]) == "BC"


def best_gain(rule, bids):
    """The most that any one bidder gains by a false price."""
    gains = []
    for bidder in range(6):
        profits = []
        for factor in 1, 0.5, 0.9, 1.05, 1.3, 2:
            won, paid = rule(bids._replace(price=bids.price * np.where(np.arange(6) == bidder, factor, 1)))
            profits.append(paid[bidder] - won[bidder] * bids.price[bidder] * bids.units[bidder])
        gains.append(max(profits) - profits[0])
    return max(gains)


def test_overbidding_pays_under_the_paper_and_never_under_vcg():
    assert best_gain(paper, EXAMPLE) >= 3.3 * 451 / 450  # C doubles its price and still wins
    rng = np.random.default_rng(0)
    for demand in rng.integers(1, 35, 100):
        bids = EXAMPLE._replace(price=rng.uniform(1, 1.8, 6), demand=int(demand), reserve_price=3.0)
        assert best_gain(vcg, bids) < 1e-9


@pytest.mark.parametrize("rule", RULES.values())
@pytest.mark.parametrize("demand", [0, 1, 17, 26])
def test_every_rule_meets_demand_and_pays_at_least_the_bid(rule, demand):
    won, paid = rule(EXAMPLE._replace(demand=demand))
    assert UNITS[won].sum() >= demand and won.any() == (demand > 0)
    assert (paid >= PRICE * UNITS * won).all() and not paid[~won].any()


def test_a_users_own_rule(tmp_path):
    path = tmp_path / "own.py"
    path.write_text(
        "def near(bids): return bids.distance_m < 150, bids.price\n"
        "def numbers(bids): return bids.price, bids.price\n"
        "def broken(bids): return bids.colour\n"
    )
    won, paid = market_rule(f"{path}:near")(EXAMPLE)
    assert (names(won), paid.tolist()) == ("AE", [1.5, 0, 0, 0, 1.4, 0])
    for name, cause in ("numbers", "True or False"), ("broken", "line 3: AttributeError"):
        with pytest.raises(InputError, match=cause):
            market_rule(f"{path}:{name}")(EXAMPLE)
    with pytest.raises(InputError, match="did you mean vcg"):
        market_rule("vgc")
