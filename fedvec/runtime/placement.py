"""Which node each actor runs on, and whether the run fits in their memory."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from fedvec.config import KINDS, Config, Kind
from fedvec.errors import InputError
from fedvec.methods.lineup import learners
from fedvec.runtime.roster import Member
from fedvec.world.observations import features

_DRIVER_BYTES, _RAY_BYTES, _DISTRICT_BYTES, _COHORT_BYTES = 650e6, 200e6, 200e6, 480e6
_MAP_BYTES = {"vehicle": 130, "rsu": 1500, "uav": 500, "ugv": 500}
"""What every district holds for each agent of the whole map."""
_WORK_BYTES = 900
"""An agent's tasks, rewards and copies of its state, wherever they are."""
_TRAINING_BYTES = 4000
"""For each step of each agent in a chunk."""


def place(members: Sequence[Member], districts: int, cpus: Sequence[float]) -> list[int]:
    """Each member's node, by its place in `cpus`.

    Nodes take runs of neighbouring districts, in proportion to their CPUs, and cohorts sit beside their
    district. With more nodes than districts, a district's further cohorts spread over the spare ones.
    """
    shares = np.maximum(cpus, 1e-3)
    if districts >= len(cpus):  # at least one district each
        counts = 1 + np.diff(np.round(shares.cumsum() / shares.sum() * (districts - len(cpus))), prepend=0)
        node_of = np.repeat(np.arange(len(cpus)), counts.astype(int))
        return [int(node_of[member.district]) for member in members]
    first = np.arange(districts + 1) * len(cpus) // districts
    return [int(first[m.district] + m.rank * (first[m.district + 1] - first[m.district])) for m in members]


def memory_needed(config: Config, counts: Mapping[Kind, int], nodes: int = 1) -> float:
    """An estimate, in bytes, for the fullest of so many nodes."""
    on_ray, districts, slots = config.runtime.backend == "ray", config.districts, config.time.round_slots
    shared = districts * (on_ray * _DISTRICT_BYTES + sum(counts[kind] * _MAP_BYTES[kind] for kind in KINDS))
    shared += sum(counts.values()) * _WORK_BYTES
    spread = districts
    for kind in learners(config, counts):
        per_actor = config.runtime.agents_per_actor
        cohorts = min(max(districts, math.ceil(counts[kind] / per_actor) if per_actor else 0), counts[kind])
        steps = slots if kind == "vehicle" else slots // config.market.period_slots
        chunk = min(config.runtime.chunk, math.ceil(counts[kind] / cohorts))
        shared += counts[kind] * steps * (2 * features(config, kind) + 16) * (config.rounds > 0)
        shared += cohorts * (on_ray * _COHORT_BYTES + chunk * steps * _TRAINING_BYTES)
        spread = max(spread, cohorts)
    own = _DRIVER_BYTES + on_ray * (_RAY_BYTES + _DISTRICT_BYTES)
    return own + shared * math.ceil(spread / nodes) / spread


def check_memory(config: Config, counts: Mapping[Kind, int], memory_bytes: Sequence[float]) -> None:
    """Refuse a run that cannot fit on nodes with the given memory."""
    needed, given = memory_needed(config, counts, len(memory_bytes)), min(memory_bytes)
    if needed <= given:
        return
    remedies = ["lower fleet.scale or fleet.vehicles", "shorten time.round_trips"]
    if config.runtime.agents_per_actor:
        remedies.insert(0, "raise runtime.agents_per_actor")
    if config.districts > len(memory_bytes):
        remedies.append("use fewer districts")
    raise InputError(
        f"This run needs about {needed / 1e9:,.1f} GB on one machine, which has {given / 1e9:,.1f} GB. "
        f"To make it fit, {', '.join(remedies)}, or use more machines with a district for each (--address)."
    )
