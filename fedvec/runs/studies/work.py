"""Computing cells, in this process or on a worker that sees none of the user's files."""

import tempfile
from collections.abc import Generator, Mapping, Sequence
from pathlib import Path
from typing import Any

from fedvec.config import Config, plugins
from fedvec.config.loading import with_overrides
from fedvec.runs import cells
from fedvec.runs.studies.plan import Cell, Job, blaming
from fedvec.runs.studies.store import Result, Store, Weights

Greedy = dict[str, Any] | None


def inputs(cell: Cell, store: Store) -> tuple[Greedy, Weights | None]:
    """The results of the cells that this one needs."""
    return (
        store.data(cell.tuning) if cell.tuning else None,
        store.weights(cell.training) if cell.training else None,
    )


def perform(job: Job, config: Config, greedy: Greedy, weights: Weights | None) -> Result:
    if job == "tune":
        return Result(cells.tune(config))
    if job == "judge":
        return Result(cells.judge(config, greedy, weights))
    trained = cells.train(config, greedy)
    return Result({"curve": trained.curve, "facts": trained.facts}, trained.weights)


def perform_away(
    job: Job,
    config: Config,
    greedy: Greedy,
    weights: Weights | None,
    sources: Mapping[str, bytes],
    *contents: bytes,
) -> Result:
    """With the plug-ins' `sources`, and the `contents` of the `data_files` where the disk may be another."""
    plugins.receive(sources)
    with tempfile.TemporaryDirectory(prefix="fedvec-") as folder:
        copies = {}
        for (key, path), content in zip(config.data_files.items(), contents, strict=False):
            if not _same(path, content):
                copies[key] = Path(folder, key, path.name)
                copies[key].parent.mkdir()
                copies[key].write_bytes(content)
        return perform(job, with_overrides(config, copies), greedy, weights)


def inline(todo: Sequence[Cell], store: Store) -> Generator[tuple[Cell, Result], None, None]:
    """One after another. Each result must be in the store before the next is asked for."""
    for cell in todo:
        with blaming(cell.where):
            result = perform(cell.job, cell.config, *inputs(cell, store))
        yield cell, result


def _same(path: Path, content: bytes) -> bool:
    try:
        return path.read_bytes() == content
    except OSError:
        return False
