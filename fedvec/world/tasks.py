"""The birth of a vehicle's task, and what the vehicle sees of the servers that could run it."""

import math

from fedvec.arrays import Floats, Ints, Record, Records
from fedvec.kernel import in_place_kernel
from fedvec.world.cells import Cells, clear_cells, enter, find_near
from fedvec.world.draws import Purpose, between, uniform
from fedvec.world.layout import UAVS_IN_VIEW, Links
from fedvec.world.nodes import least
from fedvec.world.observations import MORE, OWN, SERVER, SERVERS, More, Own, Server, Target
from fedvec.world.outcomes import priority_of
from fedvec.world.paths import AIR, BATCH, GROUND, add_path, find_gains, find_rates, set_signal
from fedvec.world.prefetch import prefetch
from fedvec.world.radio import LONGEST_LINK_S, apart_m2, link_duration_s
from fedvec.world.records import LEVELS, NOBODY, record

TASK = record(
    bits="f8",
    cycles="f8",
    deadline_s="f8",
    vehicle="i4",
    level="i4",
    nearest_uav="i4",
    rsu="i4",  # the nearest, if it is in range
    servers=("i4", SERVERS),
)
SLOWEST_S_PER_MBIT = 100.0


@in_place_kernel
def create_tasks(s: Record, vehicles: Records, ids: Ints, slot: int, tasks: Records) -> int:
    """Draw this slot's tasks into `tasks`, which has a row for each of `ids`. Returns their number."""
    seed, law, chance, count = s.seed, s.tasks, s.tasks.rate_hz * s.time.slot_s, 0
    for car in ids:  # a branch here would be a coin toss for the processor
        tasks[count].vehicle, able = car, vehicles[car].present
        if s.some_idle:
            able &= vehicles[car].idle == 0
        count += (uniform(seed, Purpose.TASK, car, slot) < chance) & able
    for task in tasks[:count]:
        car = task.vehicle
        if law.exponential:
            mean_bits = (law.size_bits.low + law.size_bits.high) / 2
            task.bits = -mean_bits * math.log(uniform(seed, Purpose.SIZE, car, slot))
        else:
            task.bits = between(law.size_bits, seed, Purpose.SIZE, car, slot)
        task.cycles = task.bits * between(law.cycles_per_bit, seed, Purpose.DENSITY, car, slot)
        task.deadline_s = between(law.deadline_s, seed, Purpose.DEADLINE, car, slot)
        task.level = 0
        if law.priority.low < law.priority.high:
            task.level = int(uniform(seed, Purpose.PRIORITY, car, slot) * LEVELS)
    return count


@in_place_kernel
def observe(
    s: Record, vehicles: Records, nodes: Records, links: Links, tasks: Records, now_s: float,
    batches: Records, obs: Floats,
) -> None:  # fmt: skip
    """Find each task's servers, and fill in what its vehicle knows of them.

    The loops are many and short, so that the processor works on several tasks at once.
    """
    for first in range(0, len(tasks), BATCH):
        some, seen = tasks[first : first + BATCH], obs[first : first + BATCH]
        for row, task in enumerate(some):
            car = vehicles[task.vehicle]
            seen[row, Own.MBIT], seen[row, Own.GCYCLES] = task.bits * 1e-6, task.cycles * 1e-9
            seen[row, Own.DEADLINE_S], seen[row, Own.GHZ] = task.deadline_s, car.hz * 1e-9
            seen[row, Own.WAIT_S] = max(car.free_s - now_s, 0.0)
            _find_servers(s, car, nodes, links, task)
        for place in range(Target.CLOUD - 1):
            _show_links(s, vehicles, nodes, some, place, batches, seen)
        for row, task in enumerate(some):
            if first + BATCH + row < len(tasks):
                prefetch(vehicles, tasks[first + BATCH + row].vehicle, 1)
            _show_cloud(nodes, task, seen, row)
            _draw_uav(vehicles[task.vehicle], nodes, task, seen, row)
            if not s.tasks.places.rsu:  # it only relays
                task.servers[Target.NEAREST_RSU - 1] = NOBODY
                seen[row, OWN : OWN + SERVER] = 0


@in_place_kernel
def observe_more(
    s: Record, vehicles: Records, nodes: Records, idle: Ints, cells: Cells, tasks: Records, now_s: float,
    batches: Records, obs: Floats,
) -> None:  # fmt: skip
    """The further columns of a wide observation."""
    if s.tasks.places.peer and len(idle):
        clear_cells(cells)
        for index in idle:
            if nodes[index].rsu != NOBODY:
                enter(s, cells, index, nodes[index])
        for task in tasks:
            car, peer, peer_m2 = vehicles[task.vehicle], NOBODY, math.inf
            for other in cells.found[: find_near(s, cells, nodes, car)]:
                peer, peer_m2 = least(peer, peer_m2, other, apart_m2(car, nodes[other]))
            task.servers[Target.PEER - 1] = peer
        for first in range(0, len(tasks), BATCH):
            some, seen = tasks[first : first + BATCH], obs[first : first + BATCH]
            _show_links(s, vehicles, nodes, some, Target.PEER - 1, batches, seen)
    for row, task in enumerate(tasks):
        car = vehicles[task.vehicle]
        obs[row, MORE + More.PRIORITY] = priority_of(s, task.level)
        obs[row, MORE + More.PRIVACY_BITS] = privacy_bits(s, car, now_s)
        obs[row, MORE + More.CHANGERS], obs[row, MORE + More.EDGE] = nodes[car.rsu].recent_changers, car.rsu
        for place in range(SERVERS):
            obs[row, MORE + More.NODE + place] = task.servers[place]


@in_place_kernel
def privacy_bits(s: Record, car: Record, now_s: float) -> float:
    """COPP-DDPG's eq. 18, corrected: log₂ of those that changed pseudonym with it, less its age's toll."""
    return s.pseudonyms.decay_per_s * max(car.private_until_s - now_s, 0.0)


@in_place_kernel
def _find_servers(s: Record, car: Record, nodes: Records, links: Links, task: Record) -> None:
    servers, range_m2, uav, uav_m2 = task.servers, s.radio.range_m**2, NOBODY, math.inf
    for at in range(UAVS_IN_VIEW):
        other = links.uavs[car.rsu, at]
        if other != NOBODY:
            uav, uav_m2 = least(uav, uav_m2, other, apart_m2(car, nodes[other]))
    rsu, second, task.nearest_uav = nodes[car.rsu], car.second_rsu, uav
    places, covered = s.tasks.places, apart_m2(car, rsu) < range_m2
    servers[Target.NEAREST_RSU - 1] = task.rsu = _only_if(covered, car.rsu)
    servers[Target.SECOND_RSU - 1] = _only_if(places.rsu & (apart_m2(car, nodes[second]) < range_m2), second)
    servers[Target.UAV - 1] = _only_if(places.uav & (uav_m2 < range_m2), uav)
    servers[Target.CLOUD - 1] = _only_if(places.cloud & covered, rsu.cloud)
    servers[Target.PEER - 1] = NOBODY


@in_place_kernel
def _only_if(wanted: bool, index: int) -> int:
    return NOBODY + (index - NOBODY) * wanted


@in_place_kernel
def _show_links(
    s: Record, vehicles: Records, nodes: Records, tasks: Records, place: int, batches: Records, obs: Floats
) -> None:
    """The columns of each task's server in one place, if it has one there."""
    medium, column = AIR if place == Target.UAV - 1 else GROUND, OWN + place * SERVER
    paths = batches[medium]
    paths.count = 0
    for row, task in enumerate(tasks):
        add_path(
            paths, row, vehicles[task.vehicle], nodes, task.servers[place], task.servers[place] != NOBODY
        )
    find_gains(s, paths, medium)
    for at in range(paths.count):
        server, signal_w = nodes[paths.node[at]], s.radio.power_w * paths.gain[at]
        set_signal(paths, at, signal_w, server.bandwidth_hz, server.crowd + 1, server.interference_w)
    find_rates(s, paths)
    for at in range(paths.count):
        row, server = paths.row[at], nodes[paths.node[at]]
        link_s = link_duration_s(vehicles[tasks[row].vehicle], server, server.range_m)
        obs[row, column + Server.S_PER_MBIT] = min(1e6 / paths.rate_bps[at], SLOWEST_S_PER_MBIT)
        obs[row, column + Server.CROWD] = server.crowd * 0.1
        obs[row, column + Server.LINK_S] = min(link_s, LONGEST_LINK_S)
        show_queue(server, obs, row, column)


@in_place_kernel
def _show_cloud(nodes: Records, task: Record, obs: Floats, row: int) -> None:
    """The way to the cloud starts with the link to the nearest RSU."""
    cloud, at = task.servers[Target.CLOUD - 1], OWN + (Target.CLOUD - 1) * SERVER
    if cloud != NOBODY:
        for column in Server.S_PER_MBIT, Server.CROWD, Server.LINK_S:
            obs[row, at + column] = obs[row, OWN + column]
        show_queue(nodes[cloud], obs, row, at)


@in_place_kernel
def show_queue(server: Record, obs: Floats, row: int, at: int) -> None:
    obs[row, at + Server.WAIT_S], obs[row, at + Server.RECENT_WAIT_S] = server.wait_s, server.recent_wait_s
    obs[row, at + Server.GHZ], obs[row, at + Server.TRUST] = server.observed_hz * 1e-9, server.trust


@in_place_kernel
def _draw_uav(car: Record, nodes: Records, task: Record, obs: Floats, row: int) -> None:
    """A vehicle draws the nearest UAV by as much as its RSU would keep it waiting."""
    if task.nearest_uav != NOBODY:
        uav, covered = nodes[task.nearest_uav], task.rsu != NOBODY
        by_rsu_s = (
            obs[row, OWN + Server.S_PER_MBIT] * obs[row, Own.MBIT] + obs[row, OWN + Server.RECENT_WAIT_S]
        )
        weight = min(by_rsu_s, task.deadline_s) if covered else task.deadline_s
        uav.pull += weight
        uav.pull_x += weight * car.x
        uav.pull_y += weight * car.y
