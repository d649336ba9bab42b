"""A user's supervised task, which each vehicle trains on its own examples by DP-SGD."""

import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from fedvec.arrays import Floats, Ints
from fedvec.config import Config, plugins
from fedvec.errors import InputError
from fedvec.learning.example_gradients import ClippedGradients, check_private, converted
from fedvec.learning.partitions import deal
from fedvec.learning.task_data import Examples, load_examples
from fedvec.privacy.accounting import delta_for
from fedvec.privacy.local import perturb_points
from fedvec.privacy.noise import NoiseSource, Protection

_LARGEST_SQUARED_ERROR = 4.0
"""Where a reported loss is cut off: a miss of two deviations of a standardised label."""


def make_model(config: Config) -> nn.Module:
    """The module of `task.model`, seeded, converted for Opacus and tried on the data."""
    name = config.task.model
    if name is None:
        raise InputError("task.model must name a function that returns a torch module")
    function = plugins.load("task.model", name)
    train, _ = load_examples(config)
    try:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(config.seed)
            model = function()
            if not isinstance(model, nn.Module):
                raise TypeError(f"it returns {type(model).__name__}, not a torch module")
            model = converted(model).float()
            inputs, labels = train[np.arange(3) % len(train)]
            if not example_losses(model.train()(inputs), labels).requires_grad:
                raise ValueError("it has no parameter to train")
            if math.isfinite(config.privacy.epsilon):
                check_private(model, example_losses, inputs, labels)
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"task.model={name} cannot be trained: {plugins.blame(error)}") from None
    return model


def count_examples(config: Config) -> int:
    """In the training set."""
    return len(load_examples(config)[0])


def example_losses(outputs: Tensor, labels: Tensor) -> Tensor:
    """Cross-entropy for integer labels, and otherwise the mean squared error. -> [examples]."""
    if labels.is_floating_point():
        return _errors(outputs, labels).square().mean(1)
    if outputs.ndim != 2 or not 0 <= labels.min() <= labels.max() < outputs.shape[1]:
        raise InputError(
            f"task.data has the label {labels.min() if labels.min() < 0 else labels.max()}, "
            f"but task.model gives outputs of shape {list(outputs.shape[1:])} for each example"
        )
    return functional.cross_entropy(outputs, labels, reduction="none")


class SupervisedTrainer:
    """Trains one vehicle at a time. Weights are the model's `parameters()`, flattened in order."""

    def __init__(self, config: Config, districts_of_vehicles: Ints, protection: Protection) -> None:
        self._settings, self._protection = config.learning.task, protection
        self._device = torch.device(config.runtime.device)
        self._proximal = config.federation.proximal_weight if config.federation.strategy == "fedprox" else 0.0
        self._train, self._test = load_examples(config)
        if config.privacy.point_epsilon is not None:
            self._train = _perturbed(self._train, config, protection.noise, part=0)
            self._test = _perturbed(self._test, config, protection.noise, part=1)
        iid = config.task.partition == "iid"
        strata = np.zeros(len(self._train), np.int64) if iid else self._train.strata()
        self.holdings = deal(config.task, strata, districts_of_vehicles, config.seed)
        """The indices of each vehicle's examples."""
        self._divisor = self._settings.sample_rate * len(self._train) / len(districts_of_vehicles)
        self._model = make_model(config).to(self._device)
        self._parameters = list(self._model.parameters())
        self._trainable = [parameter for parameter in self._parameters if parameter.requires_grad]
        clips = protection.noise_multiplier > 0 or math.isfinite(
            config.privacy.epsilon * protection.clip_norm
        )
        self._clipped = ClippedGradients(self._model, example_losses, protection.clip_norm) if clips else None

    def train(self, weights: Floats, agents: Ints, round: int, rate: float) -> Iterator[tuple[slice, Floats]]:
        """Each agent's place in `agents` and its new weights. [P] or [agents, P] -> float32 [1, P] each."""
        for row, agent in enumerate(np.asarray(agents).tolist()):
            self._load(weights if weights.ndim == 1 else weights[row])
            self._descend(agent, round, rate)
            yield slice(row, row + 1), nn.utils.parameters_to_vector(self._parameters).numpy(force=True)[None]

    def losses(self, weights: Floats, agents: Ints) -> Floats:
        """The sum of each agent's losses, each scaled and cut off at 1. Not noised. -> [agents].

        Cross-entropy is scaled so that a uniform guess scores a half.
        """
        totals = np.zeros(len(agents))
        for row, agent in enumerate(np.asarray(agents).tolist()):
            if row == 0 or weights.ndim == 2:
                self._load(weights if weights.ndim == 1 else weights[row])
            for outputs, labels in self._predictions(self._train, self.holdings[agent]):
                scale = 2 * math.log(outputs.shape[1]) if self._train.classifies else _LARGEST_SQUARED_ERROR
                totals[row] += float(
                    (example_losses(outputs, labels) / scale).nan_to_num(1).clamp(0, 1).sum()
                )
        return totals

    def examine(self, weights: Floats) -> dict[str, float]:
        """Scores on the test set. A real-valued prediction is right if it is within a half of its label."""
        self._load(weights)
        right = loss = 0.0
        for outputs, labels in self._predictions(self._test, None):
            loss += float(example_losses(outputs, labels).sum())
            if self._test.classifies:
                right += int((outputs.argmax(1) == labels).sum())
            else:
                right += int((_errors(outputs, labels).abs() < 0.5).all(1).sum())
        return {"test_accuracy": right / len(self._test), "test_loss": loss / len(self._test)}

    def _descend(self, agent: int, round: int, rate: float) -> None:
        self._model.train()
        optimizer = {"sgd": torch.optim.SGD, "adam": torch.optim.Adam}[self._settings.optimizer](
            self._trainable, lr=rate
        )
        start = [parameter.detach().clone() for parameter in self._trainable] if self._proximal else []
        held = self.holdings[agent]
        for step in range(self._settings.steps):
            draws = self._protection.noise.uniforms(np.array([agent]), round, step, len(held) + 1)[0]
            sample = held[draws[:-1] < self._settings.sample_rate]
            with torch.random.fork_rng(devices=[self._device] if self._device.type == "cuda" else []):
                self._generator().manual_seed(int(draws[-1] * 2**52))  # for dropout
                sums = self._private_sums(sample, agent, round, step) if self._clipped else self._sums(sample)
            for index, (parameter, total) in enumerate(zip(self._trainable, sums, strict=True)):
                parameter.grad = total.div_(self._divisor)
                if start:
                    parameter.grad.add_(parameter.detach() - start[index], alpha=self._proximal)
            optimizer.step()
            optimizer.zero_grad()

    def _sums(self, sample: Ints) -> list[Tensor]:
        for inputs, labels in self._train.batches(sample):
            example_losses(self._model(inputs.to(self._device)), labels.to(self._device)).sum().backward()
        return [torch.zeros_like(p) if p.grad is None else p.grad for p in self._trainable]

    def _private_sums(self, sample: Ints, agent: int, round: int, step: int) -> list[Tensor]:
        assert self._clipped is not None
        for inputs, labels in self._train.batches(sample, self._clipped.most):
            self._clipped.add(inputs.to(self._device), labels.to(self._device))
        sums = self._clipped.take()
        if sigma := self._protection.noise_multiplier * self._protection.clip_norm:
            sizes = [total.numel() for total in sums]
            normals = self._protection.noise.normals(np.array([agent]), round, step, sum(sizes))[0]
            for total, share in zip(
                sums, torch.from_numpy(normals).to(self._device).split(sizes), strict=True
            ):
                total.add_(share.view_as(total), alpha=sigma)
        return sums

    def _predictions(self, examples: Examples, indices: Ints | None) -> Iterator[tuple[Tensor, Tensor]]:
        self._model.eval()
        for inputs, labels in examples.batches(indices):
            with torch.no_grad():
                outputs = self._model(inputs.to(self._device))
            yield outputs, labels.to(self._device)

    def _generator(self) -> torch.Generator:
        if self._device.type == "cuda":
            return torch.cuda.default_generators[torch.cuda.current_device()]
        return torch.default_generator

    @torch.no_grad()
    def _load(self, weights: Floats) -> None:
        shares = torch.tensor(weights).split([parameter.numel() for parameter in self._parameters])
        for parameter, share in zip(self._parameters, shares, strict=True):
            parameter.copy_(share.view_as(parameter))


def _errors(outputs: Tensor, labels: Tensor) -> Tensor:
    if outputs.numel() != labels.numel():
        raise InputError(
            f"task.data has real labels of shape {list(labels.shape[1:])}, "
            f"but task.model gives outputs of shape {list(outputs.shape[1:])} for each example"
        )
    return outputs.reshape(len(labels), -1) - labels.reshape(len(labels), -1)


def _perturbed(examples: Examples, config: Config, noise: NoiseSource, part: int) -> Examples:
    """Each cloud noised alone. The ticks are negative, so that no round of training shares their noise."""
    privacy = config.privacy
    epsilon, delta = privacy.point_epsilon, delta_for(privacy)
    assert epsilon is not None

    def perturb(index: int, cloud: Floats) -> Floats:
        tick = -1 - 2 * index - part
        return perturb_points(
            cloud.reshape(-1, 3), privacy.local_mechanism, epsilon, delta, privacy.point_radius_m, noise, tick
        ).reshape(cloud.shape)

    return examples.changed(perturb)
