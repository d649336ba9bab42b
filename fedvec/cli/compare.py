"""`fedvec compare`."""

from pathlib import Path
from typing import Annotated

import typer

from fedvec.cli.options import Address, Json, Keys


def command(
    study: Annotated[str, typer.Argument(metavar="STUDY", help="A study file, or a name such as la-trust.")],
    keys: Keys = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="By default, runs/STUDY.")] = None,
    shard: Annotated[
        str | None, typer.Option(metavar="I/N", help="Compute only part I of N, without Ray.")
    ] = None,
    address: Address = None,
    json: Json = False,
) -> None:
    """Compare methods over settings and seeds. A rerun computes only what is missing."""
    from fedvec.cli.terminal import Bars, show
    from fedvec.runs.studies.compare import compare

    with Bars() as bars:
        done = compare(study, keys or [], out, shard, address, bars)
    show(done.summary, done.tables, json)
    if json:
        return
    if shard is None:
        print(f"Tables and plots: {done.folder}")
    else:
        cells = done.summary["cells"]
        print(
            f"Shard {shard} is done; {done.folder} lacks {cells['missing']:,} of {cells['all']:,} cells. "
            "The same command without --shard writes the tables and plots."
        )
