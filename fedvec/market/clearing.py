"""One district's auctions for one period."""

import numpy as np

from fedvec.arrays import Floats, Record, Records
from fedvec.kernel import kernel
from fedvec.market.auction import clear_all, transfer_s
from fedvec.market.rules import Bids, Rule, vcg
from fedvec.world.draws import Purpose, uniforms


def clear_period(
    s: Record,
    demands: Records,
    offers: Records,
    purchases: Records,
    sales: Records,
    rule: Rule = vcg,
    slot: int = 0,
) -> None:
    """Fill in what each RSU takes from the reserve, and what each seller sells and is paid."""
    if rule is vcg:
        return _clear_exactly(s, demands, offers, purchases, sales)
    overhead, market = _overheads(s, offers, sales), s["market"]
    luck = uniforms(s["seed"], Purpose.AUCTION, np.arange(len(offers)), slot, 1)[:, 0]
    order = offers["buyer"].argsort(kind="stable")
    starts = offers["buyer"][order].searchsorted(np.arange(len(demands) + 1))
    for buyer in np.flatnonzero(demands["units"]):
        rows, demand = order[starts[buyer] : starts[buyer + 1]], int(demands["units"][buyer])
        asks = offers["price"][rows], offers["units"][rows], offers["distance_m"][rows]
        bids = Bids(*asks, overhead[rows], luck[rows], demand, market["reserve_price"], market["nearness_m"])
        won, sales["payment"][rows] = rule(bids)
        sales["units"][rows] = bids.units * won
        purchases["reserve_units"][buyer] = max(demand - bids.units[won].sum(), 0)
    return None


@kernel
def _overheads(s: Record, offers: Records, sales: Records) -> Floats:
    """Also notes the rate to each seller."""
    market, overhead = s.market, np.empty(len(offers))
    for row, offer in enumerate(offers):
        seconds = transfer_s(
            offer.distance_m, market.payload_bits, market.bandwidth_hz, market.alpha_h, market.gamma
        )
        overhead[row], sales[row].rate_bps = market.delay_price * seconds, market.payload_bits / seconds
    return overhead


@kernel
def _clear_exactly(s: Record, demands: Records, offers: Records, purchases: Records, sales: Records) -> None:
    overhead = _overheads(s, offers, sales)
    won, payments, reserve_units = clear_all(
        offers["buyer"], offers["price"], offers["units"], overhead, demands["units"], s.market.reserve_price
    )
    # Loops compile seconds faster than assignments to slices.
    for row, sale in enumerate(sales):
        sale.units, sale.payment = offers[row].units * won[row], payments[row]
    for row, purchase in enumerate(purchases):
        purchase.reserve_units = reserve_units[row]
