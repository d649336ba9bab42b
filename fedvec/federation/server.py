"""The server's side of a round."""

import logging
import math
import random
from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np
from flwr.app import ConfigRecord, Message, MetricRecord
from flwr.serverapp.strategy import FedAdam

from fedvec.arrays import Floats
from fedvec.config import Federation
from fedvec.federation import wire
from fedvec.federation.grid import Deliver, HostedGrid
from fedvec.federation.strategies import build_strategy

_LARGEST_VALUE = 1e18
"""Beyond this a model has diverged, and the squares that FedAdam keeps would overflow float32."""


class Server:
    """Holds the global model of one kind of agent, and aggregates the edge nodes' models into it.

    `weights` is the model, float32 [P] and read-only. `replies` counts the nodes that the last round drew on;
    when it is 0, that round changed nothing.
    """

    def __init__(
        self,
        config: Federation,
        weights: Floats,
        nodes: Sequence[int],
        deliver: Deliver,
        host_of: Callable[[int], int],
    ) -> None:
        if weights.ndim != 1:
            raise ValueError(f"the model must be a vector, not of shape {weights.shape}")
        logging.getLogger("flwr").setLevel(logging.WARNING)
        self.weights = _frozen(weights)
        self.replies = 0
        self._grid = HostedGrid(nodes, deliver, host_of)
        self._strategy = build_strategy(config, len(nodes))

    def aggregate(self, round: int) -> Floats:
        """Ask every node for its model, and return the new global one. FedAdam counts `round` from 0."""
        replies = self._grid.send_and_receive(self._requests(round))
        usable = [reply for reply in replies if _is_usable(reply, len(self.weights))]
        arrays, _ = self._strategy.aggregate_train(round, usable)
        if arrays:
            self.weights = _frozen(arrays[wire.MODEL].numpy())
        self.replies = len(usable)
        return self.weights

    def state(self) -> dict[str, Floats]:
        """Copies of all that later rounds depend on. The names and shapes are the same in every round."""
        state = {"weights": self.weights.copy()}
        if isinstance(self._strategy, FedAdam):
            for name, moment in (("first_moment", self._strategy.m_t), ("second_moment", self._strategy.v_t)):
                state[name] = moment[wire.MODEL].copy() if moment else np.zeros_like(self.weights)
        return state

    def restore(self, state: Mapping[str, Floats]) -> None:
        """Carry on from the `state()` of a server with the same strategy and model size."""
        given, needed = ({name: array.shape for name, array in s.items()} for s in (state, self.state()))
        if given != needed:
            raise ValueError(f"the saved state holds {given}, but this server needs {needed}")
        self.weights = _frozen(state["weights"])
        if isinstance(self._strategy, FedAdam):
            self._strategy.m_t = {wire.MODEL: state["first_moment"].copy()}
            self._strategy.v_t = {wire.MODEL: state["second_moment"].copy()}

    def _requests(self, round: int) -> Iterable[Message]:
        # Flower shuffles the nodes with Python's global generator, which belongs to the user.
        generator = random.getstate()
        try:
            return self._strategy.configure_train(
                round, wire.encode(self.weights), ConfigRecord(), self._grid
            )
        finally:
            random.setstate(generator)


def _is_usable(reply: Message, size: int) -> bool:
    """Whether a reply holds a sound model of the right size, a positive weight and nothing else."""
    if reply.has_error() or len(reply.content) != 2:
        return False
    metrics = reply.content.get(wire.METRICS)
    if not isinstance(metrics, MetricRecord) or list(metrics) != [wire.WEIGHT]:
        return False
    weight = metrics[wire.WEIGHT]
    if isinstance(weight, list) or not 0 < weight < math.inf:
        return False
    model = wire.decode(reply.content)
    return model is not None and len(model) == size and bool(np.abs(model).max(initial=0) <= _LARGEST_VALUE)


def _frozen(weights: Floats) -> Floats:
    weights = np.array(weights, np.float32)
    weights.flags.writeable = False
    return weights
