"""Sweeps and convergence as PDFs that fit one column of a paper."""

import io
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from fedvec.runs.studies.results import CurveRow, Row
from fedvec.runs.studies.study import Setting

_COLUMN_IN, _HEIGHT_IN, _LEGEND_ROW_IN = 3.5, 2.2, 0.15
_STYLE: Any = {"font.size": 8, "legend.fontsize": 7, "pdf.fonttype": 42}  # publishers refuse Type 3 fonts
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_MARKERS, _DASHES = "osD^vPX<", ("-", "--", "-.", ":")


class _Line(NamedTuple):
    name: str
    style: int
    x: Sequence[float]
    rows: Sequence[Row | CurveRow]


def sweep_plot(setting: Setting, rows: Sequence[Row], metric: str, methods: Sequence[str]) -> bytes | None:
    """A method has the same colour in every plot: that of its place in `methods`."""
    labels, numbers = [point.label for point in setting.points], [_position(p.value) for p in setting.points]
    numeric = all(map(math.isfinite, numbers)) and len(set(numbers)) == len(numbers)
    x = dict(zip(labels, numbers if numeric else range(len(labels)), strict=True))
    lines = []
    for method in setting.methods:
        own = sorted((r for r in rows if (r.method, r.metric) == (method, metric)), key=lambda r: x[r.value])
        lines.append(_Line(method, methods.index(method), [x[row.value] for row in own], own))
    ranges = numeric and any(isinstance(point.value, list) for point in setting.points)
    across = f"{setting.key} (middle of the range)" if ranges else setting.key
    scale = "log" if numeric and 0 < 50 * min(numbers) <= max(numbers) else "linear"
    return _plot(lines, across, metric, False, () if numeric else labels, scale)


def convergence_plot(rows: Sequence[CurveRow], metric: str, by: str, methods: Sequence[str]) -> bytes | None:
    """`by` is "round", or another of the curve's metrics, such as simulated time."""
    series: dict[tuple[str, str], dict[str, list[CurveRow]]] = {}
    for row in rows:
        series.setdefault((row.method, row.value), {}).setdefault(row.metric, []).append(row)
    lines = []
    for number, ((method, value), own) in enumerate(series.items()):
        if metric in own and (by == "round" or by in own):
            x = [row.round for row in own[metric]] if by == "round" else [row.mean for row in own[by]]
            name, style = (f"{method}, {value}", number) if value else (method, methods.index(method))
            lines.append(_Line(name, style, x, own[metric]))
    return _plot(lines, by, f"{metric} in training", True)


def _position(value: Any) -> float:
    """A number, or the middle of a range. NaN for anything else."""
    ends = value if isinstance(value, list) and len(value) == 2 else [value]
    return sum(ends) / len(ends) if all(type(end) in (int, float) for end in ends) else math.nan


def _plot(
    lines: Sequence[_Line],
    across: str,
    up: str,
    bands: bool,
    ticks: Sequence[str] = (),
    scale: str = "linear",
) -> bytes | None:
    """None where there is nothing to draw."""
    lines = [line for line in lines if any(math.isfinite(row.mean) for row in line.rows)]
    if not lines:
        return None
    longest = max(len(line.name) for line in lines)
    columns = 3 if longest <= 12 else 2 if longest <= 22 else 1
    with matplotlib.rc_context(_STYLE):
        height_in = _HEIGHT_IN + _LEGEND_ROW_IN * math.ceil(len(lines) / columns)
        figure = Figure((_COLUMN_IN, height_in), layout="constrained")
        axes = figure.add_subplot(xlabel=_plain(across), ylabel=_plain(up), xscale=scale)
        handles = []
        for line in lines:
            mean, ci95 = np.array([(row.mean, row.ci95) for row in line.rows]).T
            colour = _COLOURS[line.style % len(_COLOURS)]
            if bands:
                axes.fill_between(line.x, mean - ci95, mean + ci95, color=colour, alpha=0.15, linewidth=0)
            else:
                axes.errorbar(line.x, mean, ci95, fmt="none", ecolor=colour, elinewidth=0.6, capsize=1.5)
            marker = "" if bands and len(mean) > 1 else _MARKERS[line.style % len(_MARKERS)]
            dashes = _DASHES[line.style % len(_DASHES)]
            handles += axes.plot(line.x, mean, color=colour, ls=dashes, lw=1, marker=marker, ms=3)
        if ticks:
            axes.set_xticks(range(len(ticks)), [_plain(tick) for tick in ticks])
            if sum(map(len, ticks)) > 36:
                axes.tick_params("x", labelrotation=30)
        elif scale == "linear" and all(float(x).is_integer() for line in lines for x in line.x):
            axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]))
        axes.grid(linewidth=0.3, alpha=0.6)
        axes.spines[["top", "right"]].set_visible(False)
        names = [_plain(line.name) for line in lines]
        figure.legend(handles, names, loc="outside upper center", ncols=columns, frameon=False)
        figure.savefig(pdf := io.BytesIO(), format="pdf", metadata={"CreationDate": None})
    return pdf.getvalue()


def _plain(text: str) -> str:
    return text.replace("$", r"\$")
