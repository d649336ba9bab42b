"""`report.html`: one file that works offline, for one run or for several side by side."""

import os
from collections.abc import Mapping, Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2

from fedvec.config import Config
from fedvec.config.loading import flatten
from fedvec.errors import InputError
from fedvec.runs.files import replace_file
from fedvec.runs.folder import CONFIG, REPORT, Run
from fedvec.runs.report import charts
from fedvec.runs.tables import Table, tables

__all__ = ["write_comparison", "write_report"]

_RESULT = ("cost", "mean delay", "p95 delay", "missed", "greedy's cost", "saving")


def write_report(run: Run, out: Path | None = None) -> Path:
    """By default, in the run's folder."""
    summary, scenes = run.summary, run.scenes
    keys, defaults = _keys(run.config), _keys(Config())
    changed = [[key, value] for key, value in keys.items() if value != defaults[key]]
    page = _render(
        name=run.folder.resolve().name,
        runs={"": summary},
        tables=tables(summary),
        sections=charts.of_run(summary, run.metrics, scenes),
        film=charts.film(scenes),
        settings=Table("Settings", ["key", "value"], changed, ["Every other key is at its default."]),
    )
    return _write(out or run.folder / REPORT, page, own=run.folder / REPORT)


def write_comparison(runs: Sequence[Run], out: Path) -> Path:
    named = dict(zip(_names([run.folder.resolve() for run in runs]), runs, strict=True))
    summaries = {name: run.summary for name, run in named.items()}
    keys = [_keys(run.config) for run in runs]
    differing = [[key, *(own[key] for own in keys)] for key in keys[0] if len({own[key] for own in keys}) > 1]
    page = _render(
        name=" · ".join(named),
        runs=summaries,
        tables=[_side_by_side(summaries)],
        sections=charts.of_runs(
            summaries,
            {name: run.metrics for name, run in named.items()},
            {name: run.scenes for name, run in named.items()},
        ),
        film=None,
        settings=Table("Settings", ["key", *named], differing, ["Every other key is the same in all."]),
    )
    return _write(out, page)


def _keys(config: Config) -> dict[str, str]:
    return {key: str(value) for key, value in flatten(config.model_dump())}


def _names(folders: Sequence[Path]) -> list[str]:
    """The folders' names or, where two are alike, their paths below the one that they share."""
    if len(set(folders)) < len(folders):
        raise InputError(f"{max(folders, key=folders.count)} is named twice")
    if len({folder.name for folder in folders}) == len(folders):
        return [folder.name for folder in folders]
    return [str(folder.relative_to(os.path.commonpath(folders))) for folder in folders]


def _side_by_side(summaries: Mapping[str, Any]) -> Table:
    rows = [
        [name, f"{summary['rounds']:,}", *_result(summary), _vehicles_epsilon(summary)]
        for name, summary in summaries.items()
    ]
    note = "Intervals are over unseen worlds, for one training each. A study repeats the training too."
    columns = ["run", "rounds", *_RESULT, "vehicles' ε"]
    return Table("Trained policies, per task, with 95% intervals", columns, rows, [note])


def _result(summary: Mapping[str, Any]) -> list[str]:
    """A cell for each column of `_RESULT`."""
    if not summary["policies"]:
        return ["unfinished", *[""] * len(_RESULT[1:])]
    scores = {policy: cells for policy, *cells in tables(summary)[0].rows}
    saving = "{share:.1%} ± {ci95:.1%}".format(**summary["saving_over_greedy"])
    return [*scores["trained"][:4], scores["greedy"][0], saving]


def _vehicles_epsilon(summary: Mapping[str, Any]) -> str:
    if not (spent := summary["privacy"].get("vehicle")):
        return ""
    epsilon = "∞" if spent["epsilon"] is None else f"{spent['epsilon']:,.2f}"
    return f"{epsilon} per {spent['unit']}"


def _render(**parts: Any) -> str:
    here = files(__package__)
    environment = jinja2.Environment(autoescape=True, trim_blocks=True)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    return environment.from_string(here.joinpath("page.html.jinja").read_text("utf-8")).render(
        plotly=files("plotly").joinpath("package_data/plotly.min.js").read_text("utf-8"),
        script=here.joinpath("page.js").read_text("utf-8"),
        **parts,
    )


def _write(path: Path, page: str, own: Path | None = None) -> Path:
    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--out {path} must be a file that ends in .html")
    target = path.resolve()
    if target.name == REPORT and target.with_name(CONFIG).exists() and not (own and own.resolve() == target):
        raise InputError(f"--out {path} is a run's own report: choose another file")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        replace_file(path, page.encode(errors="replace"))
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}") from None
    return path
