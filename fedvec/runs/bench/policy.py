"""The CPU time until a trained policy first costs less than tuned `greedy`, beside stock RLlib PPO.

Only vehicles learn, in the default city. fedvec trains as it does by default: federated and private. RLlib
trains one shared policy through the adapter, with neither. Both are tried in the same held-out worlds, by
their most likely action. Starting and trying are off the clock.
"""

import math
import time
from collections.abc import Callable, Iterator
from statistics import fmean

import torch
from ray.rllib.algorithms.ppo import PPOConfig

from fedvec.config.loading import load_config
from fedvec.envs import vector_env
from fedvec.envs.rllib import RllibEnv
from fedvec.learning.threads import torch_threads
from fedvec.methods.lineup import Lineup, own_lineup
from fedvec.runs.bench.measure import Row
from fedvec.runs.bench.stock_rllib import local_algorithm
from fedvec.runs.rounds import untrained
from fedvec.runs.scores import cost_of
from fedvec.runs.tuning import tune_greedy
from fedvec.runs.watcher import Watcher
from fedvec.runtime.launch import prepare, simulate

KEYS = {"runtime.backend": "inline", "methods": dict.fromkeys(("procurement", "matching", "supply"), "off")}
SEEDS, SLOTS = range(1000, 1003), 128
PATIENCE_S = 300.0


def rows() -> Iterator[Row]:
    with torch_threads(1):
        target, ours_s, ours = _fedvec()
        theirs_s, theirs = _rllib(target)
    work = (
        f"greedy costs {target:.4f}; fedvec was at {ours:.4f} after {ours_s:.1f} CPU-s, and RLlib at best"
        f" {theirs:.4f} after {theirs_s:.0f}"
        + (", so the ratio is a lower bound" if theirs >= target else "")
    )
    yield Row(
        "policy", "rllib", work, "trainings/CPU-h", 3600 / ours_s * (ours < target), 3600 / theirs_s, 10.0
    )


def _race(train: Callable[[], object], cost: Callable[[], float], target: float) -> tuple[float, float]:
    """The CPU time of `train` until `cost` is below `target` or patience ends, and the least cost seen."""
    spent_s, least = 0.0, math.inf
    while least >= target and spent_s < PATIENCE_S:
        start = time.process_time()
        train()
        spent_s += time.process_time() - start
        least = min(least, cost())
    return spent_s, least


def _fedvec() -> tuple[float, float, float]:
    config = load_config("city", KEYS)
    layout = prepare(config, None)
    greedy = tune_greedy(config, layout, Watcher())
    with simulate(config, layout, None, print, print) as simulation:
        progress = simulation.start({"vehicle": untrained(config, "vehicle")})

        def train() -> None:
            nonlocal progress
            progress, _ = simulation.train(progress, greedy)

        def cost(lineup: Lineup) -> float:
            return fmean(cost_of(simulation.trial(lineup, seed, SLOTS, True).tallies) for seed in SEEDS)

        target = cost(greedy)
        return target, *_race(train, lambda: cost(own_lineup(config, greedy, progress.weights)), target)


def _rllib(target: float) -> tuple[float, float]:
    config = (
        PPOConfig()
        .environment(RllibEnv, env_config={"overrides": KEYS, "slots": SLOTS})
        .multi_agent(policies={"shared"}, policy_mapping_fn=lambda *_, **__: "shared")
        .rl_module(model_config={"fcnet_hiddens": [64, 64]})
        .training(gamma=0.3, lr=2e-3, num_epochs=4, train_batch_size_per_learner=SLOTS, minibatch_size=128)
    )
    env = vector_env("city", KEYS, slots=SLOTS, held_out=True)
    with local_algorithm(config) as algorithm:

        def cost_in(seed: int) -> float:
            obs, _ = env.reset(seed=seed)
            for _ in range(SLOTS):
                scores = algorithm.get_module("shared").forward_inference({"obs": torch.from_numpy(obs)})
                obs, *_ = env.step(scores["action_dist_inputs"].argmax(-1).numpy())
            return env.figures["cost"]

        return _race(algorithm.train, lambda: fmean(map(cost_in, SEEDS)), target)
