"""How a task ends, what it costs, and the books that keep every task."""

import math
from typing import NamedTuple

from fedvec.arrays import Floats, Ints, Record, Records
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
    """Slack enters as in COPP-DDPG's eq. 19 to 21, but lowers the cost, down to no less than 0."""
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
    s: Record, ending: Record, reward: Record, born_s: float, due_s: float, end_s: float, priority: float,
    energy_j: float, money: float, exposure: float,
) -> float:  # fmt: skip
    """Describe a task whose result comes at `end_s`: never, if it is lost. Returns its cost."""
    delay_s, missed = min(end_s, due_s) - born_s, end_s > due_s
    cost = task_cost(s, delay_s, due_s - born_s, priority, energy_j, money, missed)
    cost += s.cost.privacy_weight * exposure
    ending.outcome = DONE + (LATE - DONE) * missed + (LOST - LATE) * (end_s == math.inf)
    ending.end_s, ending.cost, ending.delay_s = min(end_s, due_s), cost, delay_s
    ending.energy_j, ending.money = energy_j, money
    reward.cost, reward.delay_s, reward.missed = cost, delay_s, missed
    reward.energy_j, reward.money = energy_j, money
    reward.trust = reward.utility = reward.fair_utility = 0
    return cost


@in_place_kernel
def finish(s: Record, books: Books, task: Record, end_s: float, trust: float) -> None:
    """Seal the fate of a vehicle's task, given as its last upload, and credit the decision."""
    ending, reward = append(books.endings, books.ended), append(books.rewards, books.rewarded)
    origin, server, level, slot, toll = task.origin, task.server, task.level, task.slot, task.toll
    priority, energy_j = priority_of(s, level), task.energy_j
    cost = seal(
        s, ending, reward, task.born_s, task.due_s, end_s, priority, energy_j, task.money, task.exposure
    )
    ending.kind, ending.agent, ending.level, ending.server = VEHICLE_KIND, origin, level, server
    ending.on_board, reward.trust = origin if server == NOBODY else NOBODY, trust
    score(reward, books.tally[0], VEHICLE_KIND, origin, slot, -cost, -cost - toll)


@in_place_kernel
def pay(books: Books, kind: int, agent: int, slot: int, earned: float) -> None:
    """Credit a decision that has no task of its own."""
    row = append(books.rewards, books.rewarded)
    row.cost = row.delay_s = row.energy_j = row.money = row.missed = 0
    row.trust = row.utility = row.fair_utility = 0
    score(row, books.tally[0], kind, agent, slot, earned, earned)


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
def count_ended(endings: Records, size: Ints, tallies: Records, now_s: float, delays_s: Floats) -> None:
    """Move the tasks that have ended by `now_s` into the tally. `delays_s` is scratch space, as long."""
    tally, pending, count = tallies[0], 0, 0
    late, lost, cost, energy_j, money = 0, 0, 0.0, 0.0, 0.0
    for task in endings[: size[0]]:  # without a branch, which would be a coin toss for the processor
        over = task.end_s <= now_s
        late, lost = late + (over & (task.outcome == LATE)), lost + (over & (task.outcome == LOST))
        cost, energy_j, money = (
            cost + over * task.cost,
            energy_j + over * task.energy_j,
            money + over * task.money,
        )
        own = over & (task.kind == VEHICLE_KIND)
        tally.ended_by_level[task.level] += own
        tally.missed_by_level[task.level] += own & (task.outcome != DONE)
        delays_s[count], endings[pending] = task.delay_s, task
        count, pending = count + over, pending + 1 - over
    size[0], delay_s = pending, 0.0
    for at in range(count):
        delay_s += delays_s[at]
    for at in range(count):
        delays_s[at] = min(
            log(max(delays_s[at] * (1 / SHORTEST_DELAY_S), 1.0)) * BINS_PER_E, DELAY_BINS - 1.0
        )
    for at in range(count):
        tally.delays[int(delays_s[at])] += 1
    tally.done, tally.late, tally.lost = (
        tally.done + count - late - lost,
        tally.late + late,
        tally.lost + lost,
    )
    tally.cost, tally.delay_s = tally.cost + cost, tally.delay_s + delay_s
    tally.energy_j, tally.money = tally.energy_j + energy_j, tally.money + money
