"""Refuses a policy that cannot be stacked, or whose trips could not be clipped one by one."""

import torch
from torch import Tensor, nn

from fedvec.errors import InputError
from fedvec.learning.policy import Policy


def check_policy(policy: Policy) -> None:
    """Raise an `InputError` that names what is wrong with `policy`, if anything is."""
    problem = _layer_problem(policy) or _head_problem(policy) or _output_problem(policy)
    if problem:
        raise InputError(f"{type(policy).__name__} cannot be trained: {problem}")


def _layer_problem(policy: Policy) -> str | None:
    owners: dict[Tensor, str] = {}
    for path, layer in policy.named_modules():
        for name, parameter in layer.named_parameters(path, recurse=False):
            if type(layer) is not nn.Linear:
                return (
                    f"{name!r} belongs to a {type(layer).__name__}; keep all parameters in nn.Linear layers"
                )
            if not parameter.requires_grad:
                return f"{name!r} is frozen; keep constants in a buffer"
            if owners.setdefault(parameter, name) != name:
                return f"{name!r} is tied to {owners[parameter]!r}; give each layer its own parameters"
    return None if owners else "it has no nn.Linear layer"


def _head_problem(policy: Policy) -> str | None:
    if policy.heads and all(1 <= head.picks <= head.options < 2**15 for head in policy.heads):
        return None
    return f"it needs heads with 1 <= picks <= options < 32768, not {policy.heads}"


def _output_problem(policy: Policy) -> str | None:
    """Changes one observation of a made-up batch, and sees whether the others' outputs move."""
    batch = (2, 3, 4)
    obs = torch.rand(*batch, policy.features, generator=torch.Generator().manual_seed(0))
    changed = obs.clone()
    changed[0, 0, 0] = 1 - obs[0, 0, 0]
    options = sum(head.options for head in policy.heads)
    for name, shape in (("logits", (*batch, options)), ("value", batch)):
        with torch.no_grad(), torch.random.fork_rng(devices=[]):
            before, after = getattr(policy, name)(obs), getattr(policy, name)(changed)
            blank = getattr(policy, name)(torch.zeros_like(obs))
        if before.shape != shape:
            return f"{name}() maps {tuple(obs.shape)} to {tuple(before.shape)}, and should give {shape}"
        if not blank.isfinite().all():
            return f"{name}() must be finite for an observation of zeros, which stands in for a masked step"
        if not torch.allclose(before.flatten(0, 2)[1:], after.flatten(0, 2)[1:], equal_nan=True):
            return (
                f"{name}() is random or mixes observations, as dropout and batch statistics do; "
                "compute each output from its own observation alone"
            )
    return None
