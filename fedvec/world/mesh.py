"""Vehicles out of every RSU's reach: the hellos that they hear, and the packets that they pass on.

Once a period, each such vehicle lists its neighbours as links. A routing method gives each link a weight, and
a packet takes one of its holder's links with a chance in proportion to it.
"""

import math
from typing import NamedTuple

import numpy as np

from fedvec.arrays import Floats, Ints, Record, Records
from fedvec.kernel import in_place_kernel, kernel
from fedvec.world.cells import Cells, clear_cells, enter, find_near
from fedvec.world.draws import Purpose, uniform
from fedvec.world.observations import MORE, OWN, More, Server
from fedvec.world.outcomes import Books, finish
from fedvec.world.radio import LONGEST_LINK_S, apart_m2, link_duration_s, mean_gain, shared_rate_bps
from fedvec.world.records import NOBODY, record
from fedvec.world.tasks import SLOWEST_S_PER_MBIT, show_queue

LINK = record(
    own_gap_m="f8",  # from the vehicle to its nearest RSU's range
    gap_m="f8",  # from the neighbour's reported position; 0 if it is in range
    lifetime_s="f8",
    hello_ratio="f8",
    s_per_mbit="f8",  # with retransmissions, on the faster interface
    weight="f8",
    q="f8",  # for a method's own use; it lasts as long as the link, as do the next two
    sent="f4",
    dropped="f4",  # the sender overhears whether its neighbour passes a packet on
    vehicle="i4",
    neighbour="i4",
    onward="i4",  # the neighbour's first link, or NOBODY
    sound="i4",  # hidden: whether the neighbour is honest and nearer in time to an RSU
)
SPAN = record(first="i4", count="i4", radio_free_s="f8")
"""A vehicle's rows among the links."""

_LEAST_SNR, _LEAST_HELLO_RATIO = 10**0.5, 0.1
_V2V_NODES = 1 << 30


class Mesh(NamedTuple):
    links: Records
    spans: Records


@in_place_kernel
def drops_packets(s: Record, vehicle: int) -> bool:
    return uniform(s.seed, Purpose.RELAY, vehicle, 0) < s.attack.relay_share


@in_place_kernel
def _gap_m(s: Record, car: Record, nodes: Records) -> float:
    return max(math.sqrt(apart_m2(car, nodes[car.rsu])) - s.radio.range_m, 0.0)


@in_place_kernel
def _covered(s: Record, car: Record, nodes: Records) -> bool:
    return apart_m2(car, nodes[car.rsu]) < s.radio.range_m**2


@kernel
def exchange_hellos(
    s: Record, vehicles: Records, ids: Ints, nodes: Records, cells: Cells, old: Records, spans: Records
) -> Records:
    """The new links, in order of vehicle. `spans` is brought up to date with them."""
    outside, count = np.empty(len(ids), np.int64), 0
    for car_id in ids:
        outside[count] = car_id
        count += vehicles[car_id].present & (not _covered(s, vehicles[car_id], nodes))
    outside, room = outside[:count], 0
    if count:
        clear_cells(cells)
        for car_id in ids:
            if vehicles[car_id].present:
                enter(s, cells, car_id, vehicles[car_id])
    for car_id in outside:
        room += find_near(s, cells, vehicles, vehicles[car_id])
    links, count = np.zeros(room, LINK), 0
    for car_id in outside:
        car, span = vehicles[car_id], spans[car_id]
        for other in cells.found[: find_near(s, cells, vehicles, car)]:
            if other != car_id and _hear(s, car, vehicles[other], nodes, links[count]):
                for before in old[span.first : span.first + span.count]:
                    if before.neighbour == other:
                        links[count].q, links[count].sent, links[count].dropped = (
                            before.q,
                            before.sent,
                            before.dropped,
                        )
                count += 1
    index_links(old, links[:count], spans)
    return links[:count]


@in_place_kernel
def index_links(old: Records, links: Records, spans: Records) -> None:
    for link in old:
        spans[link.vehicle].count = 0
    for row, link in enumerate(links):
        span = spans[link.vehicle]
        span.first, span.count = span.first if span.count else row, span.count + 1
    for link in links:
        link.onward = spans[link.neighbour].first if spans[link.neighbour].count else NOBODY


@in_place_kernel
def _hear(s: Record, car: Record, other: Record, nodes: Records, link: Record) -> bool:
    """Fill in a link, unless too few of its hellos outlast Rayleigh fading."""
    radio, distance_m2 = s.radio, apart_m2(car, other)
    signal_w = radio.power_w * mean_gain(s, _V2V_NODES + other.id, car.x, car.y, distance_m2)
    link.hello_ratio = math.exp(-_LEAST_SNR * radio.noise_w_per_hz * radio.v2v_bandwidth_hz / signal_w)
    if link.hello_ratio < _LEAST_HELLO_RATIO:
        return False
    rate_bps = link.hello_ratio * shared_rate_bps(s, radio.v2v_bandwidth_hz, signal_w, 1.0, 0.0)
    if distance_m2 < s.routing.mmwave_range_m**2:
        rate_bps = max(rate_bps, s.routing.mmwave_bps)
    link.vehicle, link.neighbour, link.s_per_mbit = car.id, other.id, 1e6 / rate_bps
    link.own_gap_m, link.gap_m = _gap_m(s, car, nodes), _gap_m(s, other, nodes)
    link.lifetime_s = min(link_duration_s(car, other, radio.v2v_range_m), LONGEST_LINK_S)
    return True


@kernel
def distances(links: Records, lengths: Floats) -> Floats:
    """The shortest way to an RSU's range that starts with each link, by Bellman and Ford."""
    onward, total, changed = np.full(len(links) + 1, math.inf), np.full(len(links), math.inf), True
    while changed:
        changed, first = False, 0
        for row, link in enumerate(links):
            first = first if links[first].vehicle == link.vehicle else row
            total[row] = lengths[row] + (onward[link.onward] if link.gap_m else 0.0)
            if total[row] < onward[first]:
                onward[first], changed = total[row], True
    return total


@kernel
def true_lengths_s(s: Record, links: Records) -> Floats:
    """Each hop's time for a packet of mean size: infinite to a vehicle that drops packets."""
    lengths_s, mbit = np.empty(len(links)), (s.tasks.size_bits.low + s.tasks.size_bits.high) / 2e6
    for row, link in enumerate(links):
        lengths_s[row] = (
            math.inf if drops_packets(s, link.neighbour) else s.routing.hop_s + mbit * link.s_per_mbit
        )
    return lengths_s


def mark_sound(s: Record, mesh: Mesh) -> None:
    links, lengths_s = mesh.links, true_lengths_s(s, mesh.links)
    total_s, own_s = distances(links, lengths_s), np.full(len(links), np.inf)
    firsts = mesh.spans["first"][links["vehicle"]]
    np.minimum.at(own_s, firsts, total_s)
    with np.errstate(invalid="ignore"):
        links["sound"] = total_s - lengths_s < own_s[firsts]


@in_place_kernel
def show_routes(
    s: Record, vehicles: Records, nodes: Records, mesh: Mesh, tasks: Records, obs: Floats
) -> None:
    """A vehicle whose likeliest hops lead to an RSU sees that one as its nearest."""
    for row, task in enumerate(tasks):
        if task.rsu != NOBODY or not s.tasks.places.rsu:
            continue
        car, s_per_mbit, link_s = vehicles[task.vehicle], 0.0, LONGEST_LINK_S
        for _ in range(s.routing.most_hops):
            at = _next_link(mesh, car.id, 0.5)
            if at == NOBODY:
                break
            link = mesh.links[at]
            s_per_mbit += link.s_per_mbit + s.routing.hop_s * 1e6 / task.bits
            car, link_s = vehicles[link.neighbour], min(link_s, link.lifetime_s)
            if link.gap_m == 0:
                rsu = nodes[car.rsu]
                signal_w = s.radio.power_w * mean_gain(s, car.rsu, car.x, car.y, apart_m2(car, rsu))
                s_per_mbit += 1e6 / shared_rate_bps(
                    s, rsu.bandwidth_hz, signal_w, rsu.crowd + 1, rsu.interference_w
                )
                if rsu.observed_hz and _covered(s, car, nodes):  # or it has crossed a border, or driven out
                    obs[row, OWN + Server.S_PER_MBIT] = min(s_per_mbit, SLOWEST_S_PER_MBIT)
                    obs[row, OWN + Server.CROWD], obs[row, OWN + Server.LINK_S] = rsu.crowd * 0.1, link_s
                    show_queue(rsu, obs, row, OWN)
                    if obs.shape[1] > MORE:
                        obs[row, MORE + More.NODE] = car.rsu
                break


@in_place_kernel
def _next_link(mesh: Mesh, vehicle: int, draw: float) -> int:
    span, total = mesh.spans[vehicle], 0.0
    for at in range(span.first, span.first + span.count):
        total += mesh.links[at].weight
    left = draw * total
    for at in range(span.first, span.first + span.count):
        left -= mesh.links[at].weight
        if left < 0:
            return at
    return NOBODY


@in_place_kernel
def forward(
    s: Record, vehicles: Records, nodes: Records, districts: Ints, mesh: Mesh, packets: Records, queued: Ints,
    slot: int, uploads: Records, size: Ints, books: Books,
) -> None:  # fmt: skip
    """Move each packet, in order, as far as it gets in this slot. In an RSU's range it becomes an upload."""
    tally, end_s, carried = books.tally[0], (slot + 1) * s.time.slot_s, 0
    for packet in packets[: queued[0]]:
        vehicles[packet.vehicle].holding -= 1
        dropped = False
        while not dropped and packet.start_s < min(end_s, packet.due_s) and packet.hops < s.routing.most_hops:
            holder = vehicles[packet.vehicle]
            if not holder.present or _covered(s, holder, nodes):
                break
            dropped = _hop(s, vehicles, districts, mesh, packet, slot, tally)
        holder = vehicles[packet.vehicle]
        if dropped or not holder.present or packet.start_s >= packet.due_s:
            tally.relay_dropped += dropped
            tally.relay_stranded += not dropped
        elif packet.start_s < end_s and _covered(s, holder, nodes):
            packet.server = packet.access = holder.rsu
            holder.uploads += 1
            uploads[size[0]] = packet
            size[0] += 1
            tally.relay_arrived += 1
            tally.relay_bits += packet.bits
            tally.relay_delay_s += packet.start_s - packet.born_s
            continue
        elif packet.start_s < end_s:
            tally.relay_looped += 1
        else:
            holder.holding += 1
            packets[carried] = packet
            carried += 1
            continue
        finish(s, books, packet, math.inf, 0.0)
        books.endings[books.ended[0] - 1].on_board = NOBODY
    queued[0] = carried


@in_place_kernel
def _hop(
    s: Record, vehicles: Records, districts: Ints, mesh: Mesh, packet: Record, slot: int, tally: Record
) -> bool:
    """Pass a packet on, or carry it to the end of the slot. Returns whether it was dropped."""
    holder, radio = vehicles[packet.vehicle], mesh.spans[packet.vehicle]
    draw = uniform(
        s.seed, Purpose.HOP, packet.origin, ((packet.slot * 1024 + packet.hops) << 16) + slot - packet.slot
    )
    at = _next_link(mesh, packet.vehicle, draw)
    other = holder if at == NOBODY else vehicles[mesh.links[at].neighbour]
    gone = not other.present or districts[other.rsu] != districts[holder.rsu]
    if at == NOBODY or gone or apart_m2(holder, other) > s.radio.v2v_range_m**2:
        packet.start_s = (slot + 1) * s.time.slot_s
        return False
    link, start_s = mesh.links[at], max(packet.start_s, radio.radio_free_s)
    airtime_s = min(link.s_per_mbit * packet.bits * 1e-6, max(packet.due_s - start_s, 0.0))
    packet.start_s = start_s + s.routing.hop_s + airtime_s
    if start_s >= packet.due_s:
        return False
    radio.radio_free_s = packet.start_s
    packet.vehicle, packet.hops = link.neighbour, packet.hops + 1
    packet.energy_j += s.radio.power_w * airtime_s
    tally.relay_energy_j += s.radio.power_w * airtime_s
    tally.hops += 1
    tally.sound_hops += link.sound
    dropped = link.neighbour != packet.origin and drops_packets(s, link.neighbour)
    link.sent, link.dropped = link.sent + 1, link.dropped + dropped
    return dropped
