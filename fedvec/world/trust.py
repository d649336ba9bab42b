"""What everyone may know of a server: fading counts of its receipts, or LA-Trust's Bayesian belief."""

import math

import numpy as np

from fedvec.arrays import Floats, Ints, Record, Records
from fedvec.config.world import Trust
from fedvec.kernel import in_place_kernel
from fedvec.world.draws import Purpose, uniforms
from fedvec.world.records import CLOUD_KIND, HONEST, SLOW

UNTRUSTED, UNCERTAIN, TRUSTED = range(3)
# LA-Trust, Table 2. For each state: the chance of a good completion rate, and the mean of abnormal events.
_COMPLETES, _EVENTS = (0.3, 0.6, 0.9), (3.0, 1.0, 0.2)
_GOOD_RATE, _MOST_EVENTS = 0.5, 3
FORGETTING = 0.05


def fuse(opinions: Floats) -> Floats:
    """Dempster's rule, for masses on single states. [..., experts, states] -> [..., states]."""
    agreed = opinions.prod(axis=-2)
    return agreed / agreed.sum(axis=-1, keepdims=True)


def first_beliefs(trust: Trust, natures: Ints, seed: int) -> Floats:
    """An expert of knowledge k names the right state with chance k, and puts mass k on its choice."""
    state = np.select([natures == HONEST, natures == SLOW], [TRUSTED, UNCERTAIN], UNTRUSTED)
    draws = uniforms(seed, Purpose.EXPERT, np.arange(len(natures)), 0, 3 * trust.experts)
    skill, luck, slip = np.split(draws, 3, axis=1)
    knowledge = np.interp(skill, (0, 1), trust.knowledge)
    named = (state[:, None] + (luck > knowledge) * (1 + (slip > 0.5))) % 3
    return fuse(
        np.where(named[..., None] == np.arange(3), knowledge[..., None], (1 - knowledge[..., None]) / 2)
    )


@in_place_kernel
def update_belief(belief: Floats, completion_rate: float, events: float) -> None:
    """Bayes's rule with LA-Trust's eq. 4 and 5."""
    for state in range(3):
        rate = _COMPLETES[state] if completion_rate >= _GOOD_RATE else 1 - _COMPLETES[state]
        belief[state] *= rate * _EVENTS[state] ** events * math.exp(-_EVENTS[state])
    total = belief[0] + belief[1] + belief[2]
    for state in range(3):
        belief[state] /= total


@in_place_kernel
def fade_counts(s: Record, node: Record) -> None:
    node.kept *= s.trust_decay
    node.dropped *= s.trust_decay
    node.timed *= s.trust_decay
    node.slowness *= s.trust_decay


@in_place_kernel
def read_receipts(s: Record, nodes: Records, receipts: Records, size: Ints, now_s: float) -> None:
    pending = 0
    for receipt in receipts[: size[0]]:
        node, known = nodes[receipt.node], receipt.known_s <= now_s
        node.dropped += known & receipt.dropped
        node.kept += known & ~receipt.dropped
        node.timed += known & (receipt.slowness > 0)
        node.slowness += known * receipt.slowness
        if s.bayes:
            node.reported += known
            node.completed += known & receipt.completed
            node.abnormal += known & (receipt.dropped | (receipt.slowness > 1))
        receipts[pending] = receipt
        pending += not known
    size[0] = pending


@in_place_kernel
def publish_trust(s: Record, node: Record, slot: int) -> None:
    """One job to its credit lets a shunned node recover, as forgetting does for a belief."""
    node.observed_hz = node.hz * (node.timed + 1) / (node.slowness + 1)
    if not s.bayes or node.kind == CLOUD_KIND:
        node.trust = (node.kept + 1) / (node.kept + node.dropped + 1)
    elif slot % s.market.period_slots == 0:
        if node.reported:
            update_belief(node.belief, node.completed / node.reported, min(node.abnormal, _MOST_EVENTS))
        for state in range(3):
            node.belief[state] += FORGETTING * (1 / 3 - node.belief[state])
        node.trust = node.belief[TRUSTED]
        node.reported = node.completed = node.abnormal = 0
