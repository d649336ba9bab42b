"""A FedAvg round over Ray actors, against the same round on Flower's simulation engine.

Both sides have the same number of actors and a client that only adds its number to the model, so the time
is the cost of federating. It is the CPU time of every process, Ray's own included, after the warm-up.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import ray
from flwr.app import Message

from fedvec.config import Federation
from fedvec.errors import RunError
from fedvec.federation.edge import answer
from fedvec.federation.server import Server
from fedvec.runs.bench.measure import Row
from fedvec.runs.bench.peers import SCRIPTS, run_peer
from fedvec.runs.bench.peers.process_tree import tree_cpu_seconds
from fedvec.runtime.cluster import ray_session

FLOWER = ["flwr[simulation]==1.42.0", "ray==2.55.1", "psutil==7.0.0"]

CLIENTS = 256
WEIGHTS = 10_000
HOSTS = 2
WARM_UP_ROUNDS = 2
OUR_ROUNDS = 50
FLOWER_ROUNDS = 5
"""Enough on each side for a few CPU-seconds, which the clock's ticks cannot blur."""


def rows() -> Iterator[Row]:
    work = f"a FedAvg round, {CLIENTS} clients of {WEIGHTS:,} weights"
    yield Row("federation", "flower", work, "rounds/CPU-s", _our_rate(), _flower_rate(), floor=5.0)


class _Host:
    def answer(self, messages: list[Message]) -> list[Message]:
        return answer(messages, lambda node, model: (model + node, 1.0))


def _our_rate() -> float:
    with ray_session():
        hosts: list[Any] = [ray.remote(_Host).options(num_cpus=0).remote() for _ in range(HOSTS)]

        def deliver(batches: dict[int, list[Message]]) -> list[Message]:
            calls = [hosts[host].answer.remote(messages) for host, messages in batches.items()]
            return [reply for replies in ray.get(calls) for reply in replies]

        start = np.zeros(WEIGHTS, np.float32)
        server = Server(
            Federation(strategy="fedavg"), start, range(CLIENTS), deliver, lambda node: node % HOSTS
        )
        for number in range(WARM_UP_ROUNDS):
            server.aggregate(number)
        cpu_s = tree_cpu_seconds()
        for number in range(WARM_UP_ROUNDS, WARM_UP_ROUNDS + OUR_ROUNDS):
            server.aggregate(number)
        cpu_s = tree_cpu_seconds() - cpu_s
    _check("fedvec", float(server.weights.mean()), OUR_ROUNDS)
    return OUR_ROUNDS / cpu_s


def _flower_rate() -> float:
    script = SCRIPTS / "flower_rounds.py"
    result = run_peer("flower", FLOWER, script, CLIENTS, WEIGHTS, HOSTS, WARM_UP_ROUNDS, FLOWER_ROUNDS)
    _check("Flower", result["mean"], FLOWER_ROUNDS)
    return FLOWER_ROUNDS / result["cpu_s"]


def _check(side: str, mean: float, rounds: int) -> None:
    """Each round must have moved the model by the mean of all clients' numbers."""
    expected = (WARM_UP_ROUNDS + rounds) * (CLIENTS - 1) / 2
    if not math.isclose(mean, expected, rel_tol=1e-5):
        raise RunError(f"{side} ended the federation benchmark at {mean}, not at {expected}.")
