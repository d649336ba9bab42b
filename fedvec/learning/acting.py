"""Choosing actions with a policy. Needs no RLlib."""

import copy

import numpy as np
import torch

from fedvec.arrays import Floats, Ints
from fedvec.learning.policy import Policy

_ROWS_AT_ONCE = 1024  # keeps the hidden layers in the CPU's cache
_ABOVE_ZERO = np.finfo(np.float32).tiny
_BELOW_ONE = np.nextafter(np.float32(1), np.float32(0))


class Chooser:
    """Acts for any number of agents that hold the same weights, with its own copy of `policy`."""

    def __init__(self, policy: Policy) -> None:
        self._policy = copy.deepcopy(policy).requires_grad_(False)
        self._heads = policy.heads
        self._picks = sum(head.picks for head in policy.heads)
        flat = torch.nn.utils.parameters_to_vector(self._policy.parameters())
        torch.nn.utils.vector_to_parameters(flat, self._policy.parameters())  # they become views of `flat`
        self._weights = flat.numpy()

    def load(self, weights: Floats) -> None:
        if weights.shape != self._weights.shape:
            raise ValueError(f"the policy has {self._weights.size} weights, not an array of {weights.shape}")
        self._weights[:] = weights

    def choose(self, obs: Floats, uniforms: Floats | None) -> Ints:
        """Sample by Gumbel top-k, or take the most likely actions if `uniforms` is None.

        [n, features], [n, options of all heads] -> int16 [n, picks of all heads]. A ranking lists the
        available options first, so a pick is unavailable only when no other is left.
        """
        actions = np.empty((len(obs), self._picks), np.int16)
        for start in range(0, len(obs), _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            with torch.inference_mode():
                scores = self._policy.logits(torch.from_numpy(np.array(obs[rows], np.float32))).numpy()
            if uniforms is not None:
                scores = scores + _gumbel(uniforms[rows])
            self._take_best(scores, actions[rows])
        return actions

    def _take_best(self, scores: Floats, actions: Ints) -> None:
        option = pick = 0
        for head in self._heads:
            own = scores[:, option : option + head.options]
            if head.picks == 1:
                actions[:, pick] = own.argmax(axis=1)
            else:
                actions[:, pick : pick + head.picks] = (-own).argsort(axis=1, kind="stable")[:, : head.picks]
            option += head.options
            pick += head.picks


def _gumbel(uniforms: Floats) -> Floats:
    """Finite even for a uniform of 0 or 1, which would otherwise override an option's availability."""
    inside = np.minimum(np.maximum(uniforms, _ABOVE_ZERO, dtype=np.float32), _BELOW_ONE)
    return -np.log(-np.log(inside))
