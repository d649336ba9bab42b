"""The subcommands. Each imports what it needs, so that `--help` answers at once."""

from pathlib import Path
from typing import Annotated

import typer

from fedvec.cli import auction, audit, compare, inspect, perturb
from fedvec.cli.options import Address, Folder, Json, Keys

app = typer.Typer(
    help="Federated, differentially private multi-agent training in vehicular edge networks.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


@app.command()
def run(
    words: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[SCENARIO | FILE.yaml] [KEY=VALUE]...",
            help="city (the default), highway or a run file; then settings, such as rounds=20.",
        ),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="By default, a new folder in runs/.")
    ] = None,
    address: Address = None,
    json: Json = False,
) -> None:
    """Train every agent, then compare the result with the rules."""
    from fedvec.cli.terminal import Bars, show_run
    from fedvec.runs import training

    words = words or []
    named = bool(words) and ("=" not in words[0] or Path(words[0]).is_file())
    with Bars() as bars:
        done = training.run(words[0] if named else "city", words[named:], out, address, bars)
    show_run(done, json)


@app.command()
def resume(folder: Folder, keys: Keys = None, address: Address = None, json: Json = False) -> None:
    """Go on from a run's last finished round."""
    from fedvec.cli.terminal import Bars, show_run
    from fedvec.runs import training

    with Bars() as bars:
        done = training.resume(folder, keys or [], address, bars)
    show_run(done, json)


@app.command("eval")
def evaluate(folder: Folder, keys: Keys = None, address: Address = None, json: Json = False) -> None:
    """Compare a run's models with the rules again, in the same world or a changed one."""
    from fedvec.cli.terminal import Bars, show_results
    from fedvec.runs import evaluation

    with Bars() as bars:
        results = evaluation.evaluate(folder, keys or [], address, bars)
    show_results(results, json)


@app.command()
def report(
    folders: Annotated[list[Path], typer.Argument(metavar="DIR...", help="Runs, finished or not.")],
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE.html", help="By default DIR/report.html, or comparison.html for several."),
    ] = None,
) -> None:
    """Write a run's report, or one page that compares several runs."""
    from fedvec.runs.folder import Run
    from fedvec.runs.report import write_comparison, write_report

    runs = [Run(folder) for folder in folders]
    print(write_comparison(runs, out or Path("comparison.html")) if runs[1:] else write_report(runs[0], out))


@app.command()
def bench(
    names: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[NAME]...",
            help="world, train, policy, dp, federation, auction, scale or read. By default, all.",
        ),
    ] = None,
    json: Json = False,
) -> None:
    """Time fedvec beside its yardsticks, on the same work."""
    from fedvec.cli.terminal import Bars, show_bench
    from fedvec.runs.bench import run_benchmarks

    with Bars() as bars:
        rows = run_benchmarks(names or [], bars)
    show_bench(rows, json)


for module in compare, auction, inspect, perturb, audit:
    app.command(module.__name__.rpartition(".")[2])(module.command)
