"""Choosing actions with a policy. Needs no RLlib."""

import copy
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from fedvec.arrays import Floats, Ints, Records
from fedvec.kernel import summing_kernel
from fedvec.learning.policy import Policy, named_weights
from fedvec.learning.stacking import with_layers

_ROWS_AT_ONCE = 1024  # keeps the hidden layers in the CPU's cache


class Chooser:
    """Acts for any number of agents, with its own copy of `policy`."""

    def __init__(self, policy: Policy) -> None:
        self._shared = self._policy = copy.deepcopy(policy).requires_grad_(False).eval()
        flat = nn.utils.parameters_to_vector(self._shared.parameters())
        nn.utils.vector_to_parameters(flat, self._shared.parameters())  # they become views of `flat`
        self._weights, self._agents = flat.numpy(), np.zeros(_ROWS_AT_ONCE, np.int64)

    def load(self, weights: Floats) -> None:
        """[weights] that all agents hold, or [agents, weights]."""
        if weights.shape[-1:] != self._weights.shape:
            raise ValueError(f"the policy has {self._weights.size} weights, not an array of {weights.shape}")
        if weights.ndim == 1:
            self._weights[:], self._policy = weights, self._shared
        else:
            pieces = map(np.ascontiguousarray, named_weights(self._shared, weights).values())
            own = dict(zip(self._shared.parameters(), pieces, strict=True))
            self._policy = with_layers(self._shared, lambda layer: _OwnLinear(layer, own, self._agents))

    def choose(self, obs: Floats, uniforms: Floats | None, agents: Ints | None = None) -> Records:
        """As `Policy.choose`, for [n, ...]. `agents` [n] says whose weights, where each has its own."""
        parts = []
        with torch.inference_mode():
            for start in range(0, len(obs) or 1, _ROWS_AT_ONCE):
                rows = slice(start, start + _ROWS_AT_ONCE)
                seen = torch.from_numpy(np.array(obs[rows], np.float32))
                if agents is not None:
                    self._agents[: len(seen)] = agents[rows]
                parts.append(self._policy.choose(seen, None if uniforms is None else uniforms[rows]))
        return parts[0] if len(parts) == 1 else np.concatenate(parts)


class _OwnLinear(nn.Module):
    """Gives each row the layer of its own agent. `own` holds each parameter as [agents, ...]."""

    def __init__(self, layer: nn.Linear, own: Mapping[Any, Floats], agents: Ints) -> None:
        super().__init__()
        self._agents, self._matrices = agents, own[layer.weight]
        self._biases = np.zeros_like(self._matrices[..., 0]) if layer.bias is None else own[layer.bias]

    def forward(self, inputs: Tensor) -> Tensor:
        rows, width = np.ascontiguousarray(inputs.numpy()), self._biases.shape[1]
        outputs = np.empty((*rows.shape[:-1], width), np.float32)
        if len(rows):
            flat = rows.reshape(len(rows), -1, rows.shape[-1]), outputs.reshape(len(rows), -1, width)
            _own_products(self._matrices, self._biases, self._agents, *flat)
        return torch.from_numpy(outputs)


@summing_kernel
def _own_products(matrices: Floats, biases: Floats, agents: Ints, inputs: Floats, outputs: Floats) -> None:
    for row in range(len(inputs)):
        agent = agents[row]
        for part in range(inputs.shape[1]):
            for unit in range(matrices.shape[1]):
                total = biases[agent, unit]
                for at in range(matrices.shape[2]):
                    total += matrices[agent, unit, at] * inputs[row, part, at]
                outputs[row, part, unit] = total
