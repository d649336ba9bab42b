from functools import partial

import numpy as np
import pytest
import torch
from torch import nn

from fedvec.errors import InputError
from fedvec.learning.conformance import check_policy
from fedvec.learning.policy import Head, MlpPolicy, flat_weights, initial_weights, named_weights

make_policy = partial(MlpPolicy, 3, [Head(3)], hidden=(3,))


def test_initial_weights_depend_on_the_seed_alone():
    state = torch.get_rng_state()
    first, again, other = (initial_weights(make_policy, seed) for seed in (1, 1, 2))
    assert first.dtype == np.float32 and (first == again).all() and (first != other).all()
    assert torch.equal(state, torch.get_rng_state())


def test_named_weights_are_a_state_dict_and_flatten_back():
    policy, flat = make_policy(), initial_weights(make_policy, 0)
    named = named_weights(policy, flat)
    policy.load_state_dict({name: torch.from_numpy(array) for name, array in named.items()})
    np.testing.assert_array_equal(nn.utils.parameters_to_vector(policy.parameters()).detach(), flat)
    np.testing.assert_array_equal(flat_weights(policy, dict(reversed(named.items()))), flat)


def test_weights_of_another_architecture_are_refused_by_name():
    named = named_weights(make_policy(), initial_weights(make_policy, 0))
    with pytest.raises(InputError, match=r"'actor.0.weight' is \(3, 3\) in them and \(4, 3\)"):
        flat_weights(MlpPolicy(3, [Head(3)], hidden=(4,)), named)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda p: p.critic.requires_grad_(False), "'critic.0.weight' is frozen"),
        (lambda p: setattr(p, "logits", torch.log), "finite for an observation of zeros"),
        (lambda p: p.actor.append(nn.Dropout()), "random or mixes"),
        (lambda p: p.critic.append(nn.BatchNorm2d(3, affine=False)), "BatchNorm"),
        (lambda p: setattr(p, "heads", (Head(4),)), r"should give \(2, 3, 4, 4\)"),
        (lambda p: setattr(p, "heads", (Head(3, 4),)), "picks <= options"),
    ],
)
def test_a_policy_that_cannot_be_trained_privately_is_refused(spoil, message):
    policy = make_policy()
    check_policy(policy)
    spoil(policy)
    with pytest.raises(InputError, match=message):
        check_policy(policy)
