"""The rules to beat. Each sees the observation that a learned policy gets, and nothing more."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fedvec.arrays import Floats, Ints, Record
from fedvec.config import Kind
from fedvec.kernel import in_place_kernel, kernel
from fedvec.methods.options import OPTIONS, column, in_reach, off_board, on_board
from fedvec.world.layout import UGVS_IN_VIEW
from fedvec.world.observations import (
    ACTIONS,
    FLIGHT,
    GROUP_CHOICES,
    OWN,
    PARTNER,
    SERVER,
    Buyer,
    Flight,
    Own,
    Partner,
    Server,
)
from fedvec.world.outcomes import task_cost
from fedvec.world.paths import BATCH
from fedvec.world.records import NOBODY


class Constants(NamedTuple):
    """All that the rules leave to tuning."""

    upload_weight: float = 1.5
    queue_weight: float = 1.0
    local_weight: float = 1.0
    distrust_weight: float = 1.0
    margin: float = 1.3
    fixed_units: float = 2.0
    units_per_wait_s: float = 40.0
    auction_share: float = 0.5


class Situation(NamedTuple):
    s: Record
    constants: Constants
    obs: Floats
    draw: Callable[[int], Floats]
    """So many keyed uniform draws for each row."""


Rule = Callable[[Situation], Floats]


def _same(now: Situation, *action: float) -> Floats:
    return np.full((len(now.obs), len(action)), action, np.float32)


def local(now: Situation) -> Floats:
    return _same(now, *OPTIONS[0])


def random_target(now: Situation) -> Floats:
    """The whole task to any one place in reach, the vehicle included."""
    reach = np.column_stack([np.ones(len(now.obs)), now.obs[:, OWN + Server.GHZ :: SERVER] > 0])
    actions = _same(now, 0, 0)
    actions[:, 0] = (now.draw(reach.shape[1]) * reach).argmax(axis=1)
    return actions


def greedy(now: Situation) -> Floats:
    """The option, split or whole, of the lowest estimated cost."""
    return OPTIONS.take(_cheapest(now.s, now.constants, now.obs), axis=0)


@kernel
def _cheapest(s: Record, constants: Constants, obs: Floats) -> Ints:
    """A batch of rows at a time, copied column by column, so that the loop over rows takes vectors."""
    best = np.zeros(len(obs), np.int64)
    batch, least = np.empty((obs.shape[1], BATCH), obs.dtype).T, np.empty(BATCH)
    for first in range(0, len(obs), BATCH):
        some, choices = obs[first : first + BATCH], best[first : first + BATCH]
        least[:] = math.inf
        for at in range(obs.shape[1]):
            for row in range(len(some)):
                batch[row, at] = some[row, at]
        for option in range(len(OPTIONS)):
            for row in range(len(some)):
                cost = estimated_cost(s, constants, batch, row, option)
                better = in_reach(batch, row, option) & (cost < least[row])
                least[row], choices[row] = (cost, option) if better else (least[row], choices[row])
    return best


@in_place_kernel
def estimated_cost(s: Record, constants: Constants, obs: Floats, row: int, option: int) -> float:
    """The world's own cost of an option, on the times and the trust that the vehicle observes."""
    wait_s, work_s, energy_j = on_board(s, obs, row, option)
    deadline_s = obs[row, Own.DEADLINE_S]
    delay_s, money, risk = (
        constants.local_weight * (wait_s + work_s),
        0.0,
        1.0 * (wait_s + work_s > deadline_s),
    )
    if option:
        at = column(option)
        upload_s, backhaul_s, remote_work_s, money = off_board(s, obs, row, option)
        queue_s = max(obs[row, at + Server.WAIT_S] - upload_s, obs[row, at + Server.RECENT_WAIT_S])
        remote_s = (
            constants.upload_weight * upload_s + constants.queue_weight * queue_s + backhaul_s + remote_work_s
        )
        delay_s, energy_j = max(delay_s, remote_s), energy_j + s.radio.power_w * upload_s
        late = constants.margin * (upload_s + queue_s) + backhaul_s + remote_work_s > deadline_s
        broken = constants.margin * upload_s > obs[row, at + Server.LINK_S]
        risk = (
            1.0
            if late | broken
            else min(risk + constants.distrust_weight * (1 - obs[row, at + Server.TRUST]), 1.0)
        )
    missed = task_cost(s, max(deadline_s, delay_s), energy_j, money, True)
    return risk * missed + (1 - risk) * task_cost(s, delay_s, energy_j, money, False)


def buy_nothing(now: Situation) -> Floats:
    return _same(now, 0)


def buy_fixed(now: Situation) -> Floats:
    return _same(now, now.constants.fixed_units)


def buy_for_backlog(now: Situation) -> Floats:
    """Units in proportion to the recent wait, up to as many as the RSU has cores."""
    units = np.floor(now.obs[:, Buyer.RECENT_WAIT_S, None] * now.constants.units_per_wait_s)
    return np.minimum(units, now.s["compute"]["rsu_cores"], dtype=np.float32)


def _partners(now: Situation) -> Floats:
    return now.obs[:, FLIGHT:].reshape(-1, UGVS_IN_VIEW, PARTNER)


def _fly_and_rank(now: Situation, liking: Floats) -> Floats:
    """Head for the crowd, and rank the UGVs in range by `liking`."""
    liking = np.where(_partners(now)[..., Partner.GHZ] > 0, liking, -np.inf)
    step_km = max(now.s["groups"]["uav_speed_mps"] * now.s["period_s"] / 1e3, 1e-9)
    course = now.obs[:, Flight.CROWD_X_KM : Flight.CROWD_Y_KM + 1] / step_km
    ranking = (-liking).argsort(axis=1, kind="stable")[:, :GROUP_CHOICES]
    return np.concatenate([course, ranking], axis=1, dtype=np.float32)


def random_partners(now: Situation) -> Floats:
    return _fly_and_rank(now, now.draw(UGVS_IN_VIEW))


def nearest(now: Situation) -> Floats:
    return _fly_and_rank(now, -_partners(now)[..., Partner.KM])


def most_trusted(now: Situation) -> Floats:
    """Among equally trusted UGVs, the fastest first."""
    partners = _partners(now)
    return _fly_and_rank(now, partners[..., Partner.TRUST] + partners[..., Partner.GHZ] / 100)


def hover(now: Situation) -> Floats:
    return _same(now, 0, 0, *[NOBODY] * GROUP_CHOICES)


def truthful(now: Situation) -> Floats:
    """A fixed share of the VMs to the auction at cost, and the rest to groups."""
    return _same(now, now.constants.auction_share, 1, 1)


def all_vms(now: Situation) -> Floats:
    """Every VM to the auction, at cost."""
    return _same(now, 1, 0, 1)


def offer_nothing(now: Situation) -> Floats:
    return _same(now, *[0] * ACTIONS["ugv"])


RULES: dict[Kind, dict[str, Rule]] = {
    "vehicle": {"greedy": greedy, "local": local, "random": random_target, "off": local},
    "rsu": {"backlog": buy_for_backlog, "fixed": buy_fixed, "none": buy_nothing, "off": buy_nothing},
    "uav": {"most-trusted": most_trusted, "nearest": nearest, "random": random_partners, "off": hover},
    "ugv": {"truthful": truthful, "all-vms": all_vms, "off": offer_nothing},
}
