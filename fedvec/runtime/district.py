"""The actor that owns one part of the map. It imports no torch."""

import copy
from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fedvec.arrays import Floats, Ints, Records
from fedvec.config import KINDS, Config, Kind
from fedvec.methods.catalog import make_rule
from fedvec.methods.routing import router
from fedvec.methods.rules import Rule, Situation
from fedvec.runtime.film import Film
from fedvec.runtime.letters import Inbox, Post, Stage, Topic, Waiting
from fedvec.runtime.roster import Roster, by_owner
from fedvec.runtime.secrets import noise_source, position_blur
from fedvec.world.draws import Purpose, uniforms
from fedvec.world.layout import Layout
from fedvec.world.records import ENDING, VEHICLE
from fedvec.world.trade import Deals
from fedvec.world.world import Seen, World

_NOBODY_CROSSED = np.zeros(0, VEHICLE), np.zeros(0, ENDING)


class Played(NamedTuple):
    tally: Records
    decisions: int
    state: dict[str, Records]
    """Empty after a trial."""
    parcels: Records
    watched: dict[str, Any]


class District:
    def __init__(self, me: int, config: Config, roster: Roster, layout: Layout) -> None:
        self._me, self._config, self._roster = me, config, roster
        self._layout = copy.deepcopy(layout)  # Ray's arrays are read-only, for which Numba would compile anew
        self._neighbours = layout.neighbours(me)
        self._nearest = {kind: roster.nearest_cohort(kind, me) for kind in roster.cohorts}

    def restore(self, state: Mapping[str, Records] | None) -> dict[str, Records]:
        """Put the training world in the given state, or at its start. Returns that state."""
        self._world = World(self._config, self._layout, self._config.seed, self._me)
        if state is not None:
            self._world.restore(state)
        return self._world.state()

    def prospects(self) -> Records:
        return self._world.prospects()

    def play(self, post: Post, stage: Stage) -> Waiting[Played]:
        """A trial ends with slots that create no task, so that every task in it has an outcome."""
        config, inbox, decisions = self._config, Inbox(), 0
        world = (
            self._world
            if stage.training
            else World(config, self._layout, stage.seed, self._me, stage.held_out)
        )
        purpose = f"district {self._me} of world {stage.seed}"
        world.router = router(
            config, stage.lineup.routing, world.s, noise_source(config, f"hellos in {purpose}")
        )
        world.blur, world.ended = position_blur(config, purpose), [] if "tasks" in stage.watched else None
        rules = {kind: make_rule(config, kind, name) for kind, name in stage.lineup.rules.items()}
        film = Film(world) if "film" in stage.watched and self._me == 0 else None
        if stage.errand:
            world.send_updates(stage.errand)
        end = stage.slots.stop + (0 if stage.training else config.longest_deadline_slots + 1)
        for slot in range(stage.slots.start, end):
            seen = world.observe(new_tasks=slot in stage.slots)
            decisions += sum(len(agents) for agents, _ in seen.values())
            actions = yield from self._decide(post, inbox, stage, rules, world, seen)
            if film and seen:
                film.shoot(actions["vehicle"])
            orders = world.step(actions)
            if orders:
                post.send(self._roster.coordinator, Topic.ORDERS, slot, *orders)
                deals = yield from inbox.take(Topic.DEALS, slot, 1)
                world.settle(Deals(*deals[self._roster.coordinator]))
                if film:
                    film.note(Deals(*deals[self._roster.coordinator]))
            yield from self._cross_borders(post, inbox, world)
            if (world.slot - stage.slots.start) % config.time.trip_slots == 0 or world.slot == end:
                self._send_rewards(post, stage, world)
        for listener in listeners(self._roster, stage):
            post.send(listener, Topic.END, end)
        watched: dict[str, Any] = {"tasks": np.concatenate(world.ended)} if world.ended else {}
        watched |= {"film": film.reel()} if film else {}
        state = world.state() if stage.training else {}
        return Played(world.take_tally(), decisions, state, world.parcels.take(), watched)

    def _decide(
        self,
        post: Post,
        inbox: Inbox,
        stage: Stage,
        rules: Mapping[Kind, Rule],
        world: World,
        seen: Mapping[Kind, Seen],
    ) -> Waiting[dict[Kind, Floats]]:
        """Ask the cohorts of the kinds that act by a policy, and apply the others' rules here."""
        actions, asked, lineup = {}, {}, stage.lineup
        for kind, (agents, obs) in seen.items():
            if kind not in lineup.weights:
                draw = partial(uniforms, stage.seed, Purpose.ACTION + KINDS.index(kind), agents, world.slot)
                actions[kind] = rules[kind](Situation(world.s, lineup.constants, obs, draw))
                continue
            actions[kind] = np.empty((len(agents), 0), np.float32)
            for cohort, rows in by_owner(self._owners(stage, kind, agents)):
                post.send(
                    cohort, Topic.OBSERVED, world.slot, agents[rows].astype(np.int64), obs[rows].ravel()
                )
                asked[cohort] = kind, rows
        answers = yield from inbox.take(Topic.CHOSEN, world.slot, len(asked))
        for cohort, (kind, rows) in asked.items():
            count = len(actions[kind])
            own = answers[cohort][0].reshape(count if isinstance(rows, slice) else len(rows), -1)
            if not actions[kind].size:
                actions[kind] = np.empty((count, own.shape[1]), np.float32)
            actions[kind][rows] = own
        return actions

    def _owners(self, stage: Stage, kind: Kind, agents: Ints) -> Ints:
        if stage.cohort_of and not (kind == "vehicle" and self._roster.at_edge):
            return stage.cohort_of[kind][agents]
        return np.full(len(agents), self._nearest[kind])

    def _cross_borders(self, post: Post, inbox: Inbox, world: World) -> Waiting[None]:
        leaving = {district: (vehicles, tasks) for district, vehicles, tasks in world.emigrate()}
        for neighbour in self._neighbours:
            post.send(neighbour, Topic.BORDER, world.slot, *leaving.get(neighbour, _NOBODY_CROSSED))
        arriving = yield from inbox.take(Topic.BORDER, world.slot, len(self._neighbours))
        for neighbour in self._neighbours:
            world.immigrate(*arriving[neighbour])

    def _send_rewards(self, post: Post, stage: Stage, world: World) -> None:
        """Every cohort gets a letter, empty or not, so that none takes a quiet round for a dead district."""
        rewards = world.rewards.take()
        for kind in stage.lineup.weights:
            shares = {}
            if stage.training and stage.recorded:
                own = rewards[(rewards["kind"] == KINDS.index(kind)) & (rewards["slot"] >= stage.slots.start)]
                shares = {
                    cohort: own[rows] for cohort, rows in by_owner(self._owners(stage, kind, own["agent"]))
                }
            for cohort in self._roster.cohorts[kind]:
                post.send(cohort, Topic.REWARDS, world.slot, shares.get(cohort, rewards[:0]))


def listeners(roster: Roster, stage: Stage) -> list[int]:
    """The actors that answer the districts in a stage."""
    return [roster.coordinator, *(cohort for kind in stage.lineup.weights for cohort in roster.cohorts[kind])]
