"""Clears one auction over a user's own bids."""

from pathlib import Path
from typing import Any

import numpy as np

from fedvec.config.loading import Overrides, with_overrides
from fedvec.config.values import Section, Seed
from fedvec.config.world import Auction
from fedvec.errors import InputError
from fedvec.io.bids import BidTable, read_bids
from fedvec.market.auction import transfer_s
from fedvec.market.rules import Bids, market_rule
from fedvec.runs.tables import Table

MAX_DEMAND = 10**9
MAX_CELLS = 50_000_000
"""Of the exact rule's table, at 8 bytes each."""


class Settings(Section):
    market: Auction = Auction()
    seed: Seed = 0
    """Of the `random` rule."""


def clear_file(path: Path, demand: int, overrides: Overrides = ()) -> dict[str, Any]:
    settings = with_overrides(Settings(), overrides)
    if not 0 <= demand <= MAX_DEMAND:
        raise InputError(f"--demand {demand}: it must be from 0 to the limit of {MAX_DEMAND:,}")
    table = read_bids(path)
    try:
        return clear_bids(table, demand, settings)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def clear_bids(table: BidTable, demand: int, settings: Settings) -> dict[str, Any]:
    """The winners in the table's order, their payments, and the buyer's cost at the prices bid."""
    market, ids = settings.market, np.array(table.ids, object)
    rule = market_rule(market.rule)
    _check_size(table, demand, market)
    seconds = np.asarray(
        transfer_s(table.distance_m, market.payload_bits, market.bandwidth_hz, market.alpha_h, market.gamma)
    )
    if (lost := ~(seconds < 1e100)).any():
        raise InputError(f"no signal reaches {ids[lost][0]!r}; check market.gamma and market.alpha_h")
    overhead, luck = market.delay_price * seconds, np.random.default_rng(settings.seed).random(len(ids))
    reserve_price = market.reserve_price or np.inf
    won, payments = rule(Bids(*table[1:], overhead, luck, demand, reserve_price, market.nearness_m))

    reserve_units = max(demand - int(table.units[won].sum()), 0)
    if reserve_units and not market.reserve_price:
        raise InputError(
            f"the winners leave {reserve_units:,} units unmet; set market.reserve_price to buy them"
        )
    if (pivotal := ~np.isfinite(payments)).any():
        raise InputError(
            f"demand cannot be met without {ids[pivotal][0]!r}, so its payment has no bound; "
            "set market.reserve_price, what a unit costs from the cloud"
        )
    reserve_cost = reserve_units * (market.reserve_price or 0.0)
    return {
        "rule": market.rule,
        "demand": demand,
        "winners": ids[won].tolist(),
        "cost": float((table.price * table.units + overhead)[won].sum() + reserve_cost),
        "payments": dict(zip(ids[won], payments[won].tolist(), strict=True)),
        "units": dict(zip(ids[won], table.units[won].tolist(), strict=True)),
        "transfer_s": dict(zip(ids[won], seconds[won].tolist(), strict=True)),
        "reserve_units": reserve_units,
        "reserve_cost": reserve_cost,
    }


def _check_size(table: BidTable, demand: int, market: Auction) -> None:
    supply = int(table.units.sum())
    if supply < demand and not market.reserve_price:
        raise InputError(
            f"the bids supply {supply:,} units, too few for a demand of {demand:,}; "
            "lower --demand, or set market.reserve_price to buy the rest from the cloud"
        )
    if market.rule == "vcg" and (len(table.ids) + 3) * min(demand, supply) > MAX_CELLS:
        raise InputError(
            f"{len(table.ids):,} bids times a demand of {min(demand, supply):,} is past the limit of "
            f"{MAX_CELLS:,}; count in larger units"
        )


def auction_table(result: dict[str, Any]) -> Table:
    rows = [
        [name, f"{result['units'][name]:,}", f"{result['transfer_s'][name]:.3f} s", f"{paid:,.6f}"]
        for name, paid in result["payments"].items()
    ]
    if result["reserve_units"]:
        rows.append(["(reserve)", f"{result['reserve_units']:,}", "", f"{result['reserve_cost']:,.6f}"])
    paid = sum(result["payments"].values()) + result["reserve_cost"]
    notes = [f"Cost, at the prices bid and with transfer time: {result['cost']:,.6f}. Paid: {paid:,.6f}."]
    title = f"Winners of {result['demand']:,} units under {result['rule']}"
    return Table(title, ["id", "units", "transfer", "payment"], rows, notes)
