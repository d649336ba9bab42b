from functools import partial

import numpy as np
import pytest

from fedvec.config import KINDS
from fedvec.config.loading import load_config
from fedvec.methods.rules import RULES, WIDE_RULES, Constants, Situation
from fedvec.runtime.coordinator import deal
from fedvec.world.draws import Purpose, uniforms
from fedvec.world.layout import build_layout
from fedvec.world.world import World

BEST = {"vehicle": "greedy", "rsu": "backlog", "uav": "most-trusted", "ugv": "truthful"}


class Game:
    """Every district of a world. Each kind acts by a rule's name, by a function, or always alike."""

    def __init__(self, keys=None, seed=1, held_out=False, **ways):
        self.config = load_config("city", keys or {})
        self.layout = build_layout(self.config)
        self.worlds = [
            World(self.config, self.layout, seed, at, held_out) for at in range(self.config.districts)
        ]
        self.world, self.ways = self.worlds[0], BEST | ways

    def act(self, world, kind, agents, obs):
        way = self.ways[kind]
        if callable(way):
            return way(world, obs)
        if not isinstance(way, str):
            return np.full((len(agents), len(way)), way, np.float32)
        draw = partial(uniforms, world.seed, Purpose.ACTION + KINDS.index(kind), agents, world.slot)
        return (RULES[kind] | WIDE_RULES.get(kind, {}))[way](Situation(world.s, Constants(), obs, draw))

    def deal(self, world, orders):
        return deal(world.s, orders, world.slot - 1)

    def step(self, world, seen):
        return world.step({kind: self.act(world, kind, *view) for kind, view in seen.items()})

    def play(self, slots=1, new_tasks=True):
        for _ in range(slots):
            self.seen = [world.observe(new_tasks) for world in self.worlds]
            for world, seen in zip(self.worlds, self.seen, strict=True):
                if orders := self.step(world, seen):
                    world.settle(self.deal(world, orders))
            crossing = [(world, *parcel) for world in self.worlds for parcel in world.emigrate()]
            for origin, district, vehicles, tasks in crossing:
                assert district in self.layout.neighbours(origin.district)
                self.worlds[district].immigrate(vehicles, tasks)
        return self

    def drain(self):
        return self.play(self.config.longest_deadline_slots + 1, new_tasks=False)

    def total(self, name):
        return sum(world.tally[0][name] for world in self.worlds)

    def mean(self, name):
        return self.total(name) / (self.total("done") + self.total("late") + self.total("lost"))


@pytest.fixture(scope="session")
def game():
    return Game


@pytest.fixture
def trace(tmp_path):
    """Writes (time, id, x, y) samples, and gives the keys that replay them."""

    def write(samples):
        path = tmp_path / "trace.csv"
        path.write_text("time,id,x,y\n" + "".join(",".join(map(str, row)) + "\n" for row in samples))
        return {"mobility.trace": path, "mobility.coordinates": "metres"}

    return write
