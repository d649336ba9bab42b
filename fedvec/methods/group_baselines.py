"""The two learned baselines of the group-formation paper that have no trust network: SARSA and FairPG."""

import torch
from torch import Tensor, nn

from fedvec.arrays import Floats, Records
from fedvec.config import Config
from fedvec.learning.trips import Trips
from fedvec.methods.partners import Matcher, view_of
from fedvec.world.observations import SUBTASKS, Partner, Past

_REWARD_SCALE = 20.0  # utilities within a trip differ by about a twentieth
_RULED_OUT = -1e4


class _Ranker(Matcher):
    """Scores each UGV by one linear layer. A ranking's first five places earn its reward."""

    sees_records = False

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self.width, self.draws = config.groups.choices, config.groups.view + 1
        self.score = nn.Linear(6 + 3 * self.sees_records, 1, bias=False)
        nn.init.zeros_(self.score.weight)

    def scores(self, obs: Tensor) -> Tensor:
        """From columns standardised over the UGVs in range. Minus infinity for the others. [..., UGVs]."""
        view = view_of(self.config, obs)
        columns = [
            view.partners[..., [Partner.GHZ, Partner.WAIT_S, Partner.VMS, Partner.KM]],
            view.pasts[..., [Past.S_PER_MBIT, Past.SECRET_MBPS]],
        ]
        if self.sees_records:
            columns.append(view.pasts[..., [Past.FAILED, Past.KEPT_SHARE, Past.WORTH]])
        seen, present = torch.cat(columns, -1), view.present[..., None]
        share = present / present.sum(-2, keepdim=True).clamp(min=1)
        seen = seen - (share * seen).sum(-2, keepdim=True)
        seen = seen / ((share * seen**2).sum(-2, keepdim=True).sqrt() + 1e-2)
        return self.score(seen).squeeze(-1).masked_fill(~view.present, -torch.inf)


class Sarsa(_Ranker):
    """Differential SARSA on a task's utility. It knows nothing of trust or fairness."""

    def choose(self, obs: Tensor, uniforms: Floats | None) -> Floats:
        scores = self.scores(obs)
        if uniforms is not None:
            draws = torch.from_numpy(uniforms).float()
            explores = (draws[..., :1] < self.config.learning.replay.exploration) & scores.isfinite()
            scores = torch.where(explores, draws[..., 1:], scores)
        return self.ranking(scores)

    def reward(self, outcomes: Records) -> Floats:
        return outcomes["utility"]

    def loss(self, trips: Trips) -> Tensor:
        """A ranking's Q-value is the mean score of its first places."""
        places, made = _first_places(trips)
        q = self.scores(trips.obs).nan_to_num(neginf=0).gather(-1, places).where(made, 0).mean(-1)
        next_q = nn.functional.pad(q[..., 1:], (0, 1)).detach()
        target = _REWARD_SCALE * trips.reward + self.config.learning.network.discount * next_q
        return _centred(q - target, trips.mask).square().mean(-1)


class FairPg(_Ranker):
    """REINFORCE over Plackett-Luce rankings, on utility weighted by the slope of the α-fair utility."""

    sees_records = True

    def choose(self, obs: Tensor, uniforms: Floats | None) -> Floats:
        scores = self.scores(obs)
        if uniforms is not None:
            scores = scores - torch.from_numpy(uniforms[..., 1:]).clamp(1e-7, 1 - 1e-7).log().neg().log()
        return self.ranking(scores)

    def reward(self, outcomes: Records) -> Floats:
        return outcomes["fair_utility"]

    def loss(self, trips: Trips) -> Tensor:
        scores, (places, made) = self.scores(trips.obs).clamp(min=_RULED_OUT), _first_places(trips)
        taken = nn.functional.one_hot(places, scores.shape[-1]) * made[..., None]
        left = scores[..., None, :].masked_fill(taken.cumsum(-2) > taken, _RULED_OUT)
        log_prob = (left.log_softmax(-1) * taken).sum((-2, -1))
        steps = torch.arange(trips.mask.shape[-1], device=scores.device)
        discounts = (self.config.learning.network.discount ** (steps[:, None] - steps).clamp(min=0)).tril()
        return -(_centred(trips.reward, trips.mask) @ discounts * log_prob).sum(-1)


def _first_places(trips: Trips) -> tuple[Tensor, Tensor]:
    """The head of each ranking, and where it names a UGV."""
    places = trips.action[..., :SUBTASKS].long()
    return places.clamp(min=0), (places >= 0) & trips.mask[..., None]


def _centred(values: Tensor, mask: Tensor) -> Tensor:
    """Less the trip's own mean, which stands for the long-run average."""
    return (values - (values * mask).sum(-1, keepdim=True) / mask.sum(-1, keepdim=True).clamp(min=1)) * mask
