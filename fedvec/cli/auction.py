"""`fedvec auction`."""

from pathlib import Path
from typing import Annotated

import typer

from fedvec.cli.options import Json, Keys


def command(
    bids: Annotated[Path, typer.Argument(metavar="BIDS.csv", help="Columns: id, price, units, distance_m.")],
    demand: Annotated[int, typer.Option(metavar="UNITS", help="How many units to buy.")],
    keys: Keys = None,
    json: Json = False,
) -> None:
    """Clear an auction over your own bids: winners, cost and payments."""
    from fedvec.cli.terminal import show
    from fedvec.runs.auction import auction_table, clear_file

    result = clear_file(bids, demand, keys or [])
    show(result, [auction_table(result)], json)
