"""A vehicle's options for a task, and what its observation says that each would take."""

import numpy as np

from fedvec.arrays import Floats, Record
from fedvec.kernel import in_place_kernel
from fedvec.world.observations import OWN, SERVER, Own, Server, Target

LOCAL_SHARES = (0.0, 0.25, 0.5)
OPTIONS = np.array(
    [(Target.LOCAL, 1.0)] + [(target, share) for target in list(Target)[1:] for share in LOCAL_SHARES],
    np.float32,
)
"""Each row is a vehicle's action."""


@in_place_kernel
def in_reach(obs: Floats, row: int, option: int) -> bool:
    return option == 0 or obs[row, column(option) + Server.GHZ] > 0


@in_place_kernel
def column(option: int) -> int:
    """Where the columns of an option's server start. A look-up in OPTIONS would keep callers from vectors."""
    return OWN + max(option - 1, 0) // len(LOCAL_SHARES) * SERVER


@in_place_kernel
def on_board(s: Record, obs: Floats, row: int, option: int) -> tuple[float, float, float]:
    """The share that stays: (seconds of waiting, seconds of work, joules)."""
    share = OPTIONS[option, 1]
    if share == 0:
        return 0.0, 0.0, 0.0
    work_s = share * obs[row, Own.GCYCLES] / max(obs[row, Own.GHZ], 1e-6)
    return obs[row, Own.WAIT_S], work_s, s.compute.capacitance * (obs[row, Own.GHZ] * 1e9) ** 3 * work_s


@in_place_kernel
def off_board(s: Record, obs: Floats, row: int, option: int) -> tuple[float, float, float, float]:
    """The share that leaves: (seconds of upload, of backhaul, of work, and money)."""
    at, share = column(option), 1 - OPTIONS[option, 1]
    mbit, gcycles = share * obs[row, Own.MBIT], share * obs[row, Own.GCYCLES]
    upload_s, work_s = mbit * obs[row, at + Server.S_PER_MBIT], gcycles / obs[row, at + Server.GHZ]
    if int(OPTIONS[option, 0]) != Target.CLOUD:
        return upload_s, 0.0, work_s, 0.0
    backhaul_s = mbit * 1e6 / s.compute.backhaul_bps + s.compute.backhaul_s
    return upload_s, backhaul_s, work_s, gcycles * 1e9 * s.cloud_price_per_cycle
