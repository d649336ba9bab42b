"""PPO without noise and with a policy for each agent, beside RLlib's stock `Algorithm`.

On both sides an iteration acts for a round of slots in one contextual bandit, then takes four Adam steps per
agent on all that it collected. The stock side has fewer agents, since its time grows with their number.
"""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest import mock

import numpy as np
import torch
from gymnasium.spaces import Box, Discrete
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.core.rl_module.default_model_config import DefaultModelConfig
from ray.rllib.env.multi_agent_env import MultiAgentEnv

from fedvec.arrays import Floats, Ints
from fedvec.config import Ppo
from fedvec.learning.policy import initial_weights
from fedvec.learning.stacking import load_weights, stack
from fedvec.learning.trainer import Trainer
from fedvec.learning.trips import Trips
from fedvec.runs.bench.measure import Row, cpu_seconds
from fedvec.runs.bench.ppo_work import (
    AGENTS,
    FEATURES,
    HIDDEN,
    OPTIONS,
    STEPS,
    TRIPS,
    make_policy,
    one_thread,
)

PPO = Ppo(optimizer="adam", rate=1e-3, epochs=4, minibatches=1, discount=0.9, entropy_weight=0.0)
SLOTS = TRIPS * STEPS
STOCK_AGENTS = 16


def rows() -> Iterator[Row]:
    with one_thread():
        ours = AGENTS * SLOTS / cpu_seconds(StackedPpo(AGENTS).iterate, 7)
        theirs = STOCK_AGENTS * SLOTS / stock_seconds(STOCK_AGENTS)
    work = (
        f"act for {SLOTS} slots and train {PPO.epochs} epochs, own 64×64 actor and critic for each of "
        f"{AGENTS} agents (RLlib timed on {STOCK_AGENTS})"
    )
    yield Row("train", "rllib", work, "agent-steps/s", ours, theirs, floor=50.0)


class Bandit:
    """An option pays the feature of the same index."""

    def __init__(self, agents: int) -> None:
        self._rng = np.random.default_rng(0)
        self.obs = self._rng.random((agents, FEATURES), np.float32)

    def step(self, action: Ints) -> Floats:
        reward = self.obs[np.arange(len(action)), action]
        self.obs = self._rng.random(self.obs.shape, np.float32)
        return reward


class StackedPpo:
    """fedvec's side. Agents keep their own weights from one iteration to the next."""

    def __init__(self, agents: int) -> None:
        self._weights = np.tile(initial_weights(make_policy, 0), (agents, 1))
        self._policy = stack(make_policy(), agents)
        self._trainer = Trainer(make_policy, PPO, None)
        self._bandit = Bandit(agents)
        self._rng = np.random.default_rng(1)

    def iterate(self) -> None:
        trips = self._collect()
        for chunk, trained in self._trainer.train(
            self._weights, trips, np.arange(len(trips.obs)), 0, PPO.rate
        ):
            self._weights[chunk] = trained

    @torch.inference_mode()
    def _collect(self) -> Trips:
        load_weights(self._policy, self._weights)
        shape = (len(self._weights), TRIPS, STEPS)
        obs, action = np.empty((*shape, FEATURES), np.float16), np.empty((*shape, 1), np.int16)
        reward = np.empty(shape, np.float32)
        for trip, step in np.ndindex(TRIPS, STEPS):
            logits = self._policy.logits(torch.from_numpy(self._bandit.obs[:, None, None])).numpy()[:, 0, 0]
            chosen = (logits + self._rng.gumbel(size=logits.shape)).argmax(axis=1)
            obs[:, trip, step], action[:, trip, step, 0] = self._bandit.obs, chosen
            reward[:, trip, step] = self._bandit.step(chosen)
        return Trips(obs, action, reward, np.ones(shape, bool))


class _BanditEnv(MultiAgentEnv):
    """The same bandit behind RLlib's interface, as one episode that never ends."""

    def __init__(self, config: dict[str, Any]) -> None:
        super().__init__()
        self.agents = self.possible_agents = list(config["names"])
        self.observation_spaces = dict.fromkeys(self.agents, Box(0, 1, (FEATURES,)))
        self.action_spaces = dict.fromkeys(self.agents, Discrete(OPTIONS))
        self._bandit = Bandit(len(self.agents))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, ...]:
        return self._by_agent(self._bandit.obs), {}

    def step(self, action_dict: dict[Any, Any]) -> tuple[Any, ...]:
        reward = self._bandit.step(np.array([action_dict[agent] for agent in self.agents]))
        return (
            self._by_agent(self._bandit.obs),
            self._by_agent(reward),
            {"__all__": False},
            {"__all__": False},
            {},
        )

    def _by_agent(self, rows: Floats) -> dict[Any, Any]:
        return dict(zip(self.agents, rows, strict=True))


def stock_seconds(agents: int, repeats: int = 4) -> float:
    names = [f"agent{number}" for number in range(agents)]
    config = (
        PPOConfig()
        .environment(_BanditEnv, env_config={"names": names})
        .env_runners(num_env_runners=0)
        .multi_agent(policies=set(names), policy_mapping_fn=lambda agent, *_, **__: agent)
        .rl_module(
            model_config=DefaultModelConfig(
                fcnet_hiddens=list(HIDDEN), fcnet_activation="relu", vf_share_layers=False
            )
        )
        .training(
            train_batch_size_per_learner=SLOTS,
            minibatch_size=SLOTS,
            num_epochs=PPO.epochs,
            shuffle_batch_per_epoch=False,
            lr=PPO.rate,
            gamma=PPO.discount,
            lambda_=PPO.gae_lambda,
            clip_param=PPO.ratio_clip,
            vf_loss_coeff=PPO.value_weight,
            use_kl_loss=False,
        )
    )
    with _without_a_cluster():
        algorithm = config.build_algo()
        try:
            return cpu_seconds(algorithm.train, repeats)
        finally:
            algorithm.stop()


@contextmanager
def _without_a_cluster() -> Iterator[None]:
    """Keep an `Algorithm` inside this process. None of this touches its sampling or its learning.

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
        yield
