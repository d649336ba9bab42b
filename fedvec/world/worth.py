"""A graph task's worth to its UAV: secrecy, value, risk and fair utility (group formation, section II)."""

import math

from fedvec.arrays import Floats, Record
from fedvec.kernel import in_place_kernel
from fedvec.world.radio import group_rate_bps, power_law_gain

LEAST_UTILITY = 0.01
"""A floor under a running average, whose α-fair weight would otherwise be infinite."""


@in_place_kernel
def secrecy_rate_bps(s: Record, uav: Record, ugv: Record, eavesdroppers: Floats) -> float:
    """The UGV's rate less that of the best eavesdropper, which it jams, at the worst error in their gains."""
    law, overheard = s.groups, 0.0
    for at in range(len(eavesdroppers)):
        x, y = eavesdroppers[at, 0], eavesdroppers[at, 1]
        heard = power_law_gain(s, (uav.x - x) ** 2 + (uav.y - y) ** 2 + law.uav_height_m**2)
        jammed = power_law_gain(s, (ugv.x - x) ** 2 + (ugv.y - y) ** 2)
        floor_w = law.jamming_w * jammed * (1 - law.channel_error) + law.noise_w
        overheard = max(overheard, law.power_w * heard * (1 + law.channel_error) / floor_w)
    return max(group_rate_bps(s, uav, ugv) - law.bandwidth_hz * math.log2(1 + overheard), 0.0)


@in_place_kernel
def reliability(s: Record, failed: bool, secret_bps: float, bits: float, spare_s: float) -> float:
    """θ of eq. 7 to 10: half authentication, and half the share of the data that can be sent in secret."""
    accuracy = 0.0 if failed else 1 - (s.groups.false_alarm + s.groups.missed_detection) / 2
    return (accuracy + min(max(spare_s, 0.0) * secret_bps / bits, 1.0)) / 2


@in_place_kernel
def saved(spent: float, goal: float) -> float:
    """The value of time or of energy (eq. 4 and 6)."""
    return max(1 - spent / goal, 0.0)


@in_place_kernel
def shortfall(time_share: float, energy_share: float, reliability_share: float) -> float:
    """The loss Z, corrected: the sum of the goals' shortfalls, each up to 1/3. Each share is of its goal."""
    missed = min(max(time_share - 1, 0.0), 1.0) + min(max(energy_share - 1, 0.0), 1.0)
    return (missed + max(1 - reliability_share, 0.0)) / 3


@in_place_kernel
def cvar(losses: Floats, alpha: float) -> float:
    """The mean of the worst share `alpha` of the losses: eq. 12 with the factor 1/α that it lacks."""
    risk = math.inf if len(losses) else 0.0
    for level in losses:
        excess = 0.0
        for loss in losses:
            excess += max(loss - level, 0.0)
        risk = min(risk, level + excess / (alpha * len(losses)))
    return risk


@in_place_kernel
def mean_utility(uav: Record) -> float:
    return max(uav.utility / max(uav.graph_tasks, 1.0), LEAST_UTILITY)


@in_place_kernel
def alpha_fair(utility: float, alpha: float) -> float:
    """Eq. 15. Its slope, utility^-α, weighs a UAV's claim (eq. 29)."""
    return math.log(utility) if alpha == 1 else utility ** (1 - alpha) / (1 - alpha)
