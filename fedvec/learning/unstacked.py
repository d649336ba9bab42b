"""Any module as a policy for many agents, where its layers cannot be stacked."""

import copy
from functools import partial
from typing import Any

import torch
from opacus.layers import DPGRU, DPLSTM, DPRNN
from torch import Tensor, nn
from torch.func import functional_call, vmap
from torch.nn.attention import SDPBackend, sdpa_kernel

from fedvec.learning.policy import Policy
from fedvec.learning.trips import Trips

_UNFUSED: dict[type, Any] = {nn.GRU: DPGRU, nn.LSTM: DPLSTM, nn.RNN: DPRNN}
_SETTINGS = ("input_size", "hidden_size", "num_layers", "bias", "batch_first", "bidirectional")


class Unstacked(nn.Module):
    """Holds [agents, ...] weights, and gives each trip a copy, whose gradient is that trip's `grad_sample`.

    The module is shown one trip, so whatever it does, one trip cannot move another's gradient. `vmap` runs
    them side by side. A module that it cannot follow, such as one that branches on a value, gets a loop.
    """

    def __init__(self, policy: Policy, agents: int) -> None:
        super().__init__()
        self._plain = partial(functional_call, copy.deepcopy(policy))
        self._unfused = partial(functional_call, _unfused(policy))
        self._names = [name for name, _ in policy.named_parameters()]
        self.weights = nn.ParameterList(torch.zeros(agents, *own.shape) for own in policy.parameters())
        self.vectorised = True

    def forward(self, trips: Trips) -> dict[str, Tensor]:
        agents, count = trips.mask.shape[:2]
        copies = {}
        for name, weight in zip(self._names, self.weights, strict=True):
            spread = weight.detach().repeat_interleave(count, dim=0).requires_grad_(torch.is_grad_enabled())
            if spread.requires_grad:
                weight.grad_sample = spread.new_zeros(agents, count, *weight.shape[1:])
                spread.register_hook(partial(_keep, weight.grad_sample))
            copies[name] = spread
        outputs = self._each(copies, Trips(*(array.flatten(0, 1)[:, None, None] for array in trips)))
        return {name: output[:, 0, 0].unflatten(0, (agents, count)) for name, output in outputs.items()}

    def _each(self, copies: dict[str, Tensor], trips: Trips) -> dict[str, Tensor]:
        if self.vectorised:
            try:
                with sdpa_kernel(SDPBackend.MATH):  # the fused kernels have no rule for vmap
                    return vmap(self._unfused)(copies, (trips,))
            except Exception:  # if the fault is the module's own, the loop meets it too
                self.vectorised = False
        weights = zip(*(spread.unbind() for spread in copies.values()), strict=True)
        outputs = [
            self._plain(dict(zip(copies, own, strict=True)), (Trips(*trip),))
            for own, *trip in zip(weights, *trips, strict=True)
        ]
        return {name: torch.stack([output[name] for output in outputs]) for name in outputs[0]}


def _unfused(policy: Policy) -> Policy:
    """A copy with Opacus's recurrent layers, which `vmap` can follow. Their weights have torch's names."""
    twins = {}
    with torch.random.fork_rng(devices=[]):
        for layer in policy.modules():
            if type(layer) in _UNFUSED and not layer.proj_size:
                names = _SETTINGS + ("nonlinearity",) * (type(layer) is nn.RNN)
                twins[id(layer)] = _UNFUSED[type(layer)](**{name: getattr(layer, name) for name in names})
    return copy.deepcopy(policy, memo=twins)


def _keep(samples: Tensor, gradient: Tensor) -> None:
    samples.copy_(gradient.view_as(samples))
