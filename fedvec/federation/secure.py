"""A sum of updates by Flower's SecAgg+, in which the server's side sees no single update."""

import copy
import logging
import math
import random
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from flwr.app import ArrayRecord, ConfigRecord, Context, Message
from flwr.client.mod import secaggplus_mod
from flwr.common import Code, FitRes, Status, ndarrays_to_parameters, parameters_to_ndarrays
from flwr.common.secure_aggregation.secaggplus_constants import RECORD_KEY_CONFIGS, Key, Stage
from flwr.compat.common.recorddict_compat import fitres_to_recorddict
from flwr.server import LegacyContext
from flwr.server.compat.grid_client_proxy import GridClientProxy
from flwr.server.strategy import FedAvg
from flwr.server.workflow import SecAggPlusWorkflow
from flwr.server.workflow.constant import MAIN_CONFIGS_RECORD, MAIN_PARAMS_RECORD
from flwr.server.workflow.constant import Key as WorkflowKey
from flwr.server.workflow.secure_aggregation.secaggplus_workflow import WorkflowState
from flwr.serverapp import Grid

from fedvec.arrays import Floats
from fedvec.federation import wire
from fedvec.federation.grid import HostedGrid

SHARES = 7
"""Of each client's secrets: its own, and one for each of three neighbours on either side in a ring."""
THRESHOLD = 5
"""The shares that recover a secret. Two gaps in seven cannot cut the ring, so only the whole sum unmasks."""
LEVELS = 1 << 24
"""Between -bound and bound."""


def secure_sum(updates: Floats, bound: float, fewest: int, dropping: Sequence[int] = ()) -> Floats | None:
    """The sum of the rows that survive, or None if fewer than `fewest` do. [n, P] -> float32 [P].

    Each value is clipped to ±bound and rounded to one of `LEVELS`. The rows in `dropping`, and any that is
    not finite, fall silent after they have shared their keys. If that leaves a neighbourhood too few shares,
    nothing is unmasked and the survivors start again with new keys.
    """
    if updates.ndim != 2 or not 0 < bound < math.inf or fewest < 2:
        raise ValueError("a secure sum needs updates [n, P], a finite bound above 0 and fewest of at least 2")
    silent = np.asarray(~np.isfinite(updates).all(axis=1))
    silent[list(dropping)] = True
    clients = _Clients(updates, bound, set(np.flatnonzero(silent).tolist()))
    rows = list(range(len(updates)))
    with _contained():
        while len(rows) >= fewest:
            workflow = _Workflow(len(rows), fewest)
            mean = workflow.mean(HostedGrid(rows, clients.deliver, lambda row: 0))
            if mean is not None:
                return (mean * (len(workflow.survivors) * bound)).astype(np.float32)
            if len(workflow.survivors) == len(rows):
                raise RuntimeError("SecAgg+ halted although no client dropped out")
            rows = workflow.survivors
    return None


class _Clients:
    """The vehicles' side. Nothing else reads an update."""

    def __init__(self, updates: Floats, bound: float, silent: set[int]) -> None:
        self._updates, self._bound, self._silent = updates, bound, silent
        self._contexts = [wire.context(wire.flower_id(row)) for row in range(len(updates))]

    def deliver(self, batches: dict[int, list[Message]]) -> list[Message]:
        replies = []
        for message in batches[0]:
            row = wire.edge_node(message.metadata.dst_node_id)
            stage = message.content.config_records[RECORD_KEY_CONFIGS][Key.STAGE]
            if row in self._silent and stage == Stage.COLLECT_MASKED_VECTORS:
                continue
            message.content = copy.deepcopy(message.content)  # the mod edits it, and the workflow shares it
            replies.append(secaggplus_mod(message, self._contexts[row], self._fit))
        return replies

    def _fit(self, message: Message, context: Context) -> Message:
        update = self._updates[wire.edge_node(context.node_id)].astype(np.float64) / self._bound
        result = FitRes(Status(Code.OK, ""), ndarrays_to_parameters([update]), num_examples=1, metrics={})
        return Message(fitres_to_recorddict(result, keep_input=False), reply_to=message)


class _Workflow(SecAggPlusWorkflow):
    """One attempt, which stops before the unmasking if too few masked vectors came."""

    def __init__(self, clients: int, fewest: int) -> None:
        ring = clients > SHARES
        super().__init__(
            num_shares=SHARES if ring else 1.0,
            reconstruction_threshold=THRESHOLD if ring else max(fewest, clients // 2 + 1),
            max_weight=1.0,
            clipping_range=1.0,
            quantization_range=LEVELS,
            modulus_range=LEVELS << clients.bit_length(),
        )
        self._fewest = fewest
        self.survivors: list[int] = []

    def mean(self, grid: Grid) -> Floats | None:
        strategy = _Unmasked()
        context = LegacyContext(wire.context(wire.SERVER_ID), strategy=strategy)
        context.state[MAIN_CONFIGS_RECORD] = ConfigRecord({WorkflowKey.CURRENT_ROUND: 1})
        context.state[MAIN_PARAMS_RECORD] = ArrayRecord()
        for node in grid.get_node_ids():
            context.client_manager.register(GridClientProxy(node, grid, grid.run.run_id))
        self(grid, context)
        return strategy.mean

    def collect_masked_vectors_stage(self, grid: Grid, context: LegacyContext, state: WorkflowState) -> bool:
        recoverable = super().collect_masked_vectors_stage(grid, context, state)
        self.survivors = sorted(map(wire.edge_node, state.active_node_ids))
        return recoverable and len(self.survivors) >= self._fewest


class _Unmasked(FedAvg):
    """Keeps the mean, which the workflow hands over as every client's result."""

    mean: Floats | None = None

    def aggregate_fit(self, server_round: int, results: Any, failures: Any) -> tuple[None, dict[str, Any]]:
        (self.mean,) = parameters_to_ndarrays(results[0][1].parameters)
        return None, {}


@contextmanager
def _contained() -> Iterator[None]:
    """Silences Flower, and lends it the global generators, seeded, for its ring and its rounding.

    Keys and masks come from the operating system, and cancel exactly, so the sum is repeatable.
    """
    logger = logging.getLogger("flwr")
    level, python_state, numpy_state = logger.level, random.getstate(), np.random.get_state()  # noqa: NPY002
    logger.setLevel(logging.CRITICAL)
    random.seed(0)
    np.random.seed(0)  # noqa: NPY002
    try:
        yield
    finally:
        logger.setLevel(level)
        random.setstate(python_state)
        np.random.set_state(numpy_state)  # noqa: NPY002
