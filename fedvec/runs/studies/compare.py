"""Running a study: check all of it, compute the cells that are missing, write the tables and plots."""

import re
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

from fedvec.config import Config
from fedvec.config.loading import Overrides, nearest, with_overrides
from fedvec.config.schema import Runtime
from fedvec.errors import InputError
from fedvec.runs.folder import FORMAT
from fedvec.runs.studies import work
from fedvec.runs.studies.outputs import files_of, summary_of
from fedvec.runs.studies.plan import Cell, Plan, blaming
from fedvec.runs.studies.results import Results
from fedvec.runs.studies.store import Store
from fedvec.runs.studies.study import Study, load_study
from fedvec.runs.studies.tabulate import tables_of
from fedvec.runs.tables import Table
from fedvec.runs.watcher import Watcher
from fedvec.runtime.launch import prepare


class Comparison(NamedTuple):
    folder: Path
    summary: dict[str, Any]
    tables: list[Table]
    """Empty after a shard."""


def compare(
    source: str | Path,
    overrides: Overrides = (),
    out: str | Path | None = None,
    shard: str | None = None,
    address: str | None = None,
    watcher: Watcher | None = None,
) -> Comparison:
    """`shard` is "I/N": only that part is computed, in this process, and no table is written."""
    watcher = watcher or Watcher()
    part = _part(shard) if shard is not None else None
    study = load_study(source, overrides)
    runtime = _runtime(study, address, part is not None)
    store = Store(Path(out or Path("runs", study.name)), study.name)
    plan = Plan(study)
    everything = list(plan.cells.values())
    todo = store.missing(plan.shard(*part) if part else everything)
    _check(todo)
    store.claim()
    store.forget(todo)
    if todo:
        watcher.begin(f"Computing {len(todo):,} of the study's {len(everything):,} cells", len(todo))
        _compute(todo, store, runtime, address, watcher)
    counts = {"all": len(everything), "computed": len(todo), "missing": len(store.missing(everything))}
    summary = {"format": FORMAT, "study": study.name, "folder": str(store.folder), "cells": counts}
    if part:
        return Comparison(store.folder, summary, [])
    results = Results(plan, store)
    for metric in sorted({name for setting in study.settings for name in setting.metrics} - results.measured):
        watcher.say(f"No method has {metric}; did you mean {nearest(metric, sorted(results.measured))}?")
    files = files_of(results)
    summary |= summary_of(results) | {"files": sorted(files)}
    store.publish(summary, files)
    tables = [table for setting in study.settings for table in tables_of(results, setting)]
    return Comparison(store.folder, summary, tables)


def _part(shard: str) -> tuple[int, int]:
    found = re.fullmatch(r"(\d{1,9})/(\d{1,9})", shard)
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise InputError(f"--shard must be I/N with I from 1 to N, such as 2/8, not {shard}")
    return int(found[1]), int(found[2])


def _runtime(study: Study, address: str | None, sharded: bool) -> Runtime:
    """Where the cells go. Each cell itself runs in one process."""
    keys = {key: value for key, value in study.settings[0].keys.items() if key.startswith("runtime.")}
    runtime = with_overrides(Config(), keys | ({"runtime.backend": "inline"} if sharded else {})).runtime
    if sharded:  # RAY_ADDRESS may well be set in a job's environment
        return runtime
    if address and runtime.backend == "inline":
        raise InputError("--address needs runtime.backend=ray")
    if runtime.nodes > 1 and not address:
        raise InputError(f"runtime.nodes={runtime.nodes} needs a cluster: give its --address")
    return runtime


def _check(todo: Sequence[Cell]) -> None:
    """Each config once, whatever its seed."""
    seen = set()
    for cell in todo:
        if cell.job != "tune" and (text := repr(cell.config.model_dump(exclude={"seed"}))) not in seen:
            seen.add(text)
            with blaming(cell.where):
                prepare(cell.config, None)


def _compute(
    todo: Sequence[Cell], store: Store, runtime: Runtime, address: str | None, watcher: Watcher
) -> None:
    if runtime.backend == "inline":
        finished = work.inline(todo, store)
    else:
        from fedvec.runs.studies.on_ray import on_ray

        finished = on_ray(todo, store, address, runtime, watcher)
    with closing(finished):
        for cell, result in finished:
            store.put(cell, result)
            watcher.advance(f"{cell.job} {cell.where}")
