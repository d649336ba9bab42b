"""Tracking: which new pseudonym belongs to which old one?

All the vehicles near an RSU change their pseudonyms together and fall silent. The attacker has the positions
that they report before and after, and joins the pieces that lie best on straight lines.
"""

import numpy as np
from scipy.optimize import linear_sum_assignment

from fedvec.arrays import Floats, Ints

HEARD_SLOTS = 20
"""On each side of the silence."""
_EVERY_SLOTS = 100


def followed_share(reported_m: Floats, rsu: Ints, silent_slots: int) -> float:
    """The share of changes that the attacker sees through. [vehicles, slots, 2], [vehicles, slots]."""
    rng, followed = np.random.default_rng(0), []
    for slot in _changes(rsu, silent_slots):
        for zone in np.unique(rsu[:, slot]):
            old = np.flatnonzero(rsu[:, slot] == zone)
            new = rng.permutation(old)
            before, after = reported_m[old, slot - HEARD_SLOTS : slot], reported_m[new, slot + silent_slots :]
            followed.append(new[linked(before, after[:, :HEARD_SLOTS], silent_slots)] == old)
    return float(np.concatenate(followed).mean())


def guessed_share(rsu: Ints, silent_slots: int) -> float:
    """A guess within each zone follows one vehicle of it, on average."""
    return float(np.mean([len(np.unique(rsu[:, slot])) / len(rsu) for slot in _changes(rsu, silent_slots)]))


def linked(before: Floats, after: Floats, silent_slots: int) -> Ints:
    """For each track of `before`, the one of `after` that goes on with it. Both are [vehicles, slots, 2]."""
    heard = before.shape[1]
    times = np.append(np.arange(heard), heard + silent_slots + np.arange(after.shape[1]))
    line = np.vander(times, 2).astype(np.float64)
    off_line = np.eye(len(times)) - line @ np.linalg.pinv(line)
    misses = (off_line[:, :heard] @ before)[:, None] + (off_line[:, heard:] @ after)[None]
    return linear_sum_assignment(np.sqrt(np.square(misses).sum((2, 3))))[1]


def _changes(rsu: Ints, silent_slots: int) -> range:
    return range(HEARD_SLOTS, rsu.shape[1] - silent_slots - HEARD_SLOTS + 1, _EVERY_SLOTS)
