"""The comparisons of DC-RA's section 7.3. `python -m fedvec.runs.auction_study` prints the tables."""

import numpy as np
from scipy import stats

from fedvec.arrays import Floats
from fedvec.config.world import Auction
from fedvec.io.bids import BidTable
from fedvec.runs.auction import Settings, clear_bids

SEEDS = 200
POINTS = (*((15, demand) for demand in (10, 20, 30, 40)), *((bidders, 30) for bidders in (20, 25, 30, 35)))
"""Bidders and demand."""
BITS_A_UNIT = 8e6
"""The paper sends 30 MB with a demand of 30, and less in proportion."""
PARALLEL_M = 400.0
SCATTER = 0.15
"""Of a seller's price and units about what its nearness gives, as a share of their range. Our own."""
RESERVE_PRICE = 100.0
"""Far above every bid: it only gives a pivotal seller a finite payment."""


def draw_bids(seed: int, bidders: int, by_distance: bool) -> BidTable:
    """In the paper's ranges. With `by_distance`, nearer sellers ask and offer more, as they do there."""
    rng = np.random.default_rng([seed, bidders])
    nearness = rng.random(bidders)
    scattered = np.clip(nearness + rng.normal(0, SCATTER, (2, bidders)), 0, 1)
    price, units = scattered if by_distance else rng.random((2, bidders))
    names = [str(bidder) for bidder in range(bidders)]
    return BidTable(names, 1 + 0.8 * price, np.rint(2 + 6 * units).astype(np.int64), 500 - 450 * nearness)


def outcomes(rule: str, bidders: int, demand: int, by_distance: bool = True, seeds: int = SEEDS) -> Floats:
    """Cost, latency in seconds and money paid, for each seed. [3, seeds]

    As in the paper, near winners receive at the same time, and those beyond 400 m one after another.
    """
    market = Auction(rule=rule, payload_bits=BITS_A_UNIT * demand, reserve_price=RESERVE_PRICE)
    found = []
    for seed in range(seeds):
        table = draw_bids(seed, bidders, by_distance)
        result = clear_bids(table, demand, Settings(market=market, seed=seed))
        seconds = np.array(list(result["transfer_s"].values()))
        far = table.distance_m[list(map(int, result["winners"]))] > PARALLEL_M
        latency_s = seconds[~far].max(initial=0) + seconds[far].sum()
        found.append((result["cost"], latency_s, sum(result["payments"].values())))
    return np.transpose(found)


def saving(ours: Floats, theirs: Floats) -> tuple[float, float]:
    """The share by which our mean is below theirs, and the half-width of its paired 95% interval."""
    ratio = ours.mean() / theirs.mean()
    error = stats.sem(ours - ratio * theirs) / theirs.mean()
    return float(1 - ratio), float(stats.t.ppf(0.975, len(ours) - 1) * error)


def markdown(by_distance: bool) -> str:
    lines = [
        "| Bidders | Demand | `vcg`: cost below `random` | `vcg`: latency below `crsa` "
        "| `paper`: cost below `random` | `paper`: latency below `crsa` | `vcg`: paid below `random` |",
        "|---" * 7 + "|",
    ]
    for point in POINTS:
        vcg, paper, random, crsa = (
            outcomes(rule, *point, by_distance) for rule in ("vcg", "paper", "random", "crsa")
        )
        pairs = (
            (vcg[0], random[0]),
            (vcg[1], crsa[1]),
            (paper[0], random[0]),
            (paper[1], crsa[1]),
            (vcg[2], random[2]),
        )
        cells = ["{:.1%} ± {:.1%}".format(*saving(*pair)) for pair in pairs]
        lines.append(f"| {' | '.join([*map(str, point), *cells])} |")
    return "\n".join(lines)


if __name__ == "__main__":
    print(
        "Nearer sellers ask and offer more:",
        markdown(True),
        "Independent of distance:",
        markdown(False),
        sep="\n\n",
    )
