"""IPPO with one shared policy, on JaxMARL's stack. Usage: jaxmarl_ippo.py SETTINGS_AS_JSON.

JaxMARL's wheel holds no training script, so this one follows its recipe: Flax networks, Optax's Adam, and a
whole iteration as one jitted function. It plays fedvec's bandit with fedvec's networks, and prints its rate
for each number of minibatches and precision.
"""

import json
import os
import sys
import time
from itertools import product
from typing import Any

os.environ["JAX_PLATFORMS"] = "cpu"
if hasattr(os, "sched_setaffinity"):  # XLA's idle threads would count against it
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})

import jax
import jax.numpy as jnp
import optax
from flax import linen

WORK = json.loads(sys.argv[1])
AGENTS, SLOTS, FEATURES, OPTIONS = (WORK[name] for name in ("agents", "slots", "features", "options"))
MINIBATCHES, REPEATS = (4, 64, 200), 8


def network(outputs: int, dtype: str) -> Any:
    hidden = [part for width in WORK["hidden"] for part in (linen.Dense(width, dtype=dtype), linen.relu)]
    return linen.Sequential([*hidden, linen.Dense(outputs, dtype=dtype), jnp.float32])


def agent_steps_per_cpu_s(minibatches: int, dtype: str) -> float:
    actor, critic, adam = network(OPTIONS, dtype), network(1, dtype), optax.adam(WORK["rate"])

    def picked(table: Any, action: Any) -> Any:
        return jnp.take_along_axis(table, action[:, None], axis=1)[:, 0]

    def policy(weights: Any, obs: Any) -> Any:
        return jax.nn.log_softmax(actor.apply(weights[0], obs)), critic.apply(weights[1], obs)[:, 0]

    def play(weights: Any, key: Any) -> Any:
        obs_key, action_key = jax.random.split(key)
        obs = jax.random.uniform(obs_key, (AGENTS, FEATURES))
        log_probs, value = policy(weights, obs)
        action = jax.random.categorical(action_key, log_probs)
        return weights, (obs, action, picked(log_probs, action), value, picked(obs, action))

    def look_back(later: Any, now: Any) -> Any:
        (advantage, next_value), (value, reward) = later, now
        advantage = reward - value + WORK["discount"] * (next_value + WORK["gae_lambda"] * advantage)
        return (advantage, value), advantage

    def loss(weights: Any, obs: Any, action: Any, old_log_prob: Any, advantage: Any, target: Any) -> Any:
        log_probs, value = policy(weights, obs)
        ratio, reach = jnp.exp(picked(log_probs, action) - old_log_prob), WORK["ratio_clip"]
        advantage = (advantage - advantage.mean()) / (advantage.std() + 1e-8)
        surrogate = jnp.minimum(ratio * advantage, ratio.clip(1 - reach, 1 + reach) * advantage)
        return (WORK["value_weight"] * (value - target) ** 2 - surrogate).mean()

    def descend(state: Any, batch: Any) -> Any:
        change, moments = adam.update(jax.grad(loss)(state[0], *batch), state[1])
        return (optax.apply_updates(state[0], change), moments), None

    @jax.jit
    def iterate(state: Any, key: Any) -> Any:
        _, (obs, action, log_prob, value, reward) = jax.lax.scan(play, state[0], jax.random.split(key, SLOTS))
        _, advantage = jax.lax.scan(look_back, (jnp.zeros(AGENTS), value[-1]), (value, reward), reverse=True)
        columns = obs, action, log_prob, advantage, advantage + value
        batches = [column.reshape(minibatches, -1, *column.shape[2:]) for column in columns]
        return jax.lax.scan(lambda own, _: jax.lax.scan(descend, own, batches), state, length=WORK["epochs"])[
            0
        ]

    weights = [part.init(jax.random.PRNGKey(0), jnp.zeros(FEATURES)) for part in (actor, critic)]
    state, times = (weights, adam.init(weights)), []
    for seed in range(REPEATS + 1):
        cpu_s = time.process_time()
        state = jax.block_until_ready(iterate(state, jax.random.PRNGKey(seed)))
        times.append(time.process_time() - cpu_s)
    return AGENTS * SLOTS / min(times[1:])


if __name__ == "__main__":
    rates = {
        f"{dtype}, {count} minibatches": agent_steps_per_cpu_s(count, dtype)
        for count, dtype in product(MINIBATCHES, ("float32", "bfloat16"))
    }
    print(json.dumps(rates), flush=True)
