"""How a task ends, what it costs, and the books that keep every task."""

import math
from typing import NamedTuple

from fedvec.arrays import Ints, Record, Records
from fedvec.kernel import in_place_kernel
from fedvec.world.elementary import log
from fedvec.world.records import (
    BINS_PER_E,
    DELAY_BINS,
    DONE,
    LATE,
    LEVELS,
    LOST,
    NOBODY,
    SHORTEST_DELAY_S,
    VEHICLE_KIND,
)


class Books(NamedTuple):
    """The tables that a kernel writes to when it seals a task's fate, each with its number of rows."""

    endings: Records
    ended: Ints
    receipts: Records
    filed: Ints
    rewards: Records
    rewarded: Ints
    tally: Records


@in_place_kernel
def task_cost(
    s: Record, delay_s: float, deadline_s: float, priority: float, energy_j: float, money: float, missed: bool
) -> float:
    """Slack enters as in COPP-DDPG's eq. 19 to 21, but lowers the cost, and from a constant that keeps it positive."""
    weights = s.cost
    timing = weights.delay_weight * delay_s
    if weights.slack_weight:
        timing += weights.slack_weight * log((1 + deadline_s) / (1 + max(deadline_s - delay_s, 0.0)))
    spent = priority * timing + weights.energy_weight * energy_j + weights.money_weight * money
    return spent + weights.penalty * missed


@in_place_kernel
def priority_of(s: Record, level: int) -> float:
    return s.tasks.priority.low + (s.tasks.priority.high - s.tasks.priority.low) * level / (LEVELS - 1)


@in_place_kernel
def seal(
    s: Record, ending: Record, born_s: float, due_s: float, end_s: float, priority: float, energy_j: float,
    money: float,
) -> None:  # fmt: skip
    """Fill in the ending of a task whose result comes at `end_s`: never, if it is lost."""
    ending.outcome = DONE if end_s <= due_s else LOST if end_s == math.inf else LATE
    ending.end_s = min(end_s, due_s)
    ending.delay_s, ending.energy_j, ending.money = ending.end_s - born_s, energy_j, money
    ending.cost = task_cost(
        s, ending.delay_s, due_s - born_s, priority, energy_j, money, ending.outcome != DONE
    )
    ending.on_board = ending.server = NOBODY


@in_place_kernel
def finish(s: Record, books: Books, task: Record, end_s: float, trust: float) -> None:
    """Seal the fate of a vehicle's task, given as its last upload, and credit the decision."""
    ending = append(books.endings, books.ended)
    seal(s, ending, task.born_s, task.due_s, end_s, priority_of(s, task.level), task.energy_j, task.money)
    ending.cost += s.cost.privacy_weight * task.exposure
    ending.kind, ending.agent, ending.level, ending.server = (
        VEHICLE_KIND,
        task.origin,
        task.level,
        task.server,
    )
    ending.on_board = task.origin if task.server == NOBODY else NOBODY
    reward = append(books.rewards, books.rewarded)
    score(
        reward, books.tally[0], VEHICLE_KIND, task.origin, task.slot, -ending.cost, -ending.cost - task.toll
    )
    describe(reward, ending)
    reward.trust = trust


@in_place_kernel
def describe(reward: Record, ending: Record) -> None:
    reward.cost, reward.delay_s, reward.energy_j = ending.cost, ending.delay_s, ending.energy_j
    reward.money, reward.missed = ending.money, ending.outcome != DONE


@in_place_kernel
def append(rows: Records, size: Ints) -> Record:
    size[0] += 1
    return rows[size[0] - 1]


@in_place_kernel
def score(
    row: Record, tally: Record, kind: int, agent: int, slot: int, objective: float, reward: float
) -> None:
    """Credit an agent's decision in `slot`. It is judged by `objective`, and learns from `reward`."""
    row.kind, row.agent, row.slot, row.reward = kind, agent, slot, reward
    tally.objective[kind] += objective
    tally.scored[kind] += 1


@in_place_kernel
def count_ended(endings: Records, size: Ints, tallies: Records, now_s: float) -> None:
    """Move the tasks that have ended by `now_s` into the tally."""
    tally, pending = tallies[0], 0
    for task in endings[: size[0]]:
        if task.end_s > now_s:
            endings[pending] = task
            pending += 1
            continue
        tally.done += task.outcome == DONE
        tally.late += task.outcome == LATE
        tally.lost += task.outcome == LOST
        tally.cost += task.cost
        tally.ended_by_level[task.level] += task.kind == VEHICLE_KIND
        tally.missed_by_level[task.level] += (task.kind == VEHICLE_KIND) & (task.outcome != DONE)
        tally.delay_s += task.delay_s
        tally.energy_j += task.energy_j
        tally.money += task.money
        tally.delays[min(int(log(max(task.delay_s / SHORTEST_DELAY_S, 1)) * BINS_PER_E), DELAY_BINS - 1)] += 1
    size[0] = pending
