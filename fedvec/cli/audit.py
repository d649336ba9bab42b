"""`fedvec audit`."""

from typing import Annotated

import typer

from fedvec.cli.options import Json, Keys


def command(
    keys: Keys = None,
    trials: Annotated[int, typer.Option(min=1000, max=10**7, help="For each canary.")] = 40_000,
    as_json: Json = False,
) -> None:
    """Measure a lower bound on ε for each mechanism. Exit with 1 if one is above the claim."""
    from fedvec.config.loading import load_config

    config = load_config("city", keys or ())

    from fedvec.cli.terminal import Bars, show
    from fedvec.runs.audit import audit, table

    with Bars() as bars:
        result = audit(config, trials, watcher=bars)
    show(result, [table(result)], as_json)
    if not result["passed"]:
        raise typer.Exit(1)
