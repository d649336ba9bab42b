import gc
import math
from functools import partial

import numpy as np
import pytest
import ray
import torch
from opacus import GradSampleModule
from opacus.optimizers import DPOptimizer
from torch import nn
from torch.distributions import Categorical

from fedvec.config import Ppo
from fedvec.errors import InputError
from fedvec.learning.acting import Chooser
from fedvec.learning.policy import UNAVAILABLE, Head, MlpPolicy, Policy, initial_weights
from fedvec.learning.ppo import advantages
from fedvec.learning.trainer import Protection, Trainer
from fedvec.learning.trips import Trips
from fedvec.privacy.noise import NoiseSource, new_key

make_mlp = partial(MlpPolicy, 12, [Head(4, 2), Head(3)], hidden=(8,))


class Scorer(Policy):
    """Scores four options with one network, which the critic uses too. The first is always available."""

    heads = (Head(4),)
    features = 12

    def __init__(self, inplace=False):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(3, 8), nn.ReLU(inplace))
        self.score = nn.Linear(8, 1, bias=False)
        self.critic = nn.Linear(8, 1)
        self.register_buffer("threshold", torch.tensor([-math.inf, -1, -1, -1]))

    def logits(self, obs):
        options = obs.unflatten(-1, (4, 3))
        scores = self.score(self.body(options)).squeeze(-1)
        return scores.masked_fill(options[..., 0] < self.threshold, UNAVAILABLE)

    def value(self, obs):
        return self.critic(self.body(obs.unflatten(-1, (4, 3))).mean(-2)).squeeze(-1)


def protection(clip_norm=0.5, noise_multiplier=0.0):
    return Protection(clip_norm, noise_multiplier, NoiseSource(new_key(0), "test"))


both_ways = pytest.mark.parametrize("privacy", [None, protection(0.5, 1.0)], ids=["plain", "private"])


def make_trips(make_policy, agents=4, trips=4, seed=0):
    rng, policy, shape = np.random.default_rng(seed), make_policy(), (agents, trips, 6)
    obs = rng.normal(size=(*shape, policy.features)).astype(np.float16)
    rows = obs.reshape(-1, policy.features)
    chooser = Chooser(policy)
    chooser.load(initial_weights(make_policy, 0))
    action = chooser.choose(rows, rng.random((len(rows), sum(head.options for head in policy.heads))))
    mask = rng.random(shape) < 0.8
    mask[0, 0] = False
    return Trips(obs, action.reshape(*shape, -1), rng.normal(size=shape).astype(np.float32), mask)


def train(trainer, weights, trips, agents=None, round=0, rate=0.1):
    agents = np.arange(len(trips.mask)) if agents is None else agents
    trained = np.full((len(agents), weights.shape[-1]), np.nan, np.float32)
    for rows, chunk in trainer.train(weights, trips, agents, round, rate):
        trained[rows] = chunk
    return trained


def evaluate(policy, obs, action):
    log_prob = entropy = 0
    picks = iter(action.unbind(-1))
    for head, logits in zip(
        policy.heads, policy.logits(obs).split([head.options for head in policy.heads], -1), strict=True
    ):
        for _ in range(head.picks):
            pick, choice = next(picks), Categorical(logits=logits)
            log_prob, entropy = log_prob + choice.log_prob(pick), entropy + choice.entropy()
            logits = logits.masked_fill(nn.functional.one_hot(pick, head.options).bool(), UNAVAILABLE)
    return log_prob, entropy, policy.value(obs)


def train_alone(policy, weights, trips, ppo, clip_norm, rate):
    """Textbook PPO for one agent on an ordinary module, under stock Opacus if there is a `clip_norm`."""
    nn.utils.vector_to_parameters(torch.tensor(weights), policy.parameters())
    obs, action, mask = (
        torch.tensor(trips.obs).float(),
        torch.tensor(trips.action).long(),
        torch.tensor(trips.mask),
    )
    with torch.no_grad():
        old_log_prob, _, old_value = evaluate(policy, obs, action)
    advantage = torch.tensor(
        advantages(trips.reward, old_value.numpy(), trips.mask, ppo.discount, ppo.gae_lambda)
    )
    returns = old_value + advantage
    for row, present in zip(advantage, mask, strict=True):
        if present.any():
            row[present] = (row[present] - row[present].mean()) / (row[present].std(correction=0) + 1e-8)
    optimizer = {"sgd": torch.optim.SGD, "adam": torch.optim.Adam}[ppo.optimizer](policy.parameters(), rate)
    if clip_norm:
        for layer in policy.modules():
            layer.inplace = False  # which the stock hooks cannot follow
        GradSampleModule(policy, strict=False)
        optimizer = DPOptimizer(optimizer, noise_multiplier=0, max_grad_norm=clip_norm, expected_batch_size=1)
    for part in torch.arange(len(obs)).tensor_split(ppo.minibatches) * ppo.epochs:
        log_prob, entropy, value = evaluate(policy, obs[part], action[part])
        ratio = (log_prob - old_log_prob[part]).exp()
        clipped = ratio.clamp(1 - ppo.ratio_clip, 1 + ppo.ratio_clip)
        loss = torch.maximum(-ratio * advantage[part], -clipped * advantage[part])
        loss = loss + ppo.value_weight * (value - returns[part]) ** 2 - ppo.entropy_weight * entropy
        optimizer.zero_grad()
        optimizer.expected_batch_size = len(part)
        (loss * mask[part]).mean().backward()
        optimizer.step()
    return nn.utils.parameters_to_vector(policy.parameters()).detach().numpy()


@pytest.mark.filterwarnings("ignore:Full backward hook")
@pytest.mark.parametrize("clip_norm", [None, 1.0], ids=["torch", "opacus"])
@pytest.mark.parametrize("make_policy", [make_mlp, Scorer], ids=["mlp", "scorer"])
@pytest.mark.parametrize(
    ("ppo", "rate"),
    [
        (Ppo(optimizer="sgd", epochs=1, minibatches=1, discount=0.0), 0.5),
        (Ppo(optimizer="sgd", epochs=3, minibatches=3, discount=0.9, entropy_weight=0.1), 0.3),
        (Ppo(optimizer="adam", epochs=4, minibatches=1, discount=0.5, ratio_clip=0.05), 0.01),
    ],
    ids=["one step", "uneven minibatches", "adam"],
)
def test_stacked_agents_match_the_stock_libraries_one_by_one(ppo, rate, make_policy, clip_norm):
    trips = make_trips(make_policy, agents=4, trips=4)  # equal, so that a mix-up of the axes raises no error
    weights = np.stack([initial_weights(make_policy, seed) for seed in range(4)])
    trainer = Trainer(make_policy, ppo, protection(clip_norm) if clip_norm else None)
    for agent, trained in enumerate(train(trainer, weights, trips, rate=rate)):
        own = Trips(*(array[agent] for array in trips))
        expected = train_alone(make_policy(), weights[agent], own, ppo, clip_norm, rate)
        assert np.abs(expected - weights[agent]).max() > 0.01
        np.testing.assert_allclose(trained, expected, atol=2e-5)


def test_absent_agents_still_get_independent_noise_of_the_stated_size():
    make_policy = partial(MlpPolicy, 12, [Head(3)])
    trips = make_trips(make_policy, agents=3, trips=4)
    trips.mask[:] = False
    weights = initial_weights(make_policy, 0)
    trainer = Trainer(
        make_policy, Ppo(optimizer="sgd", epochs=3, minibatches=2), protection(0.5, 3.0), chunk=2
    )
    moves = np.concatenate(
        [train(trainer, weights, trips, round=round, rate=0.1) - weights for round in (0, 1)]
    )
    # Six steps of two trips. Noise repeated between steps would add up faster than the root of their number.
    np.testing.assert_allclose(moves.std(axis=1), 0.1 * 0.5 * 3.0 / 2 * math.sqrt(6), rtol=0.025)
    assert np.abs(np.corrcoef(moves) - np.eye(6)).max() < 4 / math.sqrt(weights.size)


@pytest.mark.parametrize("privacy", [None, protection(0.5)], ids=["plain", "private"])
def test_bfloat16_takes_nearly_the_same_step(privacy):
    make_policy = partial(MlpPolicy, 12, [Head(4, 2), Head(3)], hidden=(32, 32))
    trips, weights = make_trips(make_policy), initial_weights(make_policy, 0)
    exact, rounded = (
        train(Trainer(make_policy, Ppo(optimizer="sgd", epochs=2), privacy, precision=own), weights, trips)
        for own in ("float32", "bfloat16")
    )
    assert 0 < np.linalg.norm(rounded - exact) < 0.1 * np.linalg.norm(exact - weights)


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
@pytest.mark.parametrize("make_policy", [make_mlp, Scorer])
def test_removing_an_extreme_trip_moves_the_sum_by_the_clip_norm(make_policy, precision):
    trips, weights = make_trips(make_policy), initial_weights(make_policy, 0)
    trips.reward[:, 2] *= 1e6
    trips.obs[:, 2] *= 100
    trainer = Trainer(
        make_policy,
        Ppo(optimizer="sgd", epochs=1, minibatches=1, discount=0.9),
        protection(0.5),
        precision=precision,
    )
    with_trip = train(trainer, weights, trips, rate=4.0)  # the rate undoes the division by four trips
    trips.mask[:, 2] = False
    moved = np.linalg.norm(with_trip - train(trainer, weights, trips, rate=4.0), axis=1)
    np.testing.assert_allclose(moved, 0.5, rtol=1e-5)


@both_ways
def test_agents_never_see_each_others_data(privacy):
    trips, weights = make_trips(make_mlp), initial_weights(make_mlp, 0)
    trainer = Trainer(
        make_mlp, Ppo(optimizer="adam", epochs=2, minibatches=2, discount=0.9), privacy, chunk=2
    )
    before = train(trainer, weights, trips)
    for array, other in zip(trips, make_trips(make_mlp, seed=1), strict=True):
        array[0] = other[0]
    after = train(trainer, weights, trips)
    assert (before[0] != after[0]).any()
    np.testing.assert_array_equal(before[1:], after[1:])


@both_ways
def test_packing_does_not_change_the_result(privacy):
    trips, weights, ids = make_trips(Scorer, agents=5), initial_weights(Scorer, 0), np.array([9, 3, 70, 1, 4])
    ppo = Ppo(epochs=2, minibatches=2)
    together = train(Trainer(Scorer, ppo, privacy), weights, trips, ids)
    backwards = Trips(*(array[::-1] for array in trips))
    in_pairs = train(Trainer(Scorer, ppo, privacy, chunk=2), np.tile(weights, (5, 1)), backwards, ids[::-1])
    np.testing.assert_allclose(in_pairs[::-1], together, atol=1e-6)


@both_ways
def test_masked_steps_contribute_exactly_nothing(privacy):
    trips, weights = make_trips(Scorer), initial_weights(Scorer, 0)
    trainer = Trainer(Scorer, Ppo(epochs=2, discount=0.9, entropy_weight=0.1), privacy)
    before = train(trainer, weights, trips)
    trips.obs[~trips.mask], trips.action[~trips.mask], trips.reward[~trips.mask] = 60_000, 99, 1e38
    np.testing.assert_array_equal(train(trainer, weights, trips), before)


@both_ways
@pytest.mark.parametrize("optimizer", ["sgd", "adam"])
@pytest.mark.parametrize(("field", "poison"), [("obs", np.inf), ("reward", np.nan), ("reward", 3e38)])
def test_a_trip_with_a_non_finite_gradient_counts_as_absent(privacy, optimizer, field, poison):
    trips, weights = make_trips(make_mlp), initial_weights(make_mlp, 0)
    trainer = Trainer(make_mlp, Ppo(optimizer=optimizer, epochs=2, discount=0.9), privacy)
    getattr(trips, field)[1, 2] = poison
    poisoned = train(trainer, weights, trips, rate=0.01)
    trips.mask[1, 2] = False
    np.testing.assert_allclose(
        poisoned, train(trainer, weights, trips, rate=0.01), atol=1e-5, equal_nan=False
    )


@both_ways
def test_in_place_activations_change_nothing(privacy):
    trips, weights = make_trips(Scorer), initial_weights(Scorer, 0)
    results = [
        train(Trainer(partial(Scorer, inplace), Ppo(), privacy), weights, trips) for inplace in (True, False)
    ]
    np.testing.assert_array_equal(*results)


@both_ways
@pytest.mark.filterwarnings("error")
def test_training_leaves_nothing_behind(privacy):
    trips, weights = make_trips(Scorer), initial_weights(Scorer, 0)
    for array in (*trips, weights):
        array.flags.writeable = False
    generator, ray_was_running = torch.get_rng_state(), ray.is_initialized()
    trainer = Trainer(Scorer, Ppo(optimizer="adam", epochs=2), privacy)

    def live_tensors_after(calls):
        for round in range(calls):
            train(trainer, weights, trips, round=round)
        return sum(issubclass(type(thing), torch.Tensor) for thing in gc.get_objects())

    gc.collect()
    gc.disable()  # tensors held by reference cycles would pile up between collections
    try:
        assert live_tensors_after(2) == live_tensors_after(10)
    finally:
        gc.enable()
    assert torch.equal(generator, torch.get_rng_state()) and ray.is_initialized() == ray_was_running


@pytest.mark.parametrize("privacy", [None, protection(1.0, 1.1)], ids=["plain", "private"])
def test_averaged_agents_learn_a_contextual_bandit(privacy):
    make_policy = partial(MlpPolicy, 3, [Head(3)], hidden=())
    rng, shape = np.random.default_rng(0), (20, 4, 16)
    weights, chooser = initial_weights(make_policy, 0), Chooser(make_policy())
    trainer = Trainer(make_policy, Ppo(optimizer="sgd", discount=0.0), privacy)
    for round in range(30):
        best = rng.integers(3, size=shape)
        obs = np.eye(3, dtype=np.float16)[best]
        chooser.load(weights)
        action = chooser.choose(obs.reshape(-1, 3), rng.random((best.size, 3))).reshape(*shape, 1)
        reward = (action[..., 0] == best).astype(np.float32)
        trips = Trips(obs, action, reward, np.ones(shape, bool))
        weights = train(trainer, weights, trips, round=round, rate=1.0).mean(axis=0)
    assert reward.mean() > 0.9


def test_calls_that_make_no_sense_are_refused():
    trips, weights = make_trips(make_mlp), initial_weights(make_mlp, 0)
    trainer = Trainer(make_mlp, Ppo(), None)
    with pytest.raises(ValueError, match="same noise"):
        train(trainer, weights, trips, agents=np.array([0, 1, 2, 1]))
    with pytest.raises(ValueError, match="weights must be"):
        train(trainer, weights[1:], trips)
    with pytest.raises(ValueError, match=r"trips\.reward"):
        train(trainer, weights, trips._replace(reward=trips.reward[:, :1]))
    with pytest.raises(InputError, match="minibatches=5"):
        train(Trainer(make_mlp, Ppo(minibatches=5), None), weights, trips)


def test_a_policy_that_merges_the_leading_axes_is_refused():
    class Flattening(MlpPolicy):
        def value(self, obs):
            return self.critic(obs.reshape(-1, self.features)).view(obs.shape[:-1])

    make_policy = partial(Flattening, 3, [Head(2)])
    with pytest.raises(InputError, match="leading axes"):
        train(Trainer(make_policy, Ppo(), None), initial_weights(make_policy, 0), make_trips(make_policy))
