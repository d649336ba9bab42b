"""The papers' offloading methods, and the assignment that HetGNN and its yardsticks share."""

from functools import partial
from itertools import product

import numpy as np
import pytest
import torch

import fedvec
from fedvec.config.loading import load_config
from fedvec.learning.acting import Chooser
from fedvec.learning.policy import initial_weights
from fedvec.methods import assignment
from fedvec.methods.assignment import ALL_TARGETS, Edge
from fedvec.methods.catalog import LEARNED, make_method
from fedvec.methods.hetgnn import expected_delays_s
from fedvec.methods.rules import Constants, Situation
from fedvec.methods.tables import others
from fedvec.runs import cells
from fedvec.runs.watcher import Watcher
from fedvec.runtime.desks import Desk, EdgeDesk
from fedvec.world.actions import checked
from fedvec.world.draws import uniforms
from fedvec.world.layout import build_layout
from fedvec.world.observations import MORE, Act, More
from fedvec.world.world import World


def first_slot(scenario, keys=(), seed=0):
    config = load_config(scenario, keys)
    world = World(config, build_layout(config), seed)
    return config, world, world.observe()["vehicle"]


def desk_of(config, world, seen, seed):
    method = make_method(config, "vehicle")
    chooser = Chooser(method)
    chooser.load(initial_weights(partial(make_method, config, "vehicle"), seed))
    desk, agents = (EdgeDesk, np.arange(world.layout.counts["rsu"])) if method.seats else (Desk, seen.agents)
    return desk(
        method, chooser, lambda ids, slot: uniforms(seed, 0, ids, slot, method.draws), agents, range(1), 1
    )


@pytest.mark.parametrize("name", LEARNED["vehicle"])
def test_whatever_its_weights_a_method_sends_tasks_only_to_servers_in_reach(name):
    config, world, seen = first_slot(
        "city", {"methods.offloading": name, "fleet.idle_share": 0.1, "radio.range_m": 150}
    )
    for seed in range(3):
        actions = checked(
            config,
            "vehicle",
            desk_of(config, world, seen, seed).answer(seen.agents, 0, seen.obs),
            len(seen.obs),
        )
        for column in [Act.TARGET, Act.SECOND][: 1 + (actions.shape[1] > Act.SECOND)]:
            targets = actions[:, column].astype(int)
            assert (seen.obs[np.arange(len(targets)), MORE + More.NODE - 1 + targets][targets > 0] >= 0).all()


@pytest.mark.parametrize("name", ["maddpg", "deadline-maddpg", "ccm"])
def test_an_edge_node_admits_no_more_tasks_than_a_server_has_cores(name):
    config, world, seen = first_slot(
        "la-trust", {"methods.offloading": name, "fleet.rsus": 1, "compute.rsu_cores": 3}
    )
    sent = [
        (desk_of(config, world, seen, seed).answer(seen.agents, 0, seen.obs)[:, 0] > 0).sum()
        for seed in range(12)
    ]
    assert max(sent) == 3


def test_each_reward_reaches_its_seat():
    config, world, seen = first_slot("la-trust")
    desk = desk_of(config, world, seen, 0)
    desk.answer(seen.agents, 0, seen.obs)
    outcomes = np.rec.fromarrays(
        [seen.agents[::-1], np.zeros(len(seen.agents), int)], names=["agent", "slot"]
    )
    desk.rewarded(outcomes, make_method(config, "vehicle").prepare(seen.obs[None])[0, ::-1, 2])
    trips = desk.trips
    assert trips.mask.sum() > 0.9 * len(seen.agents)
    np.testing.assert_array_equal(trips.reward[trips.mask], trips.obs[trips.mask][:, 2])


def test_others_sums_over_the_tasks_at_the_same_node():
    values, nodes = torch.arange(1.0, 7).view(3, 2, 1), torch.tensor([[0, 1], [0, 1], [2, 1]])
    assert others(values, nodes)[..., 0].tolist() == [[0, 10], [0, 8], [0, 6]]


@pytest.mark.parametrize("seed", range(4))
def test_the_solver_and_the_genetic_algorithm_come_close_to_brute_force(seed):
    _, world, seen = first_slot(
        "hetgnn", {"fleet": {"vehicles": 6, "rsus": 2, "uavs": 1}, "mobility.area_m2": 1e6}, seed
    )
    edges = assignment.layouts(world.s, seen.obs[None], ALL_TARGETS)[0]
    every = np.array(list(product(*map(np.flatnonzero, edges[..., Edge.IN_REACH]))))
    best_s = assignment.total_delays_s(edges, every, 1.0).min()
    now = Situation(world.s, Constants(), seen.obs, partial(uniforms, 0, 0, seen.agents, 0))
    for rule in assignment.solver, assignment.genetic:
        found = rule(now)[None, :, 0].astype(np.int64)
        assert best_s <= assignment.total_delays_s(edges, found, 1.0)[0] <= 1.05 * best_s


def test_hetgnns_loss_is_the_solvers_estimate_for_a_hard_choice():
    _, world, seen = first_slot("hetgnn")
    edges = assignment.layouts(world.s, seen.obs[None], ALL_TARGETS)[0]
    chosen = (np.random.default_rng(0).random(edges.shape[:2]) * edges[..., Edge.IN_REACH]).argmax(axis=1)
    chance = torch.eye(len(ALL_TARGETS))[chosen]
    expected_s = (chance * expected_delays_s(torch.from_numpy(edges), chance)).sum()
    assert float(expected_s) == pytest.approx(
        assignment.total_delays_s(edges, chosen[None], 0.0)[0], rel=1e-4
    )


@pytest.mark.parametrize(("scenario", "rounds"), [("la-trust", 4), ("copp", 3), ("hetgnn", 4)])
def test_each_papers_method_beats_its_own_start_under_the_default_privacy(scenario, rounds):
    keys = {"rounds": rounds, "privacy.noise_seed": 0, "evaluation": {"seeds": 2, "slots": 32}}
    config = load_config(scenario, keys)
    trained = cells.train(config, None)
    assert trained.facts["epsilon"] == pytest.approx(4, rel=0.01)
    assert cells.judge(config, None, trained.weights)["cost"] < cells.judge(config, None, None)["cost"]


class StopAfterOne(Watcher):
    def advance(self, note=""):
        if note:
            raise KeyboardInterrupt


@pytest.mark.parametrize(
    ("keys", "unit"),
    [
        ({"methods.offloading": "la-trust", "learning.replay.steps": 2, "districts": 2}, "edge-trip"),
        ({"methods.offloading": "td3", "learning.replay.steps": 2, "districts": 2}, "trip"),
        ({"methods.offloading": "hetgnn"}, "layout"),
        ({"privacy.unit": "vehicle", "federation.strategy": "flwr.serverapp.strategy:FedYogi"}, "vehicle"),
        (
            {
                "federation": {"mode": "async", "selection": "trust", "personal": "critic"},
                "export.clients": True,
            },
            "trip",
        ),
    ],
)
def test_a_resumed_run_ends_as_an_unbroken_one_and_its_epsilon_recomputes(
    small, outcome, tmp_path, keys, unit
):
    import dp_accounting as dp

    keys = small | {"methods.procurement": "off", "methods.supply": "off", "evaluation.slots": 4} | keys
    with pytest.raises(KeyboardInterrupt):
        fedvec.run("city", keys, tmp_path / "stopped", watcher=StopAfterOne())
    resumed = fedvec.resume(tmp_path / "stopped")
    assert outcome(resumed) == outcome(fedvec.run("city", keys, tmp_path / "unbroken"))
    assert fedvec.evaluate(resumed.folder)["policies"] == resumed.summary["policies"]
    spent, accountant = (
        resumed.summary["privacy"]["vehicle"],
        dp.pld.PLDAccountant(value_discretization_interval=1e-3),
    )
    for event in spent["events"]:
        accountant.compose(
            dp.PoissonSampledDpEvent(event["sample_rate"], dp.GaussianDpEvent(event["noise_multiplier"])),
            event["steps"],
        )
    assert (spent["unit"], spent["epsilon"]) == (
        unit,
        pytest.approx(accountant.get_epsilon(spent["delta"]), rel=0.01),
    )
