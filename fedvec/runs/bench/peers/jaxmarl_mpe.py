"""JaxMARL's MPE under random actions. Usage: jaxmarl_mpe.py ENV STEPS ENVS [ENVS ...].

Each rollout is one jitted scan over a vmapped step. Prints the rate for each number of environments.
"""

import json
import os
import sys
import time
from typing import Any

os.environ["JAX_PLATFORMS"] = "cpu"
if hasattr(os, "sched_setaffinity"):  # XLA's idle threads would count against it
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})

import jax
import jaxmarl

REPEATS = 3


def agent_steps_per_cpu_s(env: Any, envs: int, steps: int) -> float:
    choices = env.action_space(env.agents[0]).n

    def step(carry: Any, key: Any) -> Any:
        """The observations are carried along, or the compiler would not compute them."""
        action_key, step_key = jax.random.split(key)
        draws = jax.random.randint(action_key, (env.num_agents, envs), 0, choices)
        actions = dict(zip(env.agents, draws, strict=True))
        obs, state, rewards, _, _ = jax.vmap(env.step)(jax.random.split(step_key, envs), carry[1], actions)
        return (obs, state), sum(reward.sum() for reward in rewards.values())

    @jax.jit
    def rollout(key: Any) -> Any:
        start = jax.vmap(env.reset)(jax.random.split(key, envs))
        return jax.lax.scan(step, start, jax.random.split(key, steps))

    times = []
    for seed in range(REPEATS + 1):
        cpu_s = time.process_time()
        jax.block_until_ready(rollout(jax.random.PRNGKey(seed)))
        times.append(time.process_time() - cpu_s)
    return env.num_agents * envs * steps / min(times[1:])


def main(name: str, steps: int, *widths: int) -> None:
    """`steps` is the total over all environments."""
    env = jaxmarl.make(name)
    rates = {f"{envs:,} copies": agent_steps_per_cpu_s(env, envs, steps // envs) for envs in widths}
    print(json.dumps(rates), flush=True)


if __name__ == "__main__":
    main(sys.argv[1], *map(int, sys.argv[2:]))
