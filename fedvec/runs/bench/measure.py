"""What every benchmark shares: its result row and its clock."""

import time
from collections.abc import Callable
from dataclasses import dataclass

UNIT = "agent-steps/CPU-s"


@dataclass(frozen=True)
class Row:
    """fedvec's rate and a yardstick's on the same work, both in `unit`. Higher is better."""

    name: str
    yardstick: str
    work: str
    unit: str
    ours: float
    theirs: float
    floor: float

    @property
    def speedup(self) -> float:
        return self.ours / self.theirs


def cpu_seconds(work: Callable[[], object], repeats: int = 3) -> float:
    """The least CPU time, over all threads, of `repeats` calls that follow one to warm up."""
    work()
    times = []
    for _ in range(repeats):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)
