"""What a vehicle's policy reads of each option. All follows from the observation that the rules get.

The first feature estimates the task's own cost. The others let training correct that estimate, and find
what the option costs other vehicles. Their factors put them in similar units, so one rate suits all.
"""

import math
from enum import IntEnum

import numpy as np

from fedvec.arrays import Floats, Record
from fedvec.kernel import in_place_kernel
from fedvec.methods.options import (
    OPTIONS,
    both_parts_s,
    column,
    in_reach,
    off_board,
    on_board,
    option_count,
    priority,
)
from fedvec.world.elementary import exp
from fedvec.world.observations import Own, Server, Target
from fedvec.world.outcomes import task_cost


class Feature(IntEnum):
    IN_REACH = 0
    COST = 1
    RISK = 2
    LOCAL_WORK = 3
    LEAVES = 4
    TIGHTNESS = 5
    UPLOAD = 6
    WEAK_UPLOAD = 7
    CROWD = 8
    RECENT_WAIT = 9
    UAV_WORK = 10
    DISTRUST = 11
    CROWDED_WORK = 12
    QUEUED_WORK = 13
    RACE = 14
    BLOCKING = 15
    WORK_SHARE = 16
    ANY_DISTRUST = 17


WIDTH = len(Feature)


def option_features(s: Record, obs: Floats) -> Floats:
    """[n, a vehicle's columns] -> [n, options, WIDTH]. Zero for an option out of reach, or a blank row."""
    features = np.zeros((len(obs), option_count(obs.shape[1]), WIDTH), np.float32)
    _describe_all(s, obs, features)
    return features


def expected_features(features: Floats, scores: Floats) -> Floats:
    """The mean over the options, by the softmax of their scores. [n, options, WIDTH], [n, options]."""
    means = np.zeros((len(features), WIDTH), np.float32)
    _average(features, scores, means)
    return means


@in_place_kernel
def _average(features: Floats, scores: Floats, means: Floats) -> None:
    for row in range(len(features)):
        best, total = -math.inf, 0.0
        for score in scores[row]:
            best = max(best, score)
        for option in range(features.shape[1]):
            if features[row, option, Feature.IN_REACH]:
                chance = exp(scores[row, option] - best)
                total += chance
                for at in range(WIDTH):
                    means[row, at] += np.float32(chance) * features[row, option, at]
        for at in range(WIDTH if total else 0):
            means[row, at] /= total


@in_place_kernel
def _describe_all(s: Record, obs: Floats, features: Floats) -> None:
    for row in range(len(obs)):
        for option in range(features.shape[1]):
            if obs[row, Own.DEADLINE_S] > 0 and in_reach(obs, row, option):
                _describe(s, obs, row, option, features[row, option])


@in_place_kernel
def _describe(s: Record, obs: Floats, row: int, option: int, out: Floats) -> None:
    deadline_s = obs[row, Own.DEADLINE_S]
    wait_s, local_s, energy_j = on_board(s, obs, row, option)
    delay_s, money = wait_s + local_s, 0.0
    risk = 1.0 * (delay_s > deadline_s)
    if option:
        at, target = column(option), int(OPTIONS[option, 0])
        by_uav, by_peer = target == Target.UAV, target == Target.PEER
        upload_s, backhaul_s, work_s, money = off_board(s, obs, row, option)
        crowd, trust = obs[row, at + Server.CROWD], obs[row, at + Server.TRUST]
        queue_s, recent_s = (
            max(obs[row, at + Server.WAIT_S] - upload_s, 0),
            obs[row, at + Server.RECENT_WAIT_S],
        )
        risk = 1.0 * (both_parts_s(s, delay_s, -work_s, work_s) > deadline_s)
        here_s, away_s = min(delay_s, deadline_s), upload_s + max(queue_s, recent_s) + backhaul_s + work_s
        delay_s = both_parts_s(s, delay_s, upload_s + max(queue_s, recent_s) + backhaul_s, work_s)

        slack_s = max(min(deadline_s - queue_s - backhaul_s - work_s, obs[row, at + Server.LINK_S]), 1e-4)
        tightness = min((upload_s + recent_s + 0.003) / slack_s, 100)
        if by_peer and delay_s > obs[row, at + Server.LINK_S]:  # no backhaul brings its result
            risk = 1.0
        risk = 1 - trust * (1 - max(risk, tightness**3 / (0.4 + tightness**3)))

        band_hz = (
            s.radio.uav_bandwidth_hz
            if by_uav
            else s.radio.v2v_bandwidth_hz
            if by_peer
            else s.radio.bandwidth_hz
        )
        bits_per_hz = 1e6 * (10 * crowd + 1) / max(obs[row, at + Server.S_PER_MBIT] * band_hz, 1e-9)
        upload_s = min(upload_s, deadline_s)
        energy_j += s.radio.power_w * upload_s
        out[Feature.LEAVES] = 0.25
        out[Feature.TIGHTNESS] = 1.6 * min(tightness, 1)
        out[Feature.UPLOAD] = 8 * upload_s
        out[Feature.WEAK_UPLOAD] = 24 * upload_s / (1.5 + bits_per_hz)  # fading hurts a weak link most
        out[Feature.CROWD] = 0.16 * min(crowd, 10)
        out[Feature.RECENT_WAIT] = 12 * min(recent_s, 0.3)
        out[Feature.UAV_WORK] = 12 * min(work_s, deadline_s) * (by_uav or by_peer)
        out[Feature.DISTRUST] = 0.8 * math.sqrt(max(1 - trust, 0))
        out[Feature.ANY_DISTRUST] = 0.2 * min(50 * max(1 - trust, 0), 1)
        work_s = min(work_s, deadline_s)
        out[Feature.CROWDED_WORK] = 4 * work_s * min(crowd, 5)
        out[Feature.QUEUED_WORK] = 30 * work_s * math.sqrt(min(max(queue_s, recent_s), 0.3))
        out[Feature.RACE] = (
            4 * here_s * min(here_s / away_s, away_s / max(here_s, 1e-6)) ** 2
        )  # either may end last
        out[Feature.WORK_SHARE] = work_s / deadline_s
    delay_s = min(delay_s, deadline_s)
    delay_s += risk * (deadline_s - delay_s)
    expected = task_cost(s, delay_s, deadline_s, priority(obs, row), energy_j, money, False)
    out[Feature.IN_REACH] = 1
    out[Feature.COST] = 4 * (expected + risk * s.cost.penalty)
    out[Feature.RISK] = 1.6 * risk
    out[Feature.LOCAL_WORK] = 2.4 * min(local_s, deadline_s)
    out[Feature.BLOCKING] = (
        8 * min(local_s, deadline_s) * min(wait_s + local_s, deadline_s)
    )  # of its next tasks
