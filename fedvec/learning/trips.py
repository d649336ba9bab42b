"""The experience that agents train on."""

from typing import Any, NamedTuple


class Trips(NamedTuple):
    """Recorded decisions, as arrays, or as tensors in training. Each is [agents, trips, steps, ...].

    Steps where `mask` is false hold no decision, and what the other arrays have there is ignored.
    """

    obs: Any
    action: Any
    """What the policy chose: by default its heads' picks in order, each an index into its head's options."""
    reward: Any
    mask: Any
