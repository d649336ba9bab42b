"""How a task ends, what it costs, and the books that keep every task."""

import math
from typing import NamedTuple

from fedvec.arrays import Ints, Record, Records
from fedvec.kernel import in_place_kernel
from fedvec.world.records import BINS_PER_E, DELAY_BINS, DONE, LATE, LOST, NOBODY, SHORTEST_DELAY_S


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
def task_cost(s: Record, delay_s: float, energy_j: float, money: float, missed: bool) -> float:
    weights = s.cost
    spent = weights.delay_weight * delay_s + weights.energy_weight * energy_j + weights.money_weight * money
    return spent + weights.penalty * missed


@in_place_kernel
def seal(
    s: Record, ending: Record, born_s: float, due_s: float, end_s: float, energy_j: float, money: float
) -> float:
    """Fill in the ending of a task whose result comes at `end_s` (never, if it is lost). Returns its cost."""
    ending.outcome = DONE if end_s <= due_s else LOST if end_s == math.inf else LATE
    ending.end_s = min(end_s, due_s)
    ending.delay_s, ending.energy_j, ending.money = ending.end_s - born_s, energy_j, money
    ending.on_board = NOBODY
    return task_cost(s, ending.delay_s, energy_j, money, ending.outcome != DONE)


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
def count_ended(s: Record, endings: Records, size: Ints, tallies: Records, now_s: float) -> None:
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
        tally.cost += task_cost(s, task.delay_s, task.energy_j, task.money, task.outcome != DONE)
        tally.delay_s += task.delay_s
        tally.energy_j += task.energy_j
        tally.money += task.money
        tally.delays[
            min(int(math.log(max(task.delay_s / SHORTEST_DELAY_S, 1)) * BINS_PER_E), DELAY_BINS - 1)
        ] += 1
    size[0] = pending
