"""Benchmarks, each beside its yardstick on the same work. A module's `rows()` runs one."""

from collections.abc import Sequence
from importlib import import_module

from fedvec.config.loading import nearest
from fedvec.errors import InputError
from fedvec.runs.bench.measure import Row
from fedvec.runs.watcher import Watcher

NAMES = ("world", "train", "policy", "dp", "federation", "auction", "scale", "read")


def run_benchmarks(names: Sequence[str], watcher: Watcher) -> list[Row]:
    for name in names:
        if name not in NAMES:
            raise InputError(f"there is no benchmark {name}; did you mean {nearest(name, NAMES)}?")
    rows: list[Row] = []
    for name in names or NAMES:
        watcher.begin(f"Timing {name}")
        rows += import_module(f"{__name__}.{name}").rows()
    return rows
