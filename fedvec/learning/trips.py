"""The experience that agents train on."""

from typing import NamedTuple

import numpy as np
import torch

from fedvec.arrays import Bools, Floats, Ints
from fedvec.learning.policy import Policy


class Trips(NamedTuple):
    """One round's decisions, all made with the weights that training starts from.

    Steps where `mask` is false hold no decision, and what the other arrays have there is ignored.
    """

    obs: Floats
    """float16 [agents, trips, steps, features]"""
    action: Ints
    """int16 [agents, trips, steps, picks]: the heads in order, each pick an index into its head's options"""
    reward: Floats
    """float32 [agents, trips, steps]"""
    mask: Bools
    """[agents, trips, steps]"""


class TripRecorder:
    """Fills the trips of the sorted `agents`, who may decide in `slots`.

    A decision counts once its reward has come, so one whose outcome is still open at the end is left out.
    """

    def __init__(self, policy: Policy, agents: Ints, slots: range, trips: int) -> None:
        self.agents, self._slots = agents, slots
        steps = len(agents), len(slots)
        self._steps = Trips(
            obs=np.zeros((*steps, policy.features), np.float16),
            action=np.zeros((*steps, sum(head.picks for head in policy.heads)), np.int16),
            reward=np.zeros(steps, np.float32),
            mask=np.zeros(steps, bool),
        )
        cut = len(agents), trips, len(slots) // trips
        self.trips = Trips._make(array.reshape(*cut, *array.shape[2:]) for array in self._steps)

    def decided(self, agents: Ints, slot: int, obs: Floats, picks: Ints) -> None:
        at = self.agents.searchsorted(agents), self._slots.index(slot)
        self._steps.obs[at] = torch.from_numpy(obs).half().numpy()  # several times NumPy's speed
        self._steps.action[at] = picks

    def rewarded(self, agents: Ints, slots: Ints, rewards: Floats) -> None:
        at = self.agents.searchsorted(agents), (slots - self._slots.start) // self._slots.step
        self._steps.reward[at], self._steps.mask[at] = rewards, True
