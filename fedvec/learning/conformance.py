"""Refuses a policy that cannot be trained, and says how to mend it."""

import torch

from fedvec.errors import InputError
from fedvec.learning.policy import Policy, ReplayPolicy
from fedvec.learning.stacking import stackable
from fedvec.learning.trips import Trips


def check_policy(policy: Policy) -> None:
    problem = _layer_problem(policy) or _head_problem(policy) or _output_problem(policy)
    if problem:
        raise InputError(f"{type(policy).__name__} cannot be trained: {problem}")


def _layer_problem(policy: Policy) -> str | None:
    for name, parameter in policy.named_parameters():
        if not parameter.requires_grad:
            return f"{name!r} is frozen; keep constants in a buffer"
    if isinstance(policy, ReplayPolicy) and not stackable(policy):
        return "an off-policy method must keep all its parameters in nn.Linear layers"
    if any(isinstance(layer, torch.nn.modules.batchnorm._BatchNorm) for layer in policy.modules()):
        return "BatchNorm keeps statistics of raw data; use LayerNorm"
    return None if list(policy.parameters()) else "it has no parameters; a fixed rule subclasses fedvec.Rule"


def _head_problem(policy: Policy) -> str | None:
    own_choice = type(policy).choose is not Policy.choose
    if (policy.heads or own_choice) and all(1 <= head.picks <= head.options < 2**15 for head in policy.heads):
        return None
    return f"it needs heads with 1 <= picks <= options < 32768, not {policy.heads}"


def _output_problem(policy: Policy) -> str | None:
    """Changes one observation of a made-up batch, and sees whether the other outputs move."""
    steps = (2, 3, 4)
    decisions = (*steps, policy.seats) if policy.seats else steps
    obs = torch.rand(*steps, *policy.shape, generator=torch.Generator().manual_seed(0))
    changed = obs.clone()
    changed[0, 0, 0] = 1 - obs[0, 0, 0]
    action = torch.zeros(
        *decisions, policy.width, dtype=torch.long if type(policy).choose is Policy.choose else None
    )
    rest = action, torch.ones(decisions), torch.ones(decisions, dtype=torch.bool)
    with torch.no_grad(), torch.random.fork_rng(devices=[]):
        before, after, blank = (
            _outputs(policy, Trips(seen, *rest)) for seen in (obs, changed, torch.zeros_like(obs))
        )
    shapes = {
        "logits": (*decisions, sum(head.options for head in policy.heads)),
        "value": decisions,
        "loss": steps[:2],
    }
    for name, output in before.items():
        if output.shape != shapes.get(name, output.shape):
            return (
                f"{name}() maps {tuple(obs.shape)} to {tuple(output.shape)}, and should give {shapes[name]}"
            )
        if not blank[name].isfinite().all():
            return f"{name}() must be finite for an observation of zeros, which stands in for a masked step"
        last = 1 if name == "loss" else 2
        if not torch.allclose(output.flatten(0, last)[1:], after[name].flatten(0, last)[1:], equal_nan=True):
            return (
                f"{name}() is random or mixes observations, as dropout and batch statistics do; "
                "compute each output from its own observation alone, and each loss from its own trip"
            )
    return None


def _outputs(policy: Policy, trips: Trips) -> dict[str, torch.Tensor]:
    if isinstance(policy, ReplayPolicy):
        return {"act": policy.act(trips.obs), "judge": policy.judge(trips.obs, trips.action + 0.5)}
    acts_by_logits = type(policy).choose is Policy.choose
    outputs = policy(trips)
    return outputs | (
        {"logits": policy.logits(trips.obs)} if acts_by_logits and "logits" not in outputs else {}
    )
