"""Any module as a policy for many agents: a trip at a time, where its layers cannot be stacked."""

import copy
from functools import partial

import torch
from torch import Tensor, nn
from torch.func import functional_call

from fedvec.learning.policy import Policy
from fedvec.learning.trips import Trips


class Unstacked(nn.Module):
    """Holds [agents, ...] weights, and gives each trip a copy, whose gradient is that trip's `grad_sample`.

    No layer sees two trips at once, so whatever the module does, one trip cannot move another's gradient.
    """

    def __init__(self, policy: Policy, agents: int) -> None:
        super().__init__()
        self._call = partial(functional_call, copy.deepcopy(policy))
        self._names = [name for name, _ in policy.named_parameters()]
        self.weights = nn.ParameterList(torch.zeros(agents, *own.shape) for own in policy.parameters())

    def forward(self, trips: Trips) -> dict[str, Tensor]:
        agents, count = trips.mask.shape[:2]
        copies = []
        for weight in self.weights:
            spread = weight.detach().repeat_interleave(count, dim=0).requires_grad_(torch.is_grad_enabled())
            if spread.requires_grad:
                weight.grad_sample = spread.new_zeros(agents, count, *weight.shape[1:])
                spread.register_hook(partial(_keep, weight.grad_sample))
            copies.append(spread.unbind())
        alone = zip(*(array.flatten(0, 1)[:, None, None] for array in trips), strict=True)
        outputs = [
            self._call(dict(zip(self._names, own, strict=True)), (Trips(*trip),))
            for trip, *own in zip(alone, *copies, strict=True)
        ]
        return {
            name: torch.cat([out[name][0] for out in outputs]).unflatten(0, (agents, count))
            for name in outputs[0]
        }


def _keep(samples: Tensor, gradient: Tensor) -> None:
    samples.copy_(gradient.view_as(samples))
