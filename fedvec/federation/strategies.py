"""The Flower strategy that each value of `federation.strategy` stands for."""

import inspect
from collections.abc import Iterable
from typing import Any

import numpy as np
from flwr.app import Array, ArrayRecord, Message, MetricRecord
from flwr.serverapp.strategy import FedAdam, FedAvg, FedMedian, FedProx, FedTrimmedAvg, Krum, Strategy

from fedvec.config import Federation, plugins
from fedvec.config.loading import nearest
from fedvec.errors import InputError
from fedvec.federation import wire
from fedvec.federation.robust import ROBUST, trust_weights

NAMES = ("fedavg", "fedprox", "fedadam", *ROBUST, "none", "central")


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


class TrustWeighted(FedAvg):
    """FedAvg, with little weight for a model that is far from the others."""

    def aggregate_train(
        self, server_round: int, replies: Iterable[Message]
    ) -> tuple[ArrayRecord | None, MetricRecord | None]:
        replies = list(replies)
        models = [reply.content.array_records[wire.ARRAYS][wire.MODEL].numpy() for reply in replies]
        for reply, trust in zip(replies, trust_weights(np.stack(models)) if models else (), strict=True):
            metrics: Any = reply.content.metric_records[wire.METRICS]
            metrics[wire.WEIGHT] *= float(trust)
        return super().aggregate_train(server_round, replies)


def build_strategy(config: Federation, nodes: int) -> Strategy:
    """A strategy that asks every node in every round. Krum allows for `trim_share` of them to be hostile."""
    shared: dict[str, Any] = {
        "min_train_nodes": 0,  # by default Flower waits, without end, for a second node
        "min_available_nodes": 0,
        "weighted_by_key": wire.WEIGHT,
        "train_metrics_aggr_fn": lambda *_: MetricRecord(),  # no metric leaves a node
    }
    match config.strategy:
        case "fedavg" | "none" | "central":
            return FedAvg(**shared)
        case "fedadam":
            return FedAdam(eta=config.server_rate, **shared)
        case "median":
            return FedMedian(**shared)
        case "trimmed-mean":
            return FedTrimmedAvg(beta=config.trim_share, **shared)
        case "krum":
            return DoubleKrum(num_malicious_nodes=int(config.trim_share * nodes), **shared)
        case "fedprox":
            return FedProx(proximal_mu=config.proximal_weight, **shared)
        case "trust":
            return TrustWeighted(**shared)
    return _imported(config.strategy, shared)


def _imported(name: str, shared: dict[str, Any]) -> Strategy:
    """A Strategy class, or a function that makes one. It gets those of `shared` that it takes."""
    if not plugins.is_plugin(name):
        raise InputError(
            f"federation.strategy={name} is no strategy; did you mean {nearest(name, NAMES)}? "
            f"The choices are {', '.join(NAMES)} and an import path."
        )
    make = plugins.load("federation.strategy", name)
    try:
        taken = inspect.signature(make).parameters
        any_key = any(parameter.kind is parameter.VAR_KEYWORD for parameter in taken.values())
        strategy = make(**{key: value for key, value in shared.items() if any_key or key in taken})
    except (TypeError, ValueError) as error:
        raise InputError(
            f"federation.strategy={name} cannot be made ({error}); name a function that does"
        ) from None
    if not isinstance(strategy, Strategy):
        raise InputError(f"federation.strategy={name} is no flwr.serverapp.strategy.Strategy")
    return strategy
