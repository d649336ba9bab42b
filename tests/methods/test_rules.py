import numpy as np
import pytest

from fedvec.config.loading import load_config
from fedvec.methods.option_features import Feature, option_features
from fedvec.methods.rules import RULES, WIDE_RULES, Constants, Situation
from fedvec.runs.bench.world import random_option
from fedvec.world.actions import checked
from fedvec.world.observations import (
    FLIGHT,
    MORE,
    OWN,
    PARTNER,
    PAST,
    SERVER,
    WIDE,
    Act,
    Buyer,
    Flight,
    More,
    Partner,
    Past,
    Server,
    features,
)
from fedvec.world.settings import settings

CONFIG = load_config("city", {})
CITY = settings(CONFIG, 0)
DEFAULTS = Constants()
ODD = Constants(upload_weight=0.7, queue_weight=2.0, local_weight=0.5, distrust_weight=3.0, margin=2.0)


def act(kind, rule, obs, constants=DEFAULTS, keys=None):
    config = load_config("city", keys) if keys else CONFIG
    s, way = settings(config, 0), (RULES[kind] | WIDE_RULES.get(kind, {}))[rule]
    obs, rng = np.asarray(obs, np.float32), np.random.default_rng(0)
    actions = way(Situation(s, constants, obs, lambda width: rng.random((len(obs), width))))
    assert actions.dtype == np.float32
    return checked(config, kind, actions, len(obs))


def blank(kind, rows=1):
    return np.zeros((rows, features(CONFIG, kind)), np.float32)


def tasks(count):
    """Vehicles' observations, in which a server is out of range one time in three."""
    rng = np.random.default_rng(1)
    own = rng.uniform([0.2, 0.05, 0.1, 0.4, -0.3], [0.6, 0.4, 1, 1.5, 0.3], (count, OWN))
    servers = rng.uniform([0.01, 0, -0.2, 0, 1, 0.7, 0], [0.8, 2, 0.3, 0.1, 4, 1.3, 2], (count, 4, SERVER))
    servers[..., Server.TRUST] = servers[..., Server.TRUST].clip(max=1)
    servers *= rng.random((count, 4, 1)) > 1 / 3
    return np.column_stack([own, servers.reshape(count, 4 * SERVER)]).clip(min=0).astype(np.float32)


def in_range(obs):
    """[rows, targets]."""
    return np.column_stack([np.ones(len(obs), bool), obs[:, OWN:].reshape(-1, 4, SERVER).any(axis=2)])


def estimate(c, row, target, kept):
    """The tables in docs/model.md, with the default city's numbers."""
    mbit, gcycles, deadline_s, ghz, wait_s = row[:OWN]
    on_board_s = wait_s + kept * gcycles / ghz if kept else 0
    delay_s, energy_j, money = c.local_weight * on_board_s, kept * gcycles * ghz**2, 0
    risk = float(on_board_s > deadline_s)
    if target:
        s_per_mbit, _, wait_s, recent_s, ghz, trust, link_s = row[OWN + (target - 1) * SERVER :][:SERVER]
        mbit, gcycles = (1 - kept) * mbit, (1 - kept) * gcycles
        upload_s, rest_s = mbit * s_per_mbit, gcycles / ghz
        if target == 4:
            rest_s, money = rest_s + mbit / 50 + 0.1, gcycles * 3 / (4 * 0.4)
        queue_s = max(wait_s - upload_s, recent_s)
        delay_s = max(delay_s, c.upload_weight * upload_s + c.queue_weight * queue_s + rest_s)
        energy_j += 0.2 * upload_s
        if c.margin * (upload_s + queue_s) + rest_s > deadline_s or c.margin * upload_s > link_s:
            risk = 1
        risk = max(risk, min(c.distrust_weight * (1 - trust), 1))
    missed, met = 0.59 * max(delay_s, deadline_s) + 1, 0.59 * delay_s
    return risk * missed + (1 - risk) * met + 0.39 * energy_j + 0.02 * money


@pytest.mark.parametrize("constants", [DEFAULTS, ODD], ids=["defaults", "other constants"])
def test_greedy_picks_the_least_estimated_cost(constants):
    obs = tasks(3001)
    actions = act("vehicle", "greedy", obs, constants).tolist()
    for row, reach, action in zip(obs.tolist(), in_range(obs), actions, strict=True):
        options = [(0, 1)] + [
            (target, kept) for target in range(1, 5) if reach[target] for kept in (0, 0.25, 0.5)
        ]
        costs = {option: estimate(constants, row, *option) for option in options}
        assert costs[tuple(action)] == pytest.approx(min(costs.values()), rel=1e-5)
    assert len(np.unique(actions, axis=0)) == 13


@pytest.mark.parametrize("rule", RULES["vehicle"])
@pytest.mark.parametrize("count", [0, 1, 3000])
def test_no_rule_picks_a_server_out_of_range(rule, count):
    obs = tasks(count)
    assert in_range(obs)[np.arange(count), act("vehicle", rule, obs)[:, 0].astype(int)].all()


def test_random_sends_whole_tasks_evenly_to_the_places_in_range():
    obs = blank("vehicle", 9000)
    obs[:, OWN + SERVER : OWN + 3 * SERVER] = 1
    targets, kept = act("vehicle", "random", obs).T
    assert np.bincount(targets.astype(int), minlength=5) == pytest.approx([3000, 0, 3000, 3000, 0], rel=0.05)
    assert not kept[targets > 0].any()


@pytest.mark.parametrize(
    ("kind", "rule", "action"),
    [
        ("vehicle", "local", [0, 1]),
        ("vehicle", "off", [0, 1]),
        ("rsu", "fixed", [2]),
        ("rsu", "none", [0]),
        ("rsu", "off", [0]),
        ("uav", "off", [0, 0, -1, -1, -1, -1]),
        ("ugv", "truthful", [0.5, 1, 1]),
        ("ugv", "all-vms", [1, 0, 1]),
        ("ugv", "groups", [0, 1, 1]),
        ("ugv", "off", [0, 0, 0]),
    ],
)
def test_a_rule_that_always_does_the_same(kind, rule, action):
    assert (
        act(kind, rule, np.random.default_rng(0).random((3, features(CONFIG, kind)))).tolist() == [action] * 3
    )


def test_backlog_buys_a_unit_for_each_25_ms_of_recent_wait_up_to_its_own_cores():
    obs = blank("rsu", 5)
    obs[:, Buyer.RECENT_WAIT_S] = 0, 0.024, 0.026, 0.09, 5
    assert act("rsu", "backlog", obs)[:, 0].tolist() == [0, 0, 1, 3, 8]


def flight(rows=1):
    """The UGV in place 2 is out of range."""
    obs = blank("uav", rows)
    partners = obs[:, FLIGHT:].reshape(rows, -1, PARTNER)
    partners[..., Partner.GHZ] = 2, 4, 0, 3, 4, 2
    partners[..., Partner.TRUST] = 1, 0.5, 0, 1, 0.9, 0.2
    partners[..., Partner.KM] = 0.4, 0.1, 0, 0.3, 0.45, 0.2
    obs[:, [Flight.CROWD_X_KM, Flight.CROWD_Y_KM]] = 0.003, -0.0015
    return obs


@pytest.mark.parametrize(("rule", "ranking"), [("most-trusted", [3, 0, 4, 1]), ("nearest", [1, 5, 3, 0])])
def test_a_uav_heads_for_its_crowd_and_ranks_the_ugvs_in_range(rule, ranking):
    """At top speed, it flies 6 m in a period."""
    assert act("uav", rule, flight())[0] == pytest.approx([0.5, -0.25, *ranking])


def test_random_matching_ranks_each_ugv_in_range_first_as_often():
    rankings = act("uav", "random", flight(5000))[:, 2:].astype(int)
    assert np.bincount(rankings[:, 0]) == pytest.approx([1000, 1000, 0, 1000, 1000, 1000], rel=0.1)
    assert all(len(set(ranking) - {2}) == 4 for ranking in rankings.tolist())


def wide_tasks(count):
    """With a peer for every other vehicle, priorities of 1 to 3, and 0 to 3 bits of privacy."""
    obs, rng = np.zeros((count, WIDE), np.float32), np.random.default_rng(2)
    obs[:, : MORE - SERVER] = tasks(count)
    obs[::2, MORE - SERVER : MORE] = 0.02, 0, 0, 0, 6, 1, 10
    obs[:, MORE + More.PRIORITY] = rng.integers(1, 4, count)
    obs[:, MORE + More.PRIVACY_BITS] = rng.uniform(0, 3, count)
    return obs


@pytest.mark.parametrize(("rule", "target"), [("edge", 1), ("peer", 5)])
def test_a_whole_task_goes_to_one_kind_of_server_or_else_stays(rule, target):
    obs = wide_tasks(200)
    shown = obs[:, OWN + (target - 1) * SERVER + Server.GHZ] > 0
    assert act("vehicle", rule, obs).tolist() == [[target, 0] if there else [0, 1] for there in shown]


@pytest.mark.parametrize("rule", ["greedy", "local", "edge", "peer", "random"])
def test_a_worn_pseudonym_is_changed_when_privacy_has_a_price(rule):
    obs = wide_tasks(2000)
    actions = act("vehicle", rule, obs, Constants(privacy_bits=2.0), {"cost.privacy_weight": 0.1})
    agrees = actions[:, Act.PSEUDONYM] == (obs[:, MORE + More.PRIVACY_BITS] < 2)
    assert agrees.mean() == (pytest.approx(0.5, abs=0.05) if rule == "random" else 1)
    assert (actions[:, Act.POWER : Act.PSEUDONYM] == 1).all()


def lone_rsu():
    """A megabit and a gigacycle, due in 10 s: 1 s on board, or 0.1 s on air and 0.25 s at the RSU."""
    obs = np.zeros((1, WIDE), np.float32)
    obs[0, : OWN + SERVER], obs[0, MORE + More.PRIORITY] = (1, 1, 10, 1, 0, 0.1, 0, 0, 0, 4, 1, 10), 2
    return obs


@pytest.mark.parametrize(
    ("keys", "cost"),
    [
        ({}, 2 * 0.59 * 0.5),
        ({"tasks.dependent": True}, 2 * 0.59 * 0.625),
        ({"cost.slack_weight": 1}, 2 * (0.59 * 0.5 + np.log(11 / 10.5))),
        ({"compute.price_per_ghz": 5}, 2 * 0.59 * 0.5 + 0.02 * 5 * 4),
    ],
)
def test_the_estimate_for_half_a_task_at_the_rsu(keys, cost):
    described = option_features(settings(load_config("city", keys), 0), lone_rsu())
    assert described.shape[1] == 16
    assert described[0, 3, Feature.COST] / 4 == pytest.approx(cost + 0.39 * (0.5 + 0.2 * 0.05), rel=1e-4)


def test_greedy_allows_for_the_cores_that_it_asks_for_and_for_their_price():
    def choice(cores, price):
        keys = {"cost.energy_weight": 0, "compute.price_per_ghz": price}
        return act("vehicle", "greedy", lone_rsu(), Constants(cores=cores), keys)[0]

    assert choice(1.0, 0).tolist() == [1, 0.25]  # 0.3 s against 0.4 s for the whole
    assert choice(8.0, 0)[[Act.TARGET, Act.KEPT, Act.CORES]].tolist() == [1, 0, 8]  # 0.25 s against 0.18 s
    assert (choice(1.0, 5)[Act.TARGET], choice(8.0, 5)[Act.TARGET]) == (1, 0)  # 0.4 or 3.2, to save about 0.9


@pytest.mark.parametrize("demand", [0, 5])
def test_fixed_buys_the_demand_of_the_config(demand):
    assert act("rsu", "fixed", blank("rsu"), keys={"market.demand": demand}).tolist() == [[demand]]


@pytest.mark.parametrize(("rule", "ranking"), [("running-average", [3, 0, 5, -1]), ("gdtrust", [1, 4, 5, 3])])
def test_a_wide_rule_ranks_by_the_ugvs_records(rule, ranking):
    keys, pasts = {"groups.goals": True}, np.zeros((6, PAST))
    pasts[:, Past.KEPT_SHARE], pasts[:, Past.WORTH] = (
        (0.9, 0.5, 1, 1, 0.7, 0.85),
        (0.1, 0.9, 1, 0.2, 0.8, 0.3),
    )
    obs = np.concatenate([flight()[0], np.zeros(25), pasts.ravel()])[None]
    assert act("uav", rule, obs, keys=keys)[0, 2:].tolist() == ranking


def test_the_benchmarks_vehicles_take_each_option_in_reach_as_often():
    obs = blank("vehicle", 700)
    obs[:, OWN + SERVER + Server.GHZ] = obs[:, OWN + 3 * SERVER + Server.GHZ] = 4
    actions = random_option(Situation(CITY, DEFAULTS, obs, lambda _: (np.arange(700)[:, None] + 0.5) / 700))
    options, counts = np.unique(actions, axis=0, return_counts=True)
    assert options.tolist() == [[0, 1]] + [[target, kept] for target in (2, 4) for kept in (0, 0.25, 0.5)]
    assert counts.tolist() == [100] * 7
