"""What a reader met on its way to a trace, for `fedvec inspect`."""

from collections import Counter, defaultdict
from collections.abc import Sequence

SKIPPED = {
    "person_samples": "samples of persons, who are not vehicles",
    "container_samples": "samples of containers, which are not vehicles",
    "unknown_samples": "samples on no lane, of persons or containers of a custom type",
    "empty_steps": "time steps with nobody in them",
    "duplicate_rows": "exact repeats of another sample",
    "repeated_fixes": "second fixes of a vehicle at one time, close to the first",
    "rows_without_fix": "rows with no position, or at longitude 0 and latitude 0",
    "other_lines": "lines that move no node",
}
"""The counts that stand for something left out, and why it was."""


class Tally:
    def __init__(self) -> None:
        self.format = ""
        self.counts: Counter[str] = Counter()
        self.facts: dict[str, float | str] = {}
        self._others: dict[str, set[str]] = defaultdict(set)

    def restart(self) -> None:
        """Forget the counts, before the file is read another way."""
        self.counts.clear()
        self._others.clear()

    def add_others(self, kind: str, names: Sequence[str]) -> None:
        """Samples of persons or containers, by id."""
        self._others[kind].update(names)
        self.counts[f"{kind}_samples"] += len(names)
        self.counts[f"{kind}s"] = len(self._others[kind])

    def skipped(self) -> list[dict[str, int | str]]:
        return [
            {"count": self.counts[name], "what": why} for name, why in SKIPPED.items() if self.counts[name]
        ]
