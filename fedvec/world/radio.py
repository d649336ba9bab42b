"""Channel gains, rates and link lifetimes."""

import math

from fedvec.arrays import Record
from fedvec.kernel import in_place_kernel
from fedvec.world.draws import Purpose, as_normal, as_uniform, bits
from fedvec.world.elementary import elevation, exp, log

SHADOW_TILE_M = 10.0
LONGEST_LINK_S = 10.0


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
def group_rate_bps(s: Record, uav: Record, ugv: Record) -> float:
    """From a UAV down to a UGV, by the power law (group formation, below eq. 3)."""
    distance_m2 = apart_m2(uav, ugv) + s.groups.uav_height_m**2
    path = s.radio.reference_gain * distance_m2 ** (-s.radio.exponent / 2)
    return s.groups.bandwidth_hz * math.log2(1 + s.groups.power_w * path / s.groups.noise_w)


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
