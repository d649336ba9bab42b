"""A study's results as tables of text."""

import math
from collections.abc import Callable

from fedvec.runs.studies.results import GAIN, SMOOTH_ROUNDS, TO_TARGET, UNTRAINED, Results, Row
from fedvec.runs.studies.study import Setting
from fedvec.runs.tables import Table


def tables_of(results: Results, setting: Setting) -> list[Table]:
    """Means, then paired differences. A sweep has such a pair for each metric."""
    study, metrics = results.study, results.metrics(setting)
    count = len(study.seeds)
    rows = {(row.method, row.value, row.metric): row for row in results.rows(setting)}
    over = f"over {count} training seeds, with 95% intervals" if count > 1 else "for one training seed"

    def grid(title: str, columns: dict[str, tuple[str, str]], text: Callable[[Row], str]) -> Table:
        cells = [
            [method, *(text(rows[method, *at]) if (method, *at) in rows else "" for at in columns.values())]
            for method in setting.methods
        ]
        return Table(title, ["method", *columns], cells, [])

    def pair(subject: str, columns: dict[str, tuple[str, str]]) -> list[Table]:
        means = grid(f"{subject}: means {over}", columns, lambda row: _mean(row, count))
        means.notes.extend(_notes(results, setting, {metric for _, metric in columns.values()}))
        compared = {name: at for name, at in columns.items() if at[1] not in (UNTRAINED, GAIN)}
        paired = grid(
            f"{subject}: differences from {setting.reference}, paired by seed", compared, _difference
        )
        differing = [row for row in paired.rows if any(row[1:])]
        return [means, paired._replace(rows=differing)] if differing else [means]

    if not setting.name:
        return pair(study.name, {metric: ("", metric) for metric in metrics})
    return [
        table
        for metric in metrics
        for table in pair(f"{metric} by {setting.key}", {p.label: (p.label, metric) for p in setting.points})
    ]


def _notes(results: Results, setting: Setting, metrics: set[str]) -> list[str]:
    notes = []
    if not setting.retrain and UNTRAINED in results.measured:
        notes.append("Models are trained once, at the base setting, and judged at every value.")
    if TO_TARGET in metrics and results.study.target is not None:
        notes.append(
            f"{TO_TARGET}: simulated time until the training cost, averaged over {SMOOTH_ROUNDS} rounds, is "
            f"at most {results.study.target:g}; over the seeds that got there, counted in brackets."
        )
    if GAIN in metrics:
        notes.append(f"{GAIN}: the cost of the untrained start less the trained cost, paired by seed.")
    return notes


def _mean(row: Row, seeds: int) -> str:
    if row.metric == TO_TARGET:
        return f"{plus_minus(row.mean, row.ci95) or 'never'} ({row.seeds}/{seeds})"
    return plus_minus(row.mean, row.ci95) + (f" ({row.seeds}/{seeds})" if 0 < row.seeds < seeds else "")


def _difference(row: Row) -> str:
    share = f" ({row.relative:+.1%})" if math.isfinite(row.relative) else ""
    return plus_minus(row.difference, row.difference_ci95, "+") + share


def plus_minus(mean: float, ci95: float, sign: str = "") -> str:
    """To 4 significant digits of the larger of the two."""
    if not math.isfinite(mean):
        return "" if math.isnan(mean) else "∞" if mean > 0 else "-∞"
    size = max(abs(mean), 0 if math.isnan(ci95) else ci95)
    form = f",.{max(3 - math.floor(math.log10(size)), 0) if size else 0}f"
    if 0 < size < 1e-4 or size >= 1e9:
        form = ".2e"
    return f"{mean:{sign}{form}}" + ("" if math.isnan(ci95) else f" ± {ci95:{form}}")
