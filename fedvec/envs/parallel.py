"""The world as a PettingZoo parallel environment."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium.spaces import Discrete, Space
from pettingzoo import ParallelEnv

from fedvec.arrays import Bools, Floats
from fedvec.config import Kind
from fedvec.config.loading import Overrides
from fedvec.envs.arena import DRAWS, Arena
from fedvec.envs.spaces import option_masks
from fedvec.errors import InputError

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
        self.arena = arena = Arena(scenario, overrides, agents, slots, held_out, continuous)
        self._names = {
            kind: np.array([f"{kind}_{number}" for number in range(count)], object)
            for kind, count in arena.counts.items()
        }
        self._controls = {name: arena.controls[kind] for kind, names in self._names.items() for name in names}
        self.possible_agents = list(self._controls)
        self.agents: list[str] = []
        if not self.possible_agents:
            raise InputError(f"agents={agents}: the fleet has none")
        self._action_spaces: dict[str, Space] = {}
        self._rng = np.random.default_rng(arena.first_seed)

    @property
    def figures(self) -> dict[str, float]:
        return self.arena.figures

    @property
    def deciders(self) -> list[str]:
        """The agents whose action counts in this slot."""
        seen = self.arena.seen
        return [name for kind in self._names if kind in seen for name in self._names[kind][seen[kind].agents]]

    def observation_space(self, agent: str) -> Space:
        return self._controls[agent].observations

    def action_space(self, agent: str) -> Space:
        if agent not in self._action_spaces:  # a copy, so that each agent's can be seeded
            self._action_spaces[agent] = deepcopy(self._controls[agent].actions)
        return self._action_spaces[agent]

    def reset(self, seed: int | None = None, options: dict | None = None) -> tuple[Observations, Infos]:
        if seed is not None:
            self._rng = np.random.default_rng(seed)
        for _ in range(DRAWS):
            self.arena.reset(self._rng)
            self._live = self._wait_for_agents()
            if not self.arena.over:
                self.agents = self._named(self._live)
                return self._show(self._live, self.agents)
        raise InputError(
            f"no vehicle drives in {DRAWS:,} episodes: raise slots, or change the trace's window"
        )

    def step(self, actions: Mapping[str, Any]) -> Step:
        arena = self.arena
        try:
            chosen = {
                kind: [actions[name] for name in names[arena.seen[kind].agents]]
                for kind, names in self._names.items()
                if self.agents and kind in arena.seen
            }
        except KeyError as error:
            raise InputError(f"{error.args[0]} has a decision to make, but no action") from None
        arena.step(chosen)
        before, self._live = self._live, self._wait_for_agents()
        told = {kind: before[kind] | self._live[kind] for kind in before}
        names = self._named(told)
        rewards = np.concatenate([arena.take_rewards(kind)[own] for kind, own in told.items()])
        stays = np.concatenate([self._live[kind][own] for kind, own in told.items()])
        self.agents = [] if arena.over else names if stays.all() else self._named(self._live)
        obs, infos = self._show(told, names)
        rewarded, terminated, truncated = (
            dict(zip(names, values.tolist(), strict=True)) for values in (rewards, ~stays, stays & arena.over)
        )
        return obs, rewarded, terminated, truncated, infos

    def _wait_for_agents(self) -> dict[Kind, Bools]:
        """Skip the slots in which there is no agent, since an empty list means the episode's end."""
        while True:
            live = {kind: self.arena.live(kind) for kind in self._names}
            if self.arena.over or any(own.any() for own in live.values()):
                return live
            self.arena.step({})

    def _named(self, which: Mapping[Kind, Bools]) -> list[str]:
        return np.concatenate([self._names[kind][own] for kind, own in which.items()]).tolist()

    def _show(self, which: Mapping[Kind, Bools], names: list[str]) -> tuple[Observations, Infos]:
        rows: list[Floats] = []
        infos: list[dict[str, Any]] = []
        for kind, own in which.items():
            obs = self.arena.observations(kind)[own]
            rows.extend(obs)
            if kind == "vehicle" and isinstance(self.arena.controls[kind].actions, Discrete):
                infos += [{"action_mask": mask} for mask in option_masks(obs)]
            else:
                infos += [{} for _ in range(len(obs))]
        return dict(zip(names, rows, strict=True)), dict(zip(names, infos, strict=True))
