"""Which files a finished study writes, and what `--json` prints."""

import math
from collections.abc import Iterator
from typing import Any

from fedvec.runs.studies import formats, plots
from fedvec.runs.studies.results import CurveRow, Results, Row
from fedvec.runs.studies.study import Setting
from fedvec.runs.studies.tabulate import tables_of


def files_of(results: Results) -> dict[str, bytes]:
    names = sorted(results.measured)
    by_seed: Iterator[list[Any]] = (
        [*place, seed, *(figures.get(name, math.nan) for name in names)]
        for place, seeds in results.figures.items()
        for seed, figures in seeds.items()
    )
    files: dict[str, bytes | None] = {
        "seeds.csv": formats.spreadsheet(["sweep", "value", "method", "seed", *names], by_seed)
    }
    for setting in results.study.settings:
        files |= _comparison(results, setting) | _convergence(results, setting)
    return {name: content for name, content in files.items() if content}


def summary_of(results: Results) -> dict[str, Any]:
    """A number that is infinite or does not exist is null."""

    def rows(setting: Setting) -> list[dict[str, Any]]:
        return [
            {name: None if isinstance(x, float) and not math.isfinite(x) else x for name, x in fields.items()}
            for fields in map(Row._asdict, results.rows(setting))
        ]

    base, *sweeps = results.study.settings
    return {
        "seeds": results.study.seeds,
        "rows": rows(base),
        "sweeps": {s.name: {"key": s.key, "retrain": s.retrain, "rows": rows(s)} for s in sweeps},
    }


def _comparison(results: Results, setting: Setting) -> dict[str, bytes | None]:
    stem = f"sweep-{setting.name}" if setting.name else "table"
    rows, tables = results.rows(setting), tables_of(results, setting)
    files: dict[str, bytes | None] = {
        f"{stem}.md": formats.markdown(tables),
        f"{stem}.tex": formats.latex(tables),
        f"{stem}.csv": _spreadsheet(setting, Row._fields, rows),
    }
    for metric in results.metrics(setting) if setting.name else ():
        files[f"{stem}-{metric}.pdf"] = plots.sweep_plot(setting, rows, metric, list(results.study.variants))
    return files


def _convergence(results: Results, setting: Setting) -> dict[str, bytes | None]:
    if not (rows := results.curve_rows(setting)):
        return {}
    stem = f"convergence-{setting.name}" if setting.name else "convergence"
    methods = list(results.study.variants)
    files: dict[str, bytes | None] = {f"{stem}.csv": _spreadsheet(setting, CurveRow._fields, rows)}
    for metric in dict.fromkeys(["cost", *setting.metrics]):
        files[f"{stem}-{metric}.pdf"] = plots.convergence_plot(rows, metric, "round", methods)
    if results.study.target is not None:
        files[f"{stem}-cost-by-time.pdf"] = plots.convergence_plot(rows, "cost", "simulated_s", methods)
    return files


def _spreadsheet(setting: Setting, fields: tuple[str, ...], rows: list[Row] | list[CurveRow]) -> bytes:
    """The first field is the swept value, which the base setting lacks."""
    first = 0 if setting.name else 1
    return formats.spreadsheet((setting.key, *fields[1:])[first:], (row[first:] for row in rows))
