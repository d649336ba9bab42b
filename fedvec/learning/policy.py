"""What a policy is, and how its weights travel."""

from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from fedvec.arrays import Floats, Records
from fedvec.errors import InputError

if TYPE_CHECKING:
    from fedvec.learning.trips import Trips

Model = TypeVar("Model", bound=nn.Module)
_ABOVE_0, _BELOW_1 = np.finfo(np.float32).tiny, np.nextafter(np.float32(1), np.float32(0))

UNAVAILABLE = -1e9
"""The logit of an option that cannot be chosen."""


class Head(NamedTuple):
    """A choice among `options`. With several `picks` it is a ranking without replacement (Plackett-Luce)."""

    options: int
    picks: int = 1


class Policy(nn.Module):
    """One agent's model, written as an ordinary module. With `logits` and `value`, PPO trains it.

    A policy may also define `loss(trips) -> [agents, trips]`, which is added to PPO's, or stands alone
    without a `value`. Methods treat each observation on its own, and keep the leading axes as they come.
    """

    heads: tuple[Head, ...] = ()
    features: int
    history = 1
    """Above 1, it is shown so many of its trip's observations, the newest last: [..., history, features]."""
    seats = 0
    """Above 0, an observation is a table of tasks that are decided together, [..., tasks, features], and each
    output has that axis too. Training sees the first so many of each table."""

    def logits(self, obs: Tensor) -> Tensor:
        """[..., features] -> [..., options of all heads], `UNAVAILABLE` where an option is ruled out."""
        raise NotImplementedError(f"{type(self).__name__} must define logits(obs)")

    def value(self, obs: Tensor) -> Tensor:
        """[..., features] -> [...]."""
        raise NotImplementedError(f"{type(self).__name__} must define value(obs) or loss(trips)")

    def choose(self, obs: Tensor, uniforms: Floats | None) -> Records:
        """[..., features], [..., draws] -> [..., width]. Without `uniforms`, the best choice.

        By default, int16 picks for all heads by Gumbel top-k. A ranking lists the available options first.
        """
        scores = self.logits(obs).numpy()
        if uniforms is not None:  # finite even for 0 or 1, which would otherwise override availability
            scores = scores - np.log(
                -np.log(np.minimum(np.maximum(uniforms, _ABOVE_0, dtype=np.float32), _BELOW_1))
            )
        picks, first = [], 0
        for head in self.heads:
            own, first = scores[..., first : first + head.options], first + head.options
            ranked = own.argmax(-1, keepdims=True) if head.picks == 1 else (-own).argsort(-1, kind="stable")
            picks.append(ranked[..., : head.picks])
        return np.concatenate(picks, axis=-1, dtype=np.int16)

    def forward(self, trips: "Trips") -> dict[str, Tensor]:
        """All that training needs of a policy."""
        loss: Any = getattr(self, "loss", None)
        outputs = {"loss": loss(trips)} if loss else {}
        if not outputs or type(self).value is not Policy.value:
            outputs |= {"logits": self.logits(trips.obs), "value": self.value(trips.obs)}
        return outputs

    if not TYPE_CHECKING:  # so that a subclass may set either as an attribute

        def __getattr__(self, name: str) -> Any:
            if name in ("draws", "width"):
                return sum(head.options if name == "draws" else head.picks for head in self.heads)
            return super().__getattr__(name)

    draws: int
    """The uniforms that `choose` takes for a decision. By default, one for each option."""
    width: int
    """The columns that it gives. By default, one for each pick."""

    @property
    def shape(self) -> tuple[int, ...]:
        """Of one recorded observation."""
        rows = self.seats or self.history
        return (rows, self.features) if self.seats or rows > 1 else (self.features,)


class ReplayPolicy(Policy):
    """A deterministic actor and its critics, trained off-policy. An action is numbers from 0 to 1."""

    actor_delay = 1
    """The actor learns in one of so many steps."""

    def act(self, obs: Tensor) -> Tensor:
        """[..., features] -> [..., width], with the gradient that the actor learns by."""
        raise NotImplementedError(f"{type(self).__name__} must define act(obs)")

    def judge(self, obs: Tensor, action: Tensor) -> Tensor:
        """Each critic's Q. The actor climbs the first. -> [..., critics]."""
        raise NotImplementedError(f"{type(self).__name__} must define judge(obs, action)")

    def forward(self, trips: "Trips") -> dict[str, Tensor]:
        """The learner calls the networks itself, since it has targets for them."""
        return {}

    def future(self, obs: Tensor, generator: torch.Generator) -> Tensor:
        """The worth of a next state, for each critic or for all. -> [..., critics or 1]."""
        return self.judge(obs, self.act(obs)).amin(-1, keepdim=True)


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


def seeded_policy(make_policy: Callable[[], Model], seed: int) -> Model:
    """A policy initialised from `seed`, with torch's global generator left as it was."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        return make_policy()


def initial_weights(make_policy: Callable[[], nn.Module], seed: int) -> Floats:
    """A new policy's weights as one float32 vector, in the order of `parameters()`."""
    parameters = seeded_policy(make_policy, seed).parameters()
    return nn.utils.parameters_to_vector(parameters).detach().float().numpy()


def named_weights(policy: nn.Module, flat: Floats) -> dict[str, Floats]:
    """The vector cut into the policy's parameters, by name. Agents' own models keep their leading axis."""
    shapes = {name: parameter.shape for name, parameter in policy.named_parameters()}
    ends = np.cumsum([shape.numel() for shape in shapes.values()])
    if flat.shape[-1:] != (ends[-1],):
        raise ValueError(f"{type(policy).__name__} has {ends[-1]} weights, not an array of {flat.shape}")
    pieces = np.split(flat, ends[:-1], axis=-1)
    return {
        name: np.array(piece, np.float32).reshape(*flat.shape[:-1], *shape)
        for (name, shape), piece in zip(shapes.items(), pieces, strict=True)
    }


def flat_weights(policy: nn.Module, named: Mapping[str, Floats], agents: tuple[int, ...] = ()) -> Floats:
    """The inverse of `named_weights`. Refuses weights that were saved from another architecture."""
    wanted = {name: (*agents, *parameter.shape) for name, parameter in policy.named_parameters()}
    given = {name: array.shape for name, array in named.items()}
    for name in wanted | given:
        if wanted.get(name) != given.get(name):
            raise InputError(
                f"the weights do not fit {type(policy).__name__}: {name!r} is "
                f"{given.get(name, 'absent')} in them and {wanted.get(name, 'absent')} in the policy"
            )
    return np.concatenate([named[name].reshape(*agents, -1) for name in wanted], axis=-1, dtype=np.float32)
