"""An arena's agents under their names: what the PettingZoo and RLlib adapters share."""

from collections.abc import Mapping
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from gymnasium.spaces import Discrete

from fedvec.arrays import Bools, Floats
from fedvec.envs.arena import DRAWS, Arena
from fedvec.envs.spaces import option_masks
from fedvec.errors import InputError


class View(NamedTuple):
    """Of some agents, by name."""

    obs: dict[str, Floats]
    terminated: dict[str, bool]
    truncated: dict[str, bool]
    infos: dict[str, dict[str, Any]]


class Agents:
    """Every array has a row for each agent, kind after kind. Dicts are slow, so only `view` makes any."""

    def __init__(self, arena: Arena) -> None:
        self.arena, counts = arena, arena.counts
        ends = zip(counts, accumulate(counts.values()), strict=True)
        self._rows = {kind: slice(end - counts[kind], end) for kind, end in ends}
        self.controls = {f"{kind}_{n}": arena.controls[kind] for kind in counts for n in range(counts[kind])}
        if not self.controls:
            raise InputError(f"agents={', '.join(counts)}: the fleet has none")
        self._names = np.array(list(self.controls), object)
        self.live = np.zeros(len(self._names), bool)
        self._rng = np.random.default_rng(arena.first_seed)

    def reset(self, seed: int | None) -> None:
        if seed is not None:
            self._rng = np.random.default_rng(seed)
        for _ in range(DRAWS):
            self.arena.reset(self._rng)
            self._wait_for_any()
            if not self.arena.over:
                return
        raise InputError(
            f"no vehicle drives in {DRAWS:,} episodes: raise slots, or change the trace's window"
        )

    def step(self, actions: Mapping[str, Any]) -> Floats:
        """Run on to the next slot that has an agent. Returns the rewards."""
        arena = self.arena
        arena.check_running()
        try:
            chosen = {
                kind: [actions[name] for name in self._names[rows][arena.seen[kind].agents].tolist()]
                for kind, rows in self._rows.items()
                if kind in arena.seen
            }
        except KeyError as error:
            raise InputError(f"{error.args[0]} has a decision to make, but no action") from None
        arena.step(chosen)
        self._wait_for_any()
        return np.concatenate([arena.take_rewards(kind) for kind in self._rows])

    def deciding(self) -> Bools:
        return np.concatenate([self.arena.deciding(kind) for kind in self._rows])

    def named(self, which: Bools) -> list[str]:
        return self._names[which].tolist()

    def view(self, which: Bools) -> View:
        rows: list[Floats] = []
        infos: list[dict[str, Any]] = []
        for kind, own in self._rows.items():
            obs = self.arena.observations(kind)[which[own]]
            rows.extend(obs)
            if kind == "vehicle" and isinstance(self.arena.controls[kind].actions, Discrete):
                infos += [{"action_mask": mask} for mask in option_masks(obs)]
            else:
                infos += [{} for _ in range(len(obs))]
        names = self.named(which)
        neither = dict.fromkeys(names, False)
        return View(
            obs=dict(zip(names, rows, strict=True)),
            terminated=neither | dict.fromkeys(self.named(which & ~self.live), True),
            truncated=neither | dict.fromkeys(self.named(which & self.live) if self.arena.over else (), True),
            infos=dict(zip(names, infos, strict=True)),
        )

    def _wait_for_any(self) -> None:
        """Skip the slots in which there is no agent, since to both libraries that means the episode's end."""
        while True:
            self.live = np.concatenate([self.arena.live(kind) for kind in self._rows])
            if self.arena.over or self.live.any():
                return
            self.arena.step({})
