"""Which vehicles are asked for an update. A rule maps the candidates to scores, and the highest are asked."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fedvec.arrays import Floats, Ints
from fedvec.config import plugins
from fedvec.config.loading import nearest
from fedvec.errors import InputError


class Candidates(NamedTuple):
    """The vehicles that are under way and not busy with an update. Each array has a row for each."""

    vehicle: Ints
    dwell_s: Floats
    """Until it leaves its RSU's range."""
    rate_bps: Floats
    hz: Floats
    upload_s: Floats
    """The estimated time to train and to send."""
    staleness: Ints
    """Rounds since an update of its was last used."""
    trust: Floats
    """The fading share of its updates that came and were sound."""
    luck: Floats
    """A uniform draw."""
    loss: Floats | None
    """Noised, and charged to the budget. Only a rule with `needs_loss = True` gets it."""
    wanted: int
    deadline_s: float


Rule = Callable[[Candidates], Floats]
"""A score of minus infinity rules a vehicle out."""


def fedcs(seen: Candidates) -> Floats:
    """As many as can make the deadline before they leave, the quickest first (Nishio and Yonetani)."""
    return np.where(seen.upload_s < np.minimum(seen.deadline_s, seen.dwell_s), -seen.upload_s, -np.inf)


class PowerOfChoice:
    """The highest losses among twice as many, drawn at random (Cho, Wang and Joshi)."""

    needs_loss = True

    def __call__(self, seen: Candidates) -> Floats:
        assert seen.loss is not None
        return np.where(seen.luck.argsort().argsort() < 2 * seen.wanted, seen.loss, -np.inf)


RULES: dict[str, Rule] = {
    "random": lambda seen: seen.luck,
    "dwell": lambda seen: seen.dwell_s,
    "trust": lambda seen: seen.trust + 0.1 * seen.luck,
    "fedcs": fedcs,
    "power-of-choice": PowerOfChoice(),
}


def selection_rule(name: str) -> Rule | None:
    """None for `all` and `poisson`, which look at nobody."""
    if plugins.is_plugin(name):
        own = plugins.load("federation.selection", name)
        return own() if isinstance(own, type) else own
    if name not in (known := ["all", "poisson", *RULES]):
        raise InputError(
            f"federation.selection={name} is no rule; did you mean {nearest(name, known)}? "
            f"The choices are {', '.join(known)} and FILE.py:NAME."
        )
    return RULES.get(name)


def needs_loss(name: str) -> bool:
    return bool(getattr(selection_rule(name), "needs_loss", False))


def select(rule: Rule, seen: Candidates) -> Ints:
    scores = np.asarray(rule(seen), float)
    if scores.shape != seen.vehicle.shape or np.isnan(scores).any():
        raise InputError(
            f"federation.selection must give a score for each of the {len(seen.vehicle)} candidates"
        )
    best = np.lexsort((seen.luck, -scores))[: seen.wanted]
    return np.sort(seen.vehicle[best[scores[best] > -np.inf]])
