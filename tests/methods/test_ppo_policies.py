from functools import partial

import numpy as np
import pytest
from scipy.special import softmax

from fedvec.config import KINDS
from fedvec.config.loading import load_config
from fedvec.learning.acting import Chooser
from fedvec.learning.policy import initial_weights
from fedvec.methods.catalog import make_method
from fedvec.methods.option_features import WIDTH, Feature, expected_features, option_features
from fedvec.world.actions import checked
from fedvec.world.layout import build_layout
from fedvec.world.observations import NARROW, OWN, SERVER, Server
from fedvec.world.settings import settings
from fedvec.world.world import World

CONFIG = load_config("city", {"radio.range_m": 150})


@pytest.mark.parametrize("kind", KINDS)
def test_whatever_its_weights_a_policy_takes_actions_that_the_world_allows(kind):
    obs, rng = World(CONFIG, build_layout(CONFIG), 0).observe()[kind].obs, np.random.default_rng(0)
    method = make_method(CONFIG, kind)
    chooser = Chooser(method)
    for seed in range(20):
        chooser.load(initial_weights(partial(make_method, CONFIG, kind), seed) * 10)
        draws = rng.random((len(obs), sum(head.options for head in method.heads)))
        actions = method.actions(chooser.choose(obs, draws), obs)
        assert np.array_equal(checked(CONFIG, kind, actions, len(obs)), actions)
        if kind == "vehicle":
            in_reach = np.column_stack([np.ones(len(obs)), obs[:, OWN + Server.GHZ :: SERVER]]) > 0
            assert in_reach[np.arange(len(obs)), actions[:, 0].astype(int)].all() and not in_reach.all()


def test_the_estimated_cost_of_running_on_board_is_the_worlds_formula():
    obs = np.zeros((2, NARROW), np.float32)
    obs[:, :OWN] = [0.4, 0.2, 0.5, 1.0, 0.1], [0.4, 0.2, 0.25, 1.0, 0.1]
    features = option_features(settings(CONFIG, 0), obs)
    in_time, late = 0.59 * 0.3 + 0.39 * 0.2, 0.59 * 0.25 + 0.39 * 0.2 + 1
    assert features[:, 0, Feature.COST] / 4 == pytest.approx([in_time, late])
    assert not features[:, 1:].any()


def test_the_critics_features_are_the_softmax_mean_of_those_in_reach():
    rng = np.random.default_rng(0)
    reach = rng.random((50, 13)) < 0.6
    reach[0] = False
    features = rng.normal(size=(50, 13, WIDTH)).astype(np.float32)
    features[..., 0] = 1
    features[~reach] = 0
    scores = np.where(reach, 30 * rng.normal(size=reach.shape), -1e9).astype(np.float32)
    expected = np.einsum("no,nof->nf", softmax(scores, axis=1), features)
    np.testing.assert_allclose(expected_features(features, scores), expected, atol=1e-5)
