"""RSUs, UAVs, UGVs and the cloud as servers: their hardware, hidden types, queues and reputation."""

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
    NODE,
    ON_OFF,
    RSU_KIND,
    SLOW,
    UAV_KIND,
    UGV_KIND,
)

NATURES = {
    "mixed": (SLOW, BLACKHOLE, ON_OFF),
    "slow": (SLOW,),
    "blackhole": (BLACKHOLE,),
    "on-off": (ON_OFF,),
    "none": (HONEST,),
}
SMOOTHING = 0.3
"""The weight of the latest slot, or market period, in what nodes report as recent."""
_WAIT_FADING = 0.9


def build_nodes(config: Config, layout: Layout, seed: int) -> Records:
    nodes = np.zeros(len(layout.homes), NODE)
    nodes["x"], nodes["y"] = nodes["home_x"], nodes["home_y"] = layout.homes.T
    nodes["rsu"] = layout.home_rsu
    rsus, uavs, ugvs, clouds = np.split(
        nodes, np.cumsum([layout.counts[kind] for kind in ("rsu", "uav", "ugv")])
    )
    compute, radio = config.compute, config.radio
    speed, vms, thrift = uniforms(seed, Purpose.HARDWARE, np.arange(len(ugvs)), 1, 3).T
    fewest, most = compute.ugv_vms
    for kin, kind, hz, cores, bandwidth_hz in (
        (rsus, RSU_KIND, compute.rsu_hz, compute.rsu_cores, radio.bandwidth_hz),
        (uavs, UAV_KIND, compute.uav_hz, compute.uav_cores, radio.uav_bandwidth_hz),
        (
            ugvs,
            UGV_KIND,
            np.interp(speed, (0, 1), compute.ugv_hz),
            fewest + np.floor(vms * (most - fewest + 1)),
            0,
        ),
        (clouds, CLOUD_KIND, compute.cloud_hz, compute.cloud_cores, 0),
    ):
        kin["kind"], kin["agent"] = kind, np.arange(len(kin))
        kin["hz"], kin["cores"], kin["bandwidth_hz"] = hz, cores, bandwidth_hz
        if kind != CLOUD_KIND:
            _hide_natures(kin, kind, config, seed)
    ugvs["unit_cost"] = np.interp(thrift, (0, 1), config.market.unit_cost)
    rsus["cloud"] = len(nodes) - len(clouds) + rsus["agent"]
    nodes["first_core"] = nodes["cores"].cumsum() - nodes["cores"]
    return nodes


def _hide_natures(kin: Records, kind: int, config: Config, seed: int) -> None:
    attack = config.attack
    lot, phase = uniforms(seed, Purpose.NATURE, kin["agent"], kind, 2).T
    bad = lot.argsort()[: math.floor(len(kin) * attack.share + 0.5)]
    natures = NATURES[attack.kind]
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
    end_s, free_s[core] = enqueue(free_s[core], arrival_s, cycles / node.hz * slowness, due_s)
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
    receipt.dropped, receipt.slowness = end_s == math.inf, slowness


@in_place_kernel
def close_slot(
    s: Record, nodes: Records, own: Ints, free_s: Floats, receipts: Records, size: Ints, now_s: float
) -> None:
    """Bring all that nodes publish up to `now_s`, and move the UAVs and UGVs."""
    for index in own:
        node = nodes[index]
        node.long_wait_s *= _WAIT_FADING
        node.long_cycles *= _WAIT_FADING
        node.kept *= s.trust_decay
        node.dropped *= s.trust_decay
        node.timed *= s.trust_decay
        node.slowness *= s.trust_decay
        node.crowd += SMOOTHING * (node.users - node.crowd)
        node.interference_w += SMOOTHING * (node.heard_w - node.interference_w)
        node.recent_wait_s += SMOOTHING * (node.waited_s / max(node.admitted, 1) - node.recent_wait_s)
        node.users = node.airtime_s = node.heard_w = node.waited_s = node.admitted = 0
        node.wait_s = max(free_s[first_free(free_s, node.first_core, node.cores)] - now_s, 0)
        if node.kind == CLOUD_KIND:
            node.wait_s = max(node.wait_s, node.backhaul_free_s - now_s)
        elif node.kind == UAV_KIND:
            _fly(s, node)
        elif node.kind == UGV_KIND:
            patrol(s, node, now_s)
    _read_receipts(nodes, receipts, size, now_s)
    for index in own:
        node = nodes[index]
        # One job to its credit lets a shunned node recover.
        node.trust = (node.kept + 1) / (node.kept + node.dropped + 1)
        node.observed_hz = node.hz * (node.timed + 1) / (node.slowness + 1)


@in_place_kernel
def _read_receipts(nodes: Records, receipts: Records, size: Ints, now_s: float) -> None:
    pending = 0
    for receipt in receipts[: size[0]]:
        node, known = nodes[receipt.node], receipt.known_s <= now_s
        node.dropped += known & receipt.dropped
        node.kept += known & ~receipt.dropped
        node.timed += known & (receipt.slowness > 0)
        node.slowness += known * receipt.slowness
        receipts[pending] = receipt
        pending += not known
    size[0] = pending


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
