"""The rows that make up the state of a world. Times are absolute, in seconds since its start."""

import numpy as np

from fedvec.arrays import Records

HONEST, SLOW, BLACKHOLE, ON_OFF = range(4)
DONE, LATE, LOST = range(3)
VEHICLE_KIND, RSU_KIND, UAV_KIND, UGV_KIND, CLOUD_KIND = range(5)
NOBODY = -1

CO_CHANNEL = 2
"""The nearest nodes on a node's channel, at which its users interfere."""


def record(**fields: object) -> np.dtype:
    return np.dtype(list(fields.items()), align=True)


VEHICLE = record(
    x="f8",
    y="f8",
    vx="f8",
    vy="f8",
    hz="f8",
    free_s="f8",  # when its processor has worked off its queue
    placed_x="f8",  # where it last looked for its RSUs
    placed_y="f8",
    leeway_m="f8",  # and how far from there they stay the same
    sample="i8",  # its place in the trace
    id="i4",
    rsu="i4",  # the nearest
    second_rsu="i4",  # the next nearest in that one's district
    uploads="i4",
    present="i4",
)

NODE = record(
    x="f8",
    y="f8",
    vx="f8",
    vy="f8",
    home_x="f8",
    home_y="f8",
    hz="f8",  # as advertised
    bandwidth_hz="f8",
    # what anyone may observe
    crowd="f8",  # recent uploads in a slot
    interference_w="f8",  # recent
    recent_wait_s="f8",
    kept="f8",  # fading count of jobs returned
    dropped="f8",  # and never returned
    timed="f8",  # and started
    slowness="f8",  # fading sum, over the jobs started, of time taken over time promised
    trust="f8",
    observed_hz="f8",
    wait_s="f8",  # until its first free core, at the start of this slot
    long_wait_s="f8",  # fading sums over the jobs admitted
    long_cycles="f8",
    # this slot alone
    users="f8",
    airtime_s="f8",
    heard_w="f8",
    waited_s="f8",
    admitted="f8",
    # this market period
    earned="f8",  # towards its own objective
    work_cycles="f8",
    lease_bps="f8",
    # by kind
    backhaul_free_s="f8",  # cloud
    unit_cost="f8",  # UGV
    sold_share="f8",  # UGV: recent share of its auction offers that won
    hired_share="f8",  # UGV: and of its VMs for groups that were taken
    pull="f8",  # UAV: fading weight of the vehicles under it, and their weighted position
    pull_x="f8",
    pull_y="f8",
    kind="i4",
    agent="i4",  # its number among its kind
    rsu="i4",  # the nearest to its home
    cloud="i4",  # RSU: the node behind its backhaul
    nature="i4",  # hidden
    phase="i4",  # hidden
    first_core="i4",
    cores="i4",
    leased="i4",  # its first so many cores work for its RSU
    offered="i4",  # UGV: VMs open to groups
)

UPLOAD = record(
    born_s="f8",
    due_s="f8",
    bits="f8",
    left_bits="f8",
    cycles="f8",
    local_end_s="f8",  # of the share that stayed on board
    energy_j="f8",
    power_w="f8",
    gain="f8",
    arrival_s="f8",
    toll="f8",
    slot="i8",
    vehicle="i4",
    access="i4",  # the node that receives it
    server="i4",  # the node that runs it
)

ENDING = record(
    end_s="f8",
    delay_s="f8",
    energy_j="f8",
    money="f8",
    outcome="i4",
    on_board="i4",  # the vehicle that runs all of it, if one does
)
"""A task whose fate is sealed. It is in flight until `end_s`."""

RECEIPT = record(known_s="f8", slowness="f8", node="i4", dropped="i4")
"""Evidence about a node, which nobody has before `known_s`. `slowness` is 0 if the job never started."""

REWARD = record(slot="i8", agent="i4", reward="f4", kind="i4")

DELAY_BINS, SHORTEST_DELAY_S, BINS_PER_E = 2048, 1e-5, 100
TALLY = record(
    **dict.fromkeys(("created", "done", "late", "lost", "cost", "delay_s", "energy_j", "money"), "f8"),
    **dict.fromkeys(("units_bought", "groups_formed", "handovers"), "f8"),
    objective=("f8", 4),
    scored=("f8", 4),
    delays=("f8", DELAY_BINS),
)
"""Sums over a stretch of time, which add across districts."""


class Table:
    """Rows that kernels append to and sweep in place. They get `rows` and `size`, and never overrun."""

    def __init__(self, dtype: np.dtype) -> None:
        self.rows = np.zeros(0, dtype)
        self.size = np.zeros(1, np.int64)

    def __len__(self) -> int:
        return self.size.item()

    @property
    def live(self) -> Records:
        return self.rows[: self.size.item()]

    def with_room(self, more: int) -> tuple[Records, Records]:
        size = len(self)
        if size + more > len(self.rows):
            grown = np.zeros((size + more) * 3 // 2, self.rows.dtype)
            grown[:size] = self.live
            self.rows = grown
        return self.rows, self.size

    def extend(self, rows: Records) -> None:
        self.with_room(len(rows))
        self.size += len(rows)
        self.live[len(self) - len(rows) :] = rows

    def take(self) -> Records:
        rows = self.live.view(np.uint8).copy().view(self.rows.dtype)  # or NumPy would go field by field
        self.size[0] = 0
        return rows
