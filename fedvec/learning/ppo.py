"""PPO's arithmetic. No trip affects another's loss, which is what lets a trip be the unit of privacy."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from fedvec.arrays import Bools, Floats
from fedvec.config import Ppo
from fedvec.learning.policy import UNAVAILABLE, Head


class Evaluation(NamedTuple):
    """What a policy makes of recorded decisions. Each is [..., steps]."""

    log_prob: Tensor
    entropy: Tensor | None
    value: Tensor


class Targets(NamedTuple):
    """What the starting weights made of them, constant over a round. Each is [..., steps]."""

    log_prob: Tensor
    advantage: Tensor
    value: Tensor


def log_prob_and_entropy(
    logits: Tensor, action: Tensor, heads: Sequence[Head], with_entropy: bool
) -> tuple[Tensor, Tensor | None]:
    """[..., options of all heads], [..., picks of all heads] -> [...] and [...].

    A ranking is a sequence of choices among the options left. Its entropy is the sum of theirs along the
    recorded ranking, whose mean is the ranking's entropy. A pick of an unavailable option was no choice, and
    adds nothing to either.
    """
    log_probs, entropies = [], []
    picks = iter(action.movedim(-1, 0).split(1))
    # With the options first, a softmax over a few of them takes a vector of decisions at a time.
    for head, left in zip(heads, logits.movedim(-1, 0).split([head.options for head in heads]), strict=True):
        for rank in range(head.picks):
            pick = next(picks)
            chosen = left.detach().gather(0, pick)[0] > UNAVAILABLE / 2
            log_p = left.log_softmax(0)
            log_probs.append(log_p.gather(0, pick).squeeze(0) * chosen)
            if with_entropy:
                entropies.append(-(log_p.exp() * log_p).sum(0) * chosen)
            if rank + 1 < head.picks:
                left = left.scatter(0, pick, UNAVAILABLE)
    return sum(log_probs[1:], log_probs[0]), sum(entropies[1:], entropies[0]) if with_entropy else None


def advantages(reward: Floats, value: Floats, mask: Bools, discount: float, gae_lambda: float) -> Floats:
    """Generalised advantage estimates over a trip's decisions, zero at masked steps. All are [..., steps].

    The discount is per decision. A trip is a cut from a task that goes on, so the value of its last
    observation stands in for that of the next, which belongs to another trip.
    """
    if discount == 0:
        return np.where(mask, reward - value, 0)
    estimates = np.empty_like(value)
    last = mask.shape[-1] - 1 - mask[..., ::-1].argmax(axis=-1, keepdims=True)
    next_value = np.take_along_axis(value, last, axis=-1)[..., 0]
    next_estimate = np.zeros_like(next_value)
    for step in reversed(range(mask.shape[-1])):
        error = reward[..., step] + discount * next_value - value[..., step]
        estimates[..., step] = error + discount * gae_lambda * next_estimate
        next_estimate = np.where(mask[..., step], estimates[..., step], next_estimate)
        next_value = np.where(mask[..., step], value[..., step], next_value)
    return np.where(mask, estimates, 0)


def standardised(advantage: Floats, mask: Bools) -> Floats:
    """Mean 0 and variance 1 over each trip's decisions. A trip's only decision gets 0. [..., steps]."""
    count = np.maximum(mask.sum(axis=-1, keepdims=True), 1)
    centred = (advantage - advantage.sum(axis=-1, keepdims=True, dtype=np.float64) / count) * mask
    spread = np.sqrt(np.square(centred).sum(axis=-1, keepdims=True) / count)
    return (centred / (spread + 1e-8)).astype(np.float32)


def targets(start: Evaluation, reward: Tensor, mask: Tensor, ppo: Ppo) -> Targets:
    value, rewards, present = (tensor.numpy(force=True) for tensor in (start.value, reward, mask))
    with np.errstate(invalid="ignore", over="ignore"):  # a non-finite trip is dropped by its gradient
        advantage = advantages(rewards, value, present, ppo.discount, ppo.gae_lambda)
        scaled = advantage * ppo.advantage_scale if ppo.advantage_scale else standardised(advantage, present)
        return Targets(
            start.log_prob.detach(),
            *(torch.from_numpy(a).to(mask.device) for a in (scaled, value + advantage)),
        )


def trip_losses(now: Evaluation, start: Targets, mask: Tensor, ppo: Ppo) -> Tensor:
    """The clipped surrogate, value error and entropy bonus. [..., steps] -> [...].

    The divisor is the length of a trip, which is public, and not its number of decisions.
    """
    ratio = (now.log_prob - start.log_prob).exp()
    clipped = ratio.clamp(1 - ppo.ratio_clip, 1 + ppo.ratio_clip)
    surrogate = torch.minimum(ratio * start.advantage, clipped * start.advantage)
    loss = ppo.value_weight * (now.value - start.value).square() - surrogate
    if now.entropy is not None:
        loss = loss - ppo.entropy_weight * now.entropy
    return (loss * mask).mean(-1)
