"""What a policy is, and how its weights travel."""

from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from fedvec.arrays import Floats
from fedvec.errors import InputError

UNAVAILABLE = -1e9
"""The logit of an option that cannot be chosen."""


class Head(NamedTuple):
    """A choice among `options`. With several `picks` it is a ranking without replacement (Plackett-Luce)."""

    options: int
    picks: int = 1


class Policy(nn.Module):
    """An actor and a critic for one agent, written as an ordinary module.

    All parameters are in `nn.Linear` layers. Both methods treat each observation on its own and keep the
    leading axes as they come; a layer's input may have further axes, such as [..., options, width].
    """

    heads: tuple[Head, ...]
    features: int

    def logits(self, obs: Tensor) -> Tensor:
        """[..., features] -> [..., options of all heads], `UNAVAILABLE` where an option is ruled out."""
        raise NotImplementedError(f"{type(self).__name__} must define logits(obs)")

    def value(self, obs: Tensor) -> Tensor:
        """[..., features] -> [...]."""
        raise NotImplementedError(f"{type(self).__name__} must define value(obs)")


class MlpPolicy(Policy):
    """Separate ReLU networks for the actor and the critic."""

    def __init__(self, features: int, heads: Sequence[Head], hidden: Sequence[int] = (64, 64)) -> None:
        super().__init__()
        self.features = features
        self.heads = tuple(heads)
        self.actor = _mlp([features, *hidden, sum(head.options for head in heads)])
        self.critic = _mlp([features, *hidden, 1])

    def logits(self, obs: Tensor) -> Tensor:
        return self.actor(obs)

    def value(self, obs: Tensor) -> Tensor:
        return self.critic(obs).squeeze(-1)


def _mlp(widths: Sequence[int]) -> nn.Sequential:
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(widths):
        layers += [nn.Linear(inputs, outputs), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers[:-1])


def seeded_policy(make_policy: Callable[[], Policy], seed: int) -> Policy:
    """A policy initialised from `seed`, with torch's global generator left as it was."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        return make_policy()


def initial_weights(make_policy: Callable[[], Policy], seed: int) -> Floats:
    """A new policy's weights as one float32 vector, in the order of `parameters()`."""
    parameters = seeded_policy(make_policy, seed).parameters()
    return nn.utils.parameters_to_vector(parameters).detach().float().numpy()


def named_weights(policy: Policy, flat: Floats) -> dict[str, Floats]:
    """The vector cut into the policy's parameters, by name."""
    shapes = {name: parameter.shape for name, parameter in policy.named_parameters()}
    ends = np.cumsum([shape.numel() for shape in shapes.values()])
    if flat.shape != (ends[-1],):
        raise ValueError(f"{type(policy).__name__} has {ends[-1]} weights, not an array of {flat.shape}")
    pieces = np.split(flat.astype(np.float32), ends[:-1])
    return {name: piece.reshape(shape) for (name, shape), piece in zip(shapes.items(), pieces, strict=True)}


def flat_weights(policy: Policy, named: Mapping[str, Floats]) -> Floats:
    """The inverse of `named_weights`. Refuses weights that were saved from another architecture."""
    wanted = {name: tuple(parameter.shape) for name, parameter in policy.named_parameters()}
    given = {name: array.shape for name, array in named.items()}
    for name in wanted | given:
        if wanted.get(name) != given.get(name):
            raise InputError(
                f"the weights do not fit {type(policy).__name__}: {name!r} is "
                f"{given.get(name, 'absent')} in them and {wanted.get(name, 'absent')} in the policy"
            )
    return np.concatenate([named[name].ravel() for name in wanted], dtype=np.float32)
