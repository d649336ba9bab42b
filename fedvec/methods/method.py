"""What a learned method is: a policy, and what its observations and choices mean in the world."""

from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from fedvec.arrays import Floats, Records
from fedvec.config import Config, Kind
from fedvec.learning.policy import UNAVAILABLE, Head, Policy
from fedvec.methods.observation import Observation, named
from fedvec.world.observations import SERVERS, features


class Method(Policy):
    """As it stands, a vehicle's method picks one `Target` for the whole task."""

    kind: Kind = "vehicle"
    home: Literal["agent", "edge", "district"] = "agent"
    """Who holds the records and trains. An edge node's observation is the table of its vehicles' tasks. With
    `district` it is that of all tasks in a slot, a layout, and the edge nodes take the layouts in turn."""
    section = "network"
    """The section of `learning` that it is trained by."""
    heads: tuple[Head, ...] = (Head(1 + SERVERS),)

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.config, self.features = config, features(config, self.kind)

    def named(self, obs: Any) -> Observation:
        return named(self.config, self.kind, obs)

    def in_reach(self, scores: Tensor, obs: Tensor) -> Tensor:
        """Scores for each `Target`, [..., 6], with those of the servers that are out of reach ruled out."""
        if scores.shape[-1] != 1 + SERVERS:
            raise ValueError(
                f"in_reach needs a score for each of the {1 + SERVERS} targets, not {scores.shape[-1]}"
            )
        reach = self.named(obs[..., -1, :] if self.history > 1 else obs).servers.in_reach
        return scores.masked_fill(~torch.nn.functional.pad(reach, (1, 0), value=True), UNAVAILABLE)

    def prepare(self, obs: Floats) -> Floats:
        """The method's own features, [..., self.features], which it is shown and which are recorded."""
        return obs

    def actions(self, chosen: Records, obs: Floats) -> Floats:
        """[n, width] and the world's observation [n, ...] -> float32 [n, the kind's action columns]."""
        return np.column_stack([chosen[:, 0], np.zeros(len(chosen))]).astype(np.float32)

    def reward(self, outcomes: Records) -> Floats:
        """What it learns from, of the fields of `world.records.REWARD`."""
        return outcomes["reward"]
