"""PPO without noise and with a policy for each agent, beside RLlib's `Algorithm` and JaxMARL's IPPO.

On every side an iteration acts for a round of slots in one contextual bandit, then trains for four epochs
with Adam on all that it collected. RLlib has fewer agents, since its time grows with their number.
IPPO has one policy that all share.
"""

import json
from collections.abc import Iterator
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.core.rl_module.default_model_config import DefaultModelConfig
from ray.rllib.env.multi_agent_env import MultiAgentEnv

from fedvec.arrays import Floats, Ints
from fedvec.config import Ppo
from fedvec.learning.acting import Chooser
from fedvec.learning.policy import initial_weights
from fedvec.learning.threads import torch_threads
from fedvec.learning.trainer import Trainer
from fedvec.learning.trips import Trips
from fedvec.runs.bench.measure import UNIT, Row, best_of_turns, cpu_seconds
from fedvec.runs.bench.peers import JAXMARL, SCRIPTS, run_peer
from fedvec.runs.bench.ppo_work import (
    AGENTS,
    FEATURES,
    HIDDEN,
    OPTIONS,
    STEPS,
    TRIPS,
    make_policy,
)
from fedvec.runs.bench.stock_rllib import local_algorithm

PPO = Ppo(optimizer="adam", rate=1e-3, epochs=4, minibatches=1, discount=0.9, entropy_weight=0.0)
SLOTS = TRIPS * STEPS
STOCK_AGENTS = 16


def rows() -> Iterator[Row]:
    sizes = {"agents": AGENTS, "slots": SLOTS, "features": FEATURES, "hidden": HIDDEN, "options": OPTIONS}
    script = SCRIPTS / "jaxmarl_ippo.py"
    with torch_threads(1):
        exact, rounded, rllib, jaxmarl = best_of_turns(
            partial(_stacked_rates, "float32"),
            partial(_stacked_rates, "bfloat16"),
            lambda: {
                f"float32 with {STOCK_AGENTS} agents": STOCK_AGENTS * SLOTS / stock_seconds(STOCK_AGENTS)
            },
            partial(run_peer, "jaxmarl", JAXMARL, script, json.dumps(sizes | PPO.model_dump())),
        )
    best = max(exact, rounded, key=itemgetter(1))
    for peer, ours, theirs, floor in ("rllib", exact, rllib, 50.0), ("jaxmarl", best, jaxmarl, 1.0):
        work = (
            f"{AGENTS} agents act for {SLOTS} slots and train 64×64 actors and critics {PPO.epochs} epochs:"
            f" fedvec in {ours[0]}, and its peer in {theirs[0]}"
        )
        yield Row("train", peer, work, UNIT, ours[1], theirs[1], floor)


def _stacked_rates(precision: str) -> dict[str, float]:
    return {
        f"{precision}, {chunk} at a time": AGENTS
        * SLOTS
        / cpu_seconds(StackedPpo(precision, chunk).iterate, 8)
        for chunk in (50, 100)
    }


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

    def __init__(self, precision: str, chunk: int) -> None:
        self._weights = np.tile(initial_weights(make_policy, 0), (AGENTS, 1))
        self._chooser = Chooser(make_policy())
        self._trainer = Trainer(make_policy, PPO, None, chunk, precision=precision)
        self._agents, self._bandit, self._rng = np.arange(AGENTS), Bandit(AGENTS), np.random.default_rng(1)

    def iterate(self) -> None:
        for rows, trained in self._trainer.train(self._weights, self._collect(), self._agents, 0, PPO.rate):
            self._weights[rows] = trained

    def _collect(self) -> Trips:
        self._chooser.load(self._weights)
        shape = (len(self._weights), TRIPS, STEPS)
        obs, action = np.empty((*shape, FEATURES), np.float32), np.empty((*shape, 1), np.int16)
        reward = np.empty(shape, np.float32)
        for trip, step in np.ndindex(TRIPS, STEPS):
            draws = self._rng.random((len(obs), OPTIONS), np.float32)
            chosen = self._chooser.choose(self._bandit.obs, draws, self._agents)
            obs[:, trip, step], action[:, trip, step] = self._bandit.obs, chosen
            reward[:, trip, step] = self._bandit.step(chosen[:, 0])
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


def stock_seconds(agents: int, repeats: int = 2) -> float:
    names = [f"agent{number}" for number in range(agents)]
    config = (
        PPOConfig()
        .environment(_BanditEnv, env_config={"names": names})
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
    with local_algorithm(config) as algorithm:
        return cpu_seconds(algorithm.train, repeats)
