"""The world as an RLlib MultiAgentEnv. Only agents with a decision to make are shown."""

from collections.abc import Mapping
from copy import deepcopy
from typing import Any

import numpy as np
from ray.rllib.env.multi_agent_env import MultiAgentEnv

from fedvec.arrays import Bools, Floats
from fedvec.envs.agents import Agents
from fedvec.envs.arena import DRAWS, Arena
from fedvec.errors import InputError


class RllibEnv(MultiAgentEnv):
    """`config` is RLlib's `env_config`, and holds the arguments of `parallel_env`."""

    def __init__(self, config: Mapping[str, Any] | None = None) -> None:
        super().__init__()
        self.arena = Arena(**(config or {}))
        self._all = Agents(self.arena)
        controls = self._all.controls
        self.possible_agents, self.agents = list(controls), list(controls)
        self.observation_spaces = {name: own.observations for name, own in controls.items()}
        self.action_spaces = {name: deepcopy(own.actions) for name, own in controls.items()}
        self._nobody = np.zeros(len(controls), bool)
        self._known = self._nobody
        """Those that RLlib has seen, and that have not ended."""
        self._held = self._nobody
        """Those that have left, but whose end RLlib hears of in the next step."""

    @property
    def figures(self) -> dict[str, float]:
        return self.arena.figures

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[dict, dict]:
        for attempt in range(DRAWS):
            self._all.reset(None if attempt else seed)
            self._known, self._held = self._wait_for_decision()[0], self._nobody
            if self._known.any():
                view = self._all.view(self._known)
                self.agents = list(view.obs)
                return view.obs, view.infos
        raise InputError(f"no vehicle has a task in {DRAWS:,} episodes: raise slots or tasks.rate_hz")

    def step(self, action_dict: Mapping[Any, Any]) -> tuple[dict, dict, dict, dict, dict]:  # type: ignore[override]
        """Runs on to the next slot with a decision. RLlib adds a reward to its agent's latest action."""
        earned = self._all.step(action_dict)
        deciding, earned_since = self._wait_for_decision()
        earned, over = earned + earned_since, self.arena.over
        paid = self._known & (earned != 0)
        rewards = dict.fromkeys(action_dict, 0.0)
        rewards.update(zip(self._all.named(paid), earned[paid].tolist(), strict=True))

        staying = self._nobody if over else self._known & self._all.live
        ended = self._known & ~staying
        # RLlib would end the episode with the last agent that it knows, whoever enters in the same step.
        held = self._nobody if over or staying.any() else ended
        view = self._all.view(deciding | self._held | (ended & ~held))
        self.agents = [*self._all.named(deciding | self._held | self._known)]
        self._known, self._held = staying | deciding, held
        cut_short = over and any(view.truncated.values())
        view.terminated["__all__"], view.truncated["__all__"] = over and not cut_short, cut_short
        return view.obs, rewards, view.terminated, view.truncated, view.infos

    def _wait_for_decision(self) -> tuple[Bools, Floats]:
        """Who decides next, which at the episode's end is nobody, and what each agent earns until then."""
        earned = np.zeros(len(self._nobody))
        while not (deciding := self._all.deciding()).any() and not self.arena.over:
            earned += self._all.step({})
        return deciding, earned
