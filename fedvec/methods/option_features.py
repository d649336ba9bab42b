"""What a vehicle's policy reads of each option. All of it follows from the observation that the rules get."""

import math

import numpy as np

from fedvec.arrays import Floats, Record
from fedvec.kernel import kernel
from fedvec.methods.options import OPTIONS, column, in_reach, off_board, on_board
from fedvec.world.observations import Own, Server, Target

WIDTH = 16


@kernel
def option_features(s: Record, obs: Floats) -> Floats:
    features = np.zeros((len(obs), len(OPTIONS), WIDTH), np.float32)
    for row in range(len(obs)):
        deadline_s = obs[row, Own.DEADLINE_S]
        if deadline_s <= 0:
            continue
        for option in range(len(OPTIONS)):
            if not in_reach(obs, row, option):
                continue
            f = features[row, option]
            wait_s, work_s, energy_j = on_board(s, obs, row, option)
            delay_s = wait_s + work_s
            late = 1.0 * (delay_s > deadline_s)
            f[0] = 1
            if option:
                at = column(option)
                upload_s, backhaul_s, remote_s, money = off_board(s, obs, row, option)
                queue_s = max(obs[row, at + Server.WAIT_S] - upload_s, obs[row, at + Server.RECENT_WAIT_S])
                fixed_s = queue_s + backhaul_s + remote_s
                delay_s = max(delay_s, upload_s + fixed_s)
                ratio = upload_s / max(min(deadline_s - fixed_s, obs[row, at + Server.LINK_S]), 1e-3)
                late = max(late, ratio**3 / (1 + ratio**3))
                f[5] = min(upload_s, deadline_s) * 5
                f[6] = min(queue_s, deadline_s) * 5
                f[7] = money
                f[8] = 1 - obs[row, at + Server.TRUST]
                f[9] = min(ratio, 1.0)
                f[10] = min(remote_s, deadline_s) * 5
                f[11] = int(OPTIONS[option, 0]) == Target.UAV
                f[12] = int(OPTIONS[option, 0]) == Target.SECOND_RSU
                f[13] = math.log1p(obs[row, at + Server.CROWD] * 10) / 2
                f[14] = min(upload_s, deadline_s) * 5 * f[13]
            f[1] = min(delay_s, deadline_s) * 5
            f[2] = late * 2
            f[3] = min(energy_j, 1.0) * 5
            f[4] = min(work_s, deadline_s) * 5
            f[15] = OPTIONS[option, 1]
    return features
