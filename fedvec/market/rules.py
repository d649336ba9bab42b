"""Ways to clear one auction. Each maps `Bids` to the winners and their payments."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fedvec.arrays import Bools, Floats, Ints
from fedvec.config import plugins
from fedvec.config.loading import nearest
from fedvec.errors import InputError
from fedvec.market.auction import clear


class Bids(NamedTuple):
    """One buyer's bids, and its terms."""

    price: Floats
    units: Ints
    distance_m: Floats
    overhead: Floats
    """What the transfer to each seller costs the buyer."""
    luck: Floats
    """A uniform draw for each bid."""
    demand: int
    reserve_price: float
    nearness_m: float


Rule = Callable[[Bids], tuple[Bools, Floats]]
"""Gives whether each bid wins, and its payment. The reserve sells what the winners leave of the demand."""


def vcg(bids: Bids) -> tuple[Bools, Floats]:
    return clear(bids.price, bids.units, bids.overhead, bids.demand, bids.reserve_price)[:2]


def paper(bids: Bids) -> tuple[Bools, Floats]:
    """DC-RA as printed: Algorithm 3 and eq. 33. It misses the optimum, and overbidding pays."""
    won, asked = _in_order(bids, bids.price * bids.units + bids.overhead)
    return won, asked * (1 + bids.nearness_m / bids.distance_m)


def random(bids: Bids) -> tuple[Bools, Floats]:
    return _in_order(bids, bids.luck)


def crsa(bids: Bids) -> tuple[Bools, Floats]:
    """The lowest unit prices, however far away."""
    return _in_order(bids, bids.price)


def _in_order(bids: Bids, rank: Floats) -> tuple[Bools, Floats]:
    """Take bids, of those not above the reserve price, until demand is met. Each is paid what it asked."""
    order, won = rank.argsort(kind="stable"), np.zeros(len(rank), bool)
    units = (bids.units * (bids.price <= bids.reserve_price))[order]
    won[order] = (units > 0) & (units.cumsum() - units < bids.demand)
    return won, bids.price * bids.units * won


RULES: dict[str, Rule] = {"vcg": vcg, "paper": paper, "random": random, "crsa": crsa}


def market_rule(name: str) -> Rule:
    if name in RULES:
        return RULES[name]
    if not plugins.is_plugin(name):
        raise InputError(
            f"market.rule={name} is no rule; did you mean {nearest(name, list(RULES))}? "
            f"The choices are {', '.join(RULES)} and FILE.py:NAME."
        )
    own = plugins.load("market.rule", name)

    def checked(bids: Bids) -> tuple[Bools, Floats]:
        try:
            won, payments = own(bids)
            won, payments = np.asarray(won), np.asarray(payments, float)
        except Exception as error:
            raise InputError(
                f"market.rule={name} must give (won, payments): {plugins.blame(error)}"
            ) from None
        if (
            won.dtype != bool
            or not won.shape == payments.shape == bids.price.shape
            or not np.isfinite(payments).all()
        ):
            raise InputError(
                f"market.rule={name} must give True or False, and a finite payment, for each bid"
            )
        return won, payments * won

    return checked
