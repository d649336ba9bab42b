"""Local training for a cohort: every agent improves its own copy of a policy on its own trips."""

import math
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from typing import Any

import numpy as np
import torch

from fedvec.arrays import Floats, Ints
from fedvec.config import Ppo, Replay
from fedvec.errors import InputError
from fedvec.learning.allocator import keep_freed_memory
from fedvec.learning.conformance import check_policy
from fedvec.learning.learner import OnPolicyLearner, Setup
from fedvec.learning.policy import Policy, seeded_policy
from fedvec.learning.replay import ReplayLearner
from fedvec.learning.stacking import stackable
from fedvec.learning.trips import Trips
from fedvec.privacy.noise import NoiseSource, Protection, new_key

__all__ = ["Protection", "Trainer"]

_TRIP_BY_TRIP = Protection(math.inf, 0.0, NoiseSource(new_key(0), "no noise"))
"""Neither clips nor adds noise, but drops a non-finite trip as every private step does."""


class Trainer:
    """Trains `chunk` agents at a time, so memory does not grow with the cohort. Needs no running Ray.

    Only weights come out: no loss or other statistic of the raw data.
    """

    def __init__(
        self, make_policy: Callable[[], Policy], settings: Ppo | Replay, privacy: Protection | None,
        chunk: int = 50, proximal_weight: float = 0.0, device: str = "cpu", precision: str = "float32",
    ) -> None:  # fmt: skip
        self.policy = seeded_policy(make_policy, 0)
        check_policy(self.policy)
        keep_freed_memory()
        plain = isinstance(settings, Ppo) and stackable(self.policy)
        self._settings, self._chunk = settings, chunk
        privacy = privacy or (None if plain else _TRIP_BY_TRIP)
        self._setup = Setup(privacy, proximal_weight, device, getattr(torch, precision))
        learner: Any = OnPolicyLearner if isinstance(settings, Ppo) else ReplayLearner
        self._learner = lru_cache(maxsize=4)(partial(learner, self.policy))

    def train(
        self, weights: Floats, trips: Trips, agents: Ints, round: int, rate: float, among: Ints | None = None
    ) -> Iterator[tuple[Ints, Floats]]:
        """Yield each chunk's rows, of those `among` or of all, and their new weights [rows, weights].

        `weights` is [weights] if the agents share them, else [agents, weights], and is left as it is. The
        global ids in `agents` and the `round` pick the noise: release one result at most for each pair.
        """
        self._check(weights, trips, agents)
        wanted, size = np.arange(len(agents)) if among is None else among, min(self._chunk, len(agents))
        for start in range(0, len(wanted), self._chunk):
            own = wanted[start : start + self._chunk]
            rows = np.resize(
                own, min(size, 8 * math.ceil(len(own) / 8))
            )  # few sizes, so few learners to build
            work = (
                weights if weights.ndim == 1 else weights[rows],
                self._tensors(trips, rows),
                agents[rows],
                round,
                rate,
            )
            trained = self._learner(len(rows), self._settings, self._setup).fit(*work)
            if self._setup.privacy is None and (broken := ~np.isfinite(trained).all(axis=1)).any():
                careful = self._learner(
                    len(rows), self._settings, self._setup._replace(privacy=_TRIP_BY_TRIP)
                )
                trained[broken] = careful.fit(*work)[broken]
            yield own, trained[: len(own)]

    def _tensors(self, trips: Trips, rows: Ints) -> Trips:
        """Some agents' trips, with zeros at the masked steps. A table keeps its unrewarded tasks."""
        obs, action, reward, mask = (array[rows] for array in trips)
        absent = ~mask
        reward[absent] = 0
        if not self.policy.seats:
            obs[absent] = action[absent] = 0
        picks = torch.from_numpy(action)
        tensors = (
            torch.from_numpy(obs).float(),
            picks.float() if picks.is_floating_point() else picks.long(),
            torch.from_numpy(reward).float(),
            torch.from_numpy(mask),
        )
        return Trips(*(tensor.to(self._setup.device) for tensor in tensors))

    def _check(self, weights: Floats, trips: Trips, agents: Ints) -> None:
        policy, size = self.policy, sum(parameter.numel() for parameter in self.policy.parameters())
        if weights.shape not in ((size,), (len(agents), size)):
            raise ValueError(f"weights must be [{size}] or [{len(agents)}, {size}], not {weights.shape}")
        steps = (len(agents), *trips.mask.shape[1:3])
        decisions = (*steps, policy.seats) if policy.seats else steps
        shapes = ((*steps, *policy.shape), (*decisions, policy.width), decisions, decisions)
        for name, array, shape in zip(Trips._fields, trips, shapes, strict=True):
            if array.shape != shape:
                raise ValueError(f"trips.{name} must have the shape {shape}, not {array.shape}")
        if len(np.unique(agents)) != len(agents):
            raise ValueError("agents' ids must differ, or they would get the same noise")
        if isinstance(self._settings, Ppo) and self._settings.minibatches > steps[1]:
            raise InputError(
                f"minibatches={self._settings.minibatches} exceeds the {steps[1]} trips of a round"
            )
