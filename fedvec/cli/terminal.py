"""Progress on standard error, and results on standard output."""

import json
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, redirect_stdout
from dataclasses import asdict
from typing import TYPE_CHECKING, Any, Self

import rich.table
from rich import box, progress
from rich.console import Console
from rich.text import Text

from fedvec.runs.tables import Table, tables
from fedvec.runs.watcher import Watcher

if TYPE_CHECKING:
    from fedvec.runs.bench.measure import Row
    from fedvec.runs.folder import Run

_LOG_EVERY_S = 10.0


class Bars(Watcher, ExitStack):
    """A bar in a terminal. In a log, a line when a task begins and then now and again.

    Meanwhile, what Ray or a plug-in prints goes to standard error too, and so stays out of `--json`.
    """

    def __init__(self) -> None:
        super().__init__()
        self._console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)
        self._bars = progress.Progress(
            progress.TextColumn("{task.description}"),
            progress.BarColumn(),
            progress.TextColumn("{task.fields[note]}"),
            progress.TimeRemainingColumn(),
            console=self._console,
            transient=True,
            refresh_per_second=4,
            disable=not self._console.is_terminal,
        )
        self._logged_s = 0.0

    def __enter__(self) -> Self:
        self.enter_context(redirect_stdout(sys.stderr))
        if self._console.is_terminal:
            self.callback(self._bars.stop)
        return self

    def begin(self, task: str, total: int | None = None, done: int = 0) -> None:
        for earlier in self._bars.task_ids:
            self._bars.remove_task(earlier)
        self._bars.add_task(task, total=total, completed=done, note="")
        self._bars.start()
        self._log(task)

    def advance(self, note: str = "") -> None:
        task = self._bars.tasks[0]
        note = f"{task.completed + 1:.0f}/{task.total:.0f} {note}".strip()
        self._bars.update(task.id, advance=1, note=note)
        if time.monotonic() - self._logged_s > _LOG_EVERY_S:
            self._log(f"{task.description} {note}")

    def say(self, text: str) -> None:
        self._console.print(text)

    def _log(self, line: str) -> None:
        self._logged_s = time.monotonic()
        if not self._console.is_terminal:
            self.say(line)


def show_run(run: "Run", as_json: bool) -> None:
    from fedvec.runs.folder import REPORT

    show_results(run.summary, as_json)
    if not as_json:
        print(f"Report: {run.folder / REPORT}")


def show_results(summary: Mapping[str, Any], as_json: bool) -> None:
    show(summary, tables(summary), as_json)


def show_bench(rows: Sequence["Row"], as_json: bool) -> None:
    columns = ["name", "yardstick", "fedvec", "yardstick's", "unit", "ratio", "floor", ""]
    cells = [
        [
            *(row.name, row.yardstick, _rate(row.ours), _rate(row.theirs), row.unit),
            *(f"{row.speedup:,.2f}×", f"{row.floor:.3g}×", "met" if row.speedup >= row.floor else "MISSED"),
        ]
        for row in rows
    ]
    notes = [f"{row.name} against {row.yardstick}: {row.work}" for row in rows]
    data = {"rows": [asdict(row) | {"speedup": row.speedup} for row in rows]}
    show(data, [Table("Higher is better", columns, cells, notes)], as_json)


def _rate(rate: float) -> str:
    return f"{rate:,.0f}" if rate >= 100 else f"{rate:.3g}"


def show(data: Mapping[str, Any], found: Sequence[Table], as_json: bool) -> None:
    if as_json:
        print(json.dumps(data, indent=2))
        return
    console = Console(markup=False, highlight=False)
    console.width = console.width if console.is_terminal else 200
    for table in found:
        grid = rich.table.Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
        for at, column in enumerate(table.columns):
            grid.add_column(column, justify="right" if at else "left")
        for row in table.rows:
            grid.add_row(*row)
        console.print(Text(table.title, style="bold"), grid, *table.notes, "", sep="\n")
