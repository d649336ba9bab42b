"""What the attacks aim at: the trips, tracks and updates of simulated vehicles."""

from functools import partial
from typing import NamedTuple

import numpy as np

from fedvec.arrays import Floats, Ints
from fedvec.config import KINDS, Config
from fedvec.errors import InputError
from fedvec.learning.acting import Chooser
from fedvec.learning.policy import initial_weights
from fedvec.learning.trainer import Trainer
from fedvec.learning.trips import Trips
from fedvec.methods.catalog import make_method
from fedvec.privacy.accounting import delta_for, noise_multiplier
from fedvec.privacy.noise import NoiseSource, Protection
from fedvec.world.layout import build_layout
from fedvec.world.world import World

_CHUNK = 500


class Drive(NamedTuple):
    trips: Trips
    """Each vehicle's rounds, one to a row. [vehicles × rounds, trips, steps, ...]"""
    position_m: Floats
    """[vehicles, slots, 2]"""
    rsu: Ints
    """The nearest. [vehicles, slots]"""
    rsu_distance_m: Floats
    """[vehicles, slots]"""


def drive(config: Config, rounds: int) -> Drive:
    """The vehicles act by an untrained policy. Nobody trades."""
    if config.methods.offloading != "ppo":
        raise InputError(f"the attacks aim at methods.offloading=ppo, not {config.methods.offloading}")
    layout, method = build_layout(config), make_method(config, "vehicle")
    world, chooser = World(config, layout, config.seed), Chooser(method)
    rng = np.random.default_rng(config.seed)
    chooser.load(_start(config))
    shape = len(world.vehicles), rounds * config.time.round_slots
    obs, action = np.zeros((*shape, method.features), np.float16), np.zeros((*shape, method.width), np.int16)
    reward, mask, position_m = np.zeros(shape, np.float32), np.zeros(shape, bool), np.zeros((*shape, 2))
    for slot in range(shape[1]):
        position_m[:, slot, 0], position_m[:, slot, 1] = world.vehicles["x"], world.vehicles["y"]
        agents, seen = world.observe()["vehicle"]
        shown = method.prepare(seen)
        chosen = chooser.choose(shown, rng.random((len(agents), method.draws)))
        obs[agents, slot], action[agents, slot] = shown, chosen
        world.step({"vehicle": method.actions(chosen, seen)})
        paid = world.rewards.take()
        paid = paid[paid["kind"] == KINDS.index("vehicle")]
        at = paid["agent"], paid["slot"]
        reward[at], mask[at] = method.reward(paid), True
    cut = -1, config.time.round_trips, config.time.trip_slots
    trips = Trips(*(array.reshape(*cut, *array.shape[2:]) for array in (obs, action, reward, mask)))
    distance_m, rsu = layout.rsu_tree.query(position_m)
    return Drive(trips, position_m, rsu, distance_m)


def updates(config: Config, trips: Trips, epsilon: float, noise: NoiseSource) -> Floats:
    """What each row's agent sends to its edge node under `unit=trip`. [rows, weights]."""
    ppo, start = config.learning.vehicle, _start(config)
    multiplier = noise_multiplier(epsilon, delta_for(config.privacy), ppo.epochs)
    protection = Protection(config.privacy.clip_norm, multiplier, noise)
    trainer = Trainer(partial(make_method, config, "vehicle"), ppo, protection, _CHUNK)
    chunks = trainer.train(start, trips, np.arange(len(trips.mask)), 0, ppo.rate)
    return np.concatenate([weights - start for _, weights in chunks]).astype(np.float64)


def _start(config: Config) -> Floats:
    return initial_weights(partial(make_method, config, "vehicle"), config.seed)
