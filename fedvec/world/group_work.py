"""Running graph tasks on the groups that the coordinator has formed."""

import math

import numpy as np

from fedvec.arrays import Floats, Ints, Record, Records
from fedvec.kernel import in_place_kernel, kernel
from fedvec.world.draws import Purpose, uniform
from fedvec.world.graph_tasks import KEPT_JOBS, in_range, to_crowd_m
from fedvec.world.nodes import SMOOTHING, file_receipt, run_job
from fedvec.world.observations import SUBTASKS
from fedvec.world.outcomes import Books, append, pay, score, seal
from fedvec.world.records import DONE, HONEST, NOBODY, UAV_KIND, UGV_KIND
from fedvec.world.worth import alpha_fair, cvar, mean_utility, reliability, saved, secrecy_rate_bps, shortfall

HORIZON_PERIODS = 32


@kernel
def run_groups(
    s: Record, nodes: Records, free_s: Floats, uavs: Ints, ugvs: Ints, requests: Records, groups: Records,
    slot: int, books: Books, ends_s: Floats,
) -> None:  # fmt: skip
    """Run the graph tasks that were born in `slot`, then close each UGV's period.

    `ends_s` [uavs, SUBTASKS] gets the end of each subtask. The UAVs' rewards come first in the books.
    """
    tally, born_s = books.tally[0], slot * s.time.slot_s
    hired = np.zeros(len(ugvs), np.int64)
    for row, index in enumerate(uavs):
        uav, request, places = nodes[index], requests[row], groups[row].places
        if not request.wanted:
            continue
        due_s, end_s, airtime_s, money = born_s + request.deadline_s, math.inf, 0.0, 0.0
        if places[0] != NOBODY:
            tally.groups_formed += 1
            end_s, money = 0.0, SUBTASKS * s.groups.vm_price
            for part, place in enumerate(places):
                seller = request.choices[place]
                ugv = nodes[ugvs[seller]]
                core = ugv.first_core + ugv.cores - 1 - hired[seller]
                hired[seller] += 1
                airtime_s += request.bits[part] / request.rate_bps[place]
                arrival_s = born_s + s.time.slot_s + airtime_s
                part_s, slowness = run_job(s, ugv, free_s, core, arrival_s, request.cycles[part], due_s, slot)
                file_receipt(books.receipts, books.filed, ugvs[seller], part_s, due_s, slowness)
                ends_s[row, part] = part_s + _exchange_s(request, places, part)
                end_s = max(end_s, ends_s[row, part])
        ending, reward = append(books.endings, books.ended), append(books.rewards, books.rewarded)
        cost = seal(s, ending, reward, born_s, due_s, end_s, 1.0, s.groups.power_w * airtime_s, money, 0.0)
        ending.on_board = ending.server = NOBODY
        ending.kind, ending.agent, ending.level = UAV_KIND, uav.agent, 0
        tally.graph_tasks += 1
        tally.graph_done += ending.outcome == DONE
        tally.graph_returned += end_s < math.inf
        _credit(s, uav, cost, slot, reward, tally)
    for row, index in enumerate(ugvs):
        ugv = nodes[index]
        if ugv.offered:
            ugv.hired_share += SMOOTHING * (hired[row] / ugv.offered - ugv.hired_share)
        profit = ugv.earned + hired[row] * (s.groups.vm_price - ugv.unit_cost)
        pay(books, UGV_KIND, ugv.agent, slot, profit)
        if len(uavs) and requests[0].wanted and ugv.nature != HONEST:
            tally.attackers += 1
            tally.attackers_hired += hired[row] > 0


@in_place_kernel
def _credit(s: Record, uav: Record, cost: float, slot: int, row: Record, tally: Record) -> None:
    """A step nearer the crowd pays off in every later period, so the reward counts it at once."""
    x, y = to_crowd_m(uav)
    away_m, next_m = math.hypot(x, y), math.hypot(x - uav.vx * s.period_s, y - uav.vy * s.period_s)
    price = s.groups.crowd_price_per_m
    reward = -cost + HORIZON_PERIODS * price * (away_m - next_m)
    score(row, tally, UAV_KIND, uav.agent, slot, -cost - price * away_m, reward)


@in_place_kernel
def _exchange_s(request: Record, places: Ints, part: int) -> float:
    """The longest exchange between a subtask and one on another UGV."""
    longest_s = 0.0
    for other in range(SUBTASKS):
        if request.choices[places[other]] != request.choices[places[part]]:
            longest_s = max(longest_s, request.exchange_s[part, other])
    return longest_s


@kernel
def appraise(
    s: Record, nodes: Records, uavs: Ints, ugvs: Ints, eavesdroppers: Floats, pasts: Records,
    requests: Records, groups: Records, ends_s: Floats, slot: int, rewards: Records, tallies: Records,
) -> None:  # fmt: skip
    """Each task's utility, value / (1 + risk), by eq. 1 to 14. A task without a group has none."""
    born_s, law, tally, risks = slot * s.time.slot_s, s.groups, tallies[0], np.zeros(SUBTASKS)
    for row, index in enumerate(uavs):
        uav, request, places = nodes[index], requests[row], groups[row].places
        timely, thrifty, reliable, risk = 1.0, 0.0, 0.0, 0.0
        for part in range(SUBTASKS):
            tally.hopeless += request.cycles[part] / s.compute.ugv_hz.high > request.time_goal_s[part]
            if places[0] == NOBODY:
                continue
            ugv, goal_s = nodes[ugvs[request.choices[places[part]]]], request.time_goal_s[part]
            past, taken_s, known_s = pasts[ugv.agent], ends_s[row, part] - born_s, born_s + request.deadline_s
            fails = 1 - law.missed_detection if taken_s == math.inf else law.false_alarm
            if not past.failed_s and uniform(s.seed, Purpose.CHECK, ugv.agent, past.jobs) < fails:
                past.failed_s = known_s
            secret_bps = secrecy_rate_bps(s, uav, ugv, eavesdroppers[uav.agent])
            spare_s = goal_s - request.cycles[part] / ugv.hz
            theta = reliability(s, past.failed_s > 0, secret_bps, request.bits[part], spare_s)
            energy_j = law.power_w * request.bits[part] / request.rate_bps[places[part]]
            goal_j, goal = request.energy_goal_j[part], request.reliability_goal[part]
            in_time, in_energy, in_reliability = (
                saved(taken_s, goal_s),
                saved(energy_j, goal_j),
                min(theta / goal, 1),
            )
            timely = min(timely, in_time)
            thrifty += in_energy * goal_j / request.energy_goal_j.sum()
            reliable += in_reliability * goal / request.reliability_goal.sum()
            loss = shortfall(taken_s / goal_s, energy_j / goal_j, theta / goal)
            _remember(past, known_s, loss, (in_time + in_energy + in_reliability) / 3, taken_s == math.inf)
            alpha = (goal_s / law.deadline_s.high + goal_j / law.energy_goal_j.high + 1 - goal) / 3
            risks[part] = cvar(past.loss[: min(past.jobs, KEPT_JOBS)], alpha)
            risk += risks[part] / SUBTASKS
            for earlier in range(part):
                risk += request.exchange_s[part, earlier] * max(risks[part], risks[earlier])
            tally.secrecy_bps += secret_bps
        utility = (timely + thrifty + reliable) / 3 / (1 + risk) * (places[0] != NOBODY)
        uav.utility, uav.graph_tasks = uav.utility + utility, uav.graph_tasks + 1
        rewards[row].utility, rewards[row].fair_utility = (
            utility,
            utility * mean_utility(uav) ** -law.fairness,
        )
        tally.utility += utility


@in_place_kernel
def _remember(past: Record, known_s: float, loss: float, value: float, dropped: bool) -> None:
    for at in range(KEPT_JOBS - 1, 0, -1):
        past.known_s[at], past.loss[at] = past.known_s[at - 1], past.loss[at - 1]
        past.value[at], past.dropped[at] = past.value[at - 1], past.dropped[at - 1]
    past.known_s[0], past.loss[0], past.value[0], past.dropped[0] = (
        known_s,
        loss,
        value * (1 - dropped),
        dropped,
    )
    past.jobs, past.drops = past.jobs + 1, past.drops + dropped


@kernel
def count_refusals(
    s: Record, nodes: Records, uavs: Ints, ugvs: Ints, in_view: Ints, row_of: Ints, requests: Records,
    tallies: Records,
) -> None:  # fmt: skip
    """An honest UGV is shut out if some UAV has it in range, and none would give it any subtask."""
    seen, welcome = np.zeros(len(ugvs), np.bool_), np.zeros(len(ugvs), np.bool_)
    for row, index in enumerate(uavs):
        for partner in in_view[nodes[index].agent]:
            if in_range(s, nodes, nodes[index], partner):
                seen[row_of[partner]] = True
        for at in range(requests[row].count):
            for part in range(SUBTASKS):
                if requests[row].liking[part, at] > 0:
                    welcome[requests[row].choices[at]] = True
    for row, index in enumerate(ugvs):
        if seen[row] and nodes[index].nature == HONEST:
            tallies[0].honest_seen += 1
            tallies[0].honest_refused += not welcome[row]


@in_place_kernel
def sum_fair_utility(s: Record, nodes: Records, uavs: Ints, tallies: Records) -> None:
    for index in uavs:
        if nodes[index].graph_tasks:
            tallies[0].fair_utility += alpha_fair(mean_utility(nodes[index]), s.groups.fairness)
            tallies[0].valued_uavs += 1
