import ast
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

import fedvec
from fedvec.config import Ppo
from fedvec.config.loading import load_config
from fedvec.learning import learner
from fedvec.learning.policy import Head, MlpPolicy, Policy, initial_weights, seeded_policy
from fedvec.learning.stacking import load_weights
from fedvec.learning.trainer import Trainer
from fedvec.learning.trips import Trips
from fedvec.learning.unstacked import Unstacked
from fedvec.privacy.noise import NoiseSource, Protection, new_key
from fedvec.runtime.launch import prepare

ROOT = Path(__file__).parents[1]
EXAMPLE = ROOT / "agents/my_method.py"
MORE = """
from flwr.app import ArrayRecord
from flwr.serverapp.strategy import FedAvg

class OnBoard(fedvec.Rule):
    def decide(self, obs):
        return np.full(len(obs), fedvec.Target.LOCAL)

class BuyNothing(fedvec.Rule):
    def decide(self, obs):
        return 0 * obs.load

class Forget(FedAvg):
    def aggregate_train(self, server_round, replies):
        arrays, metrics = super().aggregate_train(server_round, replies)
        return ArrayRecord({name: type(a)(0 * a.numpy() + 0.25) for name, a in arrays.items()}), metrics

def same_tasks(draws):
    return 1e5, 4e7, 0.5

def wall(distance_m):
    return np.full_like(distance_m, 250.0)

def wastefulness(task):
    return task.cost

def three(candidates):
    return np.where(candidates.vehicle < 3, 1.0, -np.inf)

def dear(bids):
    return np.ones(len(bids.price), bool), 77.0 * bids.units

def carry(links):
    return np.zeros(len(links))
"""


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    """The code of docs/plugins.md, and some plug-ins whose effect is known."""
    blocks = (ROOT / "docs/plugins.md").read_text().split("```python\n")[1:]
    path = tmp_path_factory.mktemp("plugins") / "own.py"
    path.write_text("\n".join(block.split("```")[0] for block in blocks) + MORE)
    return path


@pytest.fixture
def run(small, tmp_path_factory):
    rules = dict.fromkeys(("methods.procurement", "methods.matching", "methods.supply"), "greedy")
    return lambda keys: fedvec.run(
        "city", small | rules | {"rounds": 1} | keys, tmp_path_factory.mktemp("run")
    )


def cycles_run_on_board(done):
    """At 1 GHz, a cycle takes 1e-27 × (1e9)² joules."""
    rows = [row for row in done.tasks.to_pylist() if (row["policy"], row["kind"]) == ("local", "vehicle")]
    return {round(row["energy_j"] * 1e9, -4) for row in rows if row["outcome"] == "done"}


def test_rules_decide(run, own):
    done = run({"methods.offloading": f"{own}:OnBoard", "methods.procurement": f"{own}:BuyNothing"})
    assert done.summary["policies"]["trained"]["energy_j"] == done.summary["policies"]["local"]["energy_j"]
    assert done.metrics["units_bought"] == 0
    policies = run({"methods.offloading": f"{EXAMPLE}:MyRule", "rounds": 0}).summary["policies"]
    assert policies["trained"]["cost"] < policies["random"]["cost"] / 2


def test_the_example_is_short_and_learns_under_the_default_privacy(run):
    method = ast.parse(EXAMPLE.read_text()).body[-1]
    assert method.end_lineno - method.lineno < 30
    summary = run({"methods.offloading": f"{EXAMPLE}:MyMethod", "rounds": 4}).summary
    objective = summary["objectives"]["vehicle"]
    assert objective["trained"] > 0.6 * objective["start"]  # both are minus a cost
    assert summary["privacy"]["vehicle"]["epsilon"] == pytest.approx(4, abs=1e-3)


@pytest.mark.parametrize(("name", "home"), [("Regret", "agent"), ("Together", "edge")])
def test_an_own_loss_and_a_central_critic_train(run, own, name, home):
    """Against a twin that cannot move, which meets the same traffic and tasks."""
    keys = {"methods.offloading": f"{own}:{name}", "rounds": 6, "privacy.epsilon": "inf"}
    learning, still = (run(keys | {"learning.network.rate": rate}) for rate in (0.15, 1e-9))
    assert learning.metrics["cost"][3:].mean() < 0.9 * still.metrics["cost"][3:].mean()
    assert learning.summary["privacy"]["vehicle"]["trained_at"] == home


def test_the_mix_selection_strategy_and_market_rule_take_effect(run, own):
    names = {
        "tasks.mix": "same_tasks",
        "federation.selection": "three",
        "federation.strategy": "Forget",
        "market.rule": "dear",
    }
    keys = {
        "export.tasks": True,
        "compute.vehicle_hz": 1e9,
        "methods.procurement": "fixed",
        "market.demand": 2,
    }
    done = run(keys | {key: f"{own}:{name}" for key, name in names.items()})
    assert cycles_run_on_board(done) == {4e7}
    assert done.metrics["updates_sent"] == 3
    assert all((weights == 0.25).all() for weights in done.models["vehicle"].values())
    assert {paid for _, _, paid in done.scenes["film"]["sales"]} == {77}


def test_a_path_loss_that_lets_nothing_through_keeps_greedy_on_board(run, own):
    policies = run({"radio.path_loss": f"{own}:wall", "fleet.uavs": 0, "rounds": 0}).summary["policies"]
    assert policies["greedy"]["miss_rate"] > 0.9 * policies["local"]["miss_rate"] > 0.2


def test_a_reward_for_cost_teaches_the_opposite(run, own):
    plain, perverse = (
        run(keys | {"rounds": 2}).summary["policies"]["trained"]["cost"]
        for keys in ({}, {"methods.reward": f"{own}:wastefulness"})
    )
    assert perverse > 2 * plain


def test_a_router_that_never_forwards_delivers_less(run, own):
    keys = {"tasks.kind": "data", "radio.range_m": 100, "methods.offloading": "greedy", "rounds": 0}
    carried, forwarded = (
        run(keys | {"methods.routing": f"{own}:{name}"}).summary["policies"]["trained"]["miss_rate"]
        for name in ("carry", "onward")
    )
    assert carried > forwarded + 0.1


def test_the_functions_of_the_manual_run_together(run, own):
    names = {
        "methods.offloading": "Nearest",
        "methods.reward": "punctual",
        "tasks.mix": "two_apps",
        "radio.path_loss": "free_space",
        "market.rule": "posted_price",
        "federation.selection": "stalest",
    }
    done = run(
        {"export.tasks": True, "compute.vehicle_hz": 1e9}
        | {key: f"{own}:{name}" for key, name in names.items()}
    )
    assert cycles_run_on_board(done) == {5e7, 8e8}


GOOD = """import torch, fedvec
class Mine(fedvec.Method):
    def __init__(self, config):
        super().__init__(config)
        self.actor = torch.nn.Linear(self.features, 6)
    def logits(self, obs):
        return self.actor(obs)
    def value(self, obs):
        return self.actor(obs)[..., 0]
"""


@pytest.mark.parametrize(
    ("old", "new", "advice"),
    [
        ("class Mine", "class Other", "has no Mine; it defines Other"),
        ("(fedvec.Method):", "(fedvec.Method)", r"SyntaxError.*line 2"),
        ("fedvec.Method", "torch.nn.Module", "subclass of fedvec.Rule or of fedvec.Method"),
        ("features, 6", "features, 4", r"logits\(\) maps .* should give \(2, 3, 4, 6\)"),
        ("[..., 0]", "[..., :1]", r"value\(\) maps .* should give \(2, 3, 4\)"),
        ("actor(obs)\n", "in_reach(obs, obs)\n", "line 7: .* a score for each of the 6 targets"),
        ("actor(obs)[..., 0]", "named(obs).speed", "line 9: .*no column speed; there are mbit, "),
        ("super().__init__(config)", "pass", r"with super\(\).__init__\(config\)"),
        ("super().__init__(config)", "self.features = 9", r"with super\(\).__init__\(config\)"),
        ("actor(obs)\n", "actor(torch.nn.functional.dropout(obs))\n", "as dropout"),
        ("def value", "def worth", r"must define value\(obs\) or loss\(trips\)"),
        ("    def logits", "    home = 'edge'\n    def logits", "`seats` goes with a `home`"),
    ],
)
def test_a_mistake_gets_one_line_of_advice(small, tmp_path, old, new, advice):
    (tmp_path / "mine.py").write_text(GOOD.replace(old, new))
    with pytest.raises(fedvec.InputError, match=advice) as caught:
        prepare(load_config("city", small | {"methods.offloading": f"{tmp_path}/mine.py:Mine"}), None)
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize("key", ["methods.reward", "federation.selection", "tasks.mix", "radio.path_loss"])
def test_a_function_that_fails_is_found_before_the_run(small, tmp_path, key):
    (tmp_path / "mine.py").write_text("def broken(given):\n    return given.nothing\n")
    with pytest.raises(fedvec.InputError, match=r"mine\.py, line 2: AttributeError"):
        prepare(load_config("city", small | {key: f"{tmp_path}/mine.py:broken"}), None)


def made_up_trips(shape):
    random, steps = np.random.default_rng(0), (3, 4, 5)
    obs, reward = (random.normal(size=size).astype(np.float32) for size in ((*steps, *shape), steps))
    return Trips(obs, random.integers(2, size=(*steps, 1)), reward, random.random(steps) < 0.8)


def test_a_private_step_is_the_same_stacked_and_unstacked(monkeypatch):
    make, trips = partial(MlpPolicy, 3, [Head(2)], [8]), made_up_trips((3,))
    start, protection = initial_weights(make, 1), Protection(0.1, 0.5, NoiseSource(new_key(0), "test"))

    def trained():
        return next(Trainer(make, Ppo(epochs=2), protection).train(start, trips, np.arange(3), 1, 1.0))[1]

    stacked = trained()
    monkeypatch.setattr(learner, "stackable", lambda _: False)
    np.testing.assert_allclose(trained(), stacked, atol=1e-6)
    assert np.abs(stacked - start).max() > 0.01


class Reader(Policy):
    def __init__(self, make_layer, read):
        super().__init__()
        self.layer, self.read = make_layer(), read

    def loss(self, trips):
        outputs = self.read(self.layer, trips.obs.flatten(0, 2))
        return outputs.reshape(*trips.mask.shape[:2], -1).sin().sum(-1)


def first(layer, x):
    return layer(x)[0]


@pytest.mark.parametrize(
    ("make_layer", "read", "vectorised"),
    [
        (partial(nn.GRU, 4, 3, 2, batch_first=True, bidirectional=True), first, True),
        (partial(nn.GRU, 4, 3, batch_first=True), lambda layer, x: layer(x)[1], True),
        (partial(nn.LSTM, 4, 3, bias=False), first, True),
        (partial(nn.RNN, 4, 3, nonlinearity="relu"), first, True),
        (
            partial(nn.TransformerEncoderLayer, 4, 2, 8, 0.0, batch_first=True),
            lambda layer, x: layer(x),
            True,
        ),
        (partial(nn.GRU, 4, 3), lambda layer, x: layer(x if x.sum() > 0 else -x)[0], False),
    ],
    ids=["deep gru", "gru state", "lstm", "rnn", "attention", "branch"],
)
def test_each_trip_gets_the_gradient_that_torch_gives_it_alone(make_layer, read, vectorised):
    make = partial(Reader, make_layer, read)
    trips = Trips(*map(torch.from_numpy, made_up_trips((3, 4))))
    unstacked = Unstacked(make(), 3)
    load_weights(unstacked, np.stack([initial_weights(make, agent) for agent in range(3)]))
    unstacked(trips)["loss"].sum().backward()
    assert unstacked.vectorised == vectorised
    for agent, trip in (0, 0), (1, 3), (2, 1):
        policy = seeded_policy(make, agent)
        policy.loss(Trips(*(array[agent, trip][None, None] for array in trips))).sum().backward()
        for ours, theirs in zip(unstacked.weights, policy.parameters(), strict=True):
            torch.testing.assert_close(ours.grad_sample[agent, trip], theirs.grad, atol=1e-4, rtol=1e-4)
