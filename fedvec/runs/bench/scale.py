"""Default private training on Ray as the fleet grows, against its own rate at 1,000 vehicles.

These are whole runs, checkpoints included. The time is the CPU time of every process after the first round.
"""

import tempfile
from collections.abc import Iterator

from fedvec.runs.bench import world
from fedvec.runs.bench.measure import UNIT, Row
from fedvec.runs.bench.peers.process_tree import tree_cpu_seconds
from fedvec.runs.training import run
from fedvec.runs.watcher import Watcher
from fedvec.runtime.machine import memory_in_use_bytes

FLEETS = {1_000: (1, 200), 10_000: (2, 4), 100_000: (2, 2)}
"""Vehicles: the districts of their files in launch/, and the rounds to play."""


def rows() -> Iterator[Row]:
    rates: list[float] = []
    for vehicles, (districts, rounds) in FLEETS.items():
        rate, work = _train(vehicles, districts, rounds)
        rates.append(rate)
        yield Row(
            "scale", "1,000 vehicles", f"{vehicles:,} vehicles, {work}", UNIT, rate, rates[0], floor=1 / 1.5
        )
    small, large = (
        world.decisions_per_cpu_s(world.city(scale), world.BEST_RULES, slots)
        for scale, slots in ((5, 256), (5000, 4))
    )
    yield Row(
        "scale", "the world at 1,000", "the world alone at 1,000,000 vehicles", UNIT, large, small, floor=0
    )


class _Stopwatch(Watcher):
    """Reads the clock after the first and last rounds, and the memory after each tenth of them."""

    def __init__(self, rounds: int) -> None:
        self.cpu_s: list[float] = []
        self.memory_gb: list[float] = []
        self._rounds, self._done, self._training = rounds, 0, False

    def begin(self, task: str, total: int | None = None, done: int = 0) -> None:
        self._training = task == "Training"

    def advance(self, note: str = "") -> None:
        if self._training:
            self._done += 1
            if self._done in (1, self._rounds):
                self.cpu_s.append(tree_cpu_seconds())
            if self._done % max(self._rounds // 10, 1) == 0:
                self.memory_gb.append(memory_in_use_bytes() / 1e9)


def _train(vehicles: int, districts: int, rounds: int) -> tuple[float, str]:
    keys = {"fleet.scale": vehicles / 200, "districts": districts, "rounds": rounds}
    brief = {"evaluation": {"seeds": 2, "slots": 1, "tuning_sweeps": 0}}
    stopwatch = _Stopwatch(rounds)
    with tempfile.TemporaryDirectory(prefix="fedvec-") as folder:
        done = run("city", keys | brief, folder, watcher=stopwatch)
        steps, summary = done.metrics["agent_steps"], done.summary
    work = (
        f"{summary['train_seconds'] / rounds:.1f} s and {summary['bytes_sent'] / rounds / 1e6:,.0f} MB"
        f" of letters a round; {summary['peak_memory_mb'] / 1e3:.1f} GB at the peak, and from"
        f" {stopwatch.memory_gb[0]:.2f} to {stopwatch.memory_gb[-1]:.2f} GB"
        f" between rounds {max(rounds // 10, 1)} and {rounds}"
    )
    return float(steps[-1] - steps[0]) / (stopwatch.cpu_s[-1] - stopwatch.cpu_s[0]), work
