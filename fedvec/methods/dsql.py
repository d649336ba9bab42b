"""DSQL: each vehicle learns a Q-value for each of its links from its neighbours' private hellos."""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fedvec.arrays import Floats, Ints, Records
from fedvec.config import Config
from fedvec.methods.routing import take_least
from fedvec.privacy.local import laplace, randomised_response
from fedvec.privacy.noise import NoiseSource, new_key
from fedvec.world.records import NOBODY
from fedvec.world.world import Router

MOST_DISTORTION = 0.5
"""Inequality 17's (λ + H) / 4, with both at 1."""

_STRANGER_FORWARDS, _STRANGER_PACKETS = 0.5, 0.25  # a prior on the forwarding ratio, and its weight
_USUAL_VALUE, _VALUE_VARIANCE = 0.1, 0.01  # a prior on what a neighbour advertises


class Hellos(NamedTuple):
    """What each vehicle with links tells its neighbours. Only these depend on its Q-values."""

    value: Floats
    choice: Ints
    """A place among its own links."""


def router(config: Config, noise: NoiseSource | None) -> Router:
    from fedvec.methods import priority

    noise = noise or NoiseSource(new_key(config.privacy.noise_seed), "hellos")
    return Router(partial(learn, config, noise), partial(priority.rank, config))


def learn(config: Config, noise: NoiseSource, links: Records, slot: int) -> None:
    """Eq. 3 on every link, with the reward weighted by 1 - discount so that Q stays in [0, 1]."""
    rate, discount, epsilon = config.routing.rate, config.routing.discount, config.privacy.epsilon / 2
    firsts = np.flatnonzero(np.diff(links["vehicle"], prepend=NOBODY))
    uniforms = noise.uniforms(links["vehicle"][firsts], slot, 0, 2) if epsilon < math.inf else None
    onward = onward_values(links, firsts, advertise(links, firsts, epsilon, uniforms), epsilon)
    target = link_quality(links) * ((1 - discount) * reward(config, links) + discount * onward)
    links["q"] += rate * (target - links["q"])
    take_least(links, np.where(links["q"] > 0, -links["q"], math.inf))


def reward(config: Config, links: Records) -> Floats:
    """The intent of eq. 6 and 7, in [0, 1]: little delay, on a link that lasts and whose hellos arrive.

    The delay is that of covering one radio range at this hop's pace, beside the least that a hop can take.
    """
    mbit, routing = np.mean(config.tasks.size_bits) / 1e6, config.routing
    fastest_s = routing.hop_s + mbit * 1e6 / routing.mmwave_bps
    progress = ((links["own_gap_m"] - links["gap_m"]) / config.radio.v2v_range_m).clip(0, 1)
    progress[links["gap_m"] == 0] = 1
    pace = np.minimum(progress * fastest_s / (routing.hop_s + mbit * links["s_per_mbit"]), 1)
    return pace * np.minimum(links["lifetime_s"] / config.period_s, 1) * links["hello_ratio"]


def link_quality(links: Records) -> Floats:
    """The share of hellos that arrive, times the share of packets that the neighbour was heard to pass on."""
    passed = links["sent"] - links["dropped"] + _STRANGER_FORWARDS * _STRANGER_PACKETS
    return links["hello_ratio"] * passed / (links["sent"] + _STRANGER_PACKETS)


def advertise(links: Records, firsts: Ints, epsilon: float, uniforms: Floats | None) -> Hellos:
    """Each vehicle's best value and best link, at `epsilon` each. `firsts` are the vehicles' first rows."""
    counts = np.diff(firsts, append=len(links))
    value = np.maximum.reduceat(links["q"], firsts)
    best = np.flatnonzero(links["q"] == value.repeat(counts))
    choice, value = best[best.searchsorted(firsts)] - firsts, value.clip(0, 1)
    if uniforms is None:
        return Hellos(value, choice)
    return Hellos(
        laplace(value, 1.0, epsilon, uniforms[:, 0]),
        randomised_response(choice, counts, epsilon, uniforms[:, 1]),
    )


def onward_values(links: Records, firsts: Ints, hellos: Hellos, epsilon: float) -> Floats:
    """What each link's neighbour is worth: 1 in an RSU's range, and less if it would hand the packet back.

    A hello is believed as far as its noise allows.
    """
    sender, options = firsts.searchsorted(links["onward"]), np.diff(firsts, append=len(links))
    belief = _VALUE_VARIANCE / (_VALUE_VARIANCE + 2 / epsilon**2)
    value = (_USUAL_VALUE + belief * (hellos.value - _USUAL_VALUE)).clip(0, 1)
    each_other = math.exp(-epsilon)
    candour = (1 - each_other) / (1 + (options - 1) * each_other)
    hands_back = links["neighbour"][firsts + hellos.choice][sender] == links["vehicle"]
    heard = value[sender] * (1 - candour[sender] * hands_back) * (links["onward"] != NOBODY)
    return np.where(links["gap_m"] == 0, 1.0, heard)


def privacy_note(config: Config) -> dict[str, Any]:
    """What one hello spends, for `summary.json`."""
    epsilon = config.privacy.epsilon
    if math.isinf(epsilon):
        return {"epsilon": epsilon, "delta": 0.0, "unit": "hello", "events": [], "note": "Hellos are exact."}
    most = math.floor(1 + math.exp(min(epsilon / 2, 20)) * MOST_DISTORTION / (1 - MOST_DISTORTION))
    return {
        "epsilon": epsilon,
        "delta": 0.0,
        "unit": "hello",
        "events": [
            {"mechanism": name, "epsilon": epsilon / 2, "steps": 1}
            for name in ("laplace", "randomised-response")
        ],
        "note": (
            f"A vehicle out of range sends a hello every {config.period_s:g} s, and their ε adds up. "
            f"Inequality 17 (at most {MOST_DISTORTION:.0%} of the reported next hops are false) and this ε "
            f"can both hold only for a vehicle with at most {most} neighbours. The ε always holds."
        ),
    }
