"""The server's side of a round."""

import logging
import math
import random
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from flwr.app import Array, ArrayRecord, ConfigRecord, Message, MetricRecord

from fedvec.arrays import Floats
from fedvec.config import Federation
from fedvec.federation import wire
from fedvec.federation.grid import Deliver, HostedGrid
from fedvec.federation.strategies import build_strategy

_FORMS: dict[str, Callable[[Floats], Any]] = {
    "dict": lambda array: {wire.MODEL: array.copy()},
    "list": lambda array: [array.copy()],
    "record": lambda array: ArrayRecord({wire.MODEL: Array(array)}),
}
"""In which Flower's strategies keep an array from round to round."""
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
        if arrays and np.isfinite(arrays[wire.MODEL].numpy()).all():
            self.weights = _frozen(arrays[wire.MODEL].numpy())
        self.replies = len(usable)
        return self.weights

    def state(self) -> dict[str, Floats]:
        """Copies of the model and of each such array that the strategy keeps, like FedAdam's moments."""
        state = {"weights": self.weights.copy()}
        for name, kept in vars(self._strategy).items():
            form, array = _unwrapped(kept)
            if isinstance(array, np.ndarray) and name != "current_arrays":  # that is the model itself
                state[f"{form}.{name}"] = array.copy()
        return state

    def restore(self, state: Mapping[str, Floats]) -> None:
        """Carry on from the `state()` of a server with the same strategy and model size."""
        if state["weights"].shape != self.weights.shape:
            raise ValueError(
                f"the saved state holds {state['weights'].shape}, but this server needs {self.weights.shape}"
            )
        self.weights = _frozen(state["weights"])
        for key, array in state.items():
            form, _, name = key.partition(".")
            if form in _FORMS:
                setattr(self._strategy, name, _FORMS[form](array))

    def _requests(self, round: int) -> Iterable[Message]:
        # Flower shuffles the nodes with Python's global generator, which belongs to the user.
        generator = random.getstate()
        try:
            random.seed(round)
            return self._strategy.configure_train(
                round, wire.encode(self.weights), ConfigRecord(), self._grid
            )
        finally:
            random.setstate(generator)


def _unwrapped(kept: object) -> tuple[str, object]:
    """Which of `_FORMS` an attribute of a strategy has, and what it holds. None for any other attribute."""
    if type(kept) is list and len(kept) == 1:
        form, held = "list", kept[0]
    elif (type(kept) is dict or type(kept) is ArrayRecord) and list(kept) == [wire.MODEL]:
        form, held = "dict" if type(kept) is dict else "record", kept[wire.MODEL]
    else:
        return "", None
    return form, held.numpy() if isinstance(held, Array) else held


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
