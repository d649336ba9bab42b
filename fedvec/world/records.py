"""The rows that make up the state of a world. Times are absolute, in seconds since its start."""

import numpy as np

from fedvec.arrays import Records

HONEST, SLOW, BLACKHOLE, ON_OFF = range(4)
DONE, LATE, LOST = range(3)
VEHICLE_KIND, RSU_KIND, UAV_KIND, UGV_KIND, CLOUD_KIND, IDLE_KIND = range(6)
NOBODY = -1

CO_CHANNEL = 2
"""The nearest nodes on a node's channel, at which its users interfere."""


LINE_BYTES, _HUGE_PAGE_BYTES = 64, 1 << 21


def record(**fields: object) -> np.dtype:
    return np.dtype(list(fields.items()), align=True)


def blank_rows(count: int, dtype: np.dtype) -> Records:
    """Zeros that start on a cache line. Many start on a huge page, which NumPy asks for from 4 MiB up."""
    size = count * dtype.itemsize
    step = _HUGE_PAGE_BYTES if size > _HUGE_PAGE_BYTES // 8 else LINE_BYTES
    space = np.zeros(-(-size // step) * step + step, np.uint8)
    start = -space.ctypes.data % step
    return space[start : start + size].view(dtype)


# Vehicles and nodes are read in no order, so the fields that one loop needs share a cache line.
VEHICLE = record(
    x="f8",
    y="f8",
    vx="f8",
    vy="f8",
    hz="f8",
    free_s="f8",  # when its processor has worked off its queue
    rsu="i4",  # the nearest
    second_rsu="i4",  # the next nearest in that one's district
    uploads="i4",
    present="i4",
    placed_x="f8",  # where it last looked for its RSUs
    placed_y="f8",
    leeway_x="f8",  # and the straight way from there along which they stay the same
    leeway_y="f8",
    private_until_s="f8",  # when its pseudonym will have lost all its privacy
    sample="i8",  # its place in the trace
    id="i4",
    holding="i4",  # packets and model updates that are not on air yet
    idle="i8",  # its node, if it serves others in place of having tasks; else 0
)

NODE = record(
    # its radio
    x="f8",
    y="f8",
    bandwidth_hz="f8",
    range_m="f8",
    users="f8",  # in this slot, as are the next two
    airtime_s="f8",
    heard_w="f8",
    kind="i4",
    cloud="i4",  # RSU: the node behind its backhaul
    # what anyone may observe
    vx="f8",
    vy="f8",
    crowd="f8",  # recent uploads in a slot
    interference_w="f8",  # recent
    wait_s="f8",  # until its first free core, at the start of this slot
    recent_wait_s="f8",
    trust="f8",
    observed_hz="f8",
    # its queue
    hz="f8",  # as advertised
    waited_s="f8",  # in this slot, as is the next
    admitted="f8",
    long_wait_s="f8",  # fading sums over the jobs admitted
    long_cycles="f8",
    work_cycles="f8",  # in this market period
    first_core="i4",
    cores="i4",
    leased="i4",  # its first so many cores work for its RSU
    nature="i4",  # hidden
    # its record
    kept="f8",  # fading count of jobs returned
    dropped="f8",  # and never returned
    timed="f8",  # and started
    slowness="f8",  # fading sum, over the jobs started, of time taken over time promised
    backhaul_free_s="f8",  # cloud
    earned="f8",  # in this market period, towards its own objective
    lease_bps="f8",
    next_seller="i4",  # from an RSU, a chain through the sellers whose cores it has bought
    phase="i4",  # hidden
    # where it is drawn to
    pull="f8",  # UAV: fading weight of the vehicles under it, and their weighted position
    pull_x="f8",
    pull_y="f8",
    home_x="f8",
    home_y="f8",
    changers="f8",  # of pseudonyms, in this slot
    recent_changers="f8",
    agent="i4",  # its number among its kind
    rsu="i4",  # the nearest to its home, or to an idle vehicle
    # once a market period
    belief=("f8", 3),  # that it is untrusted, uncertain or trusted
    unit_cost="f8",  # UGV
    sold_share="f8",  # UGV: recent share of its auction offers that won
    hired_share="f8",  # UGV: and of its VMs for groups that were taken
    utility="f8",  # UAV: the sum over its graph tasks so far, and their number
    graph_tasks="f8",
    buyer="i4",  # seller: the RSU that it bids to
    offered="i4",  # UGV: VMs open to groups
    reported="f8",  # receipts
    completed="f8",  # in time
    abnormal="f8",  # dropped or slow
    spare=("f8", 4),  # up to a whole line
)

UPLOAD = record(
    born_s="f8",
    due_s="f8",
    start_s="f8",  # it is not on air before this
    bits="f8",
    left_bits="f8",
    cycles="f8",
    before_s="f8",  # when the task's earlier parts end
    gain="f8",
    arrival_s="f8",
    energy_j="f4",
    power_w="f4",
    toll="f4",
    slot="i4",
    money="f4",
    exposure="f4",  # bits of location privacy that its vehicle lacked
    power_share="f4",
    band_weight="f4",
    origin="i4",  # the vehicle whose task it is
    vehicle="i4",  # the one that holds it
    access="i4",  # the node that receives it
    server="i4",  # the node that runs it; NOBODY for a model update
    cores="i2",
    hops="i2",
    level="i1",  # of priority
    leads="i1",  # the next row is the same task's next part
    follows="i1",  # the row before is its part before
)
"""A part of a task on its way to a server."""

ENDING = record(
    end_s="f8",
    delay_s="f8",
    energy_j="f8",
    money="f8",
    cost="f8",
    agent="i4",
    server="i4",  # the last node that it was sent to
    on_board="i4",  # the vehicle that runs all of it, if one does
    outcome="i1",
    level="i1",
    kind="i1",
)
"""A task whose fate is sealed. It is in flight until `end_s`."""

RECEIPT = record(known_s="f8", slowness="f8", node="i4", dropped="i2", completed="i2")
"""Evidence about a node, which nobody has before `known_s`. `slowness` is 0 if the job never started."""

REWARD = record(
    slot="i8",
    agent="i4",
    kind="i4",
    reward="f4",
    **dict.fromkeys(("cost", "delay_s", "energy_j", "money", "missed"), "f4"),  # of a task
    trust="f4",  # of its server
    utility="f4",  # of a graph task, and the same weighted for fairness
    fair_utility="f4",
)
"""What came of a decision."""

LEVELS = 3
DELAY_BINS, SHORTEST_DELAY_S, BINS_PER_E = 2048, 1e-5, 100
TALLY = record(
    **dict.fromkeys(("created", "done", "late", "lost", "cost", "delay_s", "energy_j", "money"), "f8"),
    **dict.fromkeys(("handovers", "offloaded", "to_honest", "privacy_bits"), "f8"),
    **dict.fromkeys(("units_bought", "units_wanted", "auction_cost", "paid", "winners", "transfer_s"), "f8"),
    **dict.fromkeys(("relayed", "relay_arrived", "relay_dropped", "relay_looped", "relay_stranded"), "f8"),
    **dict.fromkeys(("hops", "sound_hops", "relay_bits", "relay_delay_s", "relay_energy_j"), "f8"),
    **dict.fromkeys(("graph_tasks", "groups_formed", "graph_done", "graph_returned", "hopeless"), "f8"),
    **dict.fromkeys(("attackers", "attackers_hired", "honest_seen", "honest_refused", "secrecy_bps"), "f8"),
    **dict.fromkeys(("utility", "fair_utility", "valued_uavs", "seconds"), "f8"),
    ended_by_level=("f8", LEVELS),
    missed_by_level=("f8", LEVELS),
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
        size = self.size.item()
        if size + more > len(self.rows):
            grown = blank_rows((size + more) * 3 // 2, self.rows.dtype)
            grown[:size] = self.live
            self.rows = grown
        return self.rows, self.size

    def extend(self, rows: Records) -> None:
        self.with_room(len(rows))
        self.size += len(rows)
        self.live[len(self) - len(rows) :] = rows

    def take(self) -> Records:
        rows = np.frombuffer(self.live.view(np.uint8).copy(), self.rows.dtype)  # or NumPy goes field by field
        self.size[0] = 0
        return rows
