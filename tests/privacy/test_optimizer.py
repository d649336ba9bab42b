import numpy as np
import pytest
import torch

from fedvec.privacy.noise import NoiseSource, Protection, new_key
from fedvec.privacy.optimizer import StackedDpOptimizer


@pytest.fixture
def optimizer():
    """One agent with two one-weight parameters, and trips of norm 5, 0.5 and NaN."""
    first, second = torch.nn.Parameter(torch.zeros(1, 1)), torch.nn.Parameter(torch.zeros(1, 1))
    first.grad_sample = torch.tensor([[[3.0], [0.3], [7.0]]])
    second.grad_sample = torch.tensor([[[4.0], [-0.4], [torch.nan]]])
    protection = Protection(1.0, 0.0, NoiseSource(new_key(0), "test"))
    return StackedDpOptimizer(torch.optim.SGD([first, second], lr=1.0), protection)


def test_a_step_by_hand(optimizer):
    optimizer.announce(np.array([0]), 0, 0, trips=3)
    optimizer.step()
    assert [p.item() for p in optimizer.params] == pytest.approx(
        [-(0.6 + 0.3) / 3, -(0.8 - 0.4) / 3], abs=1e-6
    )


def test_a_step_cannot_reuse_the_last_ones_noise(optimizer):
    optimizer.announce(np.array([0]), 0, 0, trips=3)
    optimizer.step()
    with pytest.raises(RuntimeError, match="announce"):
        optimizer.step()


def test_gradients_that_are_not_per_trip_are_refused(optimizer):
    optimizer.announce(np.array([0]), 0, 0, trips=2)
    with pytest.raises(ValueError, match="agents, trips"):
        optimizer.step()
