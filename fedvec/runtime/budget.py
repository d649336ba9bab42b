"""How much noise each model gets, to keep within the run's ε."""

import math
from collections.abc import Mapping
from dataclasses import replace
from importlib import import_module
from typing import Any, NamedTuple

from fedvec.config import Config, Kind, Ppo, Replay
from fedvec.errors import InputError
from fedvec.federation.selection import needs_loss
from fedvec.methods.catalog import method_class
from fedvec.methods.lineup import learners, supervised
from fedvec.privacy.accounting import Event, calibrate, delta_for, epsilon
from fedvec.privacy.ledger import Ledger

LOSS_NOISE = 3.0
"""A loss that a selection rule sees has so many times the noise multiplier of a gradient."""
_MOST_NOISE = 1e4
_UNITS = {"agent": "trip", "edge": "edge-trip", "district": "layout"}


class Budget(NamedTuple):
    ledger: Ledger
    """Before the first round."""
    rounds: int
    """That the model can afford."""

    @property
    def noise_multiplier(self) -> float:
        return self.ledger.each_round[0].noise_multiplier


def home_of(config: Config, kind: Kind) -> str:
    own = config.methods.of(kind) == "ppo" or supervised(config, kind)
    return "agent" if own else method_class(config, kind).home


def learning_of(config: Config, kind: Kind) -> Any:
    """The section of `learning` that a kind's model is trained by."""
    if supervised(config, kind):
        return config.learning.task
    return getattr(
        config.learning, kind if config.methods.of(kind) == "ppo" else method_class(config, kind).section
    )


def selects(config: Config, kind: Kind) -> bool:
    """Whether a model's updates come from vehicles, which are chosen and have a radio to cross."""
    alone = config.federation.strategy in ("none", "central")
    return kind == "vehicle" and home_of(config, kind) == "agent" and not alone


def budgets(config: Config, counts: Mapping[Kind, int]) -> dict[Kind, Budget]:
    """One for each kind that learns."""
    return {kind: _budget(config, kind, counts) for kind in learners(config, counts)}


def _budget(config: Config, kind: Kind, counts: Mapping[Kind, int]) -> Budget:
    privacy, rounds = config.privacy, max(config.rounds, 1)
    unit, units, event, lifetime = _mechanism(config, kind, counts)
    with_loss = selects(config, kind) and needs_loss(config.selection)
    blank = Ledger(delta_for(privacy, units), unit, (), lifetime)

    def ledger(sigma: float) -> Ledger:
        return replace(
            blank,
            each_round=(event._replace(noise_multiplier=sigma), *[Event(LOSS_NOISE * sigma, 1)] * with_loss),
        )

    if privacy.noise_multiplier is None or math.isinf(privacy.epsilon):
        sigma = calibrate(lambda sigma: ledger(sigma).charged(rounds).events, privacy.epsilon, blank.delta)
        if sigma > _MOST_NOISE:
            raise InputError(
                f"privacy.epsilon={privacy.epsilon:g} is too small to train with: the noise would be "
                f"{sigma:,.0f} times the signal of one {unit}. Raise it, or lower rounds."
            )
        return Budget(ledger(sigma), rounds)
    fixed, low, high = ledger(privacy.noise_multiplier), 0, rounds
    while low < high:
        middle = (low + high + 1) // 2
        affordable = epsilon(fixed.charged(middle).events, blank.delta) <= privacy.epsilon
        low, high = (middle, high) if affordable else (low, middle - 1)
    if not low:
        raise InputError(
            f"privacy.epsilon={privacy.epsilon:g} is too small to train with: at this "
            f"privacy.noise_multiplier, one round spends {epsilon(fixed.charged().events, blank.delta):.3g}."
        )
    return Budget(fixed, low)


def _mechanism(config: Config, kind: Kind, counts: Mapping[Kind, int]) -> tuple[str, int, Event, int | None]:
    """The unit, how many there are, what a round does to one, and for how many rounds."""
    home, learning, time = home_of(config, kind), learning_of(config, kind), config.time
    agents = counts[kind if home == "agent" else "rsu"]
    if config.privacy.unit == "vehicle":
        # Under secure aggregation the noise depends on who took part, which gives the sample away.
        secret = selects(config, kind) and config.selection == "poisson" and config.federation.mode == "sync"
        rate = config.federation.share if secret and not config.privacy.secure_aggregation else 1.0
        return "vehicle" if home == "agent" else "edge-node", agents, Event(1, 1, rate), None
    if supervised(config, kind):
        examples = import_module("fedvec.learning.supervised").count_examples(config)
        return "example", examples, Event(1, learning.steps, learning.sample_rate), None
    each_round = time.round_slots * config.districts if home == "district" else agents * time.round_trips
    units = each_round * max(config.rounds, 1)
    if isinstance(learning, Replay):
        return _UNITS[home], units, Event(1, learning.steps, learning.sample_rate), learning.rounds
    assert isinstance(learning, Ppo)
    return _UNITS[home], units, Event(1, learning.epochs), 1
