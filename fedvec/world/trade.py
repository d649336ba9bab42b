"""The world's side of a market period: what RSUs, UAVs and UGVs see and order, and what the deals do."""

import math
from typing import NamedTuple

import numpy as np

from fedvec.arrays import Floats, Ints, Record, Records
from fedvec.kernel import in_place_kernel, kernel
from fedvec.world.draws import Purpose, between, uniform
from fedvec.world.layout import Links
from fedvec.world.nodes import SMOOTHING, file_receipt, run_job
from fedvec.world.observations import FLIGHT, GROUP_CHOICES, PARTNER, Buyer, Flight, Partner, Seller
from fedvec.world.outcomes import Books, append, score, seal
from fedvec.world.radio import apart_m2, group_rate_bps
from fedvec.world.records import NOBODY, RSU_KIND, UAV_KIND, UGV_KIND, record

SUBTASKS = 5
HORIZON_PERIODS = 32
GRAPHS = np.array(
    [
        [(0, 1), (0, 2), (1, 2), (1, 3), (2, 4)],  # bull
        [(0, 1), (0, 2), (0, 3), (0, 4), (0, 0)],  # star; a loop stands for no edge
        [(0, 1), (0, 2), (1, 2), (2, 3), (3, 4)],  # tadpole
    ]
)

DEMAND = record(units="i4")
OFFER = record(price="f8", distance_m="f8", x="f8", y="f8", units="i4", buyer="i4", group_vms="i4")
"""A UGV's bid to an RSU, by its row among the demands or NOBODY, and the VMs that it holds for groups."""
REQUEST = record(
    bits=("f8", SUBTASKS),
    cycles=("f8", SUBTASKS),
    exchange_s=("f8", (SUBTASKS, SUBTASKS)),  # of the subtasks that depend on each other, else 0
    deadline_s="f8",
    rate_bps=("f8", GROUP_CHOICES),
    choices=("i4", GROUP_CHOICES),  # rows among the offers, best first, or NOBODY
    wanted="i4",
)
"""A UAV's graph task."""
PURCHASE = record(reserve_units="i4")
SALE = record(payment="f8", rate_bps="f8", units="i4")
GROUP = record(places=("i4", SUBTASKS))
"""For each subtask, a place among its request's choices. All NOBODY when no group is feasible."""


class Orders(NamedTuple):
    """What a district sends to the coordinator: a row for each of its RSUs, UGVs and UAVs."""

    demands: Records
    offers: Records
    requests: Records


class Deals(NamedTuple):
    """The coordinator's answer, row for row."""

    purchases: Records
    sales: Records
    groups: Records


@in_place_kernel
def observe_rsus(s: Record, nodes: Records, rsus: Ints, links: Links, obs: Floats) -> None:
    for row, index in enumerate(rsus):
        rsu = nodes[index]
        obs[row, Buyer.WAIT_S], obs[row, Buyer.RECENT_WAIT_S] = rsu.wait_s, rsu.recent_wait_s
        obs[row, Buyer.LOAD] = rsu.work_cycles / (rsu.cores * rsu.observed_hz * s.period_s)
        obs[row, Buyer.CROWD], obs[row, Buyer.LEASED] = rsu.crowd / 10, rsu.leased / rsu.cores
        for seller in links.sellers[links.first_seller[index] : links.first_seller[index + 1]]:
            obs[row, Buyer.SUPPLY] += _may_sell(s, nodes[seller], rsu) * nodes[seller].cores / rsu.cores
        rsu.work_cycles = 0


@in_place_kernel
def observe_ugvs(nodes: Records, ugvs: Ints, obs: Floats) -> None:
    for row, index in enumerate(ugvs):
        ugv = nodes[index]
        obs[row, Seller.UNIT_COST], obs[row, Seller.VMS] = ugv.unit_cost, ugv.cores / 10
        obs[row, Seller.SOLD_SHARE], obs[row, Seller.HIRED_SHARE] = ugv.sold_share, ugv.hired_share
        obs[row, Seller.RSU_WAIT_S], obs[row, Seller.TRUST] = nodes[ugv.rsu].recent_wait_s, ugv.trust


@in_place_kernel
def observe_uavs(
    s: Record, nodes: Records, uavs: Ints, in_view: Ints, slot: int, requests: Records, obs: Floats
) -> None:
    """Draw each UAV's graph task for this period, and show it the UGVs in range."""
    for row, index in enumerate(uavs):
        uav, request = nodes[index], requests[row]
        _draw_graph(s, request, uav.agent, slot)
        obs[row, Flight.MBIT], obs[row, Flight.GCYCLES] = request.bits.sum() / 1e6, request.cycles.sum() / 1e9
        obs[row, Flight.DEADLINE_S] = request.deadline_s
        obs[row, Flight.CROWD_X_KM], obs[row, Flight.CROWD_Y_KM] = (
            _to_crowd_m(uav)[0] / 1e3,
            _to_crowd_m(uav)[1] / 1e3,
        )
        for place, partner in enumerate(in_view[uav.agent]):
            if _in_range(s, nodes, uav, partner):
                ugv, at = nodes[partner], FLIGHT + place * PARTNER
                obs[row, at + Partner.GHZ], obs[row, at + Partner.TRUST] = ugv.observed_hz / 1e9, ugv.trust
                obs[row, at + Partner.WAIT_S], obs[row, at + Partner.VMS] = ugv.wait_s, ugv.offered / 10
                obs[row, at + Partner.KM] = math.sqrt(apart_m2(uav, ugv)) / 1e3


@in_place_kernel
def _draw_graph(s: Record, request: Record, uav: int, slot: int) -> None:
    law, draw = s.groups, slot * (3 * SUBTASKS + 2)
    request.deadline_s = between(law.deadline_s, s.seed, Purpose.GRAPH, uav, draw)
    edges = GRAPHS[int(uniform(s.seed, Purpose.GRAPH, uav, draw + 1) * len(GRAPHS))]
    request.exchange_s[:] = 0
    for part in range(SUBTASKS):
        draw += 3
        request.bits[part] = between(law.size_bits, s.seed, Purpose.GRAPH, uav, draw - 1)
        request.cycles[part] = request.bits[part] * between(
            law.cycles_per_bit, s.seed, Purpose.GRAPH, uav, draw
        )
        one, other = edges[part]
        exchange_s = between(law.exchange_s, s.seed, Purpose.GRAPH, uav, draw + 1) * (one != other)
        request.exchange_s[one, other] = request.exchange_s[other, one] = exchange_s


@in_place_kernel
def _to_crowd_m(uav: Record) -> tuple[float, float]:
    if uav.pull < 1e-9:
        return uav.home_x - uav.x, uav.home_y - uav.y
    return uav.pull_x / uav.pull - uav.x, uav.pull_y / uav.pull - uav.y


@in_place_kernel
def _in_range(s: Record, nodes: Records, uav: Record, ugv: int) -> bool:
    return ugv != NOBODY and apart_m2(uav, nodes[ugv]) < s.groups.range_m**2


@in_place_kernel
def _may_sell(s: Record, ugv: Record, rsu: Record) -> bool:
    return ugv.trust >= s.market.min_trust and apart_m2(ugv, rsu) < s.market.reach_m**2


@in_place_kernel
def make_offers(
    s: Record, nodes: Records, ugvs: Ints, row_of: Ints, actions: Floats, offers: Records
) -> None:
    """Each UGV bids to the RSU nearest its depot, whatever the bid, and that RSU measures the distance."""
    for row, index in enumerate(ugvs):
        ugv, offer = nodes[index], offers[row]
        offer.units = int(actions[row, 0] * ugv.cores + 0.5)
        offer.group_vms = ugv.offered = min(int(actions[row, 1] * ugv.cores + 0.5), ugv.cores - offer.units)
        offer.price, offer.x, offer.y = actions[row, 2] * ugv.unit_cost, ugv.x, ugv.y
        offer.distance_m = max(math.sqrt(apart_m2(ugv, nodes[ugv.rsu])), 1.0)
        offer.buyer = row_of[ugv.rsu] if _may_sell(s, ugv, nodes[ugv.rsu]) else NOBODY


@in_place_kernel
def make_requests(
    s: Record, nodes: Records, uavs: Ints, in_view: Ints, row_of: Ints, actions: Floats, requests: Records
) -> None:
    """Set each UAV's course, and name the UGVs that it will work with."""
    for row, index in enumerate(uavs):
        uav, request = nodes[index], requests[row]
        speed = s.groups.uav_speed_mps / max(math.hypot(actions[row, 0], actions[row, 1]), 1.0)
        uav.vx, uav.vy = actions[row, 0] * speed, actions[row, 1] * speed
        request.choices[:] = NOBODY
        for rank in range(GROUP_CHOICES):
            place = int(actions[row, 2 + rank])
            if place != NOBODY and _in_range(s, nodes, uav, in_view[uav.agent, place]):
                ugv = in_view[uav.agent, place]
                request.choices[rank], request.rate_bps[rank] = (
                    row_of[ugv],
                    group_rate_bps(s, uav, nodes[ugv]),
                )


@in_place_kernel
def lease(
    s: Record, nodes: Records, rsus: Ints, ugvs: Ints, offers: Records, purchases: Records, sales: Records,
    slot: int, books: Books,
) -> None:  # fmt: skip
    """Close each RSU's last period, and hand it the cores that it has bought for the next."""
    tally = books.tally[0]
    for row, index in enumerate(rsus):
        rsu, units = nodes[index], purchases[row].reserve_units
        if slot >= s.market.period_slots:
            row_out = append(books.rewards, books.rewarded)
            score(row_out, tally, RSU_KIND, rsu.agent, slot - s.market.period_slots, rsu.earned, rsu.earned)
        rsu.earned = rsu.leased = 0
        nodes[rsu.cloud].leased = min(units, nodes[rsu.cloud].cores)
        _pay(s, rsu, tally, units, units * s.market.reserve_price)
    for row, index in enumerate(ugvs):
        ugv, sale = nodes[index], sales[row]
        ugv.leased, ugv.lease_bps, ugv.earned = (
            sale.units,
            sale.rate_bps,
            sale.payment - sale.units * ugv.unit_cost,
        )
        if offers[row].units:
            ugv.sold_share += SMOOTHING * ((sale.units > 0) - ugv.sold_share)
        _pay(s, nodes[ugv.rsu], tally, sale.units, sale.payment)


@in_place_kernel
def _pay(s: Record, rsu: Record, tally: Record, units: int, money: float) -> None:
    rsu.leased += units
    rsu.earned -= s.cost.money_weight * money
    tally.units_bought += units
    tally.money += money
    tally.cost += s.cost.money_weight * money


@kernel
def run_groups(
    s: Record, nodes: Records, free_s: Floats, uavs: Ints, ugvs: Ints, requests: Records, groups: Records,
    slot: int, books: Books,
) -> None:  # fmt: skip
    """Run the graph tasks that were born in `slot` on their groups, then close each UGV's period."""
    tally, born_s = books.tally[0], slot * s.time.slot_s
    hired = np.zeros(len(ugvs), np.int64)
    for row, index in enumerate(uavs):
        uav, request, places = nodes[index], requests[row], groups[row].places
        if not request.wanted:
            continue
        due_s, end_s, airtime_s, money = born_s + request.deadline_s, math.inf, 0.0, 0.0
        if places[0] != NOBODY:
            tally.groups_formed += 1
            end_s, money = 0.0, SUBTASKS * s.groups.vm_price
            for part, place in enumerate(places):
                seller = request.choices[place]
                ugv = nodes[ugvs[seller]]
                core = ugv.first_core + ugv.cores - 1 - hired[seller]
                hired[seller] += 1
                airtime_s += request.bits[part] / request.rate_bps[place]
                arrival_s = born_s + s.time.slot_s + airtime_s
                part_s, slowness = run_job(s, ugv, free_s, core, arrival_s, request.cycles[part], due_s, slot)
                file_receipt(books.receipts, books.filed, ugvs[seller], part_s, due_s, slowness)
                end_s = max(end_s, part_s + _exchange_s(request, places, part))
        cost = seal(
            s, append(books.endings, books.ended), born_s, due_s, end_s, s.groups.power_w * airtime_s, money
        )
        x, y = _to_crowd_m(uav)
        away_m, next_m = math.hypot(x, y), math.hypot(x - uav.vx * s.period_s, y - uav.vy * s.period_s)
        # A step nearer the crowd pays off in every later period, so the reward counts it at once.
        price = s.groups.crowd_price_per_m
        reward = -cost + HORIZON_PERIODS * price * (away_m - next_m)
        score(
            append(books.rewards, books.rewarded),
            tally,
            UAV_KIND,
            uav.agent,
            slot,
            -cost - price * away_m,
            reward,
        )
    for row, index in enumerate(ugvs):
        ugv = nodes[index]
        if ugv.offered:
            ugv.hired_share += SMOOTHING * (hired[row] / ugv.offered - ugv.hired_share)
        profit = ugv.earned + hired[row] * (s.groups.vm_price - ugv.unit_cost)
        score(append(books.rewards, books.rewarded), tally, UGV_KIND, ugv.agent, slot, profit, profit)


@in_place_kernel
def _exchange_s(request: Record, places: Ints, part: int) -> float:
    """The longest exchange between a subtask and one on another UGV."""
    longest_s = 0.0
    for other in range(SUBTASKS):
        if request.choices[places[other]] != request.choices[places[part]]:
            longest_s = max(longest_s, request.exchange_s[part, other])
    return longest_s
