"""The RLlib module and learner that train a fixed number of agents side by side."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple, cast

import torch
from gymnasium.spaces import Box
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.core import DEFAULT_MODULE_ID, Columns
from ray.rllib.core.learner.torch.torch_learner import TorchLearner
from ray.rllib.core.rl_module.multi_rl_module import MultiRLModuleSpec
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from ray.rllib.core.rl_module.torch import TorchRLModule
from ray.rllib.policy.sample_batch import MultiAgentBatch, SampleBatch
from ray.util import log_once
from torch import Tensor

from fedvec.arrays import Floats, Ints
from fedvec.config.training import Descent, Ppo
from fedvec.learning.policy import Policy
from fedvec.learning.ppo import Evaluation, Targets, log_prob_and_entropy, targets, trip_losses
from fedvec.learning.stacking import load_weights, read_weights, stack, stackable
from fedvec.learning.trip_gradients import TripGradients
from fedvec.learning.trips import Trips
from fedvec.learning.unstacked import Unstacked
from fedvec.privacy.noise import Protection
from fedvec.privacy.optimizer import StackedDpOptimizer

_COLUMNS = Columns.OBS, Columns.ACTIONS, Columns.REWARDS, Columns.LOSS_MASK

# Every RLModule's constructor uses this deprecated class and warns of it, unless the one warning is used up.
log_once("RLModule(config=[RLModuleConfig object])")


class Setup(NamedTuple):
    privacy: Protection | None
    proximal_weight: float = 0.0
    device: str = "cpu"
    precision: torch.dtype = torch.float32


class CohortModule(TorchRLModule):
    """Each agent's own copy of a policy. Every column is [agents, trips, steps, ...]."""

    def setup(self) -> None:
        assert isinstance(self.model_config, dict)
        policy, agents, precision = (self.model_config[name] for name in ("policy", "agents", "precision"))
        self.policy: Any = (
            stack(policy, agents, precision) if stackable(policy) else Unstacked(policy, agents)
        )

    def _forward(self, batch: Any, **_: Any) -> dict[str, Tensor]:
        return self.policy(_trips(batch))


class CohortLearner(TorchLearner):
    """Local steps for every agent at once, under DP-SGD. A subclass picks the batches and their losses.

    RLlib's own minibatching, shuffling and gradient clipping stay off: they take the first axis for samples,
    and would mix agents. So does its seeding, which resets the global generators.
    """

    def __init__(self, policy: Policy, agents: int, descent: Descent, setup: Setup) -> None:
        spec = RLModuleSpec(
            CohortModule,
            observation_space=Box(-math.inf, math.inf, policy.shape),
            action_space=Box(-math.inf, math.inf, (policy.width,)),
            model_config={"policy": policy, "agents": agents, "precision": setup.precision},
        )
        config = PPOConfig().learners(
            add_default_connectors_to_learner_pipeline=False, num_gpus_per_learner=int(setup.device == "cuda")
        )
        super().__init__(
            config=config, module_spec=MultiRLModuleSpec(rl_module_specs={DEFAULT_MODULE_ID: spec})
        )
        self._descent, self._setup = descent, setup
        self.build()
        self.policy = cast(CohortModule, self.module[DEFAULT_MODULE_ID]).policy

    def batches(self, trips: Trips, agents: Ints, round: int) -> Iterator[tuple[Trips, float]]:
        """Each step's tensors, and the public number that its summed gradient is divided by."""
        raise NotImplementedError

    def losses(self, trips: Trips, outputs: dict[str, Tensor]) -> Tensor:
        """[agents, trips]."""
        raise NotImplementedError

    def fit(self, weights: Floats, trips: Trips, agents: Ints, round: int, rate: float) -> Floats:
        """One round of local training from `weights`, with a fresh optimiser. Returns [agents, weights]."""
        load_weights(self.policy, weights)
        optimizer, pull = self.get_optimizer(), self._setup.proximal_weight * rate
        optimizer.param_groups[0]["lr"] = rate
        anchors = [(own.detach(), own.detach().clone()) for own in self.policy.parameters() if pull]
        try:
            for step, (batch, divisor) in enumerate(self.batches(trips, agents, round)):
                self._divisor = divisor
                if isinstance(optimizer, StackedDpOptimizer):
                    optimizer.announce(agents, round, step, batch.mask.shape[1], self._divisor)
                columns = SampleBatch(dict(zip(_COLUMNS, batch, strict=True)))
                self.update(
                    MultiAgentBatch({DEFAULT_MODULE_ID: columns}, len(agents)), _no_metrics_reduce=True
                )
                for own, anchor in anchors:  # FedProx's proximal step, which needs no data
                    own.lerp_(anchor, pull / (1 + pull))
        finally:
            optimizer.zero_grad(set_to_none=True)
            optimizer.state.clear()
        return read_weights(self.policy)

    def configure_optimizers_for_module(self, module_id: str, config: Any = None) -> None:
        policy = cast(CohortModule, self.module[module_id]).policy
        parameters = list(policy.parameters())
        kind = torch.optim.Adam if self._descent.optimizer == "adam" else torch.optim.SGD
        optimizer: torch.optim.Optimizer = kind(parameters, lr=self._descent.rate, fused=True)
        if self._setup.privacy:
            self._trip_gradients = None if isinstance(policy, Unstacked) else TripGradients(policy)
            optimizer = StackedDpOptimizer(optimizer, self._setup.privacy)
        self.register_optimizer(module_id=module_id, optimizer=optimizer, params=parameters)

    def compute_loss_for_module(self, *, module_id: str, config: Any, batch: Any, fwd_out: Any) -> Tensor:
        """Summed over agents, so each one's gradient is that of its own loss. DP-SGD divides later."""
        total = self.losses(_trips(batch), fwd_out).sum()
        return total if self._setup.privacy else total / self._divisor

    def compute_gradients(self, loss_per_module: Any, **_: Any) -> Any:
        """A layer that a step does not use gets a gradient of zero, and so noise like any other."""
        optimizer = self.get_optimizer()
        loss_per_module[DEFAULT_MODULE_ID].backward()
        if isinstance(optimizer, StackedDpOptimizer):
            optimizer.fill_unused()
        return {}

    def postprocess_gradients(self, gradients_dict: Any) -> Any:
        return gradients_dict

    def apply_gradients(self, gradients_dict: Any) -> None:
        """Only steps: RLlib's guard would skip or alter the step depending on the raw data."""
        self.get_optimizer().step()
        self.get_optimizer().zero_grad(set_to_none=True)

    def _log_steps_trained_metrics(self, batch: Any) -> None:
        """Nobody reads RLlib's counters, and keeping them takes a fifth of a small step."""


class OnPolicyLearner(CohortLearner):
    """Epochs over the round just played, on PPO's loss, the policy's own, or their sum."""

    def __init__(self, policy: Policy, agents: int, ppo: Ppo, setup: Setup) -> None:
        super().__init__(policy, agents, ppo, setup)
        self._heads, self._ppo = policy.heads, ppo
        self._has_critic = type(policy).value is not Policy.value
        self._targets: Targets | None = None

    def batches(self, trips: Trips, agents: Ints, round: int) -> Iterator[tuple[Trips, float]]:
        parts = [
            Trips(*part)
            for part in zip(*(t.tensor_split(self._ppo.minibatches, 1) for t in trips), strict=True)
        ]
        known: list[Targets | None] = [None] * len(parts)  # the first step runs on the starting weights
        with torch.no_grad():
            for at in range(1, len(parts) if self._has_critic else 0):
                known[at] = self._targets_of(parts[at], self._evaluate(parts[at], self.policy(parts[at])))
        try:
            for step in range(self._ppo.epochs * len(parts)):
                at = step % len(parts)
                self._targets = known[at]
                yield parts[at], parts[at].mask.shape[1]
                known[at] = self._targets
        finally:
            self._targets = None

    def losses(self, trips: Trips, outputs: dict[str, Tensor]) -> Tensor:
        if not self._has_critic:
            return outputs["loss"]
        now = self._evaluate(trips, outputs)
        self._targets = self._targets or self._targets_of(trips, now)
        return trip_losses(now, self._targets, trips.mask.flatten(2), self._ppo) + outputs.get("loss", 0)

    def _evaluate(self, trips: Trips, outputs: dict[str, Tensor]) -> Evaluation:
        """A table's seats count as so many steps."""
        logits, picks = outputs["logits"].flatten(2, -2), trips.action.flatten(2, -2)
        log_prob, entropy = log_prob_and_entropy(logits, picks, self._heads, self._ppo.entropy_weight > 0)
        return Evaluation(log_prob, entropy, outputs["value"].flatten(2))

    def _targets_of(self, trips: Trips, start: Evaluation) -> Targets:
        return targets(start, trips.reward.flatten(2), trips.mask.flatten(2), self._ppo)


def _trips(batch: Any) -> Trips:
    return Trips(*(batch[column] for column in _COLUMNS))
