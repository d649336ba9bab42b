"""The default world, with the market running, against JaxMARL's MPE. Both step under random actions.

An agent-step is one decision. A vehicle makes one for each task, so in half of the slots, and an RSU, UAV or
UGV one in each market period. The slots in which an agent only moves or uploads cost time and count for
nothing. In MPE every agent counts in every step. RSUs, UAVs and UGVs keep their best rules.
"""

from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path

import numpy as np

from fedvec.arrays import Floats, Ints
from fedvec.config import KINDS, Kind
from fedvec.config.loading import load_config
from fedvec.kernel import kernel
from fedvec.methods.options import OPTIONS, in_reach, option_count
from fedvec.methods.rules import RULES, Constants, Rule, Situation
from fedvec.runs.bench.measure import Row, cpu_seconds
from fedvec.runs.bench.peers import run_peer
from fedvec.runtime.coordinator import deal
from fedvec.world.draws import Purpose, uniforms
from fedvec.world.layout import build_layout
from fedvec.world.world import World

PEERS = {"jaxmarl": ["jaxmarl==0.2.0", "jax==0.10.2", "flax==0.12.8"]}

SCALE = 50
SLOTS = 256
MPE, MPE_STEPS, MPE_ENVS = "MPE_simple_spread_v3", 200_000, (64, 1024, 4096, 16_384)


def random_option(now: Situation) -> Floats:
    """Any option in reach, each as likely as the next."""
    return OPTIONS.take(_in_reach_at(now.obs, now.draw(1), option_count(now.obs.shape[1])), axis=0)


@kernel
def _in_reach_at(obs: Floats, draws: Floats, described: int) -> Ints:
    chosen, options = np.empty(len(obs), np.int64), np.empty(len(OPTIONS), np.int64)
    for row in range(len(obs)):
        count = 0
        for option in range(described):
            options[count] = option
            count += in_reach(obs, row, option)
        chosen[row] = options[int(draws[row, 0] * count)]
    return chosen


BEST_RULES: dict[Kind, Rule] = {
    "vehicle": RULES["vehicle"]["greedy"],
    "rsu": RULES["rsu"]["backlog"],
    "uav": RULES["uav"]["most-trusted"],
    "ugv": RULES["ugv"]["truthful"],
}
RANDOM_VEHICLES: dict[Kind, Rule] = BEST_RULES | {"vehicle": random_option}


def rows() -> Iterator[Row]:
    world = city(SCALE)
    ours = decisions_per_cpu_s(world, RANDOM_VEHICLES, SLOTS)
    script = Path(__file__).with_name("peers") / "jaxmarl_mpe.py"
    peer = run_peer("jaxmarl", PEERS["jaxmarl"], script, MPE, MPE_STEPS, *MPE_ENVS)
    work = (
        f"{world.layout.counts['vehicle']:,} vehicles acting at random,"
        f" a step being one decision of a present agent; {MPE} in {peer['envs']:,} copies"
    )
    yield Row("world", "jaxmarl", work, "agent-steps/CPU-s", ours, peer["rate"], floor=2.0)


def city(scale: float) -> World:
    config = load_config("city", {"fleet.scale": scale})
    return World(config, build_layout(config), config.seed)


def decisions_per_cpu_s(world: World, rules: Mapping[Kind, Rule], slots: int) -> float:
    decisions: list[int] = []
    cpu_s = cpu_seconds(lambda: decisions.append(sum(_play_slot(world, rules) for _ in range(slots))))
    return min(decisions) / cpu_s


def _play_slot(world: World, rules: Mapping[Kind, Rule]) -> int:
    """Returns the number of decisions."""
    s, slot, seen, actions = world.s, world.slot, world.observe(), {}
    for kind, (agents, obs) in seen.items():
        draw = partial(uniforms, world.seed, Purpose.ACTION + KINDS.index(kind), agents, slot)
        actions[kind] = rules[kind](Situation(s, Constants(), obs, draw))
    if orders := world.step(actions):
        world.settle(deal(s, orders, slot))
    world.rewards.take()
    return sum(len(agents) for agents, _ in seen.values())
