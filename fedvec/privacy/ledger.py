"""What the worst-off unit of one model has spent."""

import math
from dataclasses import dataclass, replace
from typing import Any

from fedvec.privacy.accounting import Event, check_delta, epsilon


@dataclass(frozen=True)
class Ledger:
    """Each round spends `each_round` on the units in use, which stay so for `lifetime` rounds, or all."""

    delta: float
    unit: str
    each_round: tuple[Event, ...]
    lifetime: int | None = 1
    rounds: int = 0

    def __post_init__(self) -> None:
        check_delta(self.delta)

    def charged(self, rounds: int = 1) -> "Ledger":
        return replace(self, rounds=self.rounds + rounds)

    @property
    def events(self) -> list[Event]:
        rounds = min(self.rounds, self.lifetime or self.rounds)
        return [event._replace(steps=event.steps * rounds) for event in self.each_round if rounds]

    def unsampled_epsilon(self, units: int = 1) -> float | None:
        """For so many units together, against someone who knows which were sampled."""
        return _finite(
            epsilon([(event.noise_multiplier, event.steps * units) for event in self.events], self.delta)
        )

    def summary(self) -> dict[str, Any]:
        """The entry in `summary.json`. An `epsilon` of None means no guarantee: JSON has no infinity."""
        return {
            "epsilon": _finite(epsilon(self.events, self.delta)),
            "delta": self.delta,
            "unit": self.unit,
            "events": [{"mechanism": "gaussian", **event._asdict()} for event in self.events],
        }

    def to_json(self) -> dict[str, Any]:
        return vars(self) | {"each_round": [event._asdict() for event in self.each_round]}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Ledger":
        fields: dict[str, Any] = stored | {
            "each_round": tuple(Event(**event) for event in stored["each_round"])
        }
        return cls(**fields)


def _finite(spent: float) -> float | None:
    return spent if math.isfinite(spent) else None
