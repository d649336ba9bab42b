"""Each kind's actions as a Gymnasium space, and what they mean in the world."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from gymnasium.spaces import Box, Discrete

from fedvec.arrays import Floats
from fedvec.config import Config, Kind
from fedvec.errors import InputError
from fedvec.methods.options import OPTIONS, option_count, targets_in_reach
from fedvec.world.observations import FLIGHT, PARTNER, Partner, Target, features
from fedvec.world.records import NOBODY

_TARGET_OF = OPTIONS[:, 0].astype(np.intp)


class Controls(NamedTuple):
    kind: Kind
    observations: Box
    actions: Box | Discrete
    meaning: Callable[[Any, Floats], Floats]
    """From a batch of actions and their observations to the world's actions."""

    def decode(self, actions: Any, obs: Floats) -> Floats:
        """An action outside its space is refused, not clipped."""
        space = self.actions
        try:
            actions = np.asarray(actions)
            fits = actions.shape == (len(obs), *(space.shape or ())) and actions.dtype.kind in "iuf"
        except ValueError:
            fits = False
        if fits and isinstance(space, Discrete):
            fits = actions.dtype.kind != "f" and bool(((actions >= 0) & (actions < space.n)).all())
        elif fits and isinstance(space, Box):
            fits = bool(((actions >= space.low) & (actions <= space.high)).all())
        if not fits:
            raise InputError(f"every {self.kind}'s action must be in {space}")
        return self.meaning(actions, obs)


def controls(config: Config, kind: Kind, continuous: bool) -> Controls:
    width = features(config, kind)
    own = partial(Controls, kind, Box(-np.inf, np.inf, (width,), np.float32))
    if kind == "rsu":
        return own(Discrete(config.compute.rsu_cores + 1), lambda units, _: units[:, None].astype(np.float32))
    if kind == "uav":
        return own(_unit_box(2 + config.groups.view), partial(_course_and_ranking, config))
    if kind == "ugv":
        return own(_unit_box(3), lambda actions, _: (actions + 1) * np.array([0.5, 0.5, 1]))
    if continuous:
        return own(_unit_box(int(_TARGET_OF[option_count(width) - 1]) + 2), _place_and_split)
    return own(Discrete(option_count(width)), lambda options, _: OPTIONS[options])


def option_masks(obs: Floats) -> np.ndarray:
    """1 for the options in reach. [vehicles, columns] -> int8 [vehicles, options]."""
    return targets_in_reach(obs).take(_TARGET_OF[: option_count(obs.shape[1])], axis=1).view(np.int8)


def _unit_box(size: int) -> Box:
    return Box(-1, 1, (size,), np.float32)


def _place_and_split(actions: Floats, obs: Floats) -> Floats:
    """A score for each place, of which the best in reach wins, and then the share that stays on board."""
    target = np.where(targets_in_reach(obs), actions[:, :-1], -np.inf).argmax(axis=1)
    return np.column_stack([target, np.where(target == Target.LOCAL, 1, (actions[:, -1] + 1) / 2)])


def _course_and_ranking(config: Config, actions: Floats, obs: Floats) -> Floats:
    """A course, and then a score for each UGV in view."""
    in_range = obs[:, FLIGHT + Partner.GHZ : FLIGHT + config.groups.view * PARTNER : PARTNER] > 0
    ranking = np.where(in_range, -actions[:, 2:], np.inf).argsort(kind="stable")[:, : config.groups.choices]
    ranking[~np.take_along_axis(in_range, ranking, axis=1)] = NOBODY
    return np.column_stack([actions[:, :2], ranking])
