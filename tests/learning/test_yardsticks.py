"""The benchmarks' yardsticks do the same work as fedvec, and stay inside the process."""

import socket
from unittest import mock

import numpy as np
import ray

from fedvec.learning.policy import initial_weights
from fedvec.learning.trainer import Protection, Trainer
from fedvec.privacy.noise import NoiseSource, new_key
from fedvec.runs.bench import dp, train
from fedvec.runs.bench.ppo_work import make_policy


def test_the_opacus_yardstick_computes_the_same_update():
    trips, weights = dp.random_trips(3), initial_weights(make_policy, 0)
    privacy = Protection(0.5, 0.0, NoiseSource(new_key(0), "test"))
    ((_, ours),) = Trainer(make_policy, dp.PPO, privacy).train(weights, trips, np.arange(3), 0, dp.PPO.rate)
    np.testing.assert_allclose(ours, dp.stock_update(weights, trips, privacy), atol=1e-6)


def test_the_rllib_yardstick_starts_no_ray_and_opens_no_socket():
    with (
        mock.patch.object(ray, "init", side_effect=AssertionError) as init,
        mock.patch.object(socket.socket, "connect", side_effect=AssertionError) as connect,
    ):
        train.stock_seconds(agents=1, repeats=1)
    assert not init.called and not connect.called
