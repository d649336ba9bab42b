"""What the learned matching methods share: a UAV's observation in parts, and its action from a ranking."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from fedvec.arrays import Floats
from fedvec.config import Config
from fedvec.methods.method import Method
from fedvec.world.observations import FLIGHT, GOAL, PARTNER, PAST, SUBTASKS, Flight, Partner
from fedvec.world.records import NOBODY


class View(NamedTuple):
    """The columns of a wide observation. Leading axes are kept."""

    partners: Tensor
    """[..., UGVs, Partner]"""
    goals: Tensor
    """[..., subtasks, Goal]"""
    pasts: Tensor
    """[..., UGVs, Past]"""

    @property
    def present(self) -> Tensor:
        return self.partners[..., Partner.GHZ] > 0


def view_of(config: Config, obs: Tensor) -> View:
    ugvs = config.groups.view
    _, partners, goals, pasts = obs.split([FLIGHT, ugvs * PARTNER, SUBTASKS * GOAL, ugvs * PAST], -1)
    return View(
        partners.unflatten(-1, (ugvs, PARTNER)),
        goals.unflatten(-1, (SUBTASKS, GOAL)),
        pasts.unflatten(-1, (ugvs, PAST)),
    )


class Matcher(Method):
    """A UAV's method. It chooses among the UGVs, and as under the rules it heads for the vehicles."""

    kind = "uav"
    heads = ()

    def ranking(self, liking: Tensor) -> Floats:
        """Places in view, best first. Minus infinity refuses a UGV. [n, UGVs] -> [n, groups.choices]."""
        best, places = liking.sort(dim=-1, descending=True, stable=True)
        return places.where(best > -torch.inf, NOBODY)[..., : self.config.groups.choices].float().numpy()

    def actions(self, chosen: Floats, obs: Floats) -> Floats:
        step_km = max(self.config.groups.uav_speed_mps * self.config.period_s / 1e3, 1e-9)
        course = obs[:, Flight.CROWD_X_KM : Flight.CROWD_Y_KM + 1] / step_km
        return np.concatenate([course, chosen], axis=1, dtype=np.float32)
