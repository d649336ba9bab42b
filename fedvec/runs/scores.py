"""From tallies to the figures that a run reports."""

import math
from collections.abc import Sequence
from enum import IntEnum
from typing import Any

import numpy as np
from scipy.special import stdtrit

from fedvec.arrays import Records
from fedvec.config import KINDS
from fedvec.world.observations import SUBTASKS
from fedvec.world.records import BINS_PER_E, SHORTEST_DELAY_S

_RATIOS = {
    "honest_share": ("to_honest", "offloaded"),
    "auction_cost_per_unit": ("auction_cost", "units_wanted"),
    "price_per_unit": ("paid", "units_bought"),
    "auction_transfer_s": ("transfer_s", "winners"),
    "delivery_ratio": ("relay_arrived", "relayed"),
    **{f"{end}_share": (end, "relayed") for end in ("relay_dropped", "relay_looped", "relay_stranded")},
    "hops": ("hops", "relayed"),
    "relay_delay_s": ("relay_delay_s", "relay_arrived"),
    "relay_energy_j": ("relay_energy_j", "relayed"),
    "graph_done_rate": ("graph_done", "graph_tasks"),
    "graph_returned_rate": ("graph_returned", "graph_tasks"),
    "fair_utility": ("fair_utility", "valued_uavs"),
    "honest_shut_out": ("honest_refused", "honest_seen"),
}


class Seeds(IntEnum):
    """What a seed derived from the run's is for. No two purposes share a world."""

    WEIGHTS = 1
    TUNING = 2
    EVALUATION = 3


def cost_of(tallies: Records) -> float:
    """The mean over the tasks that ended, which in a trial are all that were created."""
    return float(tallies["cost"].sum() / max(_ended(tallies), 1))


def figures(tallies: Records, every: bool = True) -> dict[str, float]:
    """Per task, but for the counts. A task that missed its deadline has that deadline for its delay.

    With `every`, also the figures that apply only to some worlds.
    """
    tasks = max(_ended(tallies), 1)
    total = {name: tallies[name].sum(axis=0) for name in tallies.dtype.names or ()}
    rank = np.searchsorted(total["delays"].cumsum(), 0.95 * _ended(tallies))
    scores = {
        "cost": cost_of(tallies),
        "mean_delay_s": total["delay_s"] / tasks,
        "p95_delay_s": SHORTEST_DELAY_S * math.exp((rank + 0.5) / BINS_PER_E),
        "miss_rate": (total["late"] + total["lost"]) / tasks,
        "energy_j": total["energy_j"] / tasks,
        "money": total["money"] / tasks,
        **{name: total[name] for name in ("created", "done", "late", "lost")},
        **{name: total[name] for name in ("units_bought", "groups_formed", "handovers")},
        **{
            f"{kind}_objective": total["objective"][at] / max(total["scored"][at], 1)
            for at, kind in enumerate(KINDS)
        },
    }
    optional = {name: total[part] / total[whole] for name, (part, whole) in _RATIOS.items() if total[whole]}
    for level, name in enumerate(("low", "middle", "high") if total["ended_by_level"][1:].any() else ()):
        optional[f"{name}_priority_miss_rate"] = total["missed_by_level"][level] / max(
            total["ended_by_level"][level], 1
        )
    if total["attackers"]:
        optional["attack_resistance"] = 1 - total["attackers_hired"] / total["attackers"]
    if total["valued_uavs"]:
        optional["utility"] = total["utility"] / total["graph_tasks"]
        optional["hopeless_share"] = total["hopeless"] / total["graph_tasks"] / SUBTASKS
        optional["secrecy_bps"] = total["secrecy_bps"] / max(total["groups_formed"], 1) / SUBTASKS
    if total["privacy_bits"]:
        optional["privacy_bits"] = total["privacy_bits"] / tasks
    if total["sound_hops"]:
        optional["next_hop_accuracy"] = total["sound_hops"] / total["hops"]
    if total["relayed"]:
        optional["throughput_bps"] = total["relay_bits"] / total["seconds"]
    return {name: float(score) for name, score in (scores | optional if every else scores).items()}


def interval(samples: Sequence[float]) -> tuple[float, float]:
    """The mean, and the half-width of its 95% interval by Student's t."""
    count = len(samples)
    return float(np.mean(samples)), float(
        stdtrit(count - 1, 0.975) * np.std(samples, ddof=1) / math.sqrt(count)
    )


def over_worlds(trials: Sequence[Records]) -> dict[str, Any]:
    """One policy's entry in `summary.json`, from its tallies in each evaluation world."""
    costs = [cost_of(tallies) for tallies in trials]
    cost, ci95 = interval(costs)
    return (
        {"cost": cost, "cost_ci95": ci95} | figures(np.concatenate(trials)) | {"cost": cost, "costs": costs}
    )


def delay_curve(tallies: Records) -> dict[str, list[float]]:
    """The delay that each share of the tasks stays within."""
    counts, shares = tallies["delays"].sum(axis=0).cumsum(), np.arange(1, 100) / 100
    delays_s = SHORTEST_DELAY_S * np.exp((counts.searchsorted(shares * counts[-1]) + 0.5) / BINS_PER_E)
    return {"share": shares.tolist(), "delay_s": delays_s.round(6).tolist()}


def saving(ours: Sequence[float], theirs: Sequence[float]) -> tuple[float, float]:
    """The share of their mean cost that we save, and its paired 95% half-width."""
    mean, ci95 = interval(np.subtract(theirs, ours).tolist())
    scale = float(np.mean(theirs)) or 1.0
    return mean / scale, ci95 / scale


def _ended(tallies: Records) -> float:
    return float(sum(tallies[outcome].sum() for outcome in ("done", "late", "lost")))
