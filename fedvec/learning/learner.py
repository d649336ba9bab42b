"""The RLlib module and learner that train a fixed number of agents side by side."""

import math
from collections.abc import Sequence
from typing import Any, cast

import torch
from gymnasium.spaces import Box, MultiDiscrete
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
from fedvec.config import Ppo
from fedvec.learning.policy import Policy
from fedvec.learning.ppo import Evaluation, Targets, log_prob_and_entropy, targets, trip_losses
from fedvec.learning.stacking import load_weights, read_weights, stack
from fedvec.learning.trip_gradients import TripGradients
from fedvec.privacy.noise import Protection
from fedvec.privacy.optimizer import StackedDpOptimizer

Batch = dict[str, Tensor]
"""RLlib's columns, each [agents, trips, steps, ...]."""

# Every RLModule's constructor uses this deprecated class and warns of it, unless the one warning is used up.
log_once("RLModule(config=[RLModuleConfig object])")


class StackedModule(TorchRLModule):
    """Each agent's own copy of a policy."""

    def setup(self) -> None:
        assert isinstance(self.model_config, dict)
        self.policy = stack(**self.model_config)

    def _forward(self, batch: Batch, **_: Any) -> Batch:
        return {Columns.ACTION_DIST_INPUTS: self.policy.logits(batch[Columns.OBS])}

    def _forward_train(self, batch: Batch, **_: Any) -> Batch:
        return self._forward(batch) | {Columns.VF_PREDS: self.policy.value(batch[Columns.OBS])}


class StackedLearner(TorchLearner):
    """PPO for every agent at once, under DP-SGD if there is a `privacy`.

    RLlib's own minibatching, shuffling and gradient clipping stay off: they take the first axis for samples,
    and would mix agents. So does its seeding, which resets the global generators.
    """

    def __init__(self, policy: Policy, agents: int, ppo: Ppo, privacy: Protection | None) -> None:
        spec = RLModuleSpec(
            StackedModule,
            observation_space=Box(-math.inf, math.inf, (policy.features,)),
            action_space=MultiDiscrete([head.options for head in policy.heads for _ in range(head.picks)]),
            model_config={"policy": policy, "agents": agents},
        )
        super().__init__(
            config=PPOConfig().learners(add_default_connectors_to_learner_pipeline=False),
            module_spec=MultiRLModuleSpec(rl_module_specs={DEFAULT_MODULE_ID: spec}),
        )
        self._heads = policy.heads
        self._ppo = ppo
        self._privacy = privacy
        self._targets: Targets | None = None
        self.build()

    def fit(
        self, weights: Floats, minibatches: Sequence[Batch], agents: Ints, round: int, rate: float
    ) -> Floats:
        """One round of local training from `weights`, with a fresh optimiser. Returns [agents, weights]."""
        module = cast(StackedModule, self.module[DEFAULT_MODULE_ID])
        load_weights(module, weights)
        optimizer = self.get_optimizer()
        optimizer.param_groups[0]["lr"] = rate
        with torch.no_grad():
            later = [self._targets_of(batch, module.forward_train(batch)) for batch in minibatches[1:]]
        known = [None, *later]  # the first step runs on the starting weights, and so finds its own targets
        try:
            for step in range(self._ppo.epochs * len(minibatches)):
                part = step % len(minibatches)
                batch, self._targets = minibatches[part], known[part]
                if isinstance(optimizer, StackedDpOptimizer):
                    optimizer.announce(agents, round, step, trips=batch[Columns.OBS].shape[1])
                self.update(MultiAgentBatch({DEFAULT_MODULE_ID: SampleBatch(batch)}, env_steps=len(agents)))
                known[part] = self._targets
        finally:
            self._targets = None
            optimizer.zero_grad(set_to_none=True)
            optimizer.state.clear()
        return read_weights(module)

    def configure_optimizers_for_module(self, module_id: str, config: Any = None) -> None:
        module = cast(StackedModule, self.module[module_id])
        parameters = list(module.parameters())
        kind = torch.optim.Adam if self._ppo.optimizer == "adam" else torch.optim.SGD
        optimizer: torch.optim.Optimizer = kind(parameters, lr=self._ppo.rate, fused=True)
        if self._privacy:
            self._trip_gradients = TripGradients(module.policy)
            optimizer = StackedDpOptimizer(optimizer, self._privacy)
        self.register_optimizer(module_id=module_id, optimizer=optimizer, params=parameters)

    def compute_loss_for_module(self, *, module_id: str, config: Any, batch: Any, fwd_out: Any) -> Tensor:
        """Summed over agents, so that each one's gradient is that of its own loss."""
        now = self._evaluate(batch, fwd_out)
        mask = batch[Columns.LOSS_MASK]
        if self._targets is None:
            self._targets = targets(now, batch[Columns.REWARDS], mask, self._ppo)
        losses = trip_losses(now, self._targets, mask, self._ppo)
        return losses.sum() if self._privacy else losses.mean(1).sum()  # DP-SGD divides after the noise

    def postprocess_gradients(self, gradients_dict: Any) -> Any:
        return gradients_dict

    def apply_gradients(self, gradients_dict: Any) -> None:
        """Only steps: RLlib's guard would skip or alter the step depending on the raw data."""
        self.get_optimizer().step()

    def _log_steps_trained_metrics(self, batch: Any) -> None:
        """Nobody reads RLlib's counters, and keeping them takes a fifth of a small step."""

    def _evaluate(self, batch: Batch, outputs: Batch) -> Evaluation:
        log_prob, entropy = log_prob_and_entropy(
            outputs[Columns.ACTION_DIST_INPUTS],
            batch[Columns.ACTIONS],
            self._heads,
            with_entropy=self._ppo.entropy_weight > 0,
        )
        return Evaluation(log_prob, entropy, outputs[Columns.VF_PREDS])

    def _targets_of(self, batch: Batch, outputs: Batch) -> Targets:
        return targets(
            self._evaluate(batch, outputs), batch[Columns.REWARDS], batch[Columns.LOSS_MASK], self._ppo
        )
