"""The world as a PettingZoo parallel environment."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any

from gymnasium.spaces import Space
from pettingzoo import ParallelEnv

from fedvec.arrays import Floats
from fedvec.config import Kind
from fedvec.config.loading import Overrides
from fedvec.envs.agents import Agents
from fedvec.envs.arena import Arena

Observations = dict[str, Floats]
Infos = dict[str, dict[str, Any]]
Step = tuple[Observations, dict[str, float], dict[str, bool], dict[str, bool], Infos]


class WorldEnv(ParallelEnv):
    """A step is a slot. An agent with nothing to decide sees zeros, and its action is ignored."""

    metadata = {"name": "fedvec_v0", "render_modes": []}  # noqa: RUF012
    render_mode = None

    def __init__(
        self,
        scenario: str | Path = "city",
        overrides: Overrides = (),
        *,
        agents: Kind | Sequence[Kind] = ("vehicle",),
        slots: int | None = None,
        held_out: bool = False,
        continuous: bool = False,
    ) -> None:
        self.arena = Arena(scenario, overrides, agents, slots, held_out, continuous)
        self._all = Agents(self.arena)
        self.possible_agents = list(self._all.controls)
        self.agents: list[str] = []
        self._action_spaces: dict[str, Space] = {}

    @property
    def figures(self) -> dict[str, float]:
        return self.arena.figures

    def observation_space(self, agent: str) -> Space:
        return self._all.controls[agent].observations

    def action_space(self, agent: str) -> Space:
        if agent not in self._action_spaces:  # a copy, so that each agent's can be seeded
            self._action_spaces[agent] = deepcopy(self._all.controls[agent].actions)
        return self._action_spaces[agent]

    def reset(self, seed: int | None = None, options: dict | None = None) -> tuple[Observations, Infos]:
        self._all.reset(seed)
        view = self._all.view(self._all.live)
        self.agents = list(view.obs)
        return view.obs, view.infos

    def step(self, actions: Mapping[str, Any]) -> Step:
        before = self._all.live
        earned = self._all.step(actions)
        shown = before | self._all.live
        view = self._all.view(shown)
        self.agents = [] if self.arena.over else self._all.named(self._all.live)
        rewards = dict(zip(view.obs, earned[shown].tolist(), strict=True))
        return view.obs, rewards, view.terminated, view.truncated, view.infos
