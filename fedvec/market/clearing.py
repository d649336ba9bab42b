"""One district's auctions for one period."""

from fedvec.arrays import Record, Records
from fedvec.kernel import kernel
from fedvec.market.auction import clear_all, transfer_s


@kernel
def clear_period(s: Record, demands: Records, offers: Records, purchases: Records, sales: Records) -> None:
    """Fill in what each RSU takes from the reserve, and what each UGV sells and is paid."""
    market = s.market
    seconds = transfer_s(
        offers.distance_m, market.payload_bits, market.bandwidth_hz, market.alpha_h, market.gamma
    )
    won, sales.payment[:], purchases.reserve_units[:] = clear_all(
        offers.buyer,
        offers.price,
        offers.units,
        market.delay_price * seconds,
        demands.units,
        market.reserve_price,
    )
    sales.units[:] = offers.units * won
    sales.rate_bps[:] = market.payload_bits / seconds
