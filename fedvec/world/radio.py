"""Channel gains, rates and link lifetimes."""

import math

from fedvec.arrays import Record
from fedvec.kernel import in_place_kernel
from fedvec.world.draws import Purpose, as_normal, as_uniform, bits
from fedvec.world.elementary import elevation, exp, log
from fedvec.world.settings import LOSS_POINTS, LOSS_POINTS_PER_E

SHADOW_TILE_M = 10.0
LONGEST_LINK_S = 10.0
# IEEE 802.11p with RTS and CTS: its backoff window and stages, and a frame's payload and fixed times.
_WINDOW, _STAGES, _FRAME_BITS, _IDLE_S, _SUCCESS_S, _COLLISION_S = 16, 6, 12_000, 13e-6, 400e-6, 130e-6


@in_place_kernel
def ground_gain(s: Record, node: int, x: float, y: float, distance_m2: float) -> float:
    """Mean power gain between a place and an RSU (3GPP TR 37.885, section 6.2).

    Line of sight and shadowing belong to the place, so every vehicle that passes meets the same.
    """
    tile = (int(x * (1 / SHADOW_TILE_M)) << 32) + int(y * (1 / SHADOW_TILE_M))
    word = bits(s.seed, Purpose.SHADOW, node, tile)
    log_m2, shadow = log(distance_m2), as_normal(word)
    clear, blocked = _log_gain(s.radio.clear, log_m2, shadow), _log_gain(s.radio.blocked, log_m2, shadow)
    return exp(clear if as_uniform(word) < 1.05 * exp(-0.0114 * math.sqrt(distance_m2)) else blocked)


@in_place_kernel
def tabulated_gain(s: Record, distance_m2: float) -> float:
    """By the user's `radio.path_loss`."""
    place = min(max(log(distance_m2) * LOSS_POINTS_PER_E, 0.0), LOSS_POINTS - 1.001)
    below, table = int(place), s.radio.log_gains
    return exp(table[below] + (place - below) * (table[below + 1] - table[below]))


@in_place_kernel
def mean_gain(s: Record, node: int, x: float, y: float, ground_m2: float) -> float:
    """To an RSU or another vehicle, by whichever model the run has."""
    distance_m2 = ground_m2 + s.radio.rsu_height_m**2
    return tabulated_gain(s, distance_m2) if s.radio.tabulated else ground_gain(s, node, x, y, distance_m2)


@in_place_kernel
def _log_gain(law: Record, log_m2: float, shadow: float) -> float:
    return law.at_1m + law.slope * log_m2 + law.shadow * shadow


@in_place_kernel
def air_gain(s: Record, ground_m2: float) -> float:
    """Mean power gain to a UAV: Al-Hourani's urban model, 1 dB over free space in sight and 20 out."""
    height_m = s.groups.uav_height_m
    elevation_deg = math.degrees(elevation(height_m, math.sqrt(ground_m2)))
    in_sight = 1 / (1 + 9.61 * exp(-0.16 * (elevation_deg - 9.61)))
    excess_db = 20 - 19 * in_sight
    return s.radio.free_space_gain / (ground_m2 + height_m**2) * exp(-math.log(10) / 10 * excess_db)


@in_place_kernel
def apart_m2(one: Record, other: Record) -> float:
    return (one.x - other.x) ** 2 + (one.y - other.y) ** 2


@in_place_kernel
def shared_rate_bps(
    s: Record, bandwidth_hz: float, signal_w: float, users: float, interference_w: float
) -> float:
    """Shannon's rate on an equal share of a node's band, over which interference spreads evenly."""
    floor_w = s.radio.noise_w_per_hz * bandwidth_hz + interference_w
    return bandwidth_hz / (users * math.log(2)) * log(1 + signal_w * users / floor_w)


@in_place_kernel
def contended_rate_bps(link_bps: float, users: float) -> float:
    """One of so many saturated stations' throughput, by Bianchi's model (COPP-DDPG eq. 5, corrected)."""
    attempt = attempt_probability(users)
    idle, own = (1 - attempt) ** users, attempt * (1 - attempt) ** (users - 1)
    success_s = _SUCCESS_S + _FRAME_BITS / link_bps
    mean_slot_s = idle * _IDLE_S + users * own * success_s + (1 - idle - users * own) * _COLLISION_S
    return own * _FRAME_BITS / mean_slot_s


@in_place_kernel
def attempt_probability(users: float) -> float:
    """Bianchi's τ, the fixed point with the collision probability that it causes, by bisection."""
    low, high = 0.0, 2 / (_WINDOW + 1)
    for _ in range(20):
        attempt = (low + high) / 2
        collision, stages = 1 - exp(log(1 - attempt) * (users - 1)), 0.0
        for _ in range(_STAGES):
            stages = 1 + 2 * collision * stages
        low, high = (
            (attempt, high) if attempt < 2 / (1 + _WINDOW * (1 + collision * stages)) else (low, attempt)
        )
    return high


@in_place_kernel
def power_law_gain(s: Record, distance_m2: float) -> float:
    return s.radio.reference_gain * max(distance_m2, 1.0) ** (-s.radio.exponent / 2)


@in_place_kernel
def group_rate_bps(s: Record, uav: Record, ugv: Record) -> float:
    """From a UAV down to a UGV, by the power law (group formation, below eq. 3)."""
    path = power_law_gain(s, apart_m2(uav, ugv) + s.groups.uav_height_m**2)
    return s.groups.bandwidth_hz * math.log2(1 + s.groups.power_w * path / s.groups.noise_w)


@in_place_kernel
def in_range_after(one: Record, other: Record, range_m: float, seconds: float) -> bool:
    x, y = one.x - other.x + (one.vx - other.vx) * seconds, one.y - other.y + (one.vy - other.vy) * seconds
    return x * x + y * y <= range_m**2


@in_place_kernel
def link_duration_s(one: Record, other: Record, range_m: float) -> float:
    """Until two bodies that keep their velocities part by `range_m` (COPP-DDPG eq. 2, in the plane)."""
    x, y, vx, vy = one.x - other.x, one.y - other.y, one.vx - other.vx, one.vy - other.vy
    room_m2, speed2, outward = range_m**2 - x * x - y * y, vx * vx + vy * vy, x * vx + y * vy
    if room_m2 < 0:
        return 0.0
    if speed2 == 0:
        return math.inf
    return (math.sqrt(outward**2 + speed2 * room_m2) - outward) / speed2
