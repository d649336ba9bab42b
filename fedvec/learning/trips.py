"""The experience that agents train on."""

from typing import NamedTuple

from fedvec.arrays import Bools, Floats, Ints


class Trips(NamedTuple):
    """One round's decisions, all made with the weights that training starts from.

    Steps where `mask` is false hold no decision, and what the other arrays have there is ignored.
    """

    obs: Floats
    """float16 [agents, trips, steps, features]"""
    action: Ints
    """int16 [agents, trips, steps, picks]: the heads in order, each pick an index into its head's options"""
    reward: Floats
    """float32 [agents, trips, steps]"""
    mask: Bools
    """[agents, trips, steps]"""
