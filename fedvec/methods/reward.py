"""A user's own reward for the vehicles."""

from collections.abc import Callable

import numpy as np

from fedvec.arrays import Floats, Records
from fedvec.config import Config, plugins
from fedvec.errors import InputError


def own_reward(config: Config) -> Callable[[Records], Floats] | None:
    """`methods.reward`, if it is set, as a checked function of some rows of `world.records.REWARD`."""
    if not (name := config.methods.reward):
        return None
    function = plugins.load("methods.reward", name)

    def reward(outcomes: Records) -> Floats:
        amounts = np.asarray(function(outcomes.view(np.recarray)))
        if amounts.shape != outcomes.shape or not np.isfinite(amounts).all():
            raise InputError(f"methods.reward={name} must give a finite number for each task")
        return amounts

    return reward
