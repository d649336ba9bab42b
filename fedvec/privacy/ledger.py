"""What the worst-off unit of one kind of agent has spent."""

import math
from dataclasses import dataclass, replace
from typing import Any

from fedvec.privacy.accounting import Event, check_delta, epsilon


@dataclass(frozen=True)
class Ledger:
    """Every round brings fresh trips and uses no older ones, so the ledger keeps the costliest round."""

    delta: float
    unit: str = "trip"
    worst: Event | None = None

    def __post_init__(self) -> None:
        check_delta(self.delta)
        if self.unit != "trip":
            raise ValueError(f"this ledger accounts for trips; a {self.unit!r} would compose over rounds")

    def charged(self, noise_multiplier: float, steps: int) -> "Ledger":
        """The ledger after a committed round in which each trip was in `steps` noisy steps."""
        event = Event(float(noise_multiplier), int(steps))
        spent = self.worst.mu_squared if self.worst else 0.0
        return replace(self, worst=event) if event.mu_squared > spent else self

    def summary(self, replays: int = 1) -> dict[str, Any]:
        """The entry in `summary.json`. An `epsilon` of None means no guarantee: JSON has no infinity.

        `replays` is the most trips that one recorded journey is in; `journey` composes over them.
        """
        events = [self.worst] if self.worst else []
        summary: dict[str, Any] = {
            "epsilon": self._epsilon(trips=1),
            "delta": self.delta,
            "unit": self.unit,
            "events": [
                {"mechanism": "gaussian", "noise_multiplier": sigma, "sample_rate": 1.0, "steps": steps}
                for sigma, steps in events
            ],
        }
        if replays > 1:
            summary["journey"] = {"trips": replays, "epsilon": self._epsilon(trips=replays)}
        return summary

    def to_json(self) -> dict[str, Any]:
        return {"delta": self.delta, "unit": self.unit, "worst": self.worst._asdict() if self.worst else None}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Ledger":
        ledger = cls(stored["delta"], stored["unit"])
        return ledger if stored["worst"] is None else ledger.charged(**stored["worst"])

    def _epsilon(self, trips: int) -> float | None:
        if self.worst is None:
            return 0.0
        spent = epsilon([(self.worst.noise_multiplier, self.worst.steps * trips)], self.delta)
        return spent if math.isfinite(spent) else None
