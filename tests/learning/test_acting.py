import itertools
import subprocess
import sys
from collections import Counter
from functools import partial

import numpy as np
import pytest
from scipy import stats

from fedvec.learning.acting import Chooser
from fedvec.learning.policy import UNAVAILABLE, Head, MlpPolicy, initial_weights


def chooser_with(logits, heads):
    """Its logits are the given ones plus the observation."""
    size = len(logits)
    chooser = Chooser(MlpPolicy(size, heads, hidden=()))
    chooser.load(np.concatenate([np.eye(size).ravel(), logits, np.zeros(size + 1)]))
    return chooser


def test_samples_follow_plackett_luce():
    worth, other, n = [0.2, 0.3, 0.5], [0.1, 0.9], 30_000
    chooser = chooser_with(np.log(worth + other), [Head(3, 2), Head(2)])
    actions = chooser.choose(np.zeros((n, 5), np.float32), np.random.default_rng(0).random((n, 5)))
    counts = Counter(map(tuple, actions.tolist()))
    expected = {
        (a, b, c): n * worth[a] * worth[b] / (1 - worth[a]) * other[c]
        for a, b in itertools.permutations(range(3), 2)
        for c in range(2)
    }
    assert stats.chisquare([counts[action] for action in expected], list(expected.values())).pvalue > 0.01


def test_without_uniforms_each_row_gets_its_most_likely_action():
    obs = np.random.default_rng(0).normal(size=(3000, 6)).astype(np.float32)
    actions = chooser_with(np.zeros(6), [Head(2), Head(4, 2)]).choose(obs, None)
    assert actions.dtype == np.int16
    np.testing.assert_array_equal(actions[:, 0], obs[:, 1] > obs[:, 0])
    np.testing.assert_array_equal(actions[:, 1:], obs[:, 2:].argsort()[:, :1:-1])


@pytest.mark.filterwarnings("error")
def test_no_uniform_puts_an_unavailable_option_first():
    chooser = chooser_with([UNAVAILABLE, 0, UNAVAILABLE], [Head(3, 3)])
    actions = chooser.choose(np.zeros((1, 3), np.float32), np.array([[1 - 1e-16, 0, 0.5]]))
    assert actions.tolist() == [[1, 0, 2]]


def test_nobody_to_act_for():
    assert chooser_with([0, 0], [Head(2)]).choose(np.zeros((0, 2), np.float32), None).shape == (0, 1)


def test_weights_of_another_size_are_refused():
    with pytest.raises(ValueError, match="9 weights"):
        chooser_with([0, 0], [Head(2)]).load(np.zeros(1))


def test_acting_and_accounting_import_neither_ray_nor_opacus():
    imports = "import sys, fedvec.learning.acting, fedvec.privacy.ledger, fedvec.privacy.noise"
    subprocess.run(
        [sys.executable, "-c", f"{imports}; assert not {{'ray', 'opacus'}} & {{*sys.modules}}"], check=True
    )


@pytest.mark.parametrize("rows", [0, 7, 2500])
def test_agents_with_their_own_weights_choose_as_each_would_alone(rows):
    make, rng = partial(MlpPolicy, 5, [Head(4, 2), Head(3)], hidden=(19, 6)), np.random.default_rng(0)
    weights = np.stack([initial_weights(make, seed) for seed in range(6)]) * 3
    obs, agents = rng.normal(size=(rows, 5)).astype(np.float32), rng.integers(6, size=rows)
    chooser = Chooser(make())
    chooser.load(weights)
    together = chooser.choose(obs, None, agents)
    assert together.shape == (rows, 3)
    for agent, own in enumerate(weights):
        chooser.load(own)
        np.testing.assert_array_equal(together[agents == agent], chooser.choose(obs[agents == agent], None))
