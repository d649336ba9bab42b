"""A UAV's graph task: its birth, what the UAV sees, and its request to the coordinator."""

import math

import numpy as np

from fedvec.arrays import Floats, Ints, Record, Records
from fedvec.config.world import MOST_IN_VIEW
from fedvec.kernel import in_place_kernel
from fedvec.world.draws import Purpose, between, uniform
from fedvec.world.observations import (
    FLIGHT,
    GOAL,
    PARTNER,
    PAST,
    RECENT_JOBS,
    SUBTASKS,
    Flight,
    Goal,
    Partner,
    Past,
)
from fedvec.world.radio import apart_m2, group_rate_bps
from fedvec.world.records import NOBODY, record
from fedvec.world.worth import mean_utility, secrecy_rate_bps

GRAPHS = np.array(
    [
        [(0, 1), (0, 2), (1, 2), (1, 3), (2, 4)],  # bull
        [(0, 1), (0, 2), (0, 3), (0, 4), (0, 0)],  # star; a loop stands for no edge
        [(0, 1), (0, 2), (1, 2), (2, 3), (3, 4)],  # tadpole
    ]
)

REQUEST = record(
    bits=("f8", SUBTASKS),
    cycles=("f8", SUBTASKS),
    exchange_s=("f8", (SUBTASKS, SUBTASKS)),  # of the subtasks that depend on each other, else 0
    deadline_s="f8",
    time_goal_s=("f4", SUBTASKS),
    energy_goal_j=("f4", SUBTASKS),
    reliability_goal=("f4", SUBTASKS),
    rate_bps=("f4", MOST_IN_VIEW),
    choices=("i4", MOST_IN_VIEW),  # rows among the offers, or NOBODY
    liking=("f4", (SUBTASKS, MOST_IN_VIEW)),  # of each choice for each subtask; 0 refuses it
    claim="f4",  # its weight for fairness, if it asks for the two-level matching; else 0
    count="i4",  # of its choices
    wanted="i4",
)
GROUP = record(places=("i4", SUBTASKS))
"""For each subtask, a place among its request's choices. All NOBODY when no group is feasible."""

KEPT_JOBS = 16
PAST_JOBS = record(
    known_s=("f8", KEPT_JOBS),
    **dict.fromkeys(("loss", "value", "dropped"), ("f4", KEPT_JOBS)),
    failed_s="f8",  # when it was first known to have failed authentication; 0 if it never has
    jobs="i4",
    drops="i4",
)
"""A UGV's last subtasks, the latest first, and its counts over all of them."""


@in_place_kernel
def observe_uavs(
    s: Record, nodes: Records, uavs: Ints, in_view: Ints, slot: int, requests: Records, obs: Floats
) -> None:
    """Draw each UAV's graph task for this period, and show it the UGVs in range."""
    for row, index in enumerate(uavs):
        uav, request = nodes[index], requests[row]
        _draw_graph(s, request, uav.agent, slot)
        obs[row, Flight.MBIT], obs[row, Flight.GCYCLES] = request.bits.sum() / 1e6, request.cycles.sum() / 1e9
        obs[row, Flight.DEADLINE_S] = request.deadline_s
        east_m, north_m = to_crowd_m(uav)
        obs[row, Flight.CROWD_X_KM], obs[row, Flight.CROWD_Y_KM] = east_m / 1e3, north_m / 1e3
        for place, partner in enumerate(in_view[uav.agent]):
            if in_range(s, nodes, uav, partner):
                ugv, at = nodes[partner], FLIGHT + place * PARTNER
                obs[row, at + Partner.GHZ], obs[row, at + Partner.TRUST] = ugv.observed_hz / 1e9, ugv.trust
                obs[row, at + Partner.WAIT_S], obs[row, at + Partner.VMS] = ugv.wait_s, ugv.offered / 10
                obs[row, at + Partner.KM] = math.sqrt(apart_m2(uav, ugv)) / 1e3


@in_place_kernel
def observe_pasts(
    s: Record, nodes: Records, uavs: Ints, in_view: Ints, eavesdroppers: Floats, pasts: Records, slot: int,
    requests: Records, obs: Floats,
) -> None:  # fmt: skip
    """The further columns of a wide observation."""
    goals = FLIGHT + s.groups["view"] * PARTNER
    for row, index in enumerate(uavs):
        uav, request = nodes[index], requests[row]
        for part in range(SUBTASKS):
            seen = obs[row, goals + part * GOAL :]
            seen[Goal.MBIT], seen[Goal.GCYCLES] = request.bits[part] / 1e6, request.cycles[part] / 1e9
            seen[Goal.DEADLINE_S], seen[Goal.RELIABILITY] = (
                request.time_goal_s[part],
                request.reliability_goal[part],
            )
            seen[Goal.CENTIJOULES] = request.energy_goal_j[part] * 100
        for place, partner in enumerate(in_view[uav.agent]):
            if in_range(s, nodes, uav, partner):
                ugv, seen = nodes[partner], obs[row, goals + SUBTASKS * GOAL + place * PAST :]
                seen[Past.S_PER_MBIT] = min(1e6 / group_rate_bps(s, uav, ugv), 100.0)
                seen[Past.SECRET_MBPS] = secrecy_rate_bps(s, uav, ugv, eavesdroppers[uav.agent]) / 1e6
                _show_past(s, pasts[ugv.agent], slot * s.time.slot_s, seen)


@in_place_kernel
def _show_past(s: Record, past: Record, now_s: float, seen: Floats) -> None:
    """Only the jobs whose outcome is known by now."""
    jobs, drops, shown, worth, weights = past.jobs, past.drops, 0, 0.0, 0.0
    for at in range(min(past.jobs, KEPT_JOBS)):
        if past.known_s[at] > now_s:
            jobs, drops = jobs - 1, drops - int(past.dropped[at])
            continue
        if shown == 0 and past.known_s[at] > now_s - s.period_s:
            seen[Past.NEWS] = 1 - 2 * past.dropped[at]
        if shown < RECENT_JOBS:
            seen[Past.JOBS + shown] = 1 - 2 * past.dropped[at]
        worth, weights, shown = worth + 0.8**shown * past.value[at], weights + 0.8**shown, shown + 1
    seen[Past.FAILED], seen[Past.KEPT_SHARE] = 0 < past.failed_s <= now_s, 1 - drops / (jobs + 1)
    seen[Past.WORTH] = (worth + 0.8**shown * 0.5) / (weights + 0.8**shown)


@in_place_kernel
def _draw_graph(s: Record, request: Record, uav: int, slot: int) -> None:
    law, draw = s.groups, slot * (3 * SUBTASKS + 2)
    request.deadline_s = between(law.deadline_s, s.seed, Purpose.GRAPH, uav, draw)
    edges = GRAPHS[int(uniform(s.seed, Purpose.GRAPH, uav, draw + 1) * len(GRAPHS))]
    request.exchange_s[:] = 0
    for part in range(SUBTASKS):
        draw += 3
        request.bits[part] = between(law.size_bits, s.seed, Purpose.GRAPH, uav, draw - 1)
        request.cycles[part] = request.bits[part] * between(
            law.cycles_per_bit, s.seed, Purpose.GRAPH, uav, draw
        )
        one, other = edges[part]
        exchange_s = between(law.exchange_s, s.seed, Purpose.GRAPH, uav, draw + 1) * (one != other)
        request.exchange_s[one, other] = request.exchange_s[other, one] = exchange_s
    if s.groups.wide:
        _draw_goals(s, request, uav, slot)


@in_place_kernel
def _draw_goals(s: Record, request: Record, uav: int, slot: int) -> None:
    law = s.groups
    for part in range(SUBTASKS):
        draw = 3 * (slot * SUBTASKS + part)
        own_s = between(law.deadline_s, s.seed, Purpose.GOAL, uav, draw)
        request.time_goal_s[part] = own_s if law.goals else request.deadline_s
        request.energy_goal_j[part] = between(law.energy_goal_j, s.seed, Purpose.GOAL, uav, draw + 1)
        request.reliability_goal[part] = 0.2 + 0.3 * int(3 * uniform(s.seed, Purpose.GOAL, uav, draw + 2))
    request.deadline_s = 0
    for goal_s in request.time_goal_s:
        request.deadline_s = max(request.deadline_s, min(goal_s, law.deadline_s.high))


@in_place_kernel
def to_crowd_m(uav: Record) -> tuple[float, float]:
    if uav.pull < 1e-9:
        return uav.home_x - uav.x, uav.home_y - uav.y
    return uav.pull_x / uav.pull - uav.x, uav.pull_y / uav.pull - uav.y


@in_place_kernel
def in_range(s: Record, nodes: Records, uav: Record, ugv: int) -> bool:
    return ugv != NOBODY and apart_m2(uav, nodes[ugv]) < s.groups.range_m**2


@in_place_kernel
def make_requests(
    s: Record, nodes: Records, uavs: Ints, in_view: Ints, row_of: Ints, actions: Floats, requests: Records
) -> None:
    """Set each UAV's course, and name the UGVs that it will work with: by rank, or by trust per subtask."""
    view = s.groups["view"]  # Numba takes any `.view` for NumPy's
    ranked = actions.shape[1] <= 2 + view
    for row, index in enumerate(uavs):
        uav, request = nodes[index], requests[row]
        speed = s.groups.uav_speed_mps / max(math.hypot(actions[row, 0], actions[row, 1]), 1.0)
        uav.vx, uav.vy = actions[row, 0] * speed, actions[row, 1] * speed
        request.count = actions.shape[1] - 2 if ranked else view
        request.claim = 0.0 if ranked else mean_utility(uav) ** -s.groups.fairness
        for at in range(request.count):
            place = int(actions[row, 2 + at]) if ranked else at
            ugv = NOBODY if place == NOBODY else in_view[uav.agent, place]
            request.choices[at] = row_of[ugv] if in_range(s, nodes, uav, ugv) else NOBODY
            if request.choices[at] != NOBODY:
                request.rate_bps[at] = group_rate_bps(s, uav, nodes[ugv])
            for part in range(SUBTASKS):
                liking = 1 / (1 + at) if ranked else actions[row, 2 + part * view + at]
                request.liking[part, at] = liking * (request.choices[at] != NOBODY)
