"""FedAvg rounds on Flower's simulation engine. Usage: flower_rounds.py CLIENTS WEIGHTS HOSTS WARM_UP ROUNDS.

Each client adds its number to the model, as in the `federation` benchmark. There is no evaluation step.
"""

import json
import logging
import sys
import time

import numpy as np
from flwr.app import ArrayRecord, ConfigRecord, Context, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import Grid, ServerApp
from flwr.serverapp.strategy import FedAvg
from flwr.simulation import run_simulation
from process_tree import tree_cpu_seconds


def main(clients: int, weights: int, hosts: int, warm_up: int, rounds: int) -> None:
    client_app, server_app = ClientApp(), ServerApp()

    @client_app.train()
    def train(message: Message, context: Context) -> Message:
        (model,) = message.content.array_records["arrays"].to_numpy_ndarrays()
        arrays = ArrayRecord([model + int(context.node_config["partition-id"])])
        content = RecordDict({"arrays": arrays, "metrics": MetricRecord({"num-examples": 1})})
        return Message(content, reply_to=message)

    @server_app.main()
    def serve(grid: Grid, context: Context) -> None:
        strategy = FedAvg(min_train_nodes=clients, min_available_nodes=clients)

        def run(arrays: ArrayRecord, numbers: range) -> ArrayRecord:
            for number in numbers:
                requests = strategy.configure_train(number, arrays, ConfigRecord(), grid)
                aggregate, _ = strategy.aggregate_train(number, grid.send_and_receive(requests))
                if not aggregate:
                    raise RuntimeError(f"every client failed in round {number}")
                arrays = aggregate
            return arrays

        arrays = run(ArrayRecord([np.zeros(weights, np.float32)]), range(warm_up))
        cpu_s, wall_s = tree_cpu_seconds(), time.perf_counter()
        arrays = run(arrays, range(warm_up, warm_up + rounds))
        cpu_s, wall_s = tree_cpu_seconds() - cpu_s, time.perf_counter() - wall_s
        mean = float(arrays.to_numpy_ndarrays()[0].mean())
        print(json.dumps({"cpu_s": cpu_s, "wall_s": wall_s, "mean": mean}), flush=True)

    logging.getLogger("flwr").setLevel(logging.ERROR)
    backend: dict[str, dict] = {
        "client_resources": {"num_cpus": 1, "num_gpus": 0},
        "init_args": {
            "address": "local",
            "num_cpus": hosts,
            "include_dashboard": False,
            "log_to_driver": False,
        },
    }
    run_simulation(server_app, client_app, clients, backend_config=backend)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
