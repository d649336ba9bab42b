"""The columns of what each kind of agent sees, and of what it may do.

Observations are stored in float16, so their units keep them near 1: megabits, gigacycles, gigahertz
and kilometres. No column depends on a hidden type or on the future.
"""

from enum import IntEnum

from fedvec.config import Config, Kind


class Own(IntEnum):
    """A vehicle's first columns. `Server` follows, once for each `Target` from NEAREST_RSU to CLOUD.

    A wide observation goes on with a `Server` for PEER, and then `More`.
    """

    MBIT = 0
    GCYCLES = 1
    DEADLINE_S = 2
    GHZ = 3
    WAIT_S = 4


class Target(IntEnum):
    LOCAL = 0
    NEAREST_RSU = 1
    SECOND_RSU = 2
    UAV = 3
    CLOUD = 4
    PEER = 5  # the nearest idle vehicle


class Server(IntEnum):
    """All zero when the server is out of range."""

    S_PER_MBIT = 0  # upload time at the recent crowd and interference, without fading
    CROWD = 1  # recent uploads in a slot, in tens
    WAIT_S = 2
    RECENT_WAIT_S = 3
    GHZ = 4
    TRUST = 5
    LINK_S = 6


class More(IntEnum):
    PRIORITY = 0
    PRIVACY_BITS = 1
    CHANGERS = 2  # vehicles near its RSU that change their pseudonym in a slot, of late
    EDGE = 3  # the number of its nearest RSU
    NODE = 4  # that of each `Server`, or -1


class Act(IntEnum):
    """A vehicle's action. It may end after any column from KEPT on."""

    TARGET = 0
    KEPT = 1  # the share that stays on board
    SECOND = 2  # a Target for a further part, or LOCAL for none
    SECOND_SHARE = 3  # of what leaves
    POWER = 4  # share of radio.power_w
    CPU = 5  # share of its processor's speed
    BANDWIDTH = 6  # its weight among the uploads to its node
    CORES = 7  # of an RSU or UAV, that run it together
    PSEUDONYM = 8  # 1 to change it


ACT_DEFAULTS = (0.0, 0.0, 0.0, 0.0, 1.0, 1.0, 1.0, 1.0, 0.0)


class Buyer(IntEnum):
    """An RSU's columns."""

    WAIT_S = 0
    RECENT_WAIT_S = 1
    LOAD = 2  # the work that arrived in the last period, over what its own cores do in one
    CROWD = 3
    LEASED = 4  # cores bought for the last period, over its own
    SUPPLY = 5  # cores of the trusted sellers nearest to it, over its own cores


class Flight(IntEnum):
    """A UAV's first columns. `Partner` follows, once for each UGV in view.

    A wide observation goes on with `Goal` for each subtask, and then `Past` for each UGV.
    """

    MBIT = 0
    GCYCLES = 1
    DEADLINE_S = 2
    CROWD_X_KM = 3  # from the UAV to the centre of the vehicles that it could serve
    CROWD_Y_KM = 4


class Partner(IntEnum):
    """All zero when the UGV is out of range."""

    GHZ = 0
    TRUST = 1
    WAIT_S = 2
    VMS = 3  # offered to groups in the last period, in tens
    KM = 4


class Goal(IntEnum):
    MBIT = 0
    GCYCLES = 1
    DEADLINE_S = 2
    CENTIJOULES = 3
    RELIABILITY = 4


class Past(IntEnum):
    """All zero when the UGV is out of range."""

    S_PER_MBIT = 0
    SECRET_MBPS = 1
    FAILED = 2  # 1 once it has failed authentication
    KEPT_SHARE = 3  # of all its jobs, with one to its credit
    WORTH = 4  # a moving average of its subtasks' values
    NEWS = 5  # 1 if its latest job became known in the last period, and was kept; -1 if dropped
    JOBS = 6  # the same for each of its last RECENT_JOBS, whenever they were, the latest first


class Seller(IntEnum):
    """A UGV's columns."""

    UNIT_COST = 0
    VMS = 1  # in tens
    SOLD_SHARE = 2
    HIRED_SHARE = 3
    RSU_WAIT_S = 4
    TRUST = 5


OWN, SERVER, SERVERS, FLIGHT, PARTNER = len(Own), len(Server), len(Target) - 1, len(Flight), len(Partner)
MORE = OWN + SERVERS * SERVER
NARROW, WIDE = MORE - SERVER, MORE + More.NODE + SERVERS
SUBTASKS, RECENT_JOBS = 5, 6
GOAL, PAST = len(Goal), Past.JOBS + RECENT_JOBS


def features(config: Config, kind: Kind) -> int:
    """The number of columns that a kind of agent observes."""
    view = config.groups.view
    return {
        "vehicle": WIDE if config.wide_offloading else NARROW,
        "rsu": len(Buyer),
        "uav": FLIGHT + view * PARTNER + config.wide_matching * (SUBTASKS * GOAL + view * PAST),
        "ugv": len(Seller),
    }[kind]
