"""The edge nodes' side of a round."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from flwr.app import Context, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp

from fedvec.arrays import Floats, Ints
from fedvec.federation import wire


class Updates(NamedTuple):
    """Some agents' changes to the global model, added up by the edge node that serves them."""

    edges: Ints
    sums: Floats


def average_and_answer(messages: list[Message], updates: Sequence[Updates], served: Floats) -> list[Message]:
    """Each edge node's model is the global one plus its agents' updates over `served[node]`.

    That divisor is public, and is the node's FedAvg weight too. So FedAvg gives the mean over all agents,
    wherever they were.
    """
    totals: dict[int, Floats] = {}
    for edges, sums in updates:
        for edge, total in zip(edges.tolist(), sums, strict=True):
            totals[edge] = totals.get(edge, np.float32(0)) + total
    return answer(messages, lambda node, model: (model + totals.get(node, 0) / served[node], served[node]))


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

    return [app(message, _context(message)) for message in messages]


def _context(message: Message) -> Context:
    metadata = message.metadata
    return Context(metadata.run_id, metadata.dst_node_id, node_config={}, state=RecordDict(), run_config={})
