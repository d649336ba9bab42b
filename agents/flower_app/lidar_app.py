"""A supervised task as a Flower ServerApp and ClientApp, with the simulator's trainer and accountant.

A SuperNode starts a new process for each message, so all that must last is in `context.state`.
"""

import json
import logging
import math
import time

import numpy as np
from flwr.app import ArrayRecord, ConfigRecord, Context, Error, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import Grid, ServerApp
from flwr.serverapp.strategy import FedAvg
from torch.nn.utils import parameters_to_vector

from fedvec.config import Config
from fedvec.config.loading import load_config
from fedvec.errors import InputError
from fedvec.learning.supervised import SupervisedTrainer, count_examples, make_model
from fedvec.privacy import accounting
from fedvec.privacy.ledger import Ledger
from fedvec.privacy.noise import NoiseSource, Protection, new_key

WEIGHT = "public-weight"
"""In place of Flower's `num-examples`, which would disclose a count."""
WAIT_S = 180

logging.getLogger("flwr").propagate = False  # Opacus adds a root handler, which would repeat every line
server = ServerApp()
client = ClientApp()


@server.main()
def federate(grid: Grid, context: Context) -> None:
    config = configured(context)
    vehicles, deadline = config.fleet.vehicles, time.monotonic() + WAIT_S
    while len(list(grid.get_node_ids())) < vehicles:
        if time.monotonic() > deadline:
            raise TimeoutError(f"fleet.vehicles={vehicles}, but fewer SuperNodes joined in {WAIT_S} s")
        time.sleep(0.5)
    examiner = trainer(config, noise_multiplier=0.0)
    start = parameters_to_vector(make_model(config).parameters()).detach().numpy()
    result = FedAvg(
        fraction_evaluate=0.0, weighted_by_key=WEIGHT, min_available_nodes=1, min_train_nodes=1
    ).start(
        grid,
        ArrayRecord([start]),
        config.rounds,
        timeout=WAIT_S,
        evaluate_fn=lambda _, arrays: MetricRecord(examiner.examine(arrays.to_numpy_ndarrays()[0])),
    )
    if len(result.train_metrics_clientapp) < config.rounds:
        raise RuntimeError("in some round, no SuperNode sent an update")


@client.train()
def train(message: Message, context: Context) -> Message:
    config = configured(context)
    settings, stored = config.learning.task, context.state.config_records.get("ledger")
    before = Ledger.from_json(json.loads(stored["json"])) if stored else opened(config)
    ledger, round, sigma = before.charged(), before.rounds, before.each_round[0].noise_multiplier
    spent = accounting.epsilon(ledger.events, ledger.delta)
    if spent > config.privacy.epsilon:
        return Message(Error(0, f"privacy.epsilon={config.privacy.epsilon} is spent"), reply_to=message)
    context.state["ledger"] = ConfigRecord({"json": json.dumps(ledger.to_json())})

    rate = settings.rate * (1 - (1 - settings.final_rate_share) * round / max(config.rounds - 1, 1))
    vehicle = np.array([context.node_config["vehicle"]])
    (weights,) = message.content.array_records["arrays"].to_numpy_ndarrays()
    ((_, updated),) = trainer(config, sigma).train(weights, vehicle, round, rate)
    metrics = MetricRecord({WEIGHT: 1} | ({"epsilon": spent} if math.isfinite(spent) else {}))
    return Message(RecordDict({"arrays": ArrayRecord([updated[0]]), "metrics": metrics}), reply_to=message)


def opened(config: Config) -> Ledger:
    """An empty ledger, with the least noise that lasts all the rounds."""
    settings, privacy = config.learning.task, config.privacy
    delta = accounting.delta_for(privacy, count_examples(config))

    def ledger(sigma: float) -> Ledger:
        return Ledger(
            delta, "example", (accounting.Event(sigma, settings.steps, settings.sample_rate),), lifetime=None
        )

    return ledger(
        accounting.calibrate(
            lambda sigma: ledger(sigma).charged(config.rounds).events, privacy.epsilon, delta
        )
    )


def configured(context: Context) -> Config:
    config = load_config("city", context.run_config)
    if config.privacy.point_epsilon is not None:
        raise InputError("privacy.point_epsilon would be spent again with every message of a Flower app")
    return config


def trainer(config: Config, noise_multiplier: float) -> SupervisedTrainer:
    noise = NoiseSource(new_key(config.privacy.noise_seed), "vehicle")
    protection = Protection(config.privacy.clip_norm, noise_multiplier, noise)
    return SupervisedTrainer(config, np.arange(config.fleet.vehicles), protection)
