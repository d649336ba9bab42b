"""The world as an RLlib MultiAgentEnv. Only agents with a decision to make are shown."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from ray.rllib.env.multi_agent_env import MultiAgentEnv

from fedvec.arrays import Floats
from fedvec.envs.arena import DRAWS
from fedvec.envs.parallel import WorldEnv
from fedvec.errors import InputError


class _View(NamedTuple):
    obs: Floats
    terminated: bool
    truncated: bool
    info: dict[str, Any]


class RllibEnv(MultiAgentEnv):
    """`config` is RLlib's `env_config`, and holds the arguments of `parallel_env`."""

    def __init__(self, config: Mapping[str, Any] | None = None) -> None:
        super().__init__()
        self._env = env = WorldEnv(**(config or {}))
        self.possible_agents = list(env.possible_agents)
        self.observation_spaces = {name: env.observation_space(name) for name in env.possible_agents}
        self.action_spaces = {name: env.action_space(name) for name in env.possible_agents}
        self.agents = list(self.possible_agents)
        self._held: dict[str, _View] = {}

    @property
    def figures(self) -> dict[str, float]:
        return self._env.figures

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[dict, dict]:
        env, self._held = self._env, {}
        for attempt in range(DRAWS):
            obs, infos = env.reset(None if attempt else seed)
            while env.agents and not env.deciders:
                obs, *_, infos = env.step({})
            if deciders := env.deciders:
                self._known, self.agents = dict.fromkeys(deciders), list(deciders)
                return {name: obs[name] for name in deciders}, {name: infos[name] for name in deciders}
        raise InputError(f"no vehicle has a task in {DRAWS:,} episodes: raise slots or tasks.rate_hz")

    def step(self, action_dict: Mapping[Any, Any]) -> tuple[dict, dict, dict, dict, dict]:  # type: ignore[override]
        """Runs on to the next slot with a decision. RLlib adds a reward to its agent's latest action."""
        env, known = self._env, self._known
        rewards, earlier = dict.fromkeys(action_dict, 0.0), set(known)
        endings, self._held = self._held, {}
        while True:
            obs, earned, left, cut, infos = env.step(action_dict)
            for name in list(known):
                if earned[name]:
                    rewards[name] = rewards.get(name, 0.0) + earned[name]
                if left[name] or cut[name]:
                    endings[name] = _View(obs[name], left[name], cut[name], infos[name])
                    del known[name]
            if (deciders := env.deciders) or not env.agents:
                break
        if deciders and earlier.isdisjoint(known):
            # RLlib would end the episode with the last agent that it knows, whoever enters in the same step.
            self._held = {name: endings.pop(name) for name in list(endings) if name in earlier}
        known.update(dict.fromkeys(deciders))
        views = {name: _View(obs[name], False, False, infos[name]) for name in deciders} | endings
        self.agents = [*known, *endings, *self._held]
        parts: list[dict] = [{name: view[at] for name, view in views.items()} for at in range(4)]
        obs, left, cut, infos = parts
        all_left = not env.agents and not any(cut.values())
        return (
            obs,
            rewards,
            left | {"__all__": all_left},
            cut | {"__all__": not (env.agents or all_left)},
            infos,
        )
