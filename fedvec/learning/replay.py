"""The one off-policy learner: DQN, DDPG, TD3, MADDPG and their kin, on Poisson samples of a replay buffer."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn

from fedvec.arrays import Ints
from fedvec.config import Replay
from fedvec.learning.learner import CohortLearner, Setup
from fedvec.learning.policy import ReplayPolicy
from fedvec.learning.stacking import stack
from fedvec.learning.trips import Trips


class ReplayLearner(CohortLearner):
    """Whole trips are sampled and clipped, and a next state is always of the same trip.

    Like the optimiser, the target networks last one round: they start it as the global model.
    """

    def __init__(self, policy: ReplayPolicy, agents: int, replay: Replay, setup: Setup) -> None:
        super().__init__(policy, agents, replay, setup)
        self._replay, self._step = replay, 0
        self._target: Any = stack(policy, agents).requires_grad_(False).to(setup.device)
        self._frozen: Any = stack(policy, agents).requires_grad_(False)
        """The live weights, through which the actor's gradient passes without moving the critic."""
        for frozen, live in zip(self._frozen.parameters(), self.policy.parameters(), strict=True):
            frozen.data = live.data

    def batches(self, trips: Trips, agents: Ints, round: int) -> Iterator[tuple[Trips, float]]:
        """Each agent's sample, padded with masked trips to the size of the largest."""
        replay, held, rows = self._replay, trips.mask.shape[1], torch.arange(len(agents))[:, None]
        assert self._setup.privacy is not None
        self._follow(1.0)
        for self._step in range(replay.steps):
            self._generator = torch.Generator().manual_seed(round * replay.steps + self._step)
            drawn = torch.from_numpy(self._setup.privacy.noise.uniforms(agents, round, self._step, held))
            taken, order = (drawn < replay.sample_rate).sort(dim=1, descending=True, stable=True)
            width = max(int(taken.sum(1).max()), 1)
            sample = Trips(*(tensor[rows, order[:, :width]] for tensor in trips))
            sample.mask[~taken[:, :width]] = False
            yield sample, replay.sample_rate * held
            self._follow(replay.target_rate)

    def losses(self, trips: Trips, outputs: dict[str, Tensor]) -> Tensor:
        goal = trips.reward[..., None]
        if self._replay.discount:
            with torch.no_grad():
                goal = goal + self._replay.discount * following(
                    self._target.future(trips.obs, self._generator), trips.mask
                )
        q = self.policy.judge(trips.obs, trips.action)
        loss = nn.functional.huber_loss(q, goal.expand_as(q), reduction="none").sum(-1)
        if self._step % self.policy.actor_delay == 0 and (action := self.policy.act(trips.obs)).requires_grad:
            loss = loss - self._frozen.judge(trips.obs, action)[..., 0]
        return (loss * trips.mask).flatten(2).sum(-1)

    def _follow(self, rate: float) -> None:
        for target, live in zip(self._target.parameters(), self._frozen.parameters(), strict=True):
            target.lerp_(live, rate)


def following(worth: Tensor, mask: Tensor) -> Tensor:
    """For each step, the worth of the trip's next step with a decision, or its own if it is the last.

    A table's worth is the mean over its tasks. [agents, trips, steps, (seats,) critics]; seats become 1.
    """
    seated = mask.dim() == 4
    if seated:
        worth = (worth * mask[..., None]).sum(-2) / mask.sum(-1, keepdim=True).clamp(min=1)
        mask = mask.any(-1)
    steps = torch.arange(mask.shape[-1], device=mask.device)
    later = torch.where(mask, steps, len(steps)).roll(-1, -1)
    later[..., -1] = len(steps)
    later = later.flip(-1).cummin(-1).values.flip(-1)
    worth = worth.take_along_dim(torch.where(later < len(steps), later, steps)[..., None], dim=-2)
    return worth[..., None, :] if seated else worth
