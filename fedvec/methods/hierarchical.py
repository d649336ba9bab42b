"""Hierarchical trusted group formation: HTST-GNN (group formation, section III-A), and TrustGNN without time.

The network learns whether a UGV will return its jobs, from what the UAV itself later sees of that UGV.
"""

import math

import numpy as np
import torch
from torch import Tensor, nn

from fedvec.arrays import Floats
from fedvec.config import Config
from fedvec.learning.trips import Trips
from fedvec.methods.partners import Matcher, View, view_of
from fedvec.world.observations import RECENT_JOBS, SUBTASKS, Goal, Partner, Past

REFUSAL_ODDS = 0.25
"""A UGV is refused when its odds of being reliable are below this share of a stranger's."""
EXPLORATION = 0.3
"""The share of UGVs that a UAV in training treats as reliable, so that it goes on seeing what they do."""

_WIDTH = 4
_RECORD = 4  # the columns of `_record`


class GatedUpdate(nn.Module):
    """UPD of eq. 17 and 18: a GRU with one gate."""

    def __init__(self) -> None:
        super().__init__()
        self.layer = nn.Linear(2 * _WIDTH, 2 * _WIDTH)

    def forward(self, state: Tensor, message: Tensor) -> Tensor:
        gate, proposal = self.layer(torch.cat([state, message], -1)).chunk(2, -1)
        return torch.lerp(state, proposal.tanh(), gate.sigmoid())


class Spatial(nn.Module):
    """Two layers over the bipartite graph of subtasks and UGVs. Only the UGVs' last embeddings are read."""

    def __init__(self) -> None:
        super().__init__()
        self.subtask, self.ugv = nn.Linear(len(Goal), _WIDTH), nn.Linear(_RECORD, _WIDTH)
        self.to_subtasks, self.to_ugvs, self.to_ugvs_again = GatedUpdate(), GatedUpdate(), GatedUpdate()

    def forward(self, goals: Tensor, records: Tensor, edges: Tensor) -> Tensor:
        """[..., subtasks, Goal], [..., UGVs, record], [..., subtasks, UGVs] -> [..., UGVs, width]."""
        subtasks, ugvs = self.subtask(goals).tanh(), self.ugv(records).tanh()
        of_ugvs, of_subtasks = (nn.functional.normalize(way, p=1, dim=-1) for way in (edges, edges.mT))
        subtasks, ugvs = (
            self.to_subtasks(subtasks, of_ugvs @ ugvs),
            self.to_ugvs(ugvs, of_subtasks @ subtasks),
        )
        return self.to_ugvs_again(ugvs, of_subtasks @ subtasks)


class Temporal(nn.Module):
    """Attention of a UGV's embedding over its last jobs (eq. 20 and 22). Keys are outcome and age."""

    def __init__(self) -> None:
        super().__init__()
        self.query = nn.Linear(_WIDTH, 2)

    def forward(self, ugvs: Tensor, jobs: Tensor) -> Tensor:
        """[..., UGVs, width], [..., UGVs, jobs] -> the attended outcome, 0 without a job. [..., UGVs, 1]."""
        by_outcome, by_age = self.query(ugvs).chunk(2, -1)
        scores = by_outcome * jobs + by_age * torch.linspace(0, 1, RECENT_JOBS, device=jobs.device)
        return (scores.masked_fill(jobs == 0, -1e4).softmax(-1) * jobs).sum(-1, keepdim=True)


class TrustGnn(Matcher):
    """The spatial layers alone. It ranks UGVs by their mean trust over the subtasks, and makes no claim."""

    in_time = False

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self.width, self.draws = config.groups.choices, config.groups.view
        self.spatial, self.temporal = Spatial(), Temporal() if self.in_time else None
        self.readout = nn.Linear(_RECORD + _WIDTH + self.in_time, 1)
        for weights in self.readout.parameters():
            nn.init.zeros_(weights)

    def reliability_logits(self, view: View, values: Tensor) -> Tensor:
        """Eq. 23 and 24. The record also skips the graph, so that noisy steps find its few weights early."""
        records = _record(view.pasts)
        ugvs = self.spatial(view.goals, records, values)
        seen = [records, ugvs / _WIDTH]
        if self.temporal:
            seen.append(self.temporal(ugvs, view.pasts[..., Past.JOBS :]))
        return self.readout(torch.cat(seen, -1)).squeeze(-1)

    def trust(self, obs: Tensor, uniforms: Floats | None) -> Tensor:
        """Reliability times estimated value, and 0 for a refusal. [n, features] -> [n, subtasks, UGVs]."""
        view = view_of(self.config, obs)
        values, blank = estimated_values(self.config, view), torch.zeros_like(view.pasts)
        blank[..., Past.KEPT_SHARE] = 1
        logits = self.reliability_logits(view, values)
        welcome = logits - self.reliability_logits(view._replace(pasts=blank), values) > math.log(
            REFUSAL_ODDS
        )
        reliability = logits.sigmoid().clamp(min=1e-6) * welcome
        if uniforms is not None:
            reliability[torch.from_numpy(uniforms < EXPLORATION)] = 1
        return reliability[..., None, :] * values

    def choose(self, obs: Tensor, uniforms: Floats | None) -> Floats:
        return self.ranking(self.trust(obs, uniforms).mean(-2).log())

    def loss(self, trips: Trips) -> Tensor:
        """Eq. 26's cross-entropy, over the UGVs that are seen to get another job within the trip."""
        view = view_of(self.config, trips.obs)
        labelled, reliable = later_conduct(view.pasts[..., Past.NEWS] * trips.mask[..., None])
        weights = labelled & view.present & trips.mask[..., None]
        logits = self.reliability_logits(view, estimated_values(self.config, view))
        losses = nn.functional.binary_cross_entropy_with_logits(logits, reliable.float(), reduction="none")
        return (losses * weights).mean(-2).sum(-1)


class Hierarchical(TrustGnn):
    """The coordinator gets the whole trust matrix, and matches on two levels, worst-off UAV first."""

    in_time = True

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self.width = SUBTASKS * config.groups.view

    def choose(self, obs: Tensor, uniforms: Floats | None) -> Floats:
        return np.asarray(self.trust(obs, uniforms).flatten(-2))


def later_conduct(news: Tensor) -> tuple[Tensor, Tensor]:
    """Whether there is news of each UGV after each step, and whether all is good. [..., steps, UGVs]."""

    def later(events: Tensor) -> Tensor:
        return events.sum(-2, keepdim=True) > events.cumsum(-2)

    return later(news != 0), ~later(news < 0)


def estimated_values(config: Config, view: View) -> Tensor:
    """A subtask's value over one plus its loss (eq. 4 to 11), if the UGV returns it. [..., subtasks, UGVs].

    It is above 0 exactly for the UGVs in range.
    """
    law, goals = config.groups, view.goals[..., None, :]
    partners, pasts = view.partners[..., None, :, :], view.pasts[..., None, :, :]
    mbit, goal_s = goals[..., Goal.MBIT].clamp(min=1e-6), goals[..., Goal.DEADLINE_S].clamp(min=1e-6)
    airtime_s = mbit * pasts[..., Past.S_PER_MBIT]
    compute_s = goals[..., Goal.GCYCLES] / partners[..., Partner.GHZ].clamp(min=1e-3)
    time = (config.time.slot_s + airtime_s + partners[..., Partner.WAIT_S] + compute_s) / goal_s
    energy = 100 * law.power_w * airtime_s / goals[..., Goal.CENTIJOULES].clamp(min=1e-6)
    authentic = (1 - pasts[..., Past.FAILED]) * (1 - (law.false_alarm + law.missed_detection) / 2)
    secret = ((goal_s - compute_s) * pasts[..., Past.SECRET_MBPS] / mbit).clamp(0, 1)
    reliable = ((authentic + secret) / 2 / goals[..., Goal.RELIABILITY].clamp(min=1e-6)).clamp(max=1)
    value = ((1 - time).relu() + (1 - energy).relu() + reliable) / 3
    loss = ((time - 1).clamp(0, 1) + (energy - 1).clamp(0, 1) + 1 - reliable) / 3
    return (value / (1 + loss)).clamp(min=1e-3) * view.present[..., None, :]


def _record(pasts: Tensor) -> Tensor:
    """What a UGV's counts say, in no order of time: all zero for a stranger."""
    dropped, failed = 1 - pasts[..., Past.KEPT_SHARE], pasts[..., Past.FAILED]
    tried, blemished = pasts[..., Past.JOBS] != 0, dropped > 0
    return torch.stack([dropped, failed, blemished.float(), (tried & ~blemished).float()], -1)
