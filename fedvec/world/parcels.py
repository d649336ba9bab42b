"""Model updates as work and traffic: a vehicle trains on its own processor, then uploads like any task.

An update's cycles and bits are public constants, so its journey reveals nothing of the data behind it.
"""

import math
from typing import NamedTuple

import numpy as np

from fedvec.arrays import Ints, Record, Records
from fedvec.kernel import in_place_kernel
from fedvec.world.radio import LONGEST_LINK_S, apart_m2, link_duration_s, mean_gain, shared_rate_bps
from fedvec.world.records import DONE, LATE, LOST, NOBODY, UPLOAD, record
from fedvec.world.submission import run_on_board

PARCEL = record(arrival_s="f8", seconds="f8", energy_j="f8", bits="f8", vehicle="i4", edge="i4", outcome="i4")
"""What became of one update. `bits` are those that went on air."""
PROSPECT = record(dwell_s="f8", rate_bps="f8", hz="f8", wait_s="f8", vehicle="i4", edge="i4")
"""What an edge node knows of a vehicle that it could ask for an update."""


class Errand(NamedTuple):
    """Updates to make and send, from the start of a stage."""

    vehicles: Ints
    cycles: float
    bits: float
    deadline_s: float


def start_training(s: Record, vehicles: Records, senders: Ints, errand: Errand, now_s: float) -> Records:
    """Each sender's update, as an upload that waits for its processor."""
    waiting = np.zeros(len(senders), UPLOAD)
    waiting["origin"] = waiting["vehicle"] = senders
    waiting["born_s"], waiting["due_s"] = now_s, now_s + errand.deadline_s
    waiting["bits"] = waiting["left_bits"] = errand.bits
    waiting["power_share"], waiting["band_weight"], waiting["server"] = 1, 1, NOBODY
    _train(s, vehicles, waiting, float(errand.cycles))
    return waiting


@in_place_kernel
def _train(s: Record, vehicles: Records, waiting: Records, cycles: float) -> None:
    for update in waiting:
        car = vehicles[update.vehicle]
        run_on_board(s, car, update, cycles, car.hz)
        update.start_s = min(update.before_s, update.due_s)
        car.holding += 1


@in_place_kernel
def release(
    vehicles: Records, waiting: Records, count: Ints, end_s: float, uploads: Records, size: Ints
) -> None:
    """Put the updates that are ready by `end_s` on air, each to the RSU that is then nearest."""
    left = 0
    for update in waiting[: count[0]]:
        if update.start_s < end_s:
            car = vehicles[update.vehicle]
            update.access, car.holding, car.uploads = car.rsu, car.holding - 1, car.uploads + 1
            uploads[size[0]] = update
            size[0] += 1
        else:
            waiting[left] = update
            left += 1
    count[0] = left


@in_place_kernel
def collect(uploads: Records, parcels: Records, size: Ints) -> int:
    """Note the updates among `uploads` that have ended. Returns how many others are still on air."""
    on_air = 0
    for upload in uploads:
        if upload.server == NOBODY and math.isnan(upload.arrival_s):
            on_air += 1
        elif upload.server == NOBODY:
            parcel, arrival_s = parcels[size[0]], upload.arrival_s
            size[0] += 1
            parcel.outcome = DONE if arrival_s < upload.due_s else LOST if arrival_s == math.inf else LATE
            parcel.vehicle, parcel.edge, parcel.arrival_s = (
                upload.vehicle,
                upload.access,
                min(arrival_s, upload.due_s),
            )
            parcel.seconds, parcel.energy_j = parcel.arrival_s - upload.born_s, upload.energy_j
            parcel.bits = upload.bits - max(upload.left_bits, 0.0)
    return on_air


@in_place_kernel
def survey(s: Record, vehicles: Records, ids: Ints, nodes: Records, now_s: float, prospects: Records) -> None:
    for row, car_id in enumerate(ids):
        car, seen = vehicles[car_id], prospects[row]
        rsu = nodes[car.rsu]
        seen.vehicle, seen.edge, seen.hz, seen.wait_s = car_id, car.rsu, car.hz, max(car.free_s - now_s, 0.0)
        seen.dwell_s = min(link_duration_s(car, rsu, rsu.range_m), 100 * LONGEST_LINK_S)
        signal_w = s.radio.power_w * mean_gain(s, car.rsu, car.x, car.y, apart_m2(car, rsu))
        rate_bps = shared_rate_bps(s, rsu.bandwidth_hz, signal_w, rsu.crowd + 1, rsu.interference_w)
        seen.rate_bps = rate_bps * (seen.dwell_s > 0)
