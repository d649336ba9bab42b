"""The Flower strategy that each value of `federation.strategy` stands for."""

from collections.abc import Iterable
from typing import Any, assert_never

import numpy as np
from flwr.app import Array, ArrayRecord, Message, MetricRecord
from flwr.serverapp.strategy import FedAdam, FedAvg, FedMedian, FedTrimmedAvg, Krum

from fedvec.config import Federation
from fedvec.federation import wire


class DoubleKrum(Krum):
    """Flower's Krum on float64 copies of the models. Like any Krum, it takes time quadratic in the nodes.

    Flower finds distances as |a|² + |b|² − 2a·b. In float32, rounding swamps them when the models are close,
    as they are after one round from the same start.
    """

    def aggregate_train(
        self, server_round: int, replies: Iterable[Message]
    ) -> tuple[ArrayRecord | None, MetricRecord | None]:
        replies = list(replies)
        for reply in replies:
            record = reply.content.array_records[wire.ARRAYS]
            record[wire.MODEL] = Array(record[wire.MODEL].numpy().astype(np.float64))
        return super().aggregate_train(server_round, replies)


def build_strategy(config: Federation, nodes: int) -> FedAvg:
    """A strategy that asks every node in every round. Krum allows for `trim_share` of them to be hostile."""
    shared: dict[str, Any] = {
        "min_train_nodes": 0,  # by default Flower waits, without end, for a second node
        "min_available_nodes": 0,
        "weighted_by_key": wire.WEIGHT,
        "train_metrics_aggr_fn": lambda *_: MetricRecord(),  # no metric leaves a node
    }
    match config.strategy:
        case "fedavg":
            return FedAvg(**shared)
        case "fedadam":
            return FedAdam(eta=config.server_rate, **shared)
        case "median":
            return FedMedian(**shared)
        case "trimmed-mean":
            return FedTrimmedAvg(beta=config.trim_share, **shared)
        case "krum":
            return DoubleKrum(num_malicious_nodes=int(config.trim_share * nodes), **shared)
        case unknown:
            assert_never(unknown)
