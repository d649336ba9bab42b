"""Choosing actions with a policy. Needs no RLlib."""

import copy

import numpy as np
import torch

from fedvec.arrays import Floats, Ints, Records
from fedvec.learning.policy import Policy
from fedvec.learning.stacking import stack

_ROWS_AT_ONCE = 1024  # keeps the hidden layers in the CPU's cache


class Chooser:
    """Acts for any number of agents, with its own copy of `policy`."""

    def __init__(self, policy: Policy) -> None:
        self._policy = copy.deepcopy(policy).requires_grad_(False).eval()
        flat = torch.nn.utils.parameters_to_vector(self._policy.parameters())
        torch.nn.utils.vector_to_parameters(flat, self._policy.parameters())  # they become views of `flat`
        self._weights = flat.numpy()
        self._own: Floats | None = None

    def load(self, weights: Floats) -> None:
        """[weights] that all agents hold, or [agents, weights]."""
        if weights.shape[-1:] != self._weights.shape:
            raise ValueError(f"the policy has {self._weights.size} weights, not an array of {weights.shape}")
        self._own = weights if weights.ndim == 2 else None
        if self._own is None:
            self._weights[:] = weights
        else:
            self._stacked = stack(self._policy, 1).requires_grad_(False)

    def choose(self, obs: Floats, uniforms: Floats | None, agents: Ints | None = None) -> Records:
        """As `Policy.choose`, for [n, ...]. `agents` [n] says whose weights, where each has its own."""
        parts = []
        with torch.inference_mode():
            for start in range(0, len(obs) or 1, _ROWS_AT_ONCE):
                rows = slice(start, start + _ROWS_AT_ONCE)
                seen = torch.from_numpy(np.array(obs[rows], np.float32))
                draws = None if uniforms is None else uniforms[rows]
                if self._own is None or agents is None:
                    parts.append(self._policy.choose(seen, draws))
                    continue
                policy = self._holding(self._own[agents[rows]])
                parts.append(
                    policy.choose(seen[:, None, None], None if draws is None else draws[:, None, None])[
                        :, 0, 0
                    ]
                )
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def _holding(self, weights: Floats) -> Policy:
        parameters = list(self._stacked.parameters())
        pieces = torch.from_numpy(weights).split([parameter[0].numel() for parameter in parameters], dim=1)
        for parameter, piece in zip(parameters, pieces, strict=True):
            parameter.data = piece.reshape(-1, *parameter.shape[1:])
        return self._stacked
