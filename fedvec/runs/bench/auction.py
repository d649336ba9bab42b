"""DC-RA's winners and all their payments, against one SciPy MILP solve, which finds the winners only."""

from collections.abc import Iterator

import numpy as np
from scipy.optimize import Bounds, LinearConstraint, milp

from fedvec.arrays import Floats, Ints
from fedvec.errors import RunError
from fedvec.market.auction import clear, transfer_s
from fedvec.runs.bench.measure import Row, cpu_seconds

AUCTIONS = {35: 20, 1_000: 5}
"""How many auctions of each number of bids; the solver's time varies widely from one to the next."""
DEMAND_SHARE = 0.25
OUR_PASSES = 50
MILP_GAP = 1e-4
"""By default the solver stops within this share of the optimum."""

Auction = tuple[Floats, Ints, Floats, int]


def rows() -> Iterator[Row]:
    rng = np.random.default_rng(0)
    for bids, count in AUCTIONS.items():
        yield _row([_draw(rng, bids) for _ in range(count)])


def _draw(rng: np.random.Generator, bids: int) -> Auction:
    """Sellers and a channel from the ranges of the DC-RA paper's section 7.3."""
    units = rng.integers(2, 9, bids)
    overhead = 5.0 * np.asarray(transfer_s(rng.uniform(50, 500, bids), 8e7, 4e7, 5e10, 3.0))
    return rng.uniform(1, 1.8, bids), units, overhead, int(DEMAND_SHARE * units.sum())


def _row(auctions: list[Auction]) -> Row:
    for auction in auctions:
        ours, theirs = clear(*auction, np.inf)[3], _milp_cost(*auction)
        if not -1e-6 <= 1 - ours / theirs <= MILP_GAP:
            raise RunError(f"The auction's cost is {ours}, but the MILP's is {theirs}.")
    our_s = cpu_seconds(lambda: [clear(*auction, np.inf) for auction in auctions * OUR_PASSES]) / OUR_PASSES
    their_s = cpu_seconds(lambda: [_milp_cost(*auction) for auction in auctions], repeats=2)
    work = f"{len(auctions[0][0]):,} bids, demand {DEMAND_SHARE:.0%} of supply"
    count = len(auctions)
    return Row("auction", "milp", work, "auctions/CPU-s", count / our_s, count / their_s, floor=100.0)


def _milp_cost(price: Floats, units: Ints, overhead: Floats, demand: int) -> float:
    covers = LinearConstraint(units[None], lb=demand)
    return milp(price * units + overhead, constraints=covers, integrality=1, bounds=Bounds(0, 1)).fun
