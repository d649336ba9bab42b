"""The servers: their hardware, hidden types and queues."""

import math

import numpy as np

from fedvec.arrays import Floats, Ints, Record, Records
from fedvec.config import Config
from fedvec.kernel import in_place_kernel
from fedvec.world.draws import Purpose, uniforms
from fedvec.world.layout import Layout
from fedvec.world.records import (
    BLACKHOLE,
    CLOUD_KIND,
    HONEST,
    IDLE_KIND,
    NOBODY,
    NODE,
    ON_OFF,
    RSU_KIND,
    SLOW,
    UAV_KIND,
    UGV_KIND,
    blank_rows,
)
from fedvec.world.trust import fade_counts, first_beliefs, publish_trust, read_receipts

NATURES = {
    "mixed": (SLOW, BLACKHOLE, ON_OFF),
    "slow": (SLOW,),
    "blackhole": (BLACKHOLE,),
    "on-off": (ON_OFF,),
}
SMOOTHING = 0.3
"""The weight of the latest slot, or market period, in what nodes report as recent."""
_WAIT_FADING = 0.9


def build_nodes(config: Config, layout: Layout, seed: int) -> Records:
    nodes = blank_rows(len(layout.homes) + len(layout.idle), NODE)
    fixed = nodes[: len(layout.homes)]
    fixed["x"], fixed["y"] = fixed["home_x"], fixed["home_y"] = layout.homes.T
    fixed["rsu"] = layout.home_rsu
    counts = [layout.counts[kind] for kind in ("rsu", "uav", "ugv", "rsu")]
    rsus, uavs, ugvs, clouds, idle = np.split(nodes, np.cumsum(counts))
    compute, radio = config.compute, config.radio
    for kin, kind, hz, cores, bandwidth_hz, range_m in (
        (rsus, RSU_KIND, [compute.rsu_hz] * 2, [compute.rsu_cores] * 2, radio.bandwidth_hz, radio.range_m),
        (
            uavs,
            UAV_KIND,
            [compute.uav_hz] * 2,
            [compute.uav_cores] * 2,
            radio.uav_bandwidth_hz,
            radio.range_m,
        ),
        (ugvs, UGV_KIND, compute.ugv_hz, compute.ugv_vms, 0, 0),
        (clouds, CLOUD_KIND, [compute.cloud_hz] * 2, [compute.cloud_cores] * 2, 0, 0),
        (idle, IDLE_KIND, compute.idle_hz, compute.idle_cores, radio.v2v_bandwidth_hz, radio.v2v_range_m),
    ):
        kin["kind"], kin["agent"] = kind, np.arange(len(kin))
        speed, size, thrift = uniforms(seed, Purpose.HARDWARE, kin["agent"], 1 + (kind == IDLE_KIND), 3).T
        kin["hz"], kin["cores"] = np.interp(speed, (0, 1), hz), cores[0] + size * (cores[1] - cores[0] + 1)
        kin["unit_cost"] = np.interp(thrift, (0, 1), config.market.unit_cost)
        kin["bandwidth_hz"], kin["range_m"] = bandwidth_hz, range_m
        if kind in (RSU_KIND, UAV_KIND, UGV_KIND):
            _hide_natures(kin, kind, config, seed)
    rsus["cloud"] = len(fixed) - len(clouds) + rsus["agent"]
    nodes["first_core"], nodes["next_seller"] = nodes["cores"].cumsum() - nodes["cores"], NOBODY
    if config.trust.model == "bayes":
        nodes["belief"] = first_beliefs(config.trust, nodes["nature"], seed)
    return nodes


def _hide_natures(kin: Records, kind: int, config: Config, seed: int) -> None:
    attack = config.attack
    lot, phase = uniforms(seed, Purpose.NATURE, kin["agent"], kind, 2).T
    bad = lot.argsort()[: math.floor(len(kin) * attack.share + 0.5)]
    natures = NATURES.get(attack.kind, (HONEST,))
    kin["nature"][bad] = np.take(natures, np.arange(len(bad)) + seed % len(natures) + kind, mode="wrap")
    kin["phase"] = phase * 2 * attack.on_off_slots


@in_place_kernel
def queue_toll(s: Record, node: Record, cycles: float) -> float:
    """The waiting that a job causes others: the node's mean wait of late, for a job of its mean size."""
    return s.tolls.queue_per_s * cycles * node.long_wait_s / max(node.long_cycles, 1.0)


@in_place_kernel
def first_free(free_s: Floats, first: int, count: int) -> int:
    best, best_s = first, free_s[first]
    for core in range(first + 1, first + count):
        best, best_s = least(best, best_s, core, free_s[core])
    return best


@in_place_kernel
def last_of_gang(free_s: Floats, first: int, count: int, wanted: int) -> int:
    """Sort a node's cores by when they are free. Returns the last of the `wanted` earliest."""
    for top in range(first + 1, first + count):
        while top > first and free_s[top - 1] > free_s[top]:
            free_s[top - 1], free_s[top] = free_s[top], free_s[top - 1]
            top -= 1
    return first + wanted - 1


@in_place_kernel
def least(best: int, best_value: float, other: int, other_value: float) -> tuple[int, float]:
    """The one of lower value, or else the first. In arithmetic, because no processor can foresee which."""
    return best + (other - best) * (other_value < best_value), min(best_value, other_value)


@in_place_kernel
def enqueue(free_s: float, arrival_s: float, service_s: float, due_s: float) -> tuple[float, float]:
    """First come, first served (Lindley): when a job would end, and when its processor is free again.

    A processor gives a job up at its deadline, so no queue is ever longer than the longest deadline.
    """
    start_s = max(free_s, arrival_s)
    end_s = start_s + service_s
    return end_s, min(end_s, due_s) if start_s < due_s else free_s


@in_place_kernel
def run_job(
    s: Record,
    node: Record,
    free_s: Floats,
    core: int,
    arrival_s: float,
    cycles: float,
    due_s: float,
    slot: int,
) -> tuple[float, float]:
    """When a core of `node` ends a job, as its hidden type has it: never, if it drops the job.

    Also the slowdown that the job shows its sender, which is 0 if it never starts.
    """
    if drops(s, node, slot):
        return math.inf, 0.0
    slowness = s.attack.slowdown if node.nature == SLOW else 1.0
    starts = max(free_s[core], arrival_s) < due_s
    end_s, free_s[core] = enqueue(free_s[core], arrival_s, cycles * (slowness / node.hz), due_s)
    return end_s, slowness * starts


@in_place_kernel
def drops(s: Record, node: Record, slot: int) -> bool:
    if node.nature == ON_OFF:
        return (slot + node.phase) // s.attack.on_off_slots % 2 == 1
    return node.nature == BLACKHOLE


@in_place_kernel
def file_receipt(
    receipts: Records, size: Ints, node: int, end_s: float, due_s: float, slowness: float
) -> None:
    """What the sender of a job learns of its server: at the job's end, or else at its deadline."""
    receipt = receipts[size[0]]
    size[0] += 1
    receipt.known_s, receipt.node = min(end_s, due_s), node
    receipt.dropped, receipt.completed, receipt.slowness = end_s == math.inf, end_s <= due_s, slowness


@in_place_kernel
def close_slot(
    s: Record, nodes: Records, own: Ints, free_s: Floats, receipts: Records, size: Ints, slot: int
) -> None:
    """Bring all that nodes publish up to the start of `slot`, and move the UAVs and UGVs."""
    now_s = slot * s.time.slot_s
    for index in own:
        node = nodes[index]
        fade_counts(s, node)
        node.long_wait_s *= _WAIT_FADING
        node.long_cycles *= _WAIT_FADING
        node.recent_changers += SMOOTHING * (node.changers - node.recent_changers)
        node.crowd += SMOOTHING * (node.users - node.crowd)
        node.interference_w += SMOOTHING * (node.heard_w - node.interference_w)
        node.recent_wait_s += SMOOTHING * (node.waited_s / max(node.admitted, 1) - node.recent_wait_s)
        node.changers = node.users = node.airtime_s = node.heard_w = node.waited_s = node.admitted = 0
        node.wait_s = max(free_s[first_free(free_s, node.first_core, node.cores)] - now_s, 0)
        if node.kind == CLOUD_KIND:
            node.wait_s = max(node.wait_s, node.backhaul_free_s - now_s)
        elif node.kind == UAV_KIND:
            _fly(s, node)
        elif node.kind == UGV_KIND:
            patrol(s, node, now_s)
    read_receipts(s, nodes, receipts, size, now_s)
    for index in own:
        publish_trust(s, nodes[index], slot)


@in_place_kernel
def follow_idle(vehicles: Records, ids: Ints, nodes: Records, idle: Ints) -> None:
    """An idle vehicle's node is where the vehicle is, or out of all reach if that is not in this district."""
    for index in idle:
        nodes[index].x, nodes[index].rsu = 1e15, NOBODY
    for car_id in ids:
        car = vehicles[car_id]
        if car.idle and car.present:
            node = nodes[car.idle]
            node.x, node.y, node.vx, node.vy, node.rsu = car.x, car.y, car.vx, car.vy, car.rsu


@in_place_kernel
def _fly(s: Record, uav: Record) -> None:
    x, y = uav.x + uav.vx * s.time.slot_s - uav.home_x, uav.y + uav.vy * s.time.slot_s - uav.home_y
    leashed = min(1.0, s.groups.uav_leash_m / max(math.hypot(x, y), 1e-9))
    uav.x, uav.y = uav.home_x + x * leashed, uav.home_y + y * leashed
    uav.pull *= s.trust_decay
    uav.pull_x *= s.trust_decay
    uav.pull_y *= s.trust_decay


@in_place_kernel
def patrol(s: Record, ugv: Record, now_s: float) -> None:
    """A UGV circles its depot."""
    radius_m, speed = s.groups.ugv_patrol_m, s.groups.ugv_speed_mps
    angle = 2.4 * ugv.agent + speed / radius_m * now_s
    ugv.x, ugv.y = ugv.home_x + radius_m * math.cos(angle), ugv.home_y + radius_m * math.sin(angle)
    ugv.vx, ugv.vy = -speed * math.sin(angle), speed * math.cos(angle)
