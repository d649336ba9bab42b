"""From the UAVs' preferences to feasible groups (group formation, constraints 16a to 16d)."""

import math

import numpy as np

from fedvec.arrays import Floats, Ints, Record, Records
from fedvec.config.world import MOST_IN_VIEW
from fedvec.groups.tiers import favour_matched_sets
from fedvec.kernel import in_place_kernel, kernel
from fedvec.world.observations import SUBTASKS
from fedvec.world.radio import apart_m2
from fedvec.world.records import NOBODY

MOST_TRIES = 5000
"""A search gives up after so many. With up to five choices it never does."""


def form_groups(s: Record, requests: Records, offers: Records, slot: int, groups: Records) -> None:
    """In turn, each UAV gets the feasible group that it likes best among the VMs still free.

    The turn rotates by period, so no UAV gains by hiding its preferences. UAVs that make claims are matched
    on two levels: sets of subtasks to sets of UGVs, and then in turn, the greatest claim first.
    """
    order = _rotation(s, len(requests), slot)
    if np.count_nonzero(requests["claim"]):
        requests = requests.copy()
        favour_matched_sets(requests, offers)
        order = order[(-requests["claim"][order]).argsort(kind="stable")]
    _take_turns(s, requests, offers, order, groups)


@kernel
def _rotation(s: Record, uavs: int, slot: int) -> Ints:
    order = np.empty(uavs, np.int64)
    for turn in range(uavs):
        order[turn] = (turn + slot // s.market.period_slots) % uavs
    return order


@kernel
def _take_turns(s: Record, requests: Records, offers: Records, order: Ints, groups: Records) -> None:
    free, ranked = np.empty(len(offers), np.int64), np.empty((SUBTASKS, MOST_IN_VIEW + 2), np.int64)
    for row, offer in enumerate(offers):
        free[row] = offer.group_vms
    for row in order:
        request = requests[row]
        for part in range(SUBTASKS):
            groups[row].places[part] = NOBODY
        if request.wanted:
            for part in range(SUBTASKS):
                _rank(request.liking[part, : request.count], ranked[part])
            _place(s, request, offers, free, ranked, groups[row].places)


@in_place_kernel
def _rank(liking: Floats, ranked: Ints) -> None:
    """The places that are liked at all, best first, and then NOBODY."""
    count = 0
    for place in range(len(liking)):
        if liking[place] > 0:
            at = count
            while at and liking[ranked[at - 1]] < liking[place]:
                ranked[at] = ranked[at - 1]
                at -= 1
            ranked[at], count = place, count + 1
    ranked[count] = NOBODY


@in_place_kernel
def _place(s: Record, request: Record, offers: Records, free: Ints, ranked: Ints, places: Ints) -> None:
    """Search depth first, subtask by subtask. Takes the group's VMs out of `free`."""
    part, tries, tried = 0, 0, ranked[:, -1]
    tried[0] = 0
    while 0 <= part < SUBTASKS:
        if places[part] != NOBODY:
            free[request.choices[places[part]]] += 1
        while True:
            places[part] = ranked[part, tried[part]] if tries < MOST_TRIES else NOBODY
            tried[part] += 1
            if places[part] == NOBODY or _fits(s, request, offers, free, places, part):
                break
        if places[part] == NOBODY:
            part -= 1
        else:
            free[request.choices[places[part]]] -= 1
            part, tries = part + 1, tries + 1
            tried[part % SUBTASKS] = 0


@in_place_kernel
def _fits(s: Record, request: Record, offers: Records, free: Ints, places: Ints, part: int) -> bool:
    ugv = request.choices[places[part]]
    if free[ugv] == 0:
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
