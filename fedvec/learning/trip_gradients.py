"""Per-trip gradients of stacked layers, through Opacus's hooks."""

from functools import partial
from typing import Any

import torch
from opacus.grad_sample import GradSampleModule, register_grad_sampler
from torch import Tensor, nn

from fedvec.learning.stacking import StackedLinear


@register_grad_sampler(StackedLinear)
def _sample(layer: StackedLinear, activations: list[Tensor], backprops: Tensor) -> dict[nn.Parameter, Tensor]:
    """Each parameter's gradient as float32 [agents, trips, ...], summed over a trip's steps and options."""
    agents, trips = backprops.shape[:2]
    _, width_out, width_in = layer.weight.shape
    inputs = activations[0].reshape(agents * trips, -1, width_in).to(layer.precision)
    backprops = backprops.reshape(agents * trips, -1, width_out).to(layer.precision)
    samples = {layer.weight: torch.bmm(backprops.mT, inputs).float().unflatten(0, (agents, trips))}
    if layer.bias is not None:
        samples[layer.bias] = backprops.sum(1).float().unflatten(0, (agents, trips))
    return samples


class TripGradients(GradSampleModule):
    """Makes a backward pass leave each parameter a `grad_sample`, and no `grad`. The loss must sum trips.

    It differs from the stock class in two ways. The backward hook is on a layer's output and holds that
    call's input, so a layer may be followed by an in-place activation, or be called for a result that no loss
    uses. And samples are not copied into a zeroed buffer, which takes a fifth of a step.
    """

    def __init__(self, stacked: nn.Module) -> None:
        super().__init__(stacked, loss_reduction="sum")

    def add_hooks(self, **_: Any) -> None:
        self.autograd_grad_sample_hooks = []
        for layer in self.iterate_submodules(self._module):
            layer.sums_gradients = False
            self.autograd_grad_sample_hooks.append(layer.register_forward_hook(self._watch))
        self.enable_hooks()

    def _watch(self, layer: StackedLinear, inputs: tuple[Tensor], output: Tensor) -> None:
        if output.requires_grad:
            output.register_hook(partial(self._record, layer, inputs[0].detach()))

    def _record(self, layer: StackedLinear, activations: Tensor, backprops: Tensor) -> None:
        for parameter, sample in self.GRAD_SAMPLERS[type(layer)](layer, [activations], backprops).items():
            earlier = parameter.grad_sample  # of a layer that the actor and the critic both call
            parameter.grad_sample = sample if earlier is None else earlier + sample
