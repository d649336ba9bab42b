"""Two offloading methods of your own. docs/plugins.md explains them.

fedvec run methods.offloading=agents/my_method.py:MyMethod
fedvec compare agents/my-method.yaml
"""

import numpy as np
import torch
from torch import nn

import fedvec


class MyRule(fedvec.Rule):
    """The place where the task should end first, of those that are trusted."""

    def decide(self, obs):
        servers = obs.servers
        upload_s = obs.mbit[:, None] * servers.s_per_mbit
        away_s = upload_s + servers.recent_wait_s + obs.gcycles[:, None] / servers.ghz.clip(0.1)
        away_s[~servers.in_reach | (servers.trust < 0.8)] = np.inf
        return np.column_stack([obs.wait_s + obs.gcycles / obs.ghz, away_s]).argmin(axis=1)


class MyMethod(fedvec.Method):
    """A GRU reads the last four tasks, and says how much each drawback of a place matters now."""

    history = 4

    def __init__(self, config):
        super().__init__(config)
        self.memory, self.critic = nn.GRU(2, 4, batch_first=True), nn.Linear(4, 1)
        self.concern = nn.Linear(4, 4)
        nn.init.zeros_(self.concern.weight)  # so that it starts by trying every place alike
        nn.init.zeros_(self.concern.bias)

    def recall(self, obs):
        seen = self.named(obs)
        signs = torch.stack([seen.servers.crowd[..., 0], seen.wait_s], -1).tanh()
        return self.memory(signs.flatten(0, -3))[1][0].unflatten(0, obs.shape[:-2])

    def logits(self, obs):
        now = self.named(obs[..., -1, :])
        servers, zero = now.servers, torch.zeros_like(now.mbit)
        upload_s = now.mbit[..., None] * servers.s_per_mbit
        work_s = servers.recent_wait_s + now.gcycles[..., None] / servers.ghz.clamp(0.1)
        cloud = torch.tensor([0, 0, 0, 0.2, 0], device=obs.device).expand_as(work_s)
        away = torch.stack([work_s, upload_s, 1 - servers.trust, cloud], -1)
        here = torch.stack([now.wait_s + now.gcycles / now.ghz.clamp(0.1), zero, zero, zero], -1)
        drawbacks = torch.cat([here[..., None, :], away], -2).clamp(max=1)
        return self.in_reach(40 * (drawbacks * self.concern(self.recall(obs))[..., None, :]).sum(-1), obs)

    def value(self, obs):
        return self.critic(self.recall(obs)).squeeze(-1)
