"""What every benchmark shares: its result row and its clock."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain
from operator import itemgetter

UNIT = "agent-steps/CPU-s"
TURNS = 3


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


def best_of_turns(*sides: Callable[[], dict[str, float]]) -> list[tuple[str, float]]:
    """Each side gives its rate under some settings. Returns, for each, its best setting and that rate.

    They take turns, so that a busy spell of the machine is unlikely to fall on one side alone.
    """
    turns = [[side().items() for side in sides] for _ in range(TURNS)]
    return [max(chain(*own), key=itemgetter(1)) for own in zip(*turns, strict=True)]
