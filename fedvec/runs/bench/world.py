"""The default world, with the best rules deciding and the market running, against JaxMARL's MPE.

An agent-step is one decision. A vehicle makes one for each task, so in half of the slots, and an RSU, UAV or
UGV one in each market period. The slots in which an agent only moves or uploads cost time and count for
nothing. In MPE every agent counts in every step, and acts at random.
"""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from fedvec.config import KINDS, Kind
from fedvec.config.loading import load_config
from fedvec.groups.matching import form_groups
from fedvec.market.clearing import clear_period
from fedvec.methods.rules import RULES, Constants, Situation
from fedvec.runs.bench.measure import Row, cpu_seconds
from fedvec.runs.bench.peers import run_peer
from fedvec.world.draws import Purpose, uniforms
from fedvec.world.layout import build_layout
from fedvec.world.trade import GROUP, PURCHASE, SALE, Deals
from fedvec.world.world import World

PEERS = {"jaxmarl": ["jaxmarl==0.2.0", "jax==0.10.2", "flax==0.12.8"]}

SCALE = 50
SLOTS = 256
BEST_RULES: dict[Kind, str] = {
    "vehicle": "greedy",
    "rsu": "backlog",
    "uav": "most-trusted",
    "ugv": "truthful",
}
MPE, MPE_STEPS, MPE_ENVS = "MPE_simple_spread_v3", 200_000, (64, 1024, 4096, 16_384)


def rows() -> Iterator[Row]:
    config = load_config("city", {"fleet.scale": SCALE})
    world = World(config, build_layout(config), config.seed)
    ours = decisions_per_cpu_s(world, SLOTS)
    script = Path(__file__).with_name("peers") / "jaxmarl_mpe.py"
    peer = run_peer("jaxmarl", PEERS["jaxmarl"], script, MPE, MPE_STEPS, *MPE_ENVS)
    work = (
        f"{world.layout.counts['vehicle']:,} vehicles, a step being one decision of a present agent;"
        f" {MPE} in {peer['envs']:,} copies"
    )
    yield Row("world", "jaxmarl", work, "agent-steps/CPU-s", ours, peer["rate"], floor=2.0)


def decisions_per_cpu_s(world: World, slots: int) -> float:
    decisions: list[int] = []
    cpu_s = cpu_seconds(lambda: decisions.append(sum(_play_slot(world) for _ in range(slots))))
    return min(decisions) / cpu_s


def _play_slot(world: World) -> int:
    """Returns the number of decisions."""
    s, slot, seen, actions = world.s, world.slot, world.observe(), {}
    for kind, (agents, obs) in seen.items():
        draw = partial(uniforms, world.seed, Purpose.ACTION + KINDS.index(kind), agents, slot)
        actions[kind] = RULES[kind][BEST_RULES[kind]](Situation(s, Constants(), obs, draw))
    if orders := world.step(actions):
        demands, offers, requests = orders
        deals = Deals(
            np.zeros(len(demands), PURCHASE), np.zeros(len(offers), SALE), np.zeros(len(requests), GROUP)
        )
        clear_period(s, demands, offers, deals.purchases, deals.sales)
        form_groups(s, requests, offers, slot // world.config.market.period_slots, deals.groups)
        world.settle(deals)
    world.rewards.take()
    return sum(len(agents) for agents, _ in seen.values())
