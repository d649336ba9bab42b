"""One district's auctions for one period."""

import numpy as np

from fedvec.arrays import Record, Records
from fedvec.kernel import kernel
from fedvec.market.auction import clear_all, transfer_s


@kernel
def clear_period(s: Record, demands: Records, offers: Records, purchases: Records, sales: Records) -> None:
    """Fill in what each RSU takes from the reserve, and what each UGV sells and is paid."""
    market = s.market
    overhead = np.empty(len(offers))
    for row, offer in enumerate(offers):
        seconds = transfer_s(
            offer.distance_m, market.payload_bits, market.bandwidth_hz, market.alpha_h, market.gamma
        )
        overhead[row], sales[row].rate_bps = market.delay_price * seconds, market.payload_bits / seconds
    won, payments, reserve_units = clear_all(
        offers["buyer"], offers["price"], offers["units"], overhead, demands["units"], market.reserve_price
    )
    # Loops compile seconds faster than assignments to slices.
    for row, sale in enumerate(sales):
        sale.units, sale.payment = offers[row].units * won[row], payments[row]
    for row, purchase in enumerate(purchases):
        purchase.reserve_units = reserve_units[row]
