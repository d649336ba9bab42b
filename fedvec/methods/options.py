"""A vehicle's options for a task, and what its observation says that each would take."""

import numpy as np

from fedvec.arrays import Bools, Floats, Record
from fedvec.kernel import in_place_kernel
from fedvec.world.observations import MORE, OWN, SERVER, More, Own, Server, Target

LOCAL_SHARES = (0.0, 0.25, 0.5)
OPTIONS = np.array(
    [(Target.LOCAL, 1.0)] + [(target, share) for target in list(Target)[1:] for share in LOCAL_SHARES],
    np.float32,
)
"""Each row is a vehicle's action. Those for a peer come last."""


def option_count(width: int) -> int:
    """How many of OPTIONS an observation of so many columns describes."""
    return len(OPTIONS) - len(LOCAL_SHARES) * (width <= MORE)


@in_place_kernel
def priority(obs: Floats, row: int) -> float:
    return obs[row, MORE + More.PRIORITY] if obs.shape[1] > MORE else 1.0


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
def off_board(
    s: Record, obs: Floats, row: int, option: int, cores: float = 1.0
) -> tuple[float, float, float, float]:
    """The share that leaves: (seconds of upload, of backhaul, of work, and money)."""
    at, share = column(option), 1 - OPTIONS[option, 1]
    mbit, gcycles = share * obs[row, Own.MBIT], share * obs[row, Own.GCYCLES]
    upload_s, work_s = mbit * obs[row, at + Server.S_PER_MBIT], gcycles / obs[row, at + Server.GHZ]
    target = int(OPTIONS[option, 0])
    if target != Target.CLOUD:
        most = (
            1
            if target == Target.PEER
            else s.compute.uav_cores
            if target == Target.UAV
            else s.compute.rsu_cores
        )
        gang = min(cores, most)
        return upload_s, 0.0, work_s * (1 / gang), s.compute.price_per_ghz * gang * obs[row, at + Server.GHZ]
    backhaul_s = mbit * 1e6 / s.compute.backhaul_bps + s.compute.backhaul_s
    return upload_s, backhaul_s, work_s, gcycles * 1e9 * s.cloud_price_per_cycle


@in_place_kernel
def both_parts_s(s: Record, local_s: float, ready_s: float, work_s: float) -> float:
    """When a split task ends. The part that leaves is at a free core by `ready_s`, and may need the other."""
    return max(local_s, ready_s) + work_s if s.tasks.dependent else max(local_s, ready_s + work_s)


def targets_in_reach(obs: Floats) -> Bools:
    """[rows, a vehicle's columns] -> [rows, targets], on board first."""
    return np.column_stack([np.ones(len(obs), bool), obs[:, OWN + Server.GHZ : MORE : SERVER] > 0])
