"""Stock PPO from RLlib or Stable-Baselines3 learns to offload, through fedvec's adapters.

    python agents/stock_libraries.py rllib 40 mobility.trace=city.xml
    python agents/stock_libraries.py sb3 40 mobility.trace=city.xml

It trains for so many CPU-seconds. Then all vehicles use the policy in held-out worlds, beside the rules.
"""

import argparse
import time
from contextlib import nullcontext
from statistics import fmean

import torch

from fedvec.envs import rule_figures, single_env, vector_env
from fedvec.runtime.cluster import ray_session

SLOTS, TEST_SEEDS = 128, range(1000, 1003)
SETTINGS = {"gamma": 0.3, "lr": 2e-3, "epochs": 4, "batch": 512, "minibatch": 128}


def rllib(keys):
    """All vehicles learn at once, and share one policy."""
    from ray.rllib.algorithms.ppo import PPOConfig

    from fedvec.envs.rllib import RllibEnv

    algorithm = (
        PPOConfig()
        .environment(RllibEnv, env_config={"overrides": keys, "slots": SLOTS})
        .env_runners(num_env_runners=0)
        .multi_agent(policies={"shared"}, policy_mapping_fn=lambda *_: "shared")
        .rl_module(model_config={"fcnet_hiddens": [64, 64]})
        .training(
            gamma=SETTINGS["gamma"],
            lr=SETTINGS["lr"],
            num_epochs=SETTINGS["epochs"],
            train_batch_size_per_learner=SETTINGS["minibatch"],  # in slots, each with many decisions,
            minibatch_size=SETTINGS["minibatch"],
        )
        .debugging(seed=0)
        .build_algo()
    )

    def act(obs):
        scores = algorithm.get_module("shared").forward_inference({"obs": torch.from_numpy(obs)})
        return torch.distributions.Categorical(logits=scores["action_dist_inputs"]).sample().numpy()

    return algorithm.train, act


def sb3(keys):
    """One vehicle in each of 8 worlds learns, among others that follow `greedy`."""
    from stable_baselines3 import PPO
    from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

    env = DummyVecEnv([lambda: single_env("city", keys, slots=32)] * 8)
    env = VecNormalize(env, gamma=SETTINGS["gamma"])
    model = PPO(
        "MlpPolicy",
        env,
        gamma=SETTINGS["gamma"],
        learning_rate=SETTINGS["lr"],
        n_epochs=SETTINGS["epochs"],
        n_steps=SETTINGS["batch"] // env.num_envs,
        batch_size=SETTINGS["minibatch"],
        seed=0,
    )
    return lambda: model.learn(SETTINGS["batch"], reset_num_timesteps=False), lambda obs: model.predict(
        env.normalize_obs(obs)
    )[0]


def cost(act, keys):
    env, costs = vector_env("city", keys, slots=SLOTS, held_out=True), []
    for seed in TEST_SEEDS:
        obs, _ = env.reset(seed=seed)
        for _ in range(SLOTS):
            obs, *_ = env.step(act(obs))
        costs.append(env.figures["cost"])
    return fmean(costs)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("library", choices=["rllib", "sb3"])
    parser.add_argument("seconds", type=float)
    parser.add_argument("keys", nargs="*", metavar="KEY=VALUE")
    arguments = parser.parse_args()
    keys = arguments.keys
    torch.set_num_threads(1)

    with ray_session() if arguments.library == "rllib" else nullcontext():
        train, act = {"rllib": rllib, "sb3": sb3}[arguments.library](keys)
        print(f"untrained {cost(act, keys):.4f}", flush=True)
        end_s, batches = time.process_time() + arguments.seconds, 0
        while time.process_time() < end_s:
            train()
            batches += 1
        print(f"trained   {cost(act, keys):.4f} after {batches} batches")
    for rule in "random", "local", "greedy":
        own = [*keys, f"methods.offloading={rule}"]
        figures = (rule_figures("city", own, seed=seed, slots=SLOTS, held_out=True) for seed in TEST_SEEDS)
        print(f"{rule:9} {fmean(one['cost'] for one in figures):.4f}")


if __name__ == "__main__":
    main()
