"""A user's training and test sets, behind one interface."""

import math
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset, TensorDataset, default_collate

from fedvec.arrays import Floats, Ints
from fedvec.config import Config, plugins
from fedvec.errors import InputError

_VALUES_AT_ONCE = 1 << 18
"""Of input in one batch, which bounds the activations: 85 images of 3 × 32 × 32."""
_QUANTILES = 10


class Examples:
    """Inputs and labels. A `Dataset` is read only as its examples are needed."""

    def __init__(self, source: Any) -> None:
        if not isinstance(source, Dataset):
            inputs, labels = map(torch.as_tensor, source)
            if len(inputs) != len(labels):
                raise ValueError(f"a set has {len(inputs)} inputs and {len(labels)} labels")
            source = TensorDataset(inputs, labels)
        if not len(source):
            raise ValueError("a set is empty")
        self._source = source
        inputs, labels = self[np.zeros(1, np.int64)]
        self.shape = tuple(inputs.shape[1:])
        self.classifies = not labels.is_floating_point()
        if self.classifies and labels.ndim != 1:
            raise ValueError(f"an integer label must be one class, not of shape {list(labels.shape[1:])}")

    def __len__(self) -> int:
        return len(self._source)

    def __getitem__(self, indices: Ints) -> tuple[Tensor, Tensor]:
        if type(self._source) is TensorDataset:
            inputs, labels = self._source[torch.from_numpy(indices)]
        else:
            inputs, labels = default_collate([self._source[index] for index in indices.tolist()])
        inputs = inputs.float() if inputs.is_floating_point() else inputs
        return inputs, labels.float() if labels.is_floating_point() else labels.long()

    def batches(self, indices: Ints | None = None, most: float = math.inf) -> Iterator[tuple[Tensor, Tensor]]:
        """The chosen examples, or all, in batches of bounded memory and of at most `most`."""
        indices = np.arange(len(self)) if indices is None else indices
        size = max(1, int(min(most, _VALUES_AT_ONCE // math.prod(self.shape))))
        return (self[indices[start : start + size]] for start in range(0, len(indices), size))

    def strata(self) -> Ints:
        """Each example's class counted from 0, or for a real label, the decile of its mean."""
        labels = torch.cat([labels for _, labels in self.batches()]).numpy()
        if self.classifies:
            return np.unique(labels, return_inverse=True)[1]
        means = labels.reshape(len(labels), -1).mean(axis=1)
        return np.digitize(means, np.quantile(means, np.arange(1, _QUANTILES) / _QUANTILES))

    def changed(self, change: Callable[[int, Floats], Floats]) -> "Examples":
        """A copy in memory, with `change(index, input)` in place of each input."""
        inputs, labels = torch.empty(len(self), *self.shape), []
        index = 0
        for batch, batch_labels in self.batches():
            labels.append(batch_labels)
            for example in batch.numpy():
                inputs[index] = torch.from_numpy(change(index, example))
                index += 1
        return Examples((inputs, torch.cat(labels)))


def load_examples(config: Config) -> tuple[Examples, Examples]:
    """The training set and the test set of `task.data`, made once in a process."""
    name = config.task.data
    if name is None:
        raise InputError("task.data must name a function that returns a training set and a test set")
    train, test = _made(plugins.load("task.data", name), name)
    if config.privacy.point_epsilon is not None and (len(train.shape) < 2 or train.shape[-1] != 3):
        raise InputError(
            f"privacy.point_epsilon needs examples of shape [..., points, 3], not {list(train.shape)}"
        )
    return train, test


@lru_cache(maxsize=1)
def _made(function: Callable[[], Any], name: str) -> tuple[Examples, Examples]:
    try:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)  # so that `random_split` agrees in every process
            train, test = map(Examples, function())
    except Exception as error:
        raise InputError(
            f"task.data={name} must return (train, test), each a Dataset or (inputs, labels): "
            f"{plugins.blame(error)}"
        ) from None
    if (train.shape, train.classifies) != (test.shape, test.classifies):
        raise InputError(f"task.data={name}: the two sets differ in their inputs' shape or labels' type")
    return train, test
