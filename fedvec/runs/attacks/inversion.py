"""Inversion: where was the vehicle that sent this update?

A policy sees no coordinates, but upload times tell its distance to the RSUs. The attacker is the edge node.
It drives vehicles of its own, learns to map their updates to their places, and applies that to the victims.
An update here comes from a single trip, which is the easiest case: eight would blur the place.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import nn

from fedvec.arrays import Floats
from fedvec.config import Config
from fedvec.learning.trips import Trips
from fedvec.privacy.noise import NoiseSource
from fedvec.runs.attacks.drive import Drive, updates

_HIDDEN, _STEPS, _BATCH = 64, 600, 256


class Errors(NamedTuple):
    """Root mean squares."""

    distance_m: float
    position_m: float


class Inversion:
    """The first half of the vehicles are the attacker's, and the second the victims."""

    def __init__(self, config: Config, drive: Drive) -> None:
        steps = config.time.trip_slots
        self._config = config
        self._trips = Trips(*(array.reshape(-1, 1, *array.shape[2:]) for array in drive.trips))
        places = np.dstack([drive.rsu_distance_m, drive.position_m]).reshape(-1, steps, 3).mean(1)
        self._rsu = np.eye(drive.rsu.max() + 1)[drive.rsu.reshape(-1, steps)[:, steps // 2]]
        self._half = half = len(places) // 2
        self._unknown = places - self._rsu @ np.linalg.lstsq(self._rsu[:half], places[:half])[0]

    def prior(self) -> Errors:
        """The guess is the mean place of the vehicles that the victim's RSU serves."""
        return _errors(self._unknown[self._half :])

    def attack(self, epsilon: float, noise: NoiseSource) -> Errors:
        seen = updates(self._config, self._trips, epsilon, noise)
        inputs = np.hstack([np.arcsinh(seen / (np.median(np.abs(seen), axis=0) + 1e-9)), self._rsu])
        guess = regressed(inputs[: self._half], self._unknown[: self._half], inputs[self._half :])
        return _errors(self._unknown[self._half :] - guess)


def regressed(inputs: Floats, targets: Floats, queries: Floats) -> Floats:
    """A small network's answers, stopped where it does best on the last fifth of the examples."""
    scale, fitted = targets.std(0) + 1e-9, len(inputs) * 4 // 5
    x, y = torch.tensor(inputs).float(), torch.tensor(targets / scale).float()
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        layers = nn.Linear(x.shape[1], _HIDDEN), nn.Linear(_HIDDEN, _HIDDEN), nn.Linear(_HIDDEN, y.shape[1])
        network = nn.Sequential(layers[0], nn.ReLU(), layers[1], nn.ReLU(), layers[2])
        batches = torch.randint(fitted, (_STEPS, _BATCH))
    optimizer = torch.optim.Adam(network.parameters(), 5e-3)
    least, answers = y[fitted:].square().mean(), torch.zeros(len(queries), y.shape[1])
    for step, rows in enumerate(batches, 1):
        optimizer.zero_grad()
        nn.functional.mse_loss(network(x[rows]), y[rows]).backward()
        optimizer.step()
        with torch.no_grad():
            if step % 25 == 0 and (loss := nn.functional.mse_loss(network(x[fitted:]), y[fitted:])) < least:
                least, answers = loss, network(torch.tensor(queries).float())
    return answers.numpy() * scale


def _errors(misses: Floats) -> Errors:
    squares = np.square(misses).mean(0)
    return Errors(float(np.sqrt(squares[0])), float(np.sqrt(squares[1:].sum())))
