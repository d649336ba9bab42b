"""DC-RA, the delay-cost reverse auction, solved exactly and paid by VCG.

Choosing the winners is a covering knapsack. The paper's Algorithm 3 sorts the bids instead, which misses the
optimum, and its reward (eq. 33) grows with the bid, which pays sellers to overbid. Neither is used here.
Every function is a Numba kernel that other kernels can call.
"""

import numpy as np
from numba import njit

from fedvec.arrays import Bools, Floats, Ints


@njit(cache=True, error_model="numpy")
def transfer_s(
    distance_m: float | Floats, payload_bits: float, bandwidth_hz: float, alpha_h: float, gamma: float
) -> float | Floats:
    """The time to send the payload to a seller (eq. 30), for one distance or an array of them.

    `alpha_h` (α·h) is the signal-to-noise ratio at one metre and `gamma` (γ) the path-loss exponent.
    """
    return payload_bits * np.log(2.0) / (bandwidth_hz * np.log1p(alpha_h / distance_m**gamma))


@njit(cache=True)
def clear(
    price: Floats, units: Ints, overhead: Floats, demand: int, reserve_price: float
) -> tuple[Bools, Floats, int, float]:
    """One buyer's auction: (won [bids], payment [bids], units left to the reserve, cost).

    A bid offers all of its `units` or none, at `price` each. Using it also costs the buyer `overhead`, which
    is β1 times its transfer time. The reserve sells any number of units at `reserve_price`. The winners
    minimise the cost, Σ(price · units + overhead) + reserve_price · uncovered units. Each is paid its bid
    plus what the cost would rise by without it; a loser is paid nothing.

    In a tie the reserve beats a bid, and an earlier bid beats a later one. A bid of no units, or of infinite
    price or overhead, never wins. An infinite `reserve_price` gives the limit of a large one: a winner that
    demand cannot be met without is paid infinity, and when supply is short every bid wins, the shortfall is
    left to the reserve and the cost is infinite.

    Time and memory grow as bids · min(demand, supply).
    """
    if demand < 0 or not reserve_price >= 0:
        raise ValueError("demand and reserve_price must be at least 0")
    weight = _weights(price, units, overhead)
    supply = 0
    for bid in range(len(weight)):
        if weight[bid] < np.inf:
            supply += min(units[bid], demand)
    shortfall = max(demand - supply, 0)

    won, surplus, uncovered, cost = _cover(weight, units, demand - shortfall, reserve_price)
    payment = np.zeros(len(weight))
    for bid in range(len(weight)):
        if won[bid]:
            payment[bid] = np.float64(price[bid]) * units[bid] + surplus[bid]
    if shortfall:
        cost += reserve_price * shortfall
    return won, payment, uncovered + shortfall, cost


@njit(cache=True)
def clear_all(
    buyer: Ints, price: Floats, units: Ints, overhead: Floats, demand: Ints, reserve_price: float
) -> tuple[Bools, Floats, Ints]:
    """Every buyer's auction, as in `clear`: (won [bids], payment [bids], units left to the reserve [buyers]).

    `buyer` [bids] indexes `demand` [buyers], or is -1 for a bid that is in no auction. Choose it without
    looking at the price, or a seller can gain by bidding its way into another auction.
    """
    if not len(buyer) == len(price) == len(units) == len(overhead):
        raise ValueError("buyer, price, units and overhead must have one length")
    won = np.zeros(len(buyer), np.bool_)
    payment = np.zeros(len(buyer))
    reserve_units = np.zeros(len(demand), np.int64)
    order, start = _group(buyer, len(demand))
    for auction in range(len(demand)):
        if demand[auction] != 0:
            bids = order[start[auction] : start[auction + 1]]
            won[bids], payment[bids], reserve_units[auction], _ = clear(
                price[bids], units[bids], overhead[bids], demand[auction], reserve_price
            )
    return won, payment, reserve_units


@njit(cache=True)
def _weights(price: Floats, units: Ints, overhead: Floats) -> Floats:
    """What each bid adds to the cost if it wins; infinite if it offers nothing."""
    if not len(price) == len(units) == len(overhead):
        raise ValueError("price, units and overhead must have one length")
    weight = np.full(len(price), np.inf)
    for bid in range(len(price)):
        if units[bid] == 0:
            continue
        if not (units[bid] > 0 and price[bid] >= 0 and overhead[bid] >= 0):
            raise ValueError("a bid's price, units and overhead must be at least 0")
        weight[bid] = np.float64(price[bid]) * units[bid] + overhead[bid]
    return weight


@njit(cache=True)
def _cover(
    weight: Floats, units: Ints, demand: int, reserve_price: float
) -> tuple[Bools, Floats, int, float]:
    """The cheapest cover: (won, the rise in cost without each winner, units left to the reserve, cost).

    `before[i, d]` is the least cost of at least d units from the reserve and the bids before i. `after[d]` is
    the same from the bids after i. Without bid i, the optimum is the best split of demand between the two.
    """
    bids = len(weight)
    before = np.empty((bids + 1, demand + 1))
    before[0, 0] = 0.0
    for needed in range(1, demand + 1):
        before[0, needed] = reserve_price * needed
    for bid in range(bids):
        _admit(before[bid], weight[bid], units[bid], before[bid + 1])
    cost = before[bids, demand]

    won = np.zeros(bids, np.bool_)
    surplus = np.zeros(bids)
    after, spare = before[0].copy(), np.empty(demand + 1)
    uncovered = demand
    for bid in range(bids - 1, -1, -1):
        if before[bid + 1, uncovered] < before[bid, uncovered]:
            won[bid] = True
            uncovered = max(uncovered - units[bid], 0)
            surplus[bid] = max(_best_split(before[bid], after) - cost, 0.0)  # rounding can go below 0
        _admit(after, weight[bid], units[bid], spare)
        after, spare = spare, after
    return won, surplus, uncovered, cost


@njit(cache=True)
def _admit(least: Floats, weight: float, units: int, out: Floats) -> None:
    """Fill `out` with the least cost of each number of units once one more bid can be used."""
    alone = min(units, len(least))
    for needed in range(alone):
        out[needed] = min(least[needed], weight)
    # Slices keep the indices non-negative, which lets the loop vectorise.
    without, out = least[alone:], out[alone:]
    for rest in range(len(out)):
        out[rest] = min(without[rest], least[rest] + weight)


@njit(cache=True)
def _best_split(first: Floats, second: Floats) -> float:
    """The least of first[d] + second[demand - d]."""
    # Non-negative floats order as their bits do, and a minimum over integers vectorises.
    best = np.float64(np.inf).view(np.int64)
    for share in range(len(first)):
        rest = np.uint64(len(second) - 1 - share)
        best = min(best, np.float64(first[share] + second[rest]).view(np.int64))
    return np.int64(best).view(np.float64)


@njit(cache=True)
def _group(buyer: Ints, buyers: int) -> tuple[Ints, Ints]:
    """A counting sort: buyer b's bids are `order[start[b] : start[b + 1]]`, in their first order."""
    start = np.zeros(buyers + 1, np.int64)
    for auction in buyer:
        if not -1 <= auction < buyers:
            raise ValueError("a bid's buyer must be -1 or an index into demand")
        if auction >= 0:
            start[auction + 1] += 1
    start = np.cumsum(start)
    order = np.empty(start[-1], np.int64)
    free = start.copy()
    for bid, auction in enumerate(buyer):
        if auction >= 0:
            order[free[auction]] = bid
            free[auction] += 1
    return order, start
