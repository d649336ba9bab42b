"""The world's side of the auctions: what buyers and sellers see and order, and what the deals do."""

import math
from typing import NamedTuple

from fedvec.arrays import Floats, Ints, Record, Records
from fedvec.kernel import in_place_kernel
from fedvec.world.layout import Links
from fedvec.world.nodes import SMOOTHING, least
from fedvec.world.observations import Buyer, Seller
from fedvec.world.outcomes import Books, pay
from fedvec.world.radio import apart_m2
from fedvec.world.records import NOBODY, RSU_KIND, record

DEMAND = record(units="i4")
OFFER = record(price="f8", distance_m="f8", x="f8", y="f8", hz="f4", units="i4", buyer="i4", group_vms="i4")
"""A seller's bid to an RSU, by its row among the demands or NOBODY, and the VMs that it holds for groups."""
PURCHASE = record(reserve_units="i4")
SALE = record(payment="f8", rate_bps="f8", units="i4")


class Orders(NamedTuple):
    """What a district sends to the coordinator: a row for each RSU, each seller and each UAV."""

    demands: Records
    offers: Records
    requests: Records


class Deals(NamedTuple):
    """The coordinator's answer, row for row."""

    purchases: Records
    sales: Records
    groups: Records


@in_place_kernel
def observe_rsus(s: Record, nodes: Records, rsus: Ints, sellers: Ints, row_of: Ints, obs: Floats) -> None:
    for row, index in enumerate(rsus):
        rsu = nodes[index]
        obs[row, Buyer.WAIT_S], obs[row, Buyer.RECENT_WAIT_S] = rsu.wait_s, rsu.recent_wait_s
        obs[row, Buyer.LOAD] = rsu.work_cycles / (rsu.cores * rsu.observed_hz * s.period_s)
        obs[row, Buyer.CROWD], obs[row, Buyer.LEASED] = rsu.crowd / 10, rsu.leased / rsu.cores
        rsu.work_cycles = 0
    for index in sellers:
        seller = nodes[index]
        if seller.rsu != NOBODY and _may_sell(s, seller, nodes[seller.rsu]):
            obs[row_of[seller.rsu], Buyer.SUPPLY] += seller.cores / nodes[seller.rsu].cores


@in_place_kernel
def observe_ugvs(nodes: Records, ugvs: Ints, obs: Floats) -> None:
    for row, index in enumerate(ugvs):
        ugv = nodes[index]
        obs[row, Seller.UNIT_COST], obs[row, Seller.VMS] = ugv.unit_cost, ugv.cores / 10
        obs[row, Seller.SOLD_SHARE], obs[row, Seller.HIRED_SHARE] = ugv.sold_share, ugv.hired_share
        obs[row, Seller.RSU_WAIT_S], obs[row, Seller.TRUST] = nodes[ugv.rsu].recent_wait_s, ugv.trust


@in_place_kernel
def _may_sell(s: Record, seller: Record, rsu: Record) -> bool:
    return seller.trust >= s.market.min_trust and apart_m2(seller, rsu) < s.market.reach_m**2


@in_place_kernel
def make_offers(
    s: Record, nodes: Records, sellers: Ints, links: Links, row_of: Ints, demands: Records, actions: Floats,
    offers: Records,
) -> None:  # fmt: skip
    """The UGVs act by `actions`. The idle vehicles after them offer every core at its cost."""
    for row, index in enumerate(sellers):
        seller, offer = nodes[index], offers[row]
        offer.units, offer.group_vms, offer.price = seller.cores, 0, seller.unit_cost
        if row < len(actions):
            offer.units = int(actions[row, 0] * seller.cores + 0.5)
            offer.group_vms = min(int(actions[row, 1] * seller.cores + 0.5), seller.cores - offer.units)
            offer.price *= actions[row, 2]
        offer.x, offer.y, offer.hz, seller.offered = seller.x, seller.y, seller.observed_hz, offer.group_vms
        seller.buyer, distance_m2 = _buyer(s, nodes, links, row_of, demands, seller)
        offer.buyer = NOBODY if seller.buyer == NOBODY else row_of[seller.buyer]
        offer.distance_m = max(math.sqrt(distance_m2), 1.0)


@in_place_kernel
def _buyer(
    s: Record, nodes: Records, links: Links, row_of: Ints, demands: Records, seller: Record
) -> tuple[int, float]:
    """The nearest RSU in reach that wants units, among the seller's own and those adjacent to it.

    No bid bears on this, so a seller cannot bid its way into another auction. The RSU measures the distance.
    """
    best, best_m2, home = NOBODY, s.market.reach_m**2, seller.rsu
    if home != NOBODY and seller.trust >= s.market.min_trust:
        first = links.first_adjacent[home]
        for at in range(first - 1, links.first_adjacent[home + 1]):
            rsu = home if at < first else links.adjacent[at]
            if links.district[rsu] == links.district[home] and demands[row_of[rsu]].units:
                best, best_m2 = least(best, best_m2, rsu, apart_m2(seller, nodes[rsu]))
    return best, best_m2


@in_place_kernel
def lease(
    s: Record, nodes: Records, rsus: Ints, sellers: Ints, demands: Records, offers: Records,
    purchases: Records, sales: Records, slot: int, books: Books,
) -> None:  # fmt: skip
    """Close each RSU's last period, and hand it the cores that it has bought for the next."""
    tally = books.tally[0]
    for row, index in enumerate(rsus):
        rsu, units = nodes[index], purchases[row].reserve_units
        if slot >= s.market.period_slots:
            pay(books, RSU_KIND, rsu.agent, slot - s.market.period_slots, rsu.earned)
        rsu.earned, rsu.leased, rsu.next_seller = 0, 0, NOBODY
        nodes[rsu.cloud].leased = min(units, nodes[rsu.cloud].cores)
        tally.units_wanted += demands[row].units
        if units:
            _buy(s, nodes, rsu, rsu.cloud, tally, units, units * s.market.reserve_price)
            tally.auction_cost += units * s.market.reserve_price
    for row, index in enumerate(sellers):
        seller, sale, offer = nodes[index], sales[row], offers[row]
        seller.leased, seller.lease_bps = sale.units, sale.rate_bps
        seller.earned = sale.payment - sale.units * seller.unit_cost
        if offer.units:
            seller.sold_share += SMOOTHING * ((sale.units > 0) - seller.sold_share)
        if sale.units:
            _buy(s, nodes, nodes[seller.buyer], index, tally, sale.units, sale.payment)
            transfer_s = s.market.payload_bits / sale.rate_bps
            tally.winners += 1
            tally.transfer_s += transfer_s
            tally.auction_cost += offer.price * sale.units + s.market.delay_price * transfer_s


@in_place_kernel
def _buy(
    s: Record, nodes: Records, rsu: Record, seller: int, tally: Record, units: int, money: float
) -> None:
    nodes[seller].next_seller, rsu.next_seller = rsu.next_seller, seller
    rsu.leased += units
    rsu.earned -= s.cost.money_weight * money
    tally.units_bought += units
    tally.paid += money
    tally.money += money
    tally.cost += s.cost.money_weight * money
