import numpy as np
import pytest
import torch
from torch import nn

from fedvec.config import Replay
from fedvec.learning.policy import ReplayPolicy, initial_weights
from fedvec.learning.replay import following
from fedvec.learning.trainer import Protection, Trainer
from fedvec.learning.trips import Trips
from fedvec.privacy.noise import NoiseSource, new_key

NOISE = NoiseSource(new_key(0), "test")


class Plain(ReplayPolicy):
    features, width, draws = 3, 1, 1

    def __init__(self):
        super().__init__()
        self.actor, self.critic = nn.Linear(3, 1), nn.Sequential(nn.Linear(4, 5), nn.Tanh(), nn.Linear(5, 1))

    def act(self, obs):
        return self.actor(obs).sigmoid()

    def judge(self, obs, action):
        return self.critic(torch.cat([obs, action], -1))

    def choose(self, obs, uniforms):
        return self.act(obs).numpy()


def made_up(agents=3, trips=8, steps=5):
    rng, shape = np.random.default_rng(0), (agents, trips, steps)
    return Trips(
        rng.random((*shape, 3), np.float32),
        rng.random((*shape, 1), np.float32),
        rng.random(shape, np.float32),
        np.ones(shape, bool),
    )


def textbook_ddpg(weights, trips, agent, replay, clip):
    """One agent, one trip at a time, on plain torch."""
    live, target = Plain(), Plain()
    for model in live, target:
        nn.utils.vector_to_parameters(torch.tensor(weights), model.parameters())
    obs, action, reward, _ = (torch.tensor(array[agent]) for array in trips)
    for step in range(replay.steps):
        total = 0
        for trip in np.flatnonzero(
            NOISE.uniforms(np.array([agent]), 0, step, len(obs))[0] < replay.sample_rate
        ):
            after = torch.cat([obs[trip, 1:], obs[trip, -1:]])
            goal = reward[trip] + replay.discount * target.judge(after, target.act(after))[:, 0].detach()
            error = nn.functional.huber_loss(live.judge(obs[trip], action[trip])[:, 0], goal, reduction="sum")
            actor = torch.autograd.grad(
                -live.judge(obs[trip], live.act(obs[trip])).sum(), live.actor.parameters()
            )
            gradient = nn.utils.parameters_to_vector(
                [*actor, *torch.autograd.grad(error, live.critic.parameters())]
            )
            total = total + gradient * min(1, clip / gradient.norm())
        with torch.no_grad():
            now = nn.utils.parameters_to_vector(live.parameters()) - 0.1 * total / (
                replay.sample_rate * len(obs)
            )
            old = nn.utils.parameters_to_vector(target.parameters())
        nn.utils.vector_to_parameters(now, live.parameters())
        nn.utils.vector_to_parameters(old.lerp(now, replay.target_rate), target.parameters())
    return now.numpy()


@pytest.mark.parametrize("clip", [0.5, 1e6])
def test_stacked_poisson_ddpg_equals_the_textbooks(clip):
    replay, trips = Replay(steps=4, sample_rate=0.3, discount=0.9, target_rate=0.3), made_up()
    weights = initial_weights(Plain, 0)
    ((_, trained),) = Trainer(Plain, replay, Protection(clip, 0, NOISE)).train(
        weights, trips, np.arange(3), 0, 0.1
    )
    for agent in range(3):
        np.testing.assert_allclose(
            trained[agent], textbook_ddpg(weights, trips, agent, replay, clip), atol=1e-5
        )


def test_an_empty_sample_gets_the_stated_noise():
    replay, weights = Replay(steps=4, sample_rate=1e-9), initial_weights(Plain, 0)
    trainer = Trainer(Plain, replay, Protection(0.5, 2.0, NOISE))
    ((_, trained),) = trainer.train(weights, made_up(agents=48), np.arange(48), 0, 8e-9)
    assert (trained - weights).std() == pytest.approx(2.0 * 0.5 * 4**0.5, rel=0.05)


def test_the_next_state_is_the_next_decision_of_the_same_trip():
    worth, mask = torch.arange(5.0).view(1, 1, 5, 1), torch.tensor([[[True, False, False, True, False]]])
    assert following(worth, mask)[mask].ravel().tolist() == [3, 3]
    tables = torch.tensor([[1.0, 3], [5, 99], [7, 9]]).view(1, 1, 3, 2, 1)
    seated = torch.tensor([[[[True, True], [True, False], [True, True]]]])
    assert following(tables, seated).ravel().tolist() == [5, 8, 8]
