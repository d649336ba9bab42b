"""Computing cells as Ray tasks, a CPU each. Ray keeps its workers, so each imports torch once."""

from collections.abc import Generator, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError

from fedvec.config import plugins
from fedvec.config.schema import Runtime
from fedvec.errors import InputError, RunError
from fedvec.runs.studies.plan import Cell, blaming
from fedvec.runs.studies.store import Result, Store
from fedvec.runs.studies.work import inputs, perform_away
from fedvec.runs.watcher import Watcher
from fedvec.runtime.cluster import ray_session, wait_for_nodes

_ORDER = ("tune", "train", "judge")
_QUEUED_PER_CPU = 2


def on_ray(
    todo: Sequence[Cell], store: Store, address: str | None, runtime: Runtime, watcher: Watcher
) -> Generator[tuple[Cell, Result], None, None]:
    """Results as they come. Each must be in the store before the next is asked for.

    Long cells start first, so that the short ones fill the gaps at the end.
    """
    sources = {cell: plugins.sources(cell.config) for cell in todo}
    waiting, unfinished = sorted(todo, key=lambda cell: _ORDER.index(cell.job)), set(todo)
    running: dict[Any, Cell] = {}
    with ray_session(address):
        nodes = wait_for_nodes(runtime.nodes, runtime.wait_s, watcher.say)
        other_disks = len(nodes) > 1 or address is not None
        task = ray.remote(perform_away)

        @cache
        def shipped(path: Path) -> Any:
            return ray.put(path.read_bytes())

        try:
            while unfinished:
                resources = ray.cluster_resources()
                cpus = max(int(resources.get("CPU", 0)), 1)
                ready = [cell for cell in waiting if unfinished.isdisjoint(cell.needs)]
                for cell in ready[: max(cpus * _QUEUED_PER_CPU - len(running), 0)]:
                    waiting.remove(cell)
                    gpus = min(resources.get("GPU", 0) / cpus, 1) * (cell.config.runtime.device == "cuda")
                    contents = map(shipped, cell.config.data_files.values()) if other_disks else ()
                    arguments = (cell.job, cell.config, *inputs(cell, store), sources[cell], *contents)
                    placed: Any = task.options(num_cpus=1, num_gpus=gpus, max_retries=runtime.retries)
                    running[placed.remote(*arguments)] = cell
                (done,), _ = ray.wait(list(running))
                cell = running.pop(done)
                yield cell, _fetch(done, cell)
                unfinished.remove(cell)
        finally:
            for reference in running:
                ray.cancel(reference)


def _fetch(reference: Any, cell: Cell) -> Result:
    with blaming(cell.where):
        try:
            return ray.get(reference)
        except RayTaskError as error:
            if isinstance(error.cause, InputError | RunError):
                raise error.cause from None
            raise
        except RayError as error:
            reason = str(error).strip().partition("\n")[0]
            raise RunError(
                f"Ray lost {cell.where}: {reason} Finished cells are kept; run it again."
            ) from None
