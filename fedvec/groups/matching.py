"""From the UAVs' preferences to feasible groups (group formation, constraints 16a to 16d)."""

import math

import numpy as np

from fedvec.arrays import Ints, Record, Records
from fedvec.kernel import in_place_kernel, kernel
from fedvec.world.observations import GROUP_CHOICES
from fedvec.world.radio import apart_m2
from fedvec.world.records import NOBODY
from fedvec.world.trade import SUBTASKS


@kernel
def form_groups(s: Record, requests: Records, offers: Records, slot: int, groups: Records) -> None:
    """Serial dictatorship: in an order that rotates by period, each UAV gets the feasible group that it
    likes best among the VMs still free. So no UAV gains by hiding its preferences.
    """
    free = np.array([offer.group_vms for offer in offers], np.int64)
    for count in range(len(requests)):
        row = (count + slot // s.market.period_slots) % len(requests)
        groups[row].places[:] = NOBODY
        if requests[row].wanted:
            _place(s, requests[row], offers, free, groups[row].places)


@in_place_kernel
def _place(s: Record, request: Record, offers: Records, free: Ints, places: Ints) -> None:
    """Search depth first, subtask by subtask, in the UAV's order of UGVs. Takes its VMs out of `free`."""
    part = 0
    while 0 <= part < SUBTASKS:
        if places[part] != NOBODY:
            free[request.choices[places[part]]] += 1
        places[part] += 1
        while places[part] < GROUP_CHOICES and not _fits(s, request, offers, free, places, part):
            places[part] += 1
        if places[part] == GROUP_CHOICES:
            places[part] = NOBODY
            part -= 1
        else:
            free[request.choices[places[part]]] -= 1
            part += 1


@in_place_kernel
def _fits(s: Record, request: Record, offers: Records, free: Ints, places: Ints, part: int) -> bool:
    ugv = request.choices[places[part]]
    if ugv == NOBODY or free[ugv] == 0:
        return False
    for earlier in range(part):
        other = request.choices[places[earlier]]
        if other != ugv and request.exchange_s[part, earlier] > 0:
            skew_s = (
                request.bits[part] / request.rate_bps[places[part]]
                - request.bits[earlier] / request.rate_bps[places[earlier]]
            )
            needed_s = abs(skew_s) + request.exchange_s[part, earlier]
            if not stay_in_contact(s, math.sqrt(apart_m2(offers[ugv], offers[other])), needed_s):
                return False
    return True


@in_place_kernel
def stay_in_contact(s: Record, distance_m: float, needed_s: float) -> bool:
    """Constraint 16c. A contact lasts an exponential time, whose mean is how long two UGVs take to part."""
    room_m = s.groups.range_m - distance_m
    return (
        room_m > 0
        and math.exp(-needed_s * 2 * s.groups.ugv_speed_mps / room_m) >= s.groups.contact_probability
    )
