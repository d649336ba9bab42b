"""Carrying out a vehicle's decision: the part of its task that stays, and those that leave."""

import math

from fedvec.arrays import Floats, Ints, Record, Records
from fedvec.kernel import in_place_kernel
from fedvec.world.nodes import enqueue
from fedvec.world.observations import ACT_DEFAULTS, Act, Target
from fedvec.world.outcomes import Books, append, finish
from fedvec.world.prefetch import AHEAD, prefetch
from fedvec.world.records import NOBODY
from fedvec.world.tasks import privacy_bits


@in_place_kernel
def submit(
    s: Record, vehicles: Records, nodes: Records, tasks: Records, actions: Floats, slot: int,
    uploads: Records, size: Ints, packets: Records, queued: Ints, books: Books,
) -> None:  # fmt: skip
    """A task for an RSU that is out of range becomes a packet. One for any other absent server is lost."""
    tally = books.tally[0]
    tally.created += len(tasks)
    for row in range(len(tasks) if actions.shape[1] > Act.PSEUDONYM else 0):
        nodes[vehicles[tasks[row].vehicle].rsu].changers += actions[row, Act.PSEUDONYM] > 0.5
    for row, task in enumerate(tasks):
        prefetch(vehicles, tasks[min(row + AHEAD, len(tasks) - 1)].vehicle, 1)
        prefetch(uploads, size[0] + AHEAD, 2)
        car, upload, action = vehicles[task.vehicle], uploads[size[0]], actions[row]
        target = Target.NEAREST_RSU + 0 if s.tasks.data else int(action[Act.TARGET])
        kept = 0.0 if s.tasks.data else 1.0 if target == Target.LOCAL else action[Act.KEPT]
        _fill(s, upload, task, action, slot, 1 - kept)
        if s.cost.privacy_weight:
            tally.privacy_bits += _use_pseudonym(
                s, car, nodes[car.rsu], upload, _chosen(action, Act.PSEUDONYM + 0)
            )
        if kept > 0:
            run_on_board(s, car, upload, kept * task.cycles, car.hz * _chosen(action, Act.CPU + 0))
        if kept == 1:
            finish(s, books, upload, upload.before_s, 1.0)
        elif task.servers[target - 1] != NOBODY:
            _aim(upload, task, target)
            size[0] += 1
            car.uploads += 1
            second, share = int(_chosen(action, Act.SECOND + 0)), _chosen(action, Act.SECOND_SHARE + 0)
            if second and share and task.servers[second - 1] != NOBODY:
                follower = append(uploads, size)
                _fill(s, follower, task, action, slot, (1 - kept) * share)
                _aim(follower, task, second)
                upload.bits = upload.left_bits = upload.bits * (1 - share)
                upload.cycles *= 1 - share
                upload.leads, follower.follows, follower.exposure = 1, 1, upload.exposure
        elif task.rsu == NOBODY and target == Target.NEAREST_RSU and s.tasks.places.rsu:
            car.holding += 1
            tally.relayed += 1
            packets[queued[0]] = upload
            queued[0] += 1
        else:
            finish(s, books, upload, math.inf, 0.0)


@in_place_kernel
def _chosen(action: Floats, column: int) -> float:
    return action[column] if column < len(action) else ACT_DEFAULTS[column]


@in_place_kernel
def _fill(s: Record, upload: Record, task: Record, action: Floats, slot: int, share: float) -> None:
    upload.born_s = upload.start_s = upload.before_s = slot * s.time.slot_s
    upload.due_s, upload.slot, upload.level = upload.born_s + task.deadline_s, slot, task.level
    upload.origin = upload.vehicle = task.vehicle
    upload.bits = upload.left_bits = share * task.bits
    upload.cycles, upload.server = 0.0 if s.tasks.data else share * task.cycles, NOBODY
    upload.energy_j = upload.toll = upload.money = upload.exposure = 0
    upload.gain = upload.power_w = upload.arrival_s = upload.access = 0
    upload.hops = upload.leads = upload.follows = 0
    upload.power_share, upload.band_weight = (
        _chosen(action, Act.POWER + 0),
        _chosen(action, Act.BANDWIDTH + 0),
    )
    upload.cores = int(_chosen(action, Act.CORES + 0))


@in_place_kernel
def _aim(upload: Record, task: Record, target: int) -> None:
    upload.server = task.servers[target - 1]
    upload.access = task.rsu if target == Target.CLOUD else upload.server


@in_place_kernel
def run_on_board(s: Record, car: Record, upload: Record, cycles: float, hz: float) -> None:
    start_s = max(car.free_s, upload.born_s)
    upload.before_s, car.free_s = enqueue(car.free_s, upload.born_s, cycles / hz, upload.due_s)
    upload.energy_j = s.compute.capacitance * hz**3 * max(car.free_s - start_s, 0)


@in_place_kernel
def _use_pseudonym(s: Record, car: Record, rsu: Record, upload: Record, change: float) -> float:
    """A vehicle hides among those near its RSU that change in the same slot. Returns its privacy."""
    if change > 0.5:
        car.private_until_s = upload.born_s + math.log2(rsu.changers) / s.pseudonyms.decay_per_s
        upload.start_s += s.pseudonyms.silence_s
    bits = privacy_bits(s, car, upload.born_s)
    upload.exposure = max(s.pseudonyms.enough_bits - bits, 0.0)
    return bits
