"""All vehicles of one world as a Gymnasium vector environment: arrays in, arrays out."""

from pathlib import Path
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from fedvec.arrays import Bools, Floats
from fedvec.config.loading import Overrides
from fedvec.envs.arena import Arena
from fedvec.envs.spaces import option_masks
from fedvec.errors import InputError


class FleetEnv(VectorEnv):
    """A step is a slot, and a row is a vehicle. One that is absent or has no task sees zeros."""

    metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP}  # noqa: RUF012

    def __init__(
        self,
        scenario: str | Path = "city",
        overrides: Overrides = (),
        *,
        slots: int | None = None,
        held_out: bool = False,
        continuous: bool = False,
    ) -> None:
        self.arena = Arena(scenario, overrides, "vehicle", slots, held_out, continuous)
        controls, self.num_envs = self.arena.controls["vehicle"], self.arena.counts["vehicle"]
        self.single_observation_space, self.single_action_space = controls.observations, controls.actions
        self.observation_space = batch_space(controls.observations, self.num_envs)
        self.action_space = batch_space(controls.actions, self.num_envs)
        self._started = False

    @property
    def figures(self) -> dict[str, float]:
        return self.arena.figures

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Floats, dict[str, Any]]:
        super().reset(seed=self.arena.first_seed if seed is None and self._np_random is None else seed)
        self.arena.reset(self.np_random)
        self._started = True
        return self._show()

    def step(self, actions: Any) -> tuple[Floats, Floats, Bools, Bools, dict[str, Any]]:
        arena = self.arena
        if arena.over and self._started:
            arena.reset(self.np_random)
        else:
            arena.check_running()
            if np.shape(actions) != self.action_space.shape:
                raise InputError(f"the actions have shape {np.shape(actions)}, not {self.action_space.shape}")
            arena.step({"vehicle": np.asarray(actions)[arena.seen["vehicle"].agents]})
        obs, info = self._show()
        truncated = np.full(self.num_envs, arena.over)
        return obs, arena.take_rewards("vehicle"), np.zeros(self.num_envs, bool), truncated, info

    def _show(self) -> tuple[Floats, dict[str, Any]]:
        obs, decides = self.arena.observations("vehicle"), self.arena.deciding("vehicle")
        present = self.arena.world.vehicles["present"] > 0
        info = {"decides": decides, "present": present, "action_mask": option_masks(obs)}
        return obs, info | {f"_{name}": np.ones(self.num_envs, bool) for name in info}
