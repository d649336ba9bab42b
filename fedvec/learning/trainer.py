"""Local training for a cohort: every agent improves its own copy of a policy on its own trips."""

import math
from collections.abc import Callable, Iterator
from functools import lru_cache, partial

import numpy as np
import torch
from ray.rllib.core import Columns

from fedvec.arrays import Floats, Ints
from fedvec.config import Ppo
from fedvec.errors import InputError
from fedvec.learning.allocator import keep_freed_memory
from fedvec.learning.conformance import check_policy
from fedvec.learning.learner import Batch, StackedLearner
from fedvec.learning.policy import Policy, seeded_policy
from fedvec.learning.trips import Trips
from fedvec.privacy.noise import NoiseSource, Protection, new_key

__all__ = ["Protection", "Trainer"]

_TRIP_BY_TRIP = Protection(math.inf, 0.0, NoiseSource(new_key(0), "never drawn from"))
"""Neither clips nor adds noise, but drops a non-finite trip as every private step does."""


class Trainer:
    """Trains `chunk` agents at a time, so memory does not grow with the cohort. Needs no running Ray.

    Each trip is in `ppo.epochs` steps. Only weights come out: no loss or other statistic of the raw data.
    """

    def __init__(
        self, make_policy: Callable[[], Policy], ppo: Ppo, privacy: Protection | None, chunk: int = 50
    ) -> None:
        if chunk < 1:
            raise ValueError(f"a chunk holds at least one agent, not {chunk}")
        self.policy = seeded_policy(make_policy, 0)
        check_policy(self.policy)
        keep_freed_memory()
        self._ppo = ppo
        self._privacy = privacy
        self._chunk = chunk
        self._learner = lru_cache(maxsize=4)(partial(StackedLearner, self.policy))

    def train(
        self, weights: Floats, trips: Trips, agents: Ints, round: int, rate: float
    ) -> Iterator[tuple[slice, Floats]]:
        """Yield each chunk's rows and their new weights [rows, weights].

        `weights` is [weights] if the agents share them, else [agents, weights], and is left as it is. The
        global ids in `agents` and the `round` pick the noise: release one result at most for each pair.
        """
        self._check(weights, trips, agents)
        for start in range(0, len(agents), self._chunk):
            rows = slice(start, min(start + self._chunk, len(agents)))
            parts = np.array_split(np.arange(trips.mask.shape[1]), self._ppo.minibatches)
            minibatches = [_batch(trips, rows, slice(part[0], part[-1] + 1)) for part in parts]
            work = (weights if weights.ndim == 1 else weights[rows], minibatches, agents[rows], round, rate)
            trained = self._learner(rows.stop - start, self._ppo, self._privacy).fit(*work)
            if self._privacy is None and (broken := ~np.isfinite(trained).all(axis=1)).any():
                trained[broken] = self._learner(len(trained), self._ppo, _TRIP_BY_TRIP).fit(*work)[broken]
            yield rows, trained

    def _check(self, weights: Floats, trips: Trips, agents: Ints) -> None:
        size = sum(parameter.numel() for parameter in self.policy.parameters())
        if weights.shape not in ((size,), (len(agents), size)):
            raise ValueError(f"weights must be [{size}] or [{len(agents)}, {size}], not {weights.shape}")
        steps = (len(agents), *trips.mask.shape[-2:])
        picks = sum(head.picks for head in self.policy.heads)
        shapes = ((*steps, self.policy.features), (*steps, picks), steps, steps)
        for name, array, shape in zip(Trips._fields, trips, shapes, strict=True):
            if array.shape != shape:
                raise ValueError(f"trips.{name} must have the shape {shape}, not {array.shape}")
        if len(np.unique(agents)) != len(agents):
            raise ValueError("agents' ids must differ, or they would get the same noise")
        if self._ppo.minibatches > steps[1]:
            raise InputError(f"minibatches={self._ppo.minibatches} exceeds the {steps[1]} trips of a round")


def _batch(trips: Trips, agents: slice, part: slice) -> Batch:
    """Some trips of some agents as tensors, with zeros at the masked steps."""
    absent = np.logical_not(trips.mask[agents, part])
    obs = trips.obs[agents, part].copy()
    action = trips.action[agents, part].astype(np.int64)
    reward = trips.reward[agents, part].astype(np.float32)
    obs[absent] = action[absent] = reward[absent] = 0
    return {
        Columns.OBS: torch.from_numpy(obs).float(),
        Columns.ACTIONS: torch.from_numpy(action),
        Columns.REWARDS: torch.from_numpy(reward),
        Columns.LOSS_MASK: torch.from_numpy(~absent),
    }
