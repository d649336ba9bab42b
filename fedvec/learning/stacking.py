"""One copy of a policy for each of many agents, computed with batched matrix products."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from fedvec.arrays import Floats
from fedvec.errors import InputError
from fedvec.learning.policy import Policy


class StackedLinear(nn.Module):
    """An `nn.Linear` for each agent. [agents, trips, ..., inputs] -> [agents, trips, ..., outputs].

    Its products are taken in `precision`. Its weights and their gradients are float32 whatever that is.
    """

    def __init__(self, layer: nn.Linear, agents: int, precision: torch.dtype) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(agents, *layer.weight.shape))
        self.bias = None if layer.bias is None else nn.Parameter(torch.zeros(agents, *layer.bias.shape))
        self.precision = precision
        self.sums_gradients = True
        """Turned off where per-trip gradients replace the sum over trips, to save computing both."""

    def forward(self, inputs: Tensor, rectify: bool = False, hidden: bool = False) -> Tensor:
        """`rectify` first applies ReLU to `inputs`, in place. `hidden` outputs stay in `precision`."""
        if inputs.dim() < 4 or len(inputs) != len(self.weight):
            raise InputError(
                f"a layer's input has the shape {tuple(inputs.shape)}: a policy must keep the leading axes "
                "of its observations, so index and reshape from the end"
            )
        outputs = _Product.apply(
            inputs.to(self.precision), self.weight, self.bias, self.sums_gradients, rectify
        )
        return outputs if hidden else outputs.float()


class _Chain(nn.Sequential):
    """Leaves a ReLU between two stacked layers to the second, which spares a copy of each gradient."""

    def forward(self, input: Tensor) -> Tensor:
        kinds = [type(layer) for layer in self]
        joints = [at for at in range(len(kinds)) if kinds[at - 1 : at + 2] == _JOINT]
        for at, layer in enumerate(self):
            if isinstance(layer, StackedLinear):
                input = layer(input, at - 1 in joints, at + 1 in joints)
            elif at not in joints:
                input = layer(input)
        return input


_JOINT = [StackedLinear, nn.ReLU, StackedLinear]


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, inputs: Tensor, weight: Tensor, bias: Tensor | None, sums: bool, rectify: bool
    ) -> Tensor:
        agents, width_out, width_in = weight.shape
        if rectify:
            _signed(inputs).relu_()
        rows, weight = inputs.reshape(agents, -1, width_in), weight.to(inputs.dtype)
        outputs = inputs.new_empty(*inputs.shape[:-1], width_out)
        products = outputs.view(agents, -1, width_out)
        if bias is None:
            torch.bmm(rows, weight.mT, out=products)
        else:
            torch.baddbmm(bias[:, None].to(inputs.dtype), rows, weight.mT, out=products)
        ctx.save_for_backward(rows, weight)
        ctx.sums, ctx.rectify = sums, rectify
        return outputs

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        rows, weight = ctx.saved_tensors
        backprops = gradients[0].reshape(*rows.shape[:2], -1)
        for_inputs, for_weight, for_bias, *_ = ctx.needs_input_grad
        earlier = None
        if for_inputs:
            outer = weight.shape[1] == 1 and weight.dtype == torch.float32  # where `mul` is the faster
            earlier = (torch.mul if outer else torch.bmm)(backprops, weight)
            if ctx.rectify:
                passed = _signed(earlier)
                torch.ops.aten.threshold_backward(passed, _signed(rows), 0, grad_input=passed)
            earlier = earlier.view(*gradients[0].shape[:-1], -1)
        return (
            earlier,
            _summed_products(backprops, rows).float() if for_weight and ctx.sums else None,
            backprops.sum(1).float() if for_bias and ctx.sums else None,
            None,
            None,
        )


def _summed_products(left: Tensor, right: Tensor) -> Tensor:
    """leftᵀ · right, which is faster with the wider of the two on the right."""
    return torch.bmm(left.mT, right) if left.shape[2] <= right.shape[2] else torch.bmm(right.mT, left).mT


def _signed(numbers: Tensor) -> Tensor:
    """A view with the same signs and zeros. torch compares integers four times as fast as bfloat16."""
    return numbers.view(torch.int16) if numbers.dtype == torch.bfloat16 else numbers


def stackable(policy: nn.Module) -> bool:
    """Whether all its parameters are in `nn.Linear` layers, and none is in two."""
    owners = [layer for layer in policy.modules() for _ in layer.parameters(recurse=False)]
    return all(type(layer) is nn.Linear for layer in owners) and len(owners) == len(list(policy.parameters()))


def stack(policy: Policy, agents: int, precision: torch.dtype = torch.float32) -> Policy:
    """A copy of `policy` whose layers hold zeroed weights for `agents` agents, in the same order."""
    stacked = with_layers(policy, lambda layer: StackedLinear(layer, agents, precision))
    for module in stacked.modules():
        if type(module) is nn.Sequential:
            module.__class__ = _Chain
    return stacked


def with_layers(policy: Policy, replacement: Callable[[nn.Linear], nn.Module]) -> Policy:
    """A copy of `policy` with another module in the place of each `nn.Linear`."""
    layers = [layer for layer in policy.modules() if isinstance(layer, nn.Linear)]
    return copy.deepcopy(policy, memo={id(layer): replacement(layer) for layer in layers})


def load_weights(stacked: nn.Module, weights: Floats) -> None:
    """Set every agent's weights from [agents, weights], or from [weights] that all share."""
    parameters = [parameter.detach().view(len(parameter), -1) for parameter in stacked.parameters()]
    pieces = torch.from_numpy(np.require(weights, requirements="W")).split(
        [rows.shape[1] for rows in parameters], dim=-1
    )
    for rows, piece in zip(parameters, pieces, strict=True):
        rows.copy_(piece)


def read_weights(stacked: nn.Module) -> Floats:
    """A copy of every agent's weights. [agents, weights]."""
    return torch.cat([p.detach().view(len(p), -1) for p in stacked.parameters()], 1).numpy(force=True)
