"""`fedvec inspect`."""

from pathlib import Path
from typing import Annotated

import typer

from fedvec.cli.options import Json, Keys


def command(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A trace, sites, bids, a scan or poses.")],
    keys: Keys = None,
    json: Json = False,
) -> None:
    """Show what a file holds, what is skipped and why, and how much of a trace the RSUs cover."""
    from fedvec.cli.terminal import show
    from fedvec.runs.inspection import facts_table, inspect_file

    facts = inspect_file(file, keys or [])
    show(facts, [facts_table(file, facts)], json)
