"""The memory that a run takes at its peak."""

import threading
import time
from typing import Self

from fedvec.runtime.machine import memory_in_use_bytes

_INTERVAL_S = 2.0
_SHARE_OF_A_CORE = 0.02
"""The most that sampling may take. Linux walks every page of every process for it."""


class MemoryMeter:
    """Samples this process and its descendants, which include a private Ray, in the background."""

    def __init__(self) -> None:
        self.peak_bytes = 0
        self._stopped = threading.Event()

    def __enter__(self) -> Self:
        threading.Thread(target=self._watch, name="fedvec-meter", daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopped.set()

    def sample(self) -> None:
        self.peak_bytes = max(self.peak_bytes, memory_in_use_bytes())

    def _watch(self) -> None:
        took_s = 0.0
        while not self._stopped.wait(max(_INTERVAL_S, took_s / _SHARE_OF_A_CORE)):
            started = time.thread_time()
            self.sample()
            took_s = time.thread_time() - started
