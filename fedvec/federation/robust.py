"""How an edge node combines single updates when some may be lies. Each takes [agents, weights]."""

import numpy as np

from fedvec.arrays import Floats
from fedvec.config import Federation

ROBUST = ("median", "trimmed-mean", "krum", "trust")


def trust_weights(rows: Floats) -> Floats:
    """1 for a row no farther from the median than most are, and falling fast beyond."""
    distances = np.linalg.norm(rows - np.median(rows, axis=0), axis=1)
    usual = max(1.5 * np.median(distances), 1e-30)
    return (usual / np.maximum(distances, usual)) ** 8 + 1e-30


def centre(rows: Floats, federation: Federation) -> Floats:
    from flwr.server.strategy.aggregate import aggregate_krum
    from scipy.stats import trim_mean

    match federation.strategy:
        case "median":
            return np.median(rows, axis=0)
        case "trimmed-mean":
            return trim_mean(rows, federation.trim_share, axis=0)
        case "krum":
            liars = int(federation.trim_share * len(rows))
            models = [([row.astype(float)], 1) for row in rows]
            return aggregate_krum(models, liars, to_keep=len(rows) - liars)[0]
        case _:
            return np.average(rows, axis=0, weights=trust_weights(rows))
