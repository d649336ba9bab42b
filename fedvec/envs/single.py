"""One vehicle among others that follow a rule, as a Gymnasium environment."""

from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

from fedvec.arrays import Bools, Floats
from fedvec.config.loading import Overrides
from fedvec.envs.arena import DRAWS, Arena
from fedvec.envs.spaces import option_masks
from fedvec.errors import InputError


class VehicleEnv(gymnasium.Env):
    """A step is one of the vehicle's tasks, and lasts until its next. Each episode draws the vehicle anew."""

    def __init__(
        self,
        scenario: str | Path = "city",
        overrides: Overrides = (),
        *,
        slots: int | None = None,
        held_out: bool = False,
        continuous: bool = False,
        render_mode: None = None,
    ) -> None:
        self.arena = Arena(scenario, overrides, "vehicle", slots, held_out, continuous)
        controls = self.arena.controls["vehicle"]
        self.observation_space, self.action_space = controls.observations, controls.actions
        self._obs = np.zeros((1, *controls.observations.shape), np.float32)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Floats, dict[str, Any]]:
        super().reset(seed=self.arena.first_seed if seed is None and self._np_random is None else seed)
        for _ in range(DRAWS):
            self.arena.reset(self.np_random)
            if len(drivers := np.flatnonzero(self.arena.enters < self.arena.slots)):
                self._vehicle = int(self.np_random.choice(drivers))
                if self._wait_for_task():
                    return self._obs[0].copy(), self._info()
        raise InputError(f"no vehicle has a task in {DRAWS:,} episodes: raise slots or tasks.rate_hz")

    def step(self, action: Any) -> tuple[Floats, float, bool, bool, dict[str, Any]]:
        self.arena.check_running()
        self.arena.step({"vehicle": [action]}, self._row)
        ended = not self._wait_for_task()
        left = ended and bool(self.arena.gone()[self._vehicle])
        self.arena.over |= ended
        reward = float(self.arena.take_rewards("vehicle")[self._vehicle])
        return self._obs[0].copy(), reward, left, ended and not left, self._info()

    def action_masks(self) -> Bools:
        """The options in reach, under the name that sb3-contrib's MaskablePPO calls."""
        return option_masks(self._obs)[0].view(bool)

    def _info(self) -> dict[str, Any]:
        return {"vehicle": self._vehicle, "action_mask": option_masks(self._obs)[0]}

    def _wait_for_task(self) -> bool:
        arena = self.arena
        while not arena.over and not arena.gone()[self._vehicle]:
            agents, obs = arena.seen["vehicle"]
            self._row = np.flatnonzero(agents == self._vehicle)
            if len(self._row):
                self._obs = obs[self._row]
                return True
            arena.step({})
        self._obs = np.zeros_like(self._obs)
        return False
