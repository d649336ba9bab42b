"""Per-example gradients of a user's model by Opacus, and the changes to the model that they need."""

import copy
import math
import warnings
from collections.abc import Callable
from typing import Any

import torch
from opacus import GradSampleModule
from opacus.optimizers import DPOptimizer
from opacus.validators import ModuleValidator
from torch import Tensor, nn

Loss = Callable[[Tensor, Tensor], Tensor]
"""Outputs and labels -> [examples]."""

_GRADIENT_VALUES_AT_ONCE = 1 << 26
"""256 MB of per-example gradients: six examples of a ResNet-18."""
_BATCH_NORMS = (nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d, nn.SyncBatchNorm)


def converted(module: nn.Module) -> nn.Module:
    """The module with GroupNorm for BatchNorm, Opacus's stand-ins for other layers, and nothing in place."""
    if isinstance(module, _BATCH_NORMS):
        # Opacus's own rule leaves one channel in a group, which turns a [batch, channels] input into zeros.
        channels = module.num_features
        groups = next(g for g in (32, 16, 8, 4, 2, 1) if g == 1 or (channels % g == 0 and channels >= 4 * g))
        return nn.GroupNorm(groups, channels, module.eps, module.affine)
    if type(module) in ModuleValidator.FIXERS:
        return ModuleValidator.FIXERS[type(module)](module)
    if getattr(module, "inplace", False) is True:
        vars(module)["inplace"] = False
    for name, child in module.named_children():
        setattr(module, name, converted(child))
    return module


class ClippedGradients:
    """Sums the gradients of a model's examples, each clipped over all trainable parameters together."""

    def __init__(self, model: nn.Module, loss: Loss, clip_norm: float) -> None:
        """The model is taken over: it gets Opacus's hooks."""
        self.parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
        self.most = _GRADIENT_VALUES_AT_ONCE // sum(parameter.numel() for parameter in self.parameters)
        """Examples in a physical batch."""
        self._loss = loss
        self._model = GradSampleModule(model, loss_reduction="sum", strict=False)
        _shield(model, set(self._model.iterate_submodules(model)))
        self._clipper = DPOptimizer(
            torch.optim.SGD(self.parameters),
            noise_multiplier=0,
            max_grad_norm=clip_norm,
            expected_batch_size=1,
        )

    def add(self, inputs: Tensor, labels: Tensor) -> None:
        """Add a physical batch to the sum. An example whose gradient is not finite counts as zero."""
        samples = self.samples(inputs, labels)
        broken = ~torch.stack([sample.reshape(len(sample), -1).sum(1) for sample in samples]).isfinite().all(
            0
        )
        if broken.any():
            for sample in samples:
                sample[broken] = 0
        self._clipper.clip_and_accumulate()
        self._model.zero_grad(set_to_none=True)

    def samples(self, inputs: Tensor, labels: Tensor) -> list[Any]:
        """For each parameter, its gradients [examples, ...], or None where Opacus found none."""
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Full backward hook is firing")  # inputs need no gradient
            self._loss(self._model(inputs), labels).sum().backward()
        return [vars(parameter)["grad_sample"] for parameter in self.parameters]

    def take(self) -> list[Tensor]:
        """The sum so far, for each parameter. The next one starts at zero."""
        sums = [vars(parameter)["summed_grad"] for parameter in self.parameters]
        self._clipper.zero_grad(set_to_none=True)
        return [torch.zeros_like(p) if s is None else s for p, s in zip(self.parameters, sums, strict=True)]


def check_private(model: nn.Module, loss: Loss, inputs: Tensor, labels: Tensor) -> None:
    """Try a copy of the model on three examples. ValueError if clipping would not bound each one's part."""
    model = copy.deepcopy(model).train()
    names = [name for name, parameter in model.named_parameters() if parameter.requires_grad]
    buffers = {name: buffer.clone() for name, buffer in model.named_buffers()}
    first = []
    for batch in (inputs[[0, 1]], inputs[[0, 2]]):
        with torch.random.fork_rng(devices=[]), torch.no_grad():
            first.append(model(batch)[0])
    if not torch.allclose(first[0], first[1], rtol=1e-4, atol=1e-6, equal_nan=True):
        raise ValueError("its output for one example depends on the others in the batch")
    for name, buffer in model.named_buffers():
        if name not in buffers or not torch.equal(buffer, buffers[name]):
            raise ValueError(f"its buffer {name} keeps statistics of the data, which no noise covers")
    gradients = ClippedGradients(model, loss, math.inf)
    for name, parameter, sample in zip(
        names, gradients.parameters, gradients.samples(inputs, labels), strict=True
    ):
        if sample is None or parameter.grad is None:
            raise ValueError(f"{name} gets no per-example gradient: call its layer, or freeze it")
        if len(sample) != len(inputs):
            raise ValueError(f"the layer of {name} must have the examples on its input's first axis")
        if (sample.sum(0) - parameter.grad).norm() > 1e-2 * sample.norm() + 1e-5:
            raise ValueError(f"{name} is also used outside its layer, where Opacus cannot see it")


class _Shielded(nn.Module):
    """Hands on a copy of a layer's output, which later code may change in place, as in `out += identity`."""

    def __init__(self, layer: nn.Module) -> None:
        super().__init__()
        self.shielded = layer

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        output = self.shielded(*args, **kwargs)
        return output.clone() if isinstance(output, Tensor) else output

    def __getattr__(self, name: str) -> Any:
        layer = super().__getattr__("shielded")
        return layer if name == "shielded" else getattr(layer, name)


def _shield(module: nn.Module, hooked: set[nn.Module]) -> None:
    for name, child in module.named_children():
        if child in hooked:
            setattr(module, name, _Shielded(child))
        else:
            _shield(child, hooked)
