"""Per-trip gradients of stacked layers, through Opacus's hooks."""

from typing import Any

import torch
from opacus.grad_sample import GradSampleModule, register_grad_sampler
from torch import Tensor, nn

from fedvec.learning.stacking import StackedLinear


@register_grad_sampler(StackedLinear)
def _sample(layer: StackedLinear, activations: list[Tensor], backprops: Tensor) -> dict[nn.Parameter, Tensor]:
    """Each parameter's gradient as [agents, trips, ...], summed over the steps and options of a trip."""
    agents, trips = backprops.shape[:2]
    _, width_out, width_in = layer.weight.shape
    inputs = activations[0].reshape(agents * trips, -1, width_in)
    backprops = backprops.reshape(agents * trips, -1, width_out)
    samples = {layer.weight: torch.bmm(backprops.mT, inputs).unflatten(0, (agents, trips))}
    if layer.bias is not None:
        samples[layer.bias] = backprops.sum(1).unflatten(0, (agents, trips))
    return samples


class TripGradients(GradSampleModule):
    """Makes a backward pass leave each parameter a `grad_sample`, and no `grad`. The loss must sum trips.

    Opacus's hooks are attached to each layer's output instead of the layer, since torch forbids in-place
    activations after a layer that has a backward hook.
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
            self.capture_activations_hook(layer, inputs, output)
            output.register_hook(lambda grad: self.capture_backprops_hook(layer, None, (grad,), "sum", True))
