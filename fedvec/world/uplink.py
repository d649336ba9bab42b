"""A slot of the radio: every upload's rate, time on air and energy."""

import math

import numpy as np

from fedvec.arrays import Ints, Record, Records
from fedvec.kernel import in_place_kernel
from fedvec.world.paths import AIR, BATCH, GROUND, add_path, fade, find_gains, find_rates, set_signal
from fedvec.world.prefetch import AHEAD, prefetch
from fedvec.world.radio import apart_m2
from fedvec.world.records import CO_CHANNEL, NOBODY, UAV_KIND


@in_place_kernel
def transmit(
    s: Record, vehicles: Records, nodes: Records, co_channel: Ints, uploads: Records, slot: int,
    batches: Records,
) -> None:  # fmt: skip
    """One slot of every upload. Sets `arrival_s` on those that end: infinity if the link broke.

    A node's users share its band by their weights, and a vehicle's uploads share its power.
    """
    for first in range(0, len(uploads), BATCH):
        _radiate(s, vehicles, nodes, co_channel, uploads[first : first + BATCH], batches)
    for first in range(0, len(uploads), BATCH):
        _send(s, nodes, uploads, first, slot, batches[GROUND])
    for upload in uploads:  # one user in n is the cause of a share 1/n of each other's time on air
        if upload.gain:
            access = nodes[upload.access]
            upload.toll += s.tolls.radio_per_s * access.airtime_s * upload.band_weight / access.users


@in_place_kernel
def _radiate(
    s: Record, vehicles: Records, nodes: Records, co_channel: Ints, uploads: Records, batches: Records
) -> None:
    """Find each upload's gain, 0 if its link has broken, and what the other nodes on its channel hear."""
    batches[GROUND].count = batches[AIR].count = 0
    for row, upload in enumerate(uploads):
        prefetch(uploads, row + 4 * AHEAD, 2)
        prefetch(vehicles, uploads[min(row + AHEAD, len(uploads) - 1)].vehicle, 1)
        car, access = vehicles[upload.vehicle], nodes[upload.access]
        upload.gain, upload.power_w = 0, s.radio.power_w * upload.power_share / car.uploads
        if car.present and apart_m2(car, access) < access.range_m**2:
            access.users += upload.band_weight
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
def _send(s: Record, nodes: Records, uploads: Records, first: int, slot: int, paths: Record) -> None:
    """One batch. A task's second part goes on air when its first has arrived."""
    now_s, some = slot * s.time.slot_s, uploads[first : first + BATCH]
    paths.count = len(some)
    for at, upload in enumerate(some):
        access, paths.link[at] = nodes[upload.access], (np.int64(upload.access) << 32) + upload.vehicle
        signal_w, users = upload.power_w * upload.gain, access.users / upload.band_weight
        set_signal(paths, at, signal_w, access.bandwidth_hz, users, access.heard_w)
    if s.radio.fading:
        fade(s, paths, slot)
    find_rates(s, paths)
    for at, upload in enumerate(some):
        begin_s = max(upload.start_s, now_s)
        if upload.follows:
            begin_s = uploads[first + at - 1].arrival_s
        open_s, left_s = s.time.slot_s - (begin_s - now_s), upload.due_s - begin_s
        if not open_s > 0:
            upload.arrival_s = math.nan if upload.follows or upload.due_s > now_s + s.time.slot_s else begin_s
        elif not upload.gain:
            upload.arrival_s = math.inf
        else:
            access, rate_bps = nodes[upload.access], paths.rate_bps[at]
            needed_s = upload.left_bits / rate_bps
            airtime_s = max(min(needed_s, left_s, open_s), 0.0)
            upload.left_bits -= rate_bps * airtime_s
            upload.energy_j += upload.power_w * airtime_s
            upload.toll -= s.tolls.radio_per_s * airtime_s / paths.users[at]
            access.airtime_s += airtime_s
            upload.arrival_s = begin_s + needed_s if min(needed_s, left_s) <= open_s else math.nan
