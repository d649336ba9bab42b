"""The edge nodes' side of a round."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from flwr.app import Context, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp

from fedvec.arrays import Floats, Ints
from fedvec.config import Federation
from fedvec.federation import wire
from fedvec.federation.robust import ROBUST, centre
from fedvec.privacy.noise import NoiseSource


class Updates(NamedTuple):
    """Changes to the global model, by the edge node that each is for. A row may be several agents' sum."""

    edges: Ints
    sums: Floats


class Terms(NamedTuple):
    """What is public about a round."""

    served: Floats
    """Each node's divisor and FedAvg weight. So FedAvg gives the mean of all agents, wherever they were."""
    round: int = 0
    sigma: float = 0.0
    """Of the noise that every node adds to its sum."""


def noised(sums: Floats, sigma: float, noise: NoiseSource, nodes: int | Ints, round: int) -> Floats:
    """One node's sum [P], or a row for each of `nodes`."""
    if not sigma:
        return sums
    normals = noise.normals(np.atleast_1d(nodes), round, 0, sums.shape[-1])
    return sums + np.float32(sigma) * normals.reshape(sums.shape)


def combine_and_answer(
    messages: list[Message],
    updates: Sequence[Updates],
    terms: Terms,
    federation: Federation,
    noise: NoiseSource,
) -> list[Message]:
    """Each node's model is the global one plus its share of the updates, or their robust centre.

    A row of the wrong size, or with a value that is not finite, is left out.
    """
    rows: defaultdict[int, list[Floats]] = defaultdict(list)
    for edges, sums in updates:
        for at in np.flatnonzero(np.isfinite(sums).all(axis=1)).tolist():
            rows[int(edges[at])].append(sums[at])

    def local(node: int, model: Floats) -> tuple[Floats, float]:
        own, served = [row for row in rows[node] if row.shape == model.shape], float(terms.served[node])
        if federation.strategy in ROBUST:
            return (model + centre(np.stack(own), federation), served) if own else (model, 0)
        total = noised(sum(own, np.zeros_like(model)), terms.sigma, noise, node, terms.round)
        return model + total / served, served

    return answer(messages, local)


def answer(messages: list[Message], local: Callable[[int, Floats], tuple[Floats, float]]) -> list[Message]:
    """Reply to the train messages of the edge nodes that one host holds.

    `local(node, global_weights)` gets its own copy of the model [P]. It returns the node's model and its
    FedAvg weight, which leaves the node unprotected and so must be public. A node with weight 0 sits the
    round out. An exception in `local` reaches the caller.
    """
    app = ClientApp()

    @app.train()
    def train(message: Message, context: Context) -> Message:
        global_weights = wire.decode(message.content)
        if global_weights is None:
            raise ValueError("a train message must hold one float32 vector")
        model, weight = local(wire.edge_node(context.node_id), global_weights.copy())
        content = RecordDict(
            {wire.ARRAYS: wire.encode(model), wire.METRICS: MetricRecord({wire.WEIGHT: float(weight)})}
        )
        return Message(content, reply_to=message)

    return [app(message, wire.context(message.metadata.dst_node_id)) for message in messages]
