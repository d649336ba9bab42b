"""COPP-DDPG: each vehicle's own DDPG, for the place, the split, the server's cores and the pseudonym.

Priorities, link durations, contention and location privacy are the world's, and reach it through the cost.
"""

from fedvec.methods.off_policy import Ddpg


class CoppDdpg(Ddpg):
    dials = ("kept", "cores", "pseudonym")


class BopDdpg(Ddpg):
    """The paper's baseline that never splits a task."""

    dials = ("cores", "pseudonym")
