"""Episodes of one world, as arrays: what all the adapters share."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from fedvec.arrays import Bools, Floats, Ints
from fedvec.config import KINDS, Kind
from fedvec.config.loading import Overrides, load_config, parse, read_keys, with_overrides
from fedvec.envs.spaces import controls
from fedvec.errors import InputError
from fedvec.market.rules import market_rule
from fedvec.methods.catalog import is_learned, make_rule
from fedvec.methods.reward import own_reward
from fedvec.methods.routing import router
from fedvec.methods.rules import RULES, Constants, Rule, Situation, local
from fedvec.runtime.coordinator import deal
from fedvec.runtime.secrets import noise_source, position_blur
from fedvec.world.draws import Purpose, uniforms
from fedvec.world.layout import build_layout
from fedvec.world.movement import Replay
from fedvec.world.observations import ACT_DEFAULTS, Act
from fedvec.world.world import Seen, World

DRAWS = 1000
"""Worlds to try for one in which an agent has something to decide."""


class Arena:
    """The kinds in `agents` are the caller's to play. Every other agent follows a rule."""

    def __init__(
        self,
        scenario: str | Path = "city",
        overrides: Overrides = (),
        agents: Kind | Sequence[Kind] = ("vehicle",),
        slots: int | None = None,
        held_out: bool = False,
        continuous: bool = False,
    ) -> None:
        self.config = config = with_overrides(load_config(scenario, overrides), {"districts": 1})
        kinds = [agents] if isinstance(agents, str) else list(agents)
        if unknown := [kind for kind in kinds if kind not in KINDS]:
            raise InputError(f"agents: {unknown[0]} is not one of {', '.join(KINDS)}")
        self.slots = config.time.round_slots if slots is None else slots
        if not isinstance(self.slots, int | np.integer) or self.slots < 1:
            raise InputError(f"slots={slots}: it should be a whole number, at least 1")
        self.layout, self._held_out = build_layout(config), held_out
        self.controls = {kind: controls(config, kind, continuous) for kind in KINDS if kind in kinds}
        self.counts = {kind: self.layout.counts[kind] for kind in self.controls}
        self.first_seed = config.seed if "seed" in read_keys(scenario) | parse(overrides) else None
        """For a first `reset` that has no seed of its own."""
        self._rule_names = {kind: self._rule_name(kind) for kind in KINDS}
        self._reward = own_reward(self.config)
        self._market_rule, self._constants = market_rule(config.market.rule), Constants()
        self.over = True
        self.figures: dict[str, float] = {}
        """Over all tasks of the last finished episode, whoever decided on them."""

    def reset(self, rng: np.random.Generator) -> None:
        config = self.config
        self.world = world = World(config, self.layout, int(rng.integers(2**63)), 0, self._held_out)
        noise = noise_source(config, f"hellos in world {world.seed}")
        world.router = router(config, config.methods.routing, world.s, noise)
        world.blur = position_blur(config, f"world {world.seed}")
        self._rules = {kind: make_rule(config, kind, name) for kind, name in self._rule_names.items()}
        self.enters, self._leaves = self._stays()
        self._unsettled = np.zeros(len(world.vehicles), np.int64)
        self._earned = {kind: np.zeros(count) for kind, count in self.counts.items()}
        self.seen: dict[Kind, Seen] = world.observe()
        self.over = False

    def step(self, actions: Mapping[Kind, Any], rows: Ints | None = None) -> None:
        """Let a slot pass. `actions` has one for each agent in `seen`, or for the vehicles in `rows` of it.

        After the last slot the queues drain, so that every task is paid for.
        """
        self.check_running()
        world = self.world
        chosen = {kind: self._choose(kind, seen, actions, rows) for kind, seen in self.seen.items()}
        self._unsettled[self.seen["vehicle"].agents] += 1
        if orders := world.step(chosen):
            world.settle(deal(world.s, orders, world.slot - 1, self._market_rule))
        if world.slot < self.slots:
            self.seen = world.observe()
        else:
            self._finish()
        self._credit()

    def check_running(self) -> None:
        if self.over:
            raise RuntimeError("No episode is running: call reset()")

    def take_rewards(self, kind: Kind) -> Floats:
        """What each agent has earned since the last call."""
        earned, self._earned[kind] = self._earned[kind], np.zeros(self.counts[kind])
        return earned

    def observations(self, kind: Kind) -> Floats:
        """A row for every agent of the kind: zeros for one with nothing to decide."""
        obs = np.zeros((self.counts[kind], *self.controls[kind].observations.shape), np.float32)
        if seen := self.seen.get(kind):
            obs[seen.agents] = seen.obs
        return obs

    def deciding(self, kind: Kind) -> Bools:
        """The agents whose action counts in this slot."""
        deciding = np.zeros(self.counts[kind], bool)
        if seen := self.seen.get(kind):
            deciding[seen.agents] = True
        return deciding

    def gone(self) -> Bools:
        """The vehicles that will not drive again in this episode, and whose every task has been paid for."""
        return (self._leaves <= min(self.world.slot, self.slots - 1)) & (self._unsettled == 0)

    def live(self, kind: Kind) -> Bools:
        if kind != "vehicle":
            return np.ones(self.counts[kind], bool)
        return (self.enters <= min(self.world.slot, self.slots - 1)) & ~self.gone()

    def _rule_name(self, kind: Kind) -> str:
        """The config's own. The best rule stands in for `greedy`, and for a method that needs training."""
        name = self.config.methods.of(kind)
        return next(iter(RULES[kind])) if name == "greedy" or is_learned(self.config, kind) else name

    def _choose(self, kind: Kind, seen: Seen, actions: Mapping[Kind, Any], rows: Ints | None) -> Floats:
        if kind not in actions or not len(seen.agents):
            return self._follow(self._rules[kind], kind, seen)
        at = slice(None) if rows is None else rows
        own = self.controls[kind].decode(actions[kind], seen.obs[at])
        if kind != "vehicle":
            return own
        # Of the rule's action, the caller's vehicles keep only the change of pseudonym.
        chosen = self._follow(local if rows is None else self._rules[kind], kind, seen).copy()
        rest = slice(Act.SECOND, min(chosen.shape[1], Act.PSEUDONYM))
        chosen[at, : Act.SECOND], chosen[at, rest] = own, ACT_DEFAULTS[rest]
        return chosen

    def _follow(self, rule: Rule, kind: Kind, seen: Seen) -> Floats:
        world = self.world
        draw = partial(uniforms, world.seed, Purpose.ACTION + KINDS.index(kind), seen.agents, world.slot)
        return rule(Situation(world.s, self._constants, seen.obs, draw))

    def _stays(self) -> tuple[Ints, Ints]:
        """The first slot of each vehicle, and the one after its last. No action changes a trace."""
        world, traffic, count = self.world, self.layout.traffic, len(self.world.vehicles)
        enters, leaves = np.full(count, 0), np.full(count, self.slots)
        if isinstance(traffic, Replay):
            enters[:], leaves[:] = self.slots, 0  # absent, until it is seen
            vehicles = world.vehicles.copy()
            for slot in range(self.slots):
                traffic.move(world.s, vehicles, world.ids, slot, self._held_out)
                present = np.flatnonzero(vehicles["present"])
                enters[present], leaves[present] = np.minimum(enters[present], slot), slot + 1
        enters[self.layout.idle] = self.slots  # they sell their processors, and have no tasks
        return enters, leaves

    def _credit(self) -> None:
        rewards = self.world.rewards.take()
        for kind, earned in self._earned.items():
            own = rewards["kind"] == KINDS.index(kind)
            agents, amounts = rewards["agent"][own], rewards["reward"][own]
            if kind == "vehicle":
                self._unsettled -= np.bincount(agents, minlength=len(earned))
                if self._reward and len(agents):
                    amounts[:] = self._reward(rewards[own])
            earned += np.bincount(agents, amounts, len(earned))

    def _finish(self) -> None:
        world = self.world
        for _ in range(self.config.longest_deadline_slots + 1):
            world.observe(new_tasks=False)
            world.step({})
        tally = world.take_tally()[0]
        tasks = tally["done"] + tally["late"] + tally["lost"]
        totals = {
            "cost": tally["cost"],
            "mean_delay_s": tally["delay_s"],
            "miss_rate": tasks - tally["done"],
            "energy_j": tally["energy_j"],
        }
        self.figures = {name: float(total / max(tasks, 1)) for name, total in totals.items()}
        self.figures["tasks"] = float(tasks)
        self.seen, self.over = {}, True


def rule_figures(
    scenario: str | Path = "city",
    overrides: Overrides = (),
    *,
    seed: int,
    slots: int | None = None,
    held_out: bool = False,
) -> dict[str, float]:
    """The `figures` of the episode that `reset(seed=seed)` starts, when every agent follows a rule."""
    arena = Arena(scenario, overrides, (), slots, held_out)
    arena.reset(np.random.default_rng(seed))
    while not arena.over:
        arena.step({})
    return arena.figures
