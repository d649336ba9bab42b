"""The columns of what each kind of agent sees, and of what it may do.

Observations are stored in float16, so their units keep them near 1: megabits, gigacycles, gigahertz
and kilometres. No column depends on a hidden type or on the future.
"""

from enum import IntEnum

from fedvec.config import Kind
from fedvec.world.layout import UGVS_IN_VIEW


class Own(IntEnum):
    """A vehicle's first columns. `Server` follows, once for each `Target` but LOCAL."""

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


class Server(IntEnum):
    """All zero when the server is out of range."""

    S_PER_MBIT = 0  # upload time at the recent crowd and interference, without fading
    CROWD = 1  # recent uploads in a slot, in tens
    WAIT_S = 2
    RECENT_WAIT_S = 3
    GHZ = 4
    TRUST = 5
    LINK_S = 6


class Buyer(IntEnum):
    """An RSU's columns."""

    WAIT_S = 0
    RECENT_WAIT_S = 1
    LOAD = 2  # the work that arrived in the last period, over what its own cores do in one
    CROWD = 3
    LEASED = 4  # cores bought for the last period, over its own
    SUPPLY = 5  # VMs of the trusted UGVs that sell to it, over its own cores


class Flight(IntEnum):
    """A UAV's first columns. `Partner` follows, once for each UGV in view."""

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


class Seller(IntEnum):
    """A UGV's columns."""

    UNIT_COST = 0
    VMS = 1  # in tens
    SOLD_SHARE = 2
    HIRED_SHARE = 3
    RSU_WAIT_S = 4
    TRUST = 5


OWN, SERVER, SERVERS, FLIGHT, PARTNER = len(Own), len(Server), len(Target) - 1, len(Flight), len(Partner)
GROUP_CHOICES = 4

FEATURES: dict[Kind, int] = {
    "vehicle": OWN + SERVERS * SERVER,
    "rsu": len(Buyer),
    "uav": FLIGHT + UGVS_IN_VIEW * PARTNER,
    "ugv": len(Seller),
}
ACTIONS: dict[Kind, int] = {
    "vehicle": 2,  # a Target, and the share of the task kept on board
    "rsu": 1,  # units to buy
    "uav": 2 + GROUP_CHOICES,  # velocity over top speed; then UGVs by place in view, best first, or -1
    "ugv": 3,  # shares of its VMs for the auction and for groups, and its bid over its cost
}
