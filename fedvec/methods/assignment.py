"""All the tasks of a slot as one assignment: its estimated delay, a solver, and a genetic algorithm.

A task's delay at a place is its own, plus a slope for each other upload to the same radio, plus a share of
the others' work at the same server. HetGNN learns on the same estimate.
"""

from enum import IntEnum

import numpy as np

from fedvec.arrays import Floats, Ints, Record
from fedvec.kernel import in_place_kernel, kernel
from fedvec.methods.rules import Situation
from fedvec.methods.tables import renumber
from fedvec.world.observations import MORE, OWN, SERVER, SERVERS, More, Own, Server, Target


class Edge(IntEnum):
    """From a task to a place. All zero out of reach."""

    IN_REACH = 0
    ALONE_S = 1  # with no other task about, and a miss counted at its chance
    SLOPE_S = 2
    WORK_S = 3  # that each other task at the server waits for it, on average
    DEADLINE_S = 4
    AWAY = 5
    RADIO = 6  # the numbers of its two nodes within the layout
    SERVER = 7


EDGE, ALL_TARGETS = len(Edge), np.arange(1 + SERVERS)
_AT_ONCE, _POPULATION, _GENERATIONS = 128, 40, 60


def layouts(s: Record, obs: Floats, targets: Ints) -> Floats:
    """[layouts, tasks, a vehicle's wide columns] -> [layouts, tasks, targets, EDGE]."""
    edges = _edges(s, obs.reshape(-1, obs.shape[-1]), targets)
    renumber(edges.reshape(len(obs), -1, EDGE), Edge.RADIO.value, EDGE)
    return edges.reshape(*obs.shape[:2], len(targets), EDGE)


def lateness_s(s: Record) -> float:
    """The penalty for a miss, as seconds of delay."""
    return float(s["cost"]["penalty"] / max(s["cost"]["delay_weight"], 1e-3))


def solver(now: Situation) -> Floats:
    """An exact assignment to (server, position) by each task's own slopes, then single moves that help."""
    if not len(now.obs):
        return np.zeros((0, 2), np.float32)
    edges, chosen = layouts(now.s, now.obs[None], ALL_TARGETS)[0], np.zeros(len(now.obs), np.int64)
    order = now.obs[:, MORE + More.EDGE].argsort(kind="stable")
    for rows in np.split(order, range(_AT_ONCE, len(order), _AT_ONCE)):
        chosen[rows] = _assign(edges[rows])
    _improve(edges, chosen, lateness_s(now.s))
    return _as_actions(chosen)


def genetic(now: Situation) -> Floats:
    """Tournaments, uniform crossover and mutation, and the best always lives on."""
    if not len(now.obs):
        return np.zeros((0, 2), np.float32)
    edges, rng = (
        layouts(now.s, now.obs[None], ALL_TARGETS)[0],
        np.random.default_rng(int(now.draw(1)[0, 0] * 2**52)),
    )
    reach, tasks, late_s = edges[..., Edge.IN_REACH] > 0, np.arange(len(edges)), lateness_s(now.s)
    options, counts = (~reach).argsort(axis=1, kind="stable"), reach.sum(axis=1)
    shape = _POPULATION, len(edges)
    population = options[tasks, (rng.random(shape) * counts).astype(int)]
    for _ in range(_GENERATIONS):
        totals = total_delays_s(edges, population, late_s)
        rivals = rng.integers(_POPULATION, size=(2, 2, _POPULATION))
        mothers, fathers = population[np.where(totals[rivals[0]] < totals[rivals[1]], *rivals)]
        best, draws = population[totals.argmin()], rng.random((2, *shape))
        mutants = options[tasks, (draws[0] * counts).astype(int)]
        population = np.where(draws[1] < 1 / len(edges), mutants, np.where(draws[1] < 0.5, mothers, fathers))
        population[0] = best
    return _as_actions(population[total_delays_s(edges, population, late_s).argmin()])


def _as_actions(targets: Ints) -> Floats:
    return np.column_stack([targets, np.zeros(len(targets))]).astype(np.float32)


def _assign(edges: Floats) -> Ints:
    """The k-th task at a radio adds 2k of its slopes and works, which sum to n(n - 1) for n alike tasks."""
    from scipy.optimize import linear_sum_assignment  # slow to import, and every district loads this module

    task, place = np.nonzero(edges[..., Edge.IN_REACH])
    own = edges[task, place]
    _, radio = np.unique(np.where(place, own[:, Edge.RADIO], -1.0 - task), return_inverse=True)
    sizes = np.minimum(np.bincount(radio), 2 + 4 * len(edges) // max(len(np.unique(radio[place > 0])), 1))
    first = sizes.cumsum() - sizes
    costs, places = np.full((2, len(edges), sizes.sum()), np.inf)
    for position in range(sizes.max()):
        cost = own[:, Edge.ALONE_S] + 2 * position * (own[:, Edge.SLOPE_S] + own[:, Edge.WORK_S])
        rows = np.flatnonzero(position < sizes[radio])
        rows = rows[(-cost[rows]).argsort()]  # of two places behind one radio, the cheaper is written last
        at = task[rows], first[radio[rows]] + position
        costs[at], places[at] = cost[rows], place[rows]
    return places[linear_sum_assignment(costs)].astype(np.int64)


@kernel
def total_delays_s(edges: Floats, assignments: Ints, late_s: float) -> Floats:
    totals, loads = np.zeros(len(assignments)), np.zeros((2 * edges.shape[0] * edges.shape[1] + 1, 4))
    for row, chosen in enumerate(assignments):
        for task, place in enumerate(chosen):
            _load(loads, edges[task, place], 1)
        for task, place in enumerate(chosen):
            edge = edges[task, place]
            delay_s = _delay_s(loads, edge) - edge[Edge.SLOPE_S] - edge[Edge.WORK_S]
            totals[row] += delay_s + late_s * (delay_s > edge[Edge.DEADLINE_S])
        for task, place in enumerate(chosen):
            _load(loads, edges[task, place], -1)
    return totals


@kernel
def _improve(edges: Floats, chosen: Ints, late_s: float) -> None:
    loads = np.zeros((2 * edges.shape[0] * edges.shape[1] + 1, 4))
    for task, place in enumerate(chosen):
        _load(loads, edges[task, place], 1)
    for _ in range(20):
        moved = False
        for task in range(len(edges)):
            before, least_s = chosen[task], np.inf
            _load(loads, edges[task, before], -1)
            for place, edge in enumerate(edges[task]):
                delay_s, radio, server = (
                    _delay_s(loads, edge),
                    loads[int(edge[Edge.RADIO])],
                    loads[int(edge[Edge.SERVER])],
                )
                added_s = (
                    delay_s
                    + late_s * (delay_s > edge[Edge.DEADLINE_S])
                    + radio[1]
                    + server[3] * edge[Edge.WORK_S]
                )
                if edge[Edge.IN_REACH] and added_s < least_s:
                    chosen[task], least_s = place, added_s
            _load(loads, edges[task, chosen[task]], 1)
            moved |= chosen[task] != before
        if not moved:
            break


@in_place_kernel
def _load(loads: Floats, edge: Floats, sign: int) -> None:
    """A node's row: the uploads to it and their slopes, then the work at it and its jobs."""
    radio, server, weight = int(edge[Edge.RADIO]), int(edge[Edge.SERVER]), sign * edge[Edge.AWAY]
    loads[radio, 0] += weight
    loads[radio, 1] += weight * edge[Edge.SLOPE_S]
    loads[server, 2] += weight * edge[Edge.WORK_S]
    loads[server, 3] += weight


@in_place_kernel
def _delay_s(loads: Floats, edge: Floats) -> float:
    return (
        edge[Edge.ALONE_S]
        + edge[Edge.SLOPE_S] * loads[int(edge[Edge.RADIO]), 0]
        + loads[int(edge[Edge.SERVER]), 2]
    )


@kernel
def _edges(s: Record, obs: Floats, targets: Ints) -> Floats:
    edges = np.zeros((len(obs), len(targets), EDGE), np.float32)
    for row, seen in enumerate(obs):
        for at, target in enumerate(targets):
            edge = edges[row, at]
            edge[Edge.RADIO] = edge[Edge.SERVER] = -1
            if seen[Own.DEADLINE_S] > 0 and (
                not target or seen[OWN + (target - 1) * SERVER + Server.GHZ] > 0
            ):
                edge[Edge.IN_REACH], edge[Edge.DEADLINE_S] = 1, seen[Own.DEADLINE_S]
                edge[Edge.ALONE_S] = seen[Own.WAIT_S] + seen[Own.GCYCLES] / seen[Own.GHZ]
                if target:
                    _away(s, seen, target, edge)
    return edges


@in_place_kernel
def _away(s: Record, seen: Floats, target: int, edge: Floats) -> None:
    """The observed upload time is at the recent crowd. Shannon's formula gives that for any other."""
    server, radio, compute = seen[OWN + (target - 1) * SERVER :], s.radio, s.compute
    by_uav, by_peer, by_cloud = target == Target.UAV, target == Target.PEER, target == Target.CLOUD
    band_hz = radio.uav_bandwidth_hz if by_uav else radio.v2v_bandwidth_hz if by_peer else radio.bandwidth_hz
    cores = (
        compute.uav_cores
        if by_uav
        else 1
        if by_peer
        else compute.cloud_cores
        if by_cloud
        else compute.rsu_cores
    )
    users = 10 * server[Server.CROWD] + 1
    snr = (2 ** min(1e6 * users / (server[Server.S_PER_MBIT] * band_hz), 60.0) - 1) / users
    alone_s = seen[Own.MBIT] * 1e6 / (band_hz * np.log2(1 + snr))
    edge[Edge.SLOPE_S] = (4 * seen[Own.MBIT] * 1e6 / (band_hz * np.log2(1 + 4 * snr)) - alone_s) / 3
    work_s = seen[Own.GCYCLES] / server[Server.GHZ]
    alone_s = max(alone_s, server[Server.WAIT_S]) + work_s
    alone_s += by_cloud * (seen[Own.MBIT] * 1e6 / compute.backhaul_bps + compute.backhaul_s)
    missed_s = seen[Own.DEADLINE_S] + s.cost.penalty / max(s.cost.delay_weight, 1e-3)
    alone_s += (1 - server[Server.TRUST]) * max(missed_s - alone_s, 0.0)
    edge[Edge.ALONE_S], edge[Edge.WORK_S], edge[Edge.AWAY] = alone_s, work_s / (4 * cores), 1
    edge[Edge.SERVER] = seen[MORE + More.NODE + target - 1]
    edge[Edge.RADIO] = seen[MORE + More.EDGE] if by_cloud else edge[Edge.SERVER]
