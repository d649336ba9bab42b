"""A vehicle's task from its birth to its server: what the vehicle sees, the upload, and the queue."""

import math

import numpy as np

from fedvec.arrays import Floats, Ints, Record, Records
from fedvec.kernel import in_place_kernel
from fedvec.world.draws import Purpose, between, uniform
from fedvec.world.layout import UAVS_IN_VIEW, Links
from fedvec.world.nodes import (
    drops,
    enqueue,
    file_receipt,
    first_free,
    observed_hz,
    queue_toll,
    run_job,
    trust,
)
from fedvec.world.observations import OWN, SERVER, SERVERS, Own, Server, Target
from fedvec.world.outcomes import Books, append, score, seal
from fedvec.world.radio import LONGEST_LINK_S, apart_m2, gain, link_duration_s, shared_rate_bps
from fedvec.world.records import CLOUD_KIND, CO_CHANNEL, NOBODY, RSU_KIND, VEHICLE_KIND, record

TASK = record(
    bits="f8",
    cycles="f8",
    deadline_s="f8",
    gain="f8",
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
    first, adjacent, districts, leaving = links.first_adjacent, links.adjacent, links.district, 0
    for car_id in ids:
        car = vehicles[car_id]
        while True:
            best, best_m2 = car.rsu, apart_m2(car, nodes[car.rsu])
            for at in range(first[car.rsu], first[car.rsu + 1]):
                rsu = adjacent[at]
                distance_m2 = apart_m2(car, nodes[rsu])
                if distance_m2 < best_m2 and (car.uploads == 0 or districts[rsu] == district):
                    best, best_m2 = rsu, distance_m2
            if best == car.rsu:
                break
            car.rsu = best
            if districts[best] != district:
                leaving += 1
                break
    return leaving


@in_place_kernel
def create_tasks(s: Record, vehicles: Records, ids: Ints, slot: int, tasks: Records) -> int:
    """Draw this slot's tasks into `tasks`, which has a row for each of `ids`. Returns their number."""
    seed, law, chance, count = s.seed, s.tasks, s.tasks.rate_hz * s.time.slot_s, 0
    for car in ids:  # a branch here would be a coin toss for the processor
        tasks[count].vehicle = car
        count += (uniform(seed, Purpose.TASK, car, slot) < chance) * vehicles[car].present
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
    s: Record, vehicles: Records, nodes: Records, links: Links, tasks: Records, now_s: float, obs: Floats
) -> None:
    """Find each task's servers, and fill in what its vehicle knows of them.

    The loops are many and short, so that the processor works on several tasks at once.
    """
    for row, task in enumerate(tasks):
        car = vehicles[task.vehicle]
        obs[row, Own.MBIT], obs[row, Own.GCYCLES] = task.bits / 1e6, task.cycles / 1e9
        obs[row, Own.DEADLINE_S], obs[row, Own.GHZ] = task.deadline_s, car.hz / 1e9
        obs[row, Own.WAIT_S] = max(car.free_s - now_s, 0)
        _find_servers(s, car, nodes, links, task)
    for place in range(Target.CLOUD - 1):
        at = OWN + place * SERVER
        for task in tasks:
            if task.servers[place] != NOBODY:
                task.gain = gain(s, vehicles[task.vehicle], nodes[task.servers[place]])
        for row, task in enumerate(tasks):
            if task.servers[place] != NOBODY:
                car, server = vehicles[task.vehicle], nodes[task.servers[place]]
                signal_w = s.radio.power_w * task.gain
                rate_bps = shared_rate_bps(s, server, signal_w, server.crowd + 1, server.interference_w)
                link_s = link_duration_s(car, server, s.radio.range_m)
                obs[row, at + Server.S_PER_MBIT] = min(1e6 / rate_bps, SLOWEST_S_PER_MBIT)
                obs[row, at + Server.CROWD] = server.crowd / 10
                obs[row, at + Server.LINK_S] = min(link_s, LONGEST_LINK_S)
                _show_queue(server, obs, row, at)
    for row, task in enumerate(tasks):
        cloud, uav = task.servers[Target.CLOUD - 1], task.nearest_uav
        if cloud != NOBODY:
            at = OWN + (Target.CLOUD - 1) * SERVER
            for column in Server.S_PER_MBIT, Server.CROWD, Server.LINK_S:
                obs[row, at + column] = obs[row, OWN + column]
            _show_queue(nodes[cloud], obs, row, at)
        if uav != NOBODY:  # a vehicle draws a UAV by as much as its RSU would keep it waiting
            by_rsu_s = (
                obs[row, OWN + Server.S_PER_MBIT] * task.bits / 1e6 + obs[row, OWN + Server.RECENT_WAIT_S]
            )
            weight = task.deadline_s if cloud == NOBODY else min(by_rsu_s, task.deadline_s)
            nodes[uav].pull += weight
            nodes[uav].pull_x += weight * vehicles[task.vehicle].x
            nodes[uav].pull_y += weight * vehicles[task.vehicle].y


@in_place_kernel
def _find_servers(s: Record, car: Record, nodes: Records, links: Links, task: Record) -> None:
    servers, range_m2 = task.servers, s.radio.range_m**2
    second, second_m2, uav, uav_m2 = NOBODY, range_m2, NOBODY, math.inf
    for at in range(links.first_adjacent[car.rsu], links.first_adjacent[car.rsu + 1]):
        rsu = links.adjacent[at]
        if rsu != car.rsu and links.district[rsu] == links.district[car.rsu]:
            second, second_m2 = _nearer(second, second_m2, rsu, apart_m2(car, nodes[rsu]))
    for at in range(UAVS_IN_VIEW):
        other = links.uavs[car.rsu, at]
        if other != NOBODY:
            uav, uav_m2 = _nearer(uav, uav_m2, other, apart_m2(car, nodes[other]))
    covered = apart_m2(car, nodes[car.rsu]) < range_m2
    servers[Target.NEAREST_RSU - 1] = car.rsu if covered else NOBODY
    servers[Target.SECOND_RSU - 1], task.nearest_uav = second, uav
    servers[Target.UAV - 1] = uav if uav_m2 < range_m2 else NOBODY
    servers[Target.CLOUD - 1] = nodes[car.rsu].cloud if covered else NOBODY


@in_place_kernel
def _nearer(best: int, best_m2: float, other: int, other_m2: float) -> tuple[int, float]:
    """In arithmetic, because no processor can foresee which it is."""
    return best + (other - best) * (other_m2 < best_m2), min(best_m2, other_m2)


@in_place_kernel
def _show_queue(server: Record, obs: Floats, row: int, at: int) -> None:
    obs[row, at + Server.WAIT_S], obs[row, at + Server.RECENT_WAIT_S] = server.wait_s, server.recent_wait_s
    obs[row, at + Server.GHZ], obs[row, at + Server.TRUST] = observed_hz(server) / 1e9, trust(server)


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
    s: Record, vehicles: Records, nodes: Records, co_channel: Ints, uploads: Records, slot: int
) -> None:
    """One slot of every upload. Sets `arrival_s` on those that end: infinity if the link broke.

    A node's users share its band equally, and a vehicle's uploads share its power.
    """
    now_s = slot * s.time.slot_s
    for upload in uploads:
        car, access = vehicles[upload.vehicle], nodes[upload.access]
        upload.gain = 0
        if car.present and apart_m2(car, access) < s.radio.range_m**2:
            upload.gain = gain(s, car, access)
            access.users += 1
            for at in range(CO_CHANNEL):
                other = co_channel[upload.access, at]
                if other != NOBODY:
                    nodes[other].heard_w += s.radio.power_w / car.uploads * gain(s, car, nodes[other])
    for upload in uploads:
        upload.arrival_s = math.inf
        if upload.gain == 0:
            continue
        access, power_w = nodes[upload.access], s.radio.power_w / vehicles[upload.vehicle].uploads
        link = (np.int64(upload.access) << 32) + upload.vehicle
        fading = -math.log(uniform(s.seed, Purpose.FADING, link, slot)) if s.radio.fading else 1.0
        rate_bps = shared_rate_bps(s, access, power_w * upload.gain * fading, access.users, access.heard_w)
        needed_s, left_s = upload.left_bits / rate_bps, upload.due_s - now_s
        airtime_s = min(needed_s, left_s, s.time.slot_s)
        upload.left_bits -= rate_bps * airtime_s
        upload.energy_j += power_w * airtime_s
        upload.toll -= s.tolls.radio_per_s * airtime_s / access.users
        access.airtime_s += airtime_s
        upload.arrival_s = now_s + needed_s if min(needed_s, left_s) <= s.time.slot_s else math.nan
    for upload in uploads:  # one user in n is the cause of a share 1/n of each other's time on air
        if upload.gain:
            access = nodes[upload.access]
            upload.toll += s.tolls.radio_per_s * access.airtime_s / access.users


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
            end_s = math.inf if drops(s, server, slot) else _run(s, nodes, free_s, upload, worker, core, slot)
            file_receipt(
                s,
                receipts,
                filed,
                nodes,
                upload.server if drops(s, server, slot) else worker,
                end_s,
                upload.due_s,
            )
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
    best, best_s = upload.server, max(free_s[core], upload.arrival_s) + upload.cycles / observed_hz(rsu)
    own_s = best_s
    for at in range(len(sellers) + 1):
        index = sellers[at] if at < len(sellers) else rsu.cloud
        seller = nodes[index]
        if seller.leased:
            leased = first_free(free_s, seller.first_core, seller.leased)
            end_s = max(free_s[leased], _forwarded_s(s, seller, upload)) + upload.cycles / observed_hz(seller)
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
) -> float:
    """Run a job, and note at its server how long it waited."""
    server, node = nodes[upload.server], nodes[worker]
    ready_s = _forwarded_s(s, node, upload)
    if node.kind == CLOUD_KIND:
        node.backhaul_free_s = min(ready_s - s.compute.backhaul_s, max(upload.due_s, node.backhaul_free_s))
    waited_s = max(free_s[core], ready_s) - upload.arrival_s
    if server.kind == CLOUD_KIND:
        waited_s -= upload.bits / s.compute.backhaul_bps + s.compute.backhaul_s
    end_s = run_job(s, node, free_s, core, ready_s, upload.cycles, upload.due_s, slot)
    server.waited_s += waited_s
    server.admitted += 1
    server.long_wait_s += waited_s
    server.long_cycles += upload.cycles
    upload.toll += queue_toll(s, server, upload.cycles)
    server.work_cycles += upload.cycles
    return end_s
