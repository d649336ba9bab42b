"""A private update, beside the same update without privacy and under stock Opacus."""

import warnings
from collections.abc import Iterator

import numpy as np
import torch
from opacus import GradSampleModule
from opacus.optimizers import DPOptimizer

from fedvec.arrays import Floats
from fedvec.config import Ppo
from fedvec.learning.policy import initial_weights
from fedvec.learning.ppo import Evaluation, log_prob_and_entropy, targets, trip_losses
from fedvec.learning.threads import torch_threads
from fedvec.learning.trainer import Protection, Trainer
from fedvec.learning.trips import Trips
from fedvec.privacy.noise import NoiseSource, new_key
from fedvec.runs.bench.measure import UNIT, Row, cpu_seconds
from fedvec.runs.bench.ppo_work import AGENTS, FEATURES, OPTIONS, STEPS, TRIPS, make_policy

PPO = Ppo(optimizer="sgd", rate=0.1, epochs=1, minibatches=1, discount=0.0, entropy_weight=0.0)


def rows() -> Iterator[Row]:
    trips, weights = random_trips(AGENTS), initial_weights(make_policy, 0)
    privacy = Protection(clip_norm=1.0, noise_multiplier=1.0, noise=NoiseSource(new_key(0), "bench"))

    def seconds(trainer: Trainer) -> float:
        return cpu_seconds(lambda: list(trainer.train(weights, trips, np.arange(AGENTS), 0, PPO.rate)), 15)

    with torch_threads(1):
        private = seconds(Trainer(make_policy, PPO, privacy))
        plain = seconds(Trainer(make_policy, PPO, None))
        stock = cpu_seconds(lambda: stock_update(weights, trips, privacy), 7)
    work = f"one SGD step of PPO for {AGENTS} agents, {TRIPS} trips of {STEPS} slots, 64×64 actor and critic"
    steps = trips.mask.size
    yield Row("dp", "plain", work, UNIT, steps / private, steps / plain, floor=0.5)
    yield Row("dp", "opacus", work, UNIT, steps / private, steps / stock, floor=2.5)


def random_trips(agents: int) -> Trips:
    rng, shape = np.random.default_rng(0), (agents, TRIPS, STEPS)
    return Trips(
        obs=rng.normal(size=(*shape, FEATURES)).astype(np.float16),
        action=rng.integers(OPTIONS, size=(*shape, 1), dtype=np.int16),
        reward=rng.random(shape, np.float32),
        mask=np.ones(shape, bool),
    )


def stock_update(weights: Floats, trips: Trips, privacy: Protection) -> Floats:
    """The same loss, agent by agent. One module serves all, and RLlib's overhead is left out."""
    policy = make_policy()
    for layer in policy.modules():
        if isinstance(layer, torch.nn.ReLU):
            layer.inplace = False  # which the stock hooks cannot follow
    GradSampleModule(policy)
    parameters = list(policy.parameters())
    optimizer = DPOptimizer(
        torch.optim.SGD(parameters, PPO.rate),
        noise_multiplier=privacy.noise_multiplier,
        max_grad_norm=privacy.clip_norm,
        expected_batch_size=TRIPS,
    )
    trained = []
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Full backward hook is firing")
        for obs, action, reward, mask in zip(*map(torch.from_numpy, trips), strict=True):
            torch.nn.utils.vector_to_parameters(torch.tensor(weights), parameters)
            obs = obs.float()
            log_prob, _ = log_prob_and_entropy(policy.logits(obs), action.long(), policy.heads, False)
            now = Evaluation(log_prob, None, policy.value(obs))
            optimizer.zero_grad(set_to_none=True)
            trip_losses(now, targets(now, reward, mask, PPO), mask, PPO).mean().backward()
            optimizer.step()
            trained.append(torch.nn.utils.parameters_to_vector(parameters).detach().numpy())
    return np.stack(trained)
