"""What happens to agents' updates between training and sending. Each function takes [agents, weights]."""

import math

import numpy as np

from fedvec.arrays import Floats
from fedvec.config import Federation
from fedvec.config.world import Attack


def clipped(updates: Floats, norm: float) -> Floats:
    """Each row at most `norm` long. A non-finite one is zero."""
    lengths = np.linalg.norm(updates.astype(np.float64), axis=1, keepdims=True)
    with np.errstate(invalid="ignore"):
        scaled = updates * (norm / np.maximum(lengths, norm))
    return np.where(np.isfinite(lengths), scaled, 0).astype(np.float32)


def compressed(updates: Floats, federation: Federation) -> Floats:
    """The largest values of each row, each rounded to a grid that reaches the row's largest."""
    kept = math.ceil(federation.top_share * updates.shape[1])
    if kept < updates.shape[1]:
        updates = updates.copy()
        np.put_along_axis(updates, np.abs(updates).argpartition(-kept, axis=1)[:, :-kept], 0, axis=1)
    if federation.quantise_bits:
        step = np.abs(updates).max(axis=1, keepdims=True) / (2 ** (federation.quantise_bits - 1) - 1)
        updates = np.rint(updates / np.maximum(step, np.finfo(np.float32).tiny)) * step
    return updates


def update_bits(weights: int, federation: Federation) -> float:
    """The size on air: the values, the cheaper of their indices or a bitmap, and the grid's step."""
    count = federation.update_bits / 32 if federation.update_bits else weights
    kept = math.ceil(federation.top_share * count)
    places = min(count, kept * math.ceil(math.log2(count + 1))) if federation.top_share < 1 else 0
    return kept * (federation.quantise_bits or 32) + places + 32 * bool(federation.quantise_bits)


def poisoned(updates: Floats, attack: Attack, normals: Floats) -> Floats:
    match attack.poison:
        case "sign-flip":
            return -attack.strength * updates
        case "scaling":
            return attack.strength * updates
        case "noise":
            return attack.strength * normals * np.sqrt(np.square(updates).mean(axis=1, keepdims=True))
        case "nan":
            return np.full_like(updates, np.nan)
