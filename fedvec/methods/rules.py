"""The rules to beat. Each sees the observation that a learned policy gets, and nothing more."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fedvec.arrays import Bools, Floats, Ints, Record
from fedvec.config import Kind
from fedvec.kernel import in_place_kernel, kernel
from fedvec.methods.options import (
    OPTIONS,
    both_parts_s,
    column,
    in_reach,
    off_board,
    on_board,
    option_count,
    priority,
    targets_in_reach,
)
from fedvec.world.observations import (
    ACT_DEFAULTS,
    FLIGHT,
    MORE,
    PARTNER,
    PAST,
    Act,
    Buyer,
    Flight,
    More,
    Own,
    Partner,
    Past,
    Server,
    Target,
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
    cores: float = 1.0
    privacy_bits: float = 1.0
    least_trust: float = 0.8


class Situation(NamedTuple):
    s: Record
    constants: Constants
    obs: Floats
    draw: Callable[[int], Floats]
    """So many keyed uniform draws for each row."""


Rule = Callable[[Situation], Floats]


def _same(now: Situation, *action: float) -> Floats:
    return np.full((len(now.obs), len(action)), action, np.float32)


def _widened(now: Situation, actions: Floats, cores: float = 1.0, changes: Bools | None = None) -> Floats:
    """Add the cores and the change of pseudonym, if they matter. By default, a worn one changes."""
    private = now.obs.shape[1] > MORE and now.s["cost"]["privacy_weight"] > 0
    if cores == 1 and not private:
        return actions
    wide = _same(now, *ACT_DEFAULTS)
    wide[:, : Act.SECOND], wide[:, Act.CORES] = actions, cores
    if private:
        worn = now.obs[:, MORE + More.PRIVACY_BITS] < now.constants.privacy_bits
        wide[:, Act.PSEUDONYM] = worn if changes is None else changes
    return wide


def _whole_to(now: Situation, target: Target) -> Floats:
    """Or on board, if no such server is shown."""
    shown = targets_in_reach(now.obs)[:, target : target + 1].any(axis=1, keepdims=True)
    return np.where(shown, np.array([target, 0], np.float32), OPTIONS[0])


def local(now: Situation) -> Floats:
    return _widened(now, _same(now, *OPTIONS[0]))


def edge(now: Situation) -> Floats:
    """COPP-DDPG's baseline OT-RSU."""
    return _widened(now, _whole_to(now, Target.NEAREST_RSU), now.constants.cores)


def peer(now: Situation) -> Floats:
    """COPP-DDPG's baseline OT-VEC."""
    return _widened(now, _whole_to(now, Target.PEER))


def random_target(now: Situation) -> Floats:
    """The whole task to any one place in reach, the vehicle included."""
    reach, actions = targets_in_reach(now.obs), _same(now, 0, 0)
    draws = now.draw(reach.shape[1] + 1)
    actions[:, 0] = (draws[:, :-1] * reach).argmax(axis=1)
    return _widened(now, actions, changes=draws[:, -1] < 0.5)


def greedy(now: Situation) -> Floats:
    """The option, split or whole, of the lowest estimated cost."""
    best = _cheapest(now.s, now.constants, now.obs, option_count(now.obs.shape[1]))
    return _widened(now, OPTIONS.take(best, axis=0), now.constants.cores)


@kernel
def _cheapest(s: Record, constants: Constants, obs: Floats, options: int) -> Ints:
    """A batch of rows at a time, copied column by column, so that the loop over rows takes vectors."""
    best = np.zeros(len(obs), np.int64)
    batch, least = np.empty((obs.shape[1], BATCH), obs.dtype).T, np.empty(BATCH)
    for first in range(0, len(obs), BATCH):
        some, choices = obs[first : first + BATCH], best[first : first + BATCH]
        least[:] = math.inf
        for at in range(obs.shape[1]):
            for row in range(len(some)):
                batch[row, at] = some[row, at]
        for option in range(options):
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
        upload_s, backhaul_s, remote_work_s, money = off_board(s, obs, row, option, constants.cores)
        queue_s = max(obs[row, at + Server.WAIT_S] - upload_s, obs[row, at + Server.RECENT_WAIT_S])
        ready_s = constants.upload_weight * upload_s + constants.queue_weight * queue_s + backhaul_s
        delay_s, energy_j = (
            both_parts_s(s, delay_s, ready_s, remote_work_s),
            energy_j + s.radio.power_w * upload_s,
        )
        worst_s = both_parts_s(
            s, wait_s + work_s, constants.margin * (upload_s + queue_s) + backhaul_s, remote_work_s
        )
        needed_s = worst_s if int(OPTIONS[option, 0]) == Target.PEER else constants.margin * upload_s
        late, broken = worst_s > deadline_s, needed_s > obs[row, at + Server.LINK_S]
        risk = (
            1.0
            if late | broken
            else min(risk + constants.distrust_weight * (1 - obs[row, at + Server.TRUST]), 1.0)
        )
    weight = priority(obs, row)
    missed = task_cost(s, max(deadline_s, delay_s), deadline_s, weight, energy_j, money, True)
    return risk * missed + (1 - risk) * task_cost(s, delay_s, deadline_s, weight, energy_j, money, False)


def buy_nothing(now: Situation) -> Floats:
    return _same(now, 0)


def buy_fixed(now: Situation) -> Floats:
    demand = now.s["market"]["demand"]
    return _same(now, now.constants.fixed_units if demand < 0 else demand)


def buy_for_backlog(now: Situation) -> Floats:
    """Units in proportion to the recent wait, up to as many as the RSU has cores."""
    units = np.floor(now.obs[:, Buyer.RECENT_WAIT_S, None] * now.constants.units_per_wait_s)
    return np.minimum(units, now.s["compute"]["rsu_cores"], dtype=np.float32)


def _partners(now: Situation) -> Floats:
    view = now.s["groups"]["view"]
    return now.obs[:, FLIGHT : FLIGHT + view * PARTNER].reshape(-1, view, PARTNER)


def _pasts(now: Situation) -> Floats:
    view = now.s["groups"]["view"]
    return now.obs[:, -view * PAST :].reshape(-1, view, PAST)


def _fly_and_rank(now: Situation, liking: Floats) -> Floats:
    """Head for the crowd, and rank the UGVs in range by `liking`. Minus infinity refuses one."""
    return _course_and_ranking(now.s, now.obs, np.array(liking, float, order="C"))


@kernel
def _course_and_ranking(s: Record, obs: Floats, liking: Floats) -> Floats:
    """Uses `liking` up."""
    actions = np.empty((len(obs), 2 + s.groups.choices), np.float32)
    step_km = max(s.groups.uav_speed_mps * s.period_s / 1e3, 1e-9)
    for row in range(len(obs)):
        actions[row, 0] = obs[row, Flight.CROWD_X_KM] / step_km
        actions[row, 1] = obs[row, Flight.CROWD_Y_KM] / step_km
        for rank in range(s.groups.choices):
            best, most = NOBODY, -math.inf
            for place in range(liking.shape[1]):
                if (obs[row, FLIGHT + place * PARTNER + Partner.GHZ] > 0) & (liking[row, place] > most):
                    best, most = place, liking[row, place]
            actions[row, 2 + rank], liking[row, best] = best, -math.inf
    return actions


def random_partners(now: Situation) -> Floats:
    return _fly_and_rank(now, now.draw(int(now.s["groups"]["view"])))


def nearest(now: Situation) -> Floats:
    return _fly_and_rank(now, -_partners(now)[..., Partner.KM])


def most_trusted(now: Situation) -> Floats:
    """Among equally trusted UGVs, the fastest first."""
    partners = _partners(now)
    return _fly_and_rank(now, partners[..., Partner.TRUST] + partners[..., Partner.GHZ] / 100)


def running_average(now: Situation) -> Floats:
    """By the share of all its jobs that a UGV has returned, and none below a threshold."""
    kept = _pasts(now)[..., Past.KEPT_SHARE]
    return _fly_and_rank(now, np.where(kept < now.constants.least_trust, -np.inf, kept))


def gdtrust(now: Situation) -> Floats:
    """Goal-driven trust: by the value that a UGV has lately given its subtasks."""
    return _fly_and_rank(now, _pasts(now)[..., Past.WORTH])


def hover(now: Situation) -> Floats:
    return _same(now, 0, 0, *[NOBODY] * now.s["groups"]["choices"])


def truthful(now: Situation) -> Floats:
    """A fixed share of the VMs to the auction at cost, and the rest to groups."""
    return _same(now, now.constants.auction_share, 1, 1)


def all_vms(now: Situation) -> Floats:
    """Every VM to the auction, at cost."""
    return _same(now, 1, 0, 1)


def to_groups(now: Situation) -> Floats:
    return _same(now, 0, 1, 1)


def offer_nothing(now: Situation) -> Floats:
    return _same(now, 0, 0, 0)


RULES: dict[Kind, dict[str, Rule]] = {
    "vehicle": {
        "greedy": greedy,
        "local": local,
        "random": random_target,
        "edge": edge,
        "peer": peer,
        "off": local,
    },
    "rsu": {"backlog": buy_for_backlog, "fixed": buy_fixed, "none": buy_nothing, "off": buy_nothing},
    "uav": {"most-trusted": most_trusted, "nearest": nearest, "random": random_partners, "off": hover},
    "ugv": {"truthful": truthful, "all-vms": all_vms, "groups": to_groups, "off": offer_nothing},
}
WIDE_RULES: dict[Kind, dict[str, Rule]] = {"uav": {"running-average": running_average, "gdtrust": gdtrust}}
"""Those that need a wide observation."""
