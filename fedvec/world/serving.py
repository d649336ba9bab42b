"""From the end of an upload to its result: the server's queue, and the cores that an RSU has bought."""

import math

from fedvec.arrays import Floats, Ints, Record, Records
from fedvec.kernel import in_place_kernel
from fedvec.world.nodes import drops, file_receipt, first_free, last_of_gang, queue_toll, run_job
from fedvec.world.outcomes import Books, finish
from fedvec.world.prefetch import AHEAD, prefetch
from fedvec.world.radio import in_range_after
from fedvec.world.records import CLOUD_KIND, HONEST, NOBODY, RSU_KIND, UAV_KIND, record

RSU_TOLL_SHARE = 0.4
"""Of a job's queue toll. With all of it RSUs buy more than pays, and with none they never learn to buy."""
ARRIVAL = record(time_s="f8", upload="i4", access="i4")


@in_place_kernel
def deliver(
    s: Record, vehicles: Records, nodes: Records, free_s: Floats, uploads: Records, size: Ints,
    arrivals: Records, slot: int, books: Books,
) -> None:  # fmt: skip
    """Queue the uploads that ended in this slot at their servers, in the order of `arrivals`."""
    last = len(arrivals) - 1
    for row, arrival in enumerate(arrivals):
        prefetch(uploads, arrivals[min(row + 2 * AHEAD, last)].upload, 2)
        coming = uploads[arrivals[min(row + AHEAD, last)].upload]
        prefetch(vehicles, coming.vehicle, 1)
        prefetch(nodes, coming.server, 4)
        prefetch(books.endings, books.ended[0] + AHEAD, 1)
        prefetch(books.rewards, books.rewarded[0] + AHEAD, 1)
        for at in range(arrival.upload, size[0]):
            upload = uploads[at]
            car = vehicles[upload.vehicle]
            if upload.server == NOBODY:
                car.uploads -= 1
                break
            end_s = max(_serve(s, car, nodes, free_s, upload, slot, books), upload.before_s)
            if not upload.leads:
                car.uploads -= 1
                finish(s, books, upload, end_s, nodes[upload.server].trust)
                break
            _hand_on(upload, uploads[at + 1], end_s)
            if math.isnan(uploads[at + 1].arrival_s):
                break
    under_way = 0
    for upload in uploads[: size[0]]:
        stays, uploads[under_way] = math.isnan(upload.arrival_s), upload
        under_way += stays
    size[0] = under_way


@in_place_kernel
def _hand_on(first: Record, second: Record, end_s: float) -> None:
    """A task's second part takes over its account. It is not sent if the first never arrived."""
    second.follows, second.before_s = 0, end_s
    second.energy_j += first.energy_j
    second.money += first.money
    second.toll += first.toll
    if first.arrival_s >= first.due_s:
        second.arrival_s = first.arrival_s


@in_place_kernel
def _serve(
    s: Record, car: Record, nodes: Records, free_s: Floats, upload: Record, slot: int, books: Books
) -> float:
    """When the result of an upload that has ended is back."""
    if upload.arrival_s >= upload.due_s:
        return upload.arrival_s
    server, access, tally = nodes[upload.server], nodes[upload.access], books.tally[0]
    worker, core = upload.server, first_free(free_s, server.first_core, server.cores)
    own_s = max(free_s[core], upload.arrival_s) + upload.cycles / server.observed_hz
    upload.cores = min(upload.cores, server.cores) if server.kind <= UAV_KIND else 1
    if upload.cores > 1:
        core = last_of_gang(free_s, server.first_core, server.cores, upload.cores)
    elif server.kind == RSU_KIND and server.leased:
        worker, core = _soonest(s, nodes, free_s, upload, core, own_s)
    if server.kind == CLOUD_KIND:
        upload.money += upload.cycles * s.cloud_price_per_cycle
    else:
        upload.money += s.compute.price_per_ghz * upload.cores * server.hz * 1e-9
        tally.offloaded += 1
        tally.to_honest += server.nature == HONEST
    if drops(s, server, slot):
        worker, end_s, slowness = upload.server, math.inf, 0.0
    else:
        toll = queue_toll(s, server, upload.cycles) if worker != upload.server else 0.0
        end_s, slowness = _run(s, nodes, free_s, upload, worker, core, slot)
        if worker != upload.server:
            server.earned += _saved(s, upload.due_s, own_s, end_s) + RSU_TOLL_SHARE * toll
    file_receipt(books.receipts, books.filed, worker, end_s, upload.due_s, slowness)
    if in_range_after(car, access, access.range_m, end_s - slot * s.time.slot_s):
        return end_s
    return end_s + s.compute.handover_s if access.kind <= UAV_KIND else math.inf  # a peer has no backhaul


@in_place_kernel
def sort_arrivals(uploads: Records, bounds: Ints, arrivals: Records) -> int:
    """List the uploads that have ended, by the node that received them and then by time. Returns how many.

    `bounds` is scratch space, one longer than there are such nodes. `arrivals` has two rows for each upload.
    """
    for node in range(len(bounds)):
        bounds[node] = 0
    count, unsorted = 0, arrivals[len(uploads) :]
    for index, upload in enumerate(uploads):
        arrival = unsorted[count]
        arrival.time_s, arrival.upload, arrival.access = upload.arrival_s, index, upload.access
        count += _has_ended(upload)
    for arrival in unsorted[:count]:
        bounds[arrival.access + 1] += 1
    for node in range(1, len(bounds)):
        bounds[node] += bounds[node - 1]
    for arrival in unsorted[:count]:
        arrivals[bounds[arrival.access]] = arrival
        bounds[arrival.access] += 1
    low = 0
    for high in bounds[:-1]:
        _shell_sort(arrivals[low:high])
        low = high
    return count


@in_place_kernel
def _has_ended(upload: Record) -> bool:
    """A second part that ends in the same slot as its first is served with it."""
    return (upload.follows == 0) & (not math.isnan(upload.arrival_s))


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
def _forwarded_s(s: Record, worker: Record, upload: Record, resold: bool) -> float:
    """When a job that has reached an RSU or UAV is at the node that will run it."""
    if worker.kind == CLOUD_KIND:
        sent_s = max(worker.backhaul_free_s, upload.arrival_s) + upload.bits / s.compute.backhaul_bps
        return sent_s + s.compute.backhaul_s
    return upload.arrival_s + (upload.bits / worker.lease_bps if resold else 0.0)


@in_place_kernel
def _saved(s: Record, due_s: float, own_s: float, end_s: float) -> float:
    """What a job gained, or lost, by ending on a bought core and not on one of its RSU's own."""
    sooner_s = min(own_s, due_s) - min(end_s, due_s)
    return s.cost.delay_weight * sooner_s + s.cost.penalty * (1.0 * (own_s > due_s) - (end_s > due_s))


@in_place_kernel
def _soonest(
    s: Record, nodes: Records, free_s: Floats, upload: Record, core: int, own_s: float
) -> tuple[int, int]:
    """The node and core, among an RSU's own and those that it has bought, that promises the earliest end."""
    best, best_s, index = upload.server, own_s, nodes[upload.server].next_seller
    while index != NOBODY:
        seller = nodes[index]
        leased = first_free(free_s, seller.first_core, seller.leased)
        end_s = (
            max(free_s[leased], _forwarded_s(s, seller, upload, True)) + upload.cycles / seller.observed_hz
        )
        if end_s < best_s:
            best, best_s, core = index, end_s, leased
        index = seller.next_seller
    return best, core


@in_place_kernel
def _run(
    s: Record, nodes: Records, free_s: Floats, upload: Record, worker: int, core: int, slot: int
) -> tuple[float, float]:
    """As `run_job`, and note at the job's server how long it waited."""
    server, node = nodes[upload.server], nodes[worker]
    ready_s = _forwarded_s(s, node, upload, worker != upload.server)
    if node.kind == CLOUD_KIND:
        node.backhaul_free_s = min(ready_s - s.compute.backhaul_s, max(upload.due_s, node.backhaul_free_s))
    waited_s = max(free_s[core], ready_s) - upload.arrival_s
    if server.kind == CLOUD_KIND:
        waited_s -= upload.bits / s.compute.backhaul_bps + s.compute.backhaul_s
    if s.tasks.dependent:  # LA-Trust's pipeline: a stage needs its own data and the result of the one before
        ready_s = max(ready_s, min(upload.before_s, upload.due_s))
    end_s, slowness = run_job(
        s,
        node,
        free_s,
        core,
        ready_s,
        upload.cycles / upload.cores if upload.cores > 1 else upload.cycles,
        upload.due_s,
        slot,
    )
    for mate in range(core - upload.cores + 1, core if slowness else 0):
        free_s[mate] = free_s[core]
    server.waited_s += waited_s
    server.admitted += 1
    server.long_wait_s += waited_s
    server.long_cycles += upload.cycles
    upload.toll += queue_toll(s, server, upload.cycles)
    server.work_cycles += upload.cycles
    return end_s, slowness
