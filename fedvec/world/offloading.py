"""A vehicle's task from its birth to its server: what the vehicle sees, the upload, and the queue."""

import math

import numpy as np

from fedvec.arrays import Floats, Ints, Record, Records
from fedvec.kernel import in_place_kernel
from fedvec.world.draws import Purpose, between, uniform
from fedvec.world.layout import UAVS_IN_VIEW, Links
from fedvec.world.nodes import drops, enqueue, file_receipt, first_free, least, queue_toll, run_job
from fedvec.world.observations import OWN, SERVER, SERVERS, Own, Server, Target
from fedvec.world.outcomes import Books, append, score, seal
from fedvec.world.paths import AIR, BATCH, GROUND, add_path, fade, find_gains, find_rates, set_signal
from fedvec.world.radio import LONGEST_LINK_S, apart_m2, link_duration_s
from fedvec.world.records import CLOUD_KIND, CO_CHANNEL, NOBODY, RSU_KIND, UAV_KIND, VEHICLE_KIND, record

TASK = record(
    bits="f8",
    cycles="f8",
    deadline_s="f8",
    vehicle="i4",
    nearest_uav="i4",
    servers=("i4", SERVERS),
)
ARRIVAL = record(time_s="f8", upload="i8")
SLOWEST_S_PER_MBIT = 100.0


@in_place_kernel
def associate(vehicles: Records, ids: Ints, nodes: Records, links: Links, district: int) -> int:
    """Walk each vehicle's RSU to the nearest. Returns how many now belong across a border.

    A vehicle changes district only once its uploads have ended.
    """
    leaving = 0
    for car_id in ids:
        car = vehicles[car_id]
        if (car.x - car.placed_x) ** 2 + (car.y - car.placed_y) ** 2 < car.leeway_m**2:
            continue
        while True:
            nearest = _survey(car, nodes, links)
            if nearest == car.rsu or links.district[car.rsu] != district:
                break
            car.rsu = nearest
        leaving += links.district[car.rsu] != district
    return leaving


@in_place_kernel
def _survey(car: Record, nodes: Records, links: Links) -> int:
    """Note a vehicle's second RSU and its leeway. Returns the nearest RSU that it may change to or keep."""
    own_m2 = apart_m2(car, nodes[car.rsu])
    best, best_m2, second, second_m2, third_m2, rival_m2 = (
        car.rsu,
        own_m2,
        NOBODY,
        math.inf,
        math.inf,
        math.inf,
    )
    for at in range(links.first_adjacent[car.rsu], links.first_adjacent[car.rsu + 1]):
        rsu = links.adjacent[at]
        if rsu != car.rsu:
            distance_m2, at_home = apart_m2(car, nodes[rsu]), links.district[rsu] == links.district[car.rsu]
            rival_m2 = min(rival_m2, distance_m2)
            if at_home:
                third_m2 = min(third_m2, max(second_m2, distance_m2))
                second, second_m2 = least(second, second_m2, rsu, distance_m2)
            if at_home or car.uploads == 0:
                best, best_m2 = least(best, best_m2, rsu, distance_m2)
    lead_m = math.sqrt(rival_m2) - math.sqrt(own_m2)
    if third_m2 < math.inf:
        lead_m = min(lead_m, math.sqrt(third_m2) - math.sqrt(second_m2))
    # A metre of driving changes the difference between two distances by two at most.
    car.second_rsu, car.placed_x, car.placed_y, car.leeway_m = second, car.x, car.y, max(lead_m / 2, 0.0)
    return best


@in_place_kernel
def create_tasks(s: Record, vehicles: Records, ids: Ints, slot: int, tasks: Records) -> int:
    """Draw this slot's tasks into `tasks`, which has a row for each of `ids`. Returns their number."""
    seed, law, chance, count = s.seed, s.tasks, s.tasks.rate_hz * s.time.slot_s, 0
    for row, car in enumerate(ids):  # a branch here would be a coin toss for the processor
        born = (uniform(seed, Purpose.TASK, car, slot) < chance) & vehicles[car].present
        tasks[row].vehicle = _only_if(born, car)
    for task in tasks[: len(ids)]:
        tasks[count].vehicle = task.vehicle
        count += task.vehicle != NOBODY
    for task in tasks[:count]:
        car = task.vehicle
        if law.exponential:
            mean_bits = (law.size_bits.low + law.size_bits.high) / 2
            task.bits = -mean_bits * math.log(uniform(seed, Purpose.SIZE, car, slot))
        else:
            task.bits = between(law.size_bits, seed, Purpose.SIZE, car, slot)
        task.cycles = task.bits * between(law.cycles_per_bit, seed, Purpose.DENSITY, car, slot)
        task.deadline_s = between(law.deadline_s, seed, Purpose.DEADLINE, car, slot)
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
            _show_cloud(nodes, task, seen, row)
            _draw_uav(vehicles[task.vehicle], nodes, task, seen, row)


@in_place_kernel
def _find_servers(s: Record, car: Record, nodes: Records, links: Links, task: Record) -> None:
    servers, range_m2, uav, uav_m2 = task.servers, s.radio.range_m**2, NOBODY, math.inf
    for at in range(UAVS_IN_VIEW):
        other = links.uavs[car.rsu, at]
        if other != NOBODY:
            uav, uav_m2 = least(uav, uav_m2, other, apart_m2(car, nodes[other]))
    rsu, second, task.nearest_uav = nodes[car.rsu], car.second_rsu, uav
    servers[Target.NEAREST_RSU - 1] = _only_if(apart_m2(car, rsu) < range_m2, car.rsu)
    servers[Target.SECOND_RSU - 1] = _only_if(apart_m2(car, nodes[second]) < range_m2, second)
    servers[Target.UAV - 1] = _only_if(uav_m2 < range_m2, uav)
    servers[Target.CLOUD - 1] = _only_if(apart_m2(car, rsu) < range_m2, rsu.cloud)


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
        link_s = link_duration_s(vehicles[tasks[row].vehicle], server, s.radio.range_m)
        obs[row, column + Server.S_PER_MBIT] = min(1e6 / paths.rate_bps[at], SLOWEST_S_PER_MBIT)
        obs[row, column + Server.CROWD] = server.crowd * 0.1
        obs[row, column + Server.LINK_S] = min(link_s, LONGEST_LINK_S)
        _show_queue(server, obs, row, column)


@in_place_kernel
def _show_cloud(nodes: Records, task: Record, obs: Floats, row: int) -> None:
    """The way to the cloud starts with the link to the nearest RSU."""
    cloud, at = task.servers[Target.CLOUD - 1], OWN + (Target.CLOUD - 1) * SERVER
    if cloud != NOBODY:
        for column in Server.S_PER_MBIT, Server.CROWD, Server.LINK_S:
            obs[row, at + column] = obs[row, OWN + column]
        _show_queue(nodes[cloud], obs, row, at)


@in_place_kernel
def _show_queue(server: Record, obs: Floats, row: int, at: int) -> None:
    obs[row, at + Server.WAIT_S], obs[row, at + Server.RECENT_WAIT_S] = server.wait_s, server.recent_wait_s
    obs[row, at + Server.GHZ], obs[row, at + Server.TRUST] = server.observed_hz * 1e-9, server.trust


@in_place_kernel
def _draw_uav(car: Record, nodes: Records, task: Record, obs: Floats, row: int) -> None:
    """A vehicle draws the nearest UAV by as much as its RSU would keep it waiting."""
    if task.nearest_uav != NOBODY:
        uav, covered = nodes[task.nearest_uav], task.servers[Target.NEAREST_RSU - 1] != NOBODY
        by_rsu_s = (
            obs[row, OWN + Server.S_PER_MBIT] * obs[row, Own.MBIT] + obs[row, OWN + Server.RECENT_WAIT_S]
        )
        weight = min(by_rsu_s, task.deadline_s) if covered else task.deadline_s
        uav.pull += weight
        uav.pull_x += weight * car.x
        uav.pull_y += weight * car.y


@in_place_kernel
def submit(
    s: Record, vehicles: Records, nodes: Records, tasks: Records, actions: Floats, slot: int,
    uploads: Records, size: Ints, books: Books,
) -> None:  # fmt: skip
    """Queue each task's share on board, and start the upload of the rest. One sent to nobody is lost."""
    endings, ended, rewards, rewarded, tally = (
        books.endings,
        books.ended,
        books.rewards,
        books.rewarded,
        books.tally[0],
    )
    now_s = slot * s.time.slot_s
    tally.created += len(tasks)
    for row, task in enumerate(tasks):
        car, due_s, target = vehicles[task.vehicle], now_s + task.deadline_s, int(actions[row, 0])
        kept = 1.0 if target == Target.LOCAL else actions[row, 1]
        end_s, energy_j = now_s, 0.0
        if kept > 0:
            start_s = max(car.free_s, now_s)
            end_s, car.free_s = enqueue(car.free_s, now_s, kept * task.cycles / car.hz, due_s)
            energy_j = s.compute.capacitance * car.hz**3 * max(car.free_s - start_s, 0)
        server = task.servers[target - 1] if kept < 1 else NOBODY
        if server == NOBODY:
            ending = append(endings, ended)
            cost = seal(s, ending, now_s, due_s, end_s if kept == 1 else math.inf, energy_j, 0.0)
            ending.on_board = task.vehicle
            score(append(rewards, rewarded), tally, VEHICLE_KIND, task.vehicle, slot, -cost, -cost)
            continue
        upload = append(uploads, size)
        upload.born_s, upload.due_s, upload.slot, upload.vehicle = now_s, due_s, slot, task.vehicle
        upload.bits = upload.left_bits = (1 - kept) * task.bits
        upload.cycles, upload.local_end_s, upload.energy_j, upload.toll = (
            (1 - kept) * task.cycles,
            end_s,
            energy_j,
            0,
        )
        upload.server, upload.access = server, nodes[server].rsu if target == Target.CLOUD else server
        car.uploads += 1


@in_place_kernel
def transmit(
    s: Record, vehicles: Records, nodes: Records, co_channel: Ints, uploads: Records, slot: int,
    batches: Records,
) -> None:  # fmt: skip
    """One slot of every upload. Sets `arrival_s` on those that end: infinity if the link broke.

    A node's users share its band equally, and a vehicle's uploads share its power.
    """
    for first in range(0, len(uploads), BATCH):
        _radiate(s, vehicles, nodes, co_channel, uploads[first : first + BATCH], batches)
    for first in range(0, len(uploads), BATCH):
        _send(s, nodes, uploads[first : first + BATCH], slot, batches[GROUND])
    for upload in uploads:  # one user in n is the cause of a share 1/n of each other's time on air
        if upload.gain:
            access = nodes[upload.access]
            upload.toll += s.tolls.radio_per_s * access.airtime_s / access.users


@in_place_kernel
def _radiate(
    s: Record, vehicles: Records, nodes: Records, co_channel: Ints, uploads: Records, batches: Records
) -> None:
    """Find each upload's gain, 0 if its link has broken, and what the other nodes on its channel hear."""
    batches[GROUND].count = batches[AIR].count = 0
    for row, upload in enumerate(uploads):
        car, access = vehicles[upload.vehicle], nodes[upload.access]
        upload.gain, upload.power_w = 0, s.radio.power_w / car.uploads
        if car.present and apart_m2(car, access) < s.radio.range_m**2:
            access.users += 1
            paths = batches[AIR if access.kind == UAV_KIND else GROUND]
            add_path(paths, row, car, nodes, upload.access, True)
            for at in range(CO_CHANNEL):
                other = co_channel[upload.access, at]
                add_path(paths, row, car, nodes, other, other != NOBODY)
    for medium, paths in enumerate(batches):
        find_gains(s, paths, medium)
        for at in range(paths.count):
            upload = uploads[paths.row[at]]
            if paths.node[at] == upload.access:
                upload.gain = paths.gain[at]
            else:
                nodes[paths.node[at]].heard_w += upload.power_w * paths.gain[at]


@in_place_kernel
def _send(s: Record, nodes: Records, uploads: Records, slot: int, paths: Record) -> None:
    now_s, paths.count = slot * s.time.slot_s, len(uploads)
    for at, upload in enumerate(uploads):
        access, paths.link[at] = nodes[upload.access], (np.int64(upload.access) << 32) + upload.vehicle
        set_signal(paths, at, upload.power_w * upload.gain, access.bandwidth_hz, access.users, access.heard_w)
    if s.radio.fading:
        fade(s, paths, slot)
    find_rates(s, paths)
    for at, upload in enumerate(uploads):
        upload.arrival_s = math.inf
        if upload.gain:
            access, rate_bps = nodes[upload.access], paths.rate_bps[at]
            needed_s, left_s = upload.left_bits / rate_bps, upload.due_s - now_s
            airtime_s = min(needed_s, left_s, s.time.slot_s)
            upload.left_bits -= rate_bps * airtime_s
            upload.energy_j += upload.power_w * airtime_s
            upload.toll -= s.tolls.radio_per_s * airtime_s / access.users
            access.airtime_s += airtime_s
            upload.arrival_s = now_s + needed_s if min(needed_s, left_s) <= s.time.slot_s else math.nan


@in_place_kernel
def deliver(
    s: Record, vehicles: Records, nodes: Records, links: Links, free_s: Floats, uploads: Records, size: Ints,
    arrivals: Records, slot: int, books: Books,
) -> None:  # fmt: skip
    """Queue the uploads that ended in this slot at their servers, in the order of `arrivals`."""
    endings, ended, receipts, filed, rewards, rewarded, tallies = books
    first_seller, sellers = links.first_seller, links.sellers
    for arrival in arrivals:
        upload = uploads[arrival.upload]
        car, server = vehicles[upload.vehicle], nodes[upload.server]
        car.uploads -= 1
        end_s, money = upload.arrival_s, 0.0
        if upload.arrival_s < upload.due_s:
            worker, core = upload.server, first_free(free_s, server.first_core, server.cores)
            if server.kind == RSU_KIND and server.leased:
                own_sellers = sellers[first_seller[worker] : first_seller[worker + 1]]
                worker, core = _soonest(s, nodes, free_s, own_sellers, upload, core)
            elif server.kind == CLOUD_KIND:
                money = upload.cycles * s.cloud_price_per_cycle
            if drops(s, server, slot):
                worker, end_s, slowness = upload.server, math.inf, 0.0
            else:
                end_s, slowness = _run(s, nodes, free_s, upload, worker, core, slot)
            file_receipt(receipts, filed, worker, end_s, upload.due_s, slowness)
            if end_s - slot * s.time.slot_s > link_duration_s(car, nodes[upload.access], s.radio.range_m):
                end_s += s.compute.handover_s
        end_s = max(end_s, upload.local_end_s)
        cost = seal(s, append(endings, ended), upload.born_s, upload.due_s, end_s, upload.energy_j, money)
        score(
            append(rewards, rewarded),
            tallies[0],
            VEHICLE_KIND,
            upload.vehicle,
            upload.slot,
            -cost,
            -cost - upload.toll,
        )
    under_way = 0
    for upload in uploads[: size[0]]:
        if math.isnan(upload.arrival_s):
            uploads[under_way] = upload
            under_way += 1
    size[0] = under_way


@in_place_kernel
def sort_arrivals(uploads: Records, bounds: Ints, arrivals: Records) -> int:
    """List the uploads that have ended, by the node that received them and then by time. Returns how many.

    `bounds` is scratch space, one longer than there are such nodes.
    """
    bounds[:] = 0
    for upload in uploads:
        bounds[upload.access + 1] += not math.isnan(upload.arrival_s)
    for node in range(1, len(bounds)):
        bounds[node] += bounds[node - 1]
    for index, upload in enumerate(uploads):
        if not math.isnan(upload.arrival_s):
            arrival = arrivals[bounds[upload.access]]
            arrival.time_s, arrival.upload = upload.arrival_s, index
            bounds[upload.access] += 1
    low = 0
    for high in bounds[:-1]:
        _shell_sort(arrivals[low:high])
        low = high
    return low


@in_place_kernel
def _shell_sort(arrivals: Records) -> None:
    """Below 27 rows, which is usual, this is one insertion sort."""
    gap = 1
    while gap * 27 <= len(arrivals):
        gap = 3 * gap + 1
    while gap:
        for top in range(gap, len(arrivals)):
            time_s, upload, at = arrivals[top].time_s, arrivals[top].upload, top
            while at >= gap and arrivals[at - gap].time_s > time_s:
                arrivals[at] = arrivals[at - gap]
                at -= gap
            arrivals[at].time_s, arrivals[at].upload = time_s, upload
        gap //= 3


@in_place_kernel
def _forwarded_s(s: Record, worker: Record, upload: Record) -> float:
    """When a job that has reached an RSU or UAV is at the node that will run it."""
    if worker.kind == CLOUD_KIND:
        sent_s = max(worker.backhaul_free_s, upload.arrival_s) + upload.bits / s.compute.backhaul_bps
        return sent_s + s.compute.backhaul_s
    return upload.arrival_s + (upload.bits / worker.lease_bps if worker.lease_bps else 0.0)


@in_place_kernel
def _soonest(
    s: Record, nodes: Records, free_s: Floats, sellers: Ints, upload: Record, core: int
) -> tuple[int, int]:
    """The node and core, among an RSU's own and those that it has bought, that promises the earliest end.

    The RSU earns what a bought core saves this job, and the jobs that would have queued behind it.
    """
    rsu = nodes[upload.server]
    best, best_s = upload.server, max(free_s[core], upload.arrival_s) + upload.cycles / rsu.observed_hz
    own_s = best_s
    for at in range(len(sellers) + 1):
        index = sellers[at] if at < len(sellers) else rsu.cloud
        seller = nodes[index]
        if seller.leased:
            leased = first_free(free_s, seller.first_core, seller.leased)
            end_s = max(free_s[leased], _forwarded_s(s, seller, upload)) + upload.cycles / seller.observed_hz
            if end_s < best_s:
                best, best_s, core = index, end_s, leased
    if best != upload.server:
        due_s = upload.due_s
        rsu.earned += s.cost.delay_weight * (min(own_s, due_s) - min(best_s, due_s))
        rsu.earned += s.cost.penalty * (best_s <= due_s < own_s) + queue_toll(s, rsu, upload.cycles)
    return best, core


@in_place_kernel
def _run(
    s: Record, nodes: Records, free_s: Floats, upload: Record, worker: int, core: int, slot: int
) -> tuple[float, float]:
    """As `run_job`, and note at the job's server how long it waited."""
    server, node = nodes[upload.server], nodes[worker]
    ready_s = _forwarded_s(s, node, upload)
    if node.kind == CLOUD_KIND:
        node.backhaul_free_s = min(ready_s - s.compute.backhaul_s, max(upload.due_s, node.backhaul_free_s))
    waited_s = max(free_s[core], ready_s) - upload.arrival_s
    if server.kind == CLOUD_KIND:
        waited_s -= upload.bits / s.compute.backhaul_bps + s.compute.backhaul_s
    end_s, slowness = run_job(s, node, free_s, core, ready_s, upload.cycles, upload.due_s, slot)
    server.waited_s += waited_s
    server.admitted += 1
    server.long_wait_s += waited_s
    server.long_cycles += upload.cycles
    upload.toll += queue_toll(s, server, upload.cycles)
    server.work_cycles += upload.cycles
    return end_s, slowness
