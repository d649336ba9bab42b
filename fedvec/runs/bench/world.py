"""The default world, with the market running, against JaxMARL's MPE. Both step under random actions.

An agent-step is one decision. A vehicle makes one for each task, so in half of the slots, and an RSU, UAV or
UGV one in each market period. The slots in which an agent only moves or uploads cost time and count for
nothing. In MPE every agent counts in every step. RSUs, UAVs and UGVs keep their best rules.
"""

from collections.abc import Iterator, Mapping
from functools import partial

import numpy as np

from fedvec.arrays import Floats
from fedvec.config import KINDS, Kind
from fedvec.config.loading import load_config
from fedvec.kernel import kernel
from fedvec.methods import routing
from fedvec.methods.options import LOCAL_SHARES, OPTIONS
from fedvec.methods.rules import RULES, Constants, Rule, Situation
from fedvec.runs.bench.measure import UNIT, Row, best_of_turns, cpu_seconds
from fedvec.runs.bench.peers import JAXMARL, SCRIPTS, run_peer
from fedvec.runtime.coordinator import deal
from fedvec.world.draws import Purpose, uniforms
from fedvec.world.layout import build_layout
from fedvec.world.observations import MORE, OWN, SERVER, SERVERS, Server
from fedvec.world.world import World

SCALES = (10, 25, 50)
SLOTS = 256
MPE, MPE_STEPS, MPE_ENVS = "MPE_simple_spread_v3", 200_000, (64, 1024, 4096, 16_384)


def random_option(now: Situation) -> Floats:
    """Any option in reach, each as likely as the next."""
    return _in_reach_at(now.obs, now.draw(1))


@kernel
def _in_reach_at(obs: Floats, draws: Floats) -> Floats:
    """The option so far along those in reach. A server in reach has all of its options."""
    actions, firsts, shares = (
        np.empty((len(obs), 2), np.float32),
        np.zeros(SERVERS + 2, np.int64),
        len(LOCAL_SHARES),
    )
    for row in range(len(obs)):
        servers = 0
        for server in range(SERVERS - (obs.shape[1] <= MORE)):
            firsts[servers + 1] = 1 + server * shares
            servers += obs[row, OWN + server * SERVER + Server.GHZ] > 0
        pick = int(draws[row, 0] * (1 + servers * shares)) + shares - 1
        option = firsts[pick // shares] + pick % shares * (pick >= shares)
        actions[row, 0], actions[row, 1] = OPTIONS[option, 0], OPTIONS[option, 1]
    return actions


BEST_RULES: dict[Kind, Rule] = {
    "vehicle": RULES["vehicle"]["greedy"],
    "rsu": RULES["rsu"]["backlog"],
    "uav": RULES["uav"]["most-trusted"],
    "ugv": RULES["ugv"]["truthful"],
}
RANDOM_VEHICLES: dict[Kind, Rule] = BEST_RULES | {"vehicle": random_option}
_CONSTANTS, _PURPOSES = Constants(), {kind: Purpose.ACTION + at for at, kind in enumerate(KINDS)}


def rows() -> Iterator[Row]:
    (fleet, ours), (copies, theirs) = best_of_turns(
        lambda: {
            f"{200 * scale:,} vehicles": decisions_per_cpu_s(city(scale), RANDOM_VEHICLES, SLOTS)
            for scale in SCALES
        },
        partial(run_peer, "jaxmarl", JAXMARL, SCRIPTS / "jaxmarl_mpe.py", MPE, MPE_STEPS, *MPE_ENVS),
    )
    work = f"{fleet} acting at random, a step being one decision of a present agent; {MPE} in {copies}"
    yield Row("world", "jaxmarl", work, UNIT, ours, theirs, floor=2.0)


def city(scale: float) -> World:
    config = load_config("city", {"fleet.scale": scale})
    world = World(config, build_layout(config), config.seed)
    world.router = routing.router(config, "geographic", world.s, None)
    return world


def decisions_per_cpu_s(world: World, rules: Mapping[Kind, Rule], slots: int) -> float:
    decisions: list[int] = []
    cpu_s = cpu_seconds(lambda: decisions.append(sum(_play_slot(world, rules) for _ in range(slots))))
    return min(decisions) / cpu_s


def _play_slot(world: World, rules: Mapping[Kind, Rule]) -> int:
    """Returns the number of decisions."""
    s, slot, actions, decisions = world.s, world.slot, {}, 0
    for kind, (agents, obs) in world.observe().items():
        draw = partial(uniforms, world.seed, _PURPOSES[kind], agents, slot)
        actions[kind] = rules[kind](Situation(s, _CONSTANTS, obs, draw))
        decisions += len(agents)
    if orders := world.step(actions):
        world.settle(deal(s, orders, slot))
    world.rewards.take()
    return decisions
