"""The weights that each agent keeps to itself."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from fedvec.arrays import Floats, Ints
from fedvec.config import Config, Kind
from fedvec.errors import InputError
from fedvec.methods.catalog import make_model


def has_personal(config: Config, kind: Kind) -> bool:
    return config.federation.strategy == "none" or (kind == "vehicle" and bool(config.federation.personal))


def personal_weights(config: Config, kind: Kind, size: int) -> Ints:
    """Their places in the model's vector: those of `federation.personal`, or all under `none`."""
    if config.federation.strategy == "none" or not has_personal(config, kind):
        return np.arange(size * has_personal(config, kind))
    from fedvec.learning.policy import seeded_policy

    parameters = dict(seeded_policy(partial(make_model, config, kind), 0).named_parameters())
    within = np.array(
        [[f"{name}.".startswith(f"{layer}.") for layer in config.federation.personal] for name in parameters]
    )
    for layer, found in zip(config.federation.personal, within.sum(axis=0), strict=True):
        if not found:
            raise InputError(f"federation.personal: the model has no {layer}; it has {', '.join(parameters)}")
    return np.flatnonzero(within.any(axis=1).repeat([parameter.numel() for parameter in parameters.values()]))


def weights_of(state: Mapping[str, Any]) -> Floats:
    """What agents hold: [weights], or [agents, weights] if any are their own."""
    if "own" not in state:
        return state["weights"]
    weights = np.tile(state["weights"], (len(state["own"]), 1))
    weights[:, state["personal"]] = state["own"]
    return weights
