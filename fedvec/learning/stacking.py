"""One copy of a policy for each of many agents, computed with batched matrix products."""

import copy
from typing import Any

import torch
from torch import Tensor, nn

from fedvec.arrays import Floats
from fedvec.errors import InputError
from fedvec.learning.policy import Policy


class StackedLinear(nn.Module):
    """An `nn.Linear` for each agent. [agents, trips, ..., inputs] -> [agents, trips, ..., outputs]."""

    def __init__(self, layer: nn.Linear, agents: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(agents, *layer.weight.shape))
        self.bias = None if layer.bias is None else nn.Parameter(torch.zeros(agents, *layer.bias.shape))
        self.sums_gradients = True
        """Turned off where per-trip gradients replace the sum over trips, to save computing both."""

    def forward(self, inputs: Tensor) -> Tensor:
        if inputs.dim() < 4 or len(inputs) != len(self.weight):
            raise InputError(
                f"a layer's input has the shape {tuple(inputs.shape)}: a policy must keep the leading axes "
                "of its observations, so index and reshape from the end"
            )
        return _Product.apply(inputs, self.weight, self.bias, self.sums_gradients)


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor, bias: Tensor | None, sums: bool) -> Tensor:
        agents, width_out, width_in = weight.shape
        rows = inputs.reshape(agents, -1, width_in)
        outputs = inputs.new_empty(*inputs.shape[:-1], width_out)
        products = torch.bmm(rows, weight.mT, out=outputs.view(agents, -1, width_out))
        if bias is not None:
            products += bias[:, None]
        ctx.save_for_backward(rows, weight)
        ctx.sums = sums
        return outputs

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        rows, weight = ctx.saved_tensors
        backprops = gradients[0].reshape(*rows.shape[:2], -1)
        for_inputs, for_weight, for_bias, _ = ctx.needs_input_grad
        product = torch.mul if weight.shape[1] == 1 else torch.bmm  # equal for one output, and faster
        return (
            product(backprops, weight).view(*gradients[0].shape[:-1], -1) if for_inputs else None,
            torch.bmm(backprops.mT, rows) if for_weight and ctx.sums else None,
            backprops.sum(1) if for_bias and ctx.sums else None,
            None,
        )


def stackable(policy: nn.Module) -> bool:
    """Whether all its parameters are in `nn.Linear` layers, and none is in two."""
    owners = [layer for layer in policy.modules() for _ in layer.parameters(recurse=False)]
    return all(type(layer) is nn.Linear for layer in owners) and len(owners) == len(list(policy.parameters()))


def stack(policy: Policy, agents: int) -> Policy:
    """A copy of `policy` whose layers hold zeroed weights for `agents` agents, in the same order."""
    layers = [layer for layer in policy.modules() if isinstance(layer, nn.Linear)]
    return copy.deepcopy(policy, memo={id(layer): StackedLinear(layer, agents) for layer in layers})


def load_weights(stacked: nn.Module, weights: Floats) -> None:
    """Set every agent's weights from [agents, weights], or from [weights] that all share."""
    parameters = [parameter.detach().view(len(parameter), -1) for parameter in stacked.parameters()]
    pieces = torch.tensor(weights).split([rows.shape[1] for rows in parameters], dim=-1)
    for rows, piece in zip(parameters, pieces, strict=True):
        rows.copy_(piece)


def read_weights(stacked: nn.Module) -> Floats:
    """A copy of every agent's weights. [agents, weights]."""
    return torch.cat([p.detach().view(len(p), -1) for p in stacked.parameters()], 1).numpy(force=True)
