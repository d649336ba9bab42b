import itertools
import math

import numpy as np
import pytest
import torch

from fedvec.learning.policy import UNAVAILABLE, Head
from fedvec.learning.ppo import advantages, log_prob_and_entropy, standardised


@pytest.mark.parametrize(("discount", "gae_lambda"), [(0.0, 0.9), (0.9, 0.0), (0.9, 0.7), (1.0, 1.0)])
def test_advantages_are_discounted_sums_of_errors_over_the_decisions(discount, gae_lambda):
    mask = np.array(list(itertools.product([False, True], repeat=5)))
    reward, value = np.random.default_rng(0).normal(size=(2, *mask.shape))
    expected = np.zeros(mask.shape)
    for trip, present in enumerate(mask):
        steps = np.flatnonzero(present)
        errors = [
            reward[trip, step] + discount * value[trip, following] - value[trip, step]
            for step, following in zip(steps, [*steps[1:], *steps[-1:]], strict=True)
        ]
        for at, step in enumerate(steps):
            expected[trip, step] = sum((discount * gae_lambda) ** k * e for k, e in enumerate(errors[at:]))
    np.testing.assert_allclose(advantages(reward, value, mask, discount, gae_lambda), expected, atol=1e-12)


def test_each_trip_is_standardised_on_its_own():
    advantage = np.array([[1, 0, 5], [0, 700, 0], [0, 0, 0], [0.1, 0.1, 0.1]], np.float32)
    np.testing.assert_allclose(standardised(advantage, advantage != 0), [[-1, 0, 1], *[[0, 0, 0]] * 3])


def test_rankings_have_plackett_luce_probabilities_and_entropy():
    worth, other = [1.0, 2.0, 3.0, 4.0], [0.25, 0.75]
    actions = [(*ranking, last) for ranking in itertools.permutations(range(4), 3) for last in range(2)]
    expected = np.array(
        [
            worth[a] / 10 * worth[b] / (10 - worth[a]) * worth[c] / (10 - worth[a] - worth[b]) * other[last]
            for a, b, c, last in actions
        ]
    )
    logits = torch.tensor(worth + other).log().expand(len(actions), -1)
    log_prob, entropy = log_prob_and_entropy(logits, torch.tensor(actions), [Head(4, 3), Head(2)], True)
    np.testing.assert_allclose(log_prob.exp(), expected, rtol=1e-5)
    assert expected @ entropy.numpy() == pytest.approx(-expected @ np.log(expected), rel=1e-5)


def test_unavailable_picks_add_nothing_and_get_no_gradient():
    logits = torch.tensor(
        [[0.0, UNAVAILABLE, math.log(3), UNAVAILABLE], [UNAVAILABLE] * 4], requires_grad=True
    )
    log_prob, entropy = log_prob_and_entropy(logits, torch.tensor([[2, 0, 1], [0, 1, 2]]), [Head(4, 3)], True)
    assert log_prob.tolist() == pytest.approx([math.log(0.75), 0])
    assert entropy.tolist() == pytest.approx([-0.75 * math.log(0.75) - 0.25 * math.log(0.25), 0])
    (log_prob + entropy).sum().backward()
    assert logits.grad.isfinite().all() and not logits.grad[logits == UNAVAILABLE].any()
