"""RLlib's own `Algorithm` as a yardstick."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest import mock

from ray.rllib.algorithms.ppo import PPOConfig


@contextmanager
def local_algorithm(config: PPOConfig) -> Iterator[Any]:
    """An `Algorithm` that stays inside this process. None of this touches its sampling or its learning.

    Left alone, it logs under the home folder, opens a socket towards a public DNS server, and starts Ray to
    store its config for remote env runners, even if there are none.
    """
    with (
        tempfile.TemporaryDirectory() as folder,
        mock.patch("ray.tune.trainable.trainable.DEFAULT_STORAGE_PATH", folder),
        mock.patch("ray.util.get_node_ip_address", return_value="127.0.0.1"),
        mock.patch("ray.put", lambda value: value),
        mock.patch("ray._private.auto_init_hook.enable_auto_connect", False),
    ):
        algorithm = config.env_runners(num_env_runners=0).build_algo()
        try:
            yield algorithm
        finally:
            algorithm.stop()
