import logging
import pickle
import random

import numpy as np
import pytest
from flwr.app import Array, ArrayRecord, Error, Message, MetricRecord
from safetensors.numpy import load, save
from scipy.stats import trim_mean

from fedvec.config import Federation
from fedvec.federation import wire
from fedvec.federation.edge import answer
from fedvec.federation.server import Server

STRATEGIES = ["fedavg", "fedadam", "median", "trimmed-mean", "krum"]
SIZE = 12
START = np.linspace(-1, 1, SIZE, dtype=np.float32)


def make_server(strategy, local, nodes=7, hosts=3, tamper=lambda replies: replies, start=START, **config):
    def deliver(batches):
        return tamper([reply for messages in batches.values() for reply in answer(messages, local)])

    nodes = range(nodes) if isinstance(nodes, int) else nodes
    return Server(Federation(strategy=strategy, **config), start, nodes, deliver, lambda node: node % hosts)


def drift(node, model):
    """A step that depends on the node and on the model, so that no round repeats another."""
    return model + np.sin(model * (node + 1) + node), node + 1.0


def first_models(nodes):
    return np.array([drift(node, START)[0] for node in range(nodes)], np.float64)


def run(server, rounds):
    return [server.aggregate(number).tobytes() for number in rounds]


@pytest.mark.parametrize("nodes", [1, 2, 7, 10])
@pytest.mark.parametrize(
    ("strategy", "closed_form"),
    [
        ("fedavg", lambda models: np.average(models, axis=0, weights=np.arange(len(models)) + 1)),
        ("median", lambda models: np.median(models, axis=0)),
        ("trimmed-mean", lambda models: trim_mean(models, 0.3)),
    ],
)
def test_averages_match_their_closed_forms(strategy, closed_form, nodes):
    server = make_server(strategy, drift, nodes, trim_share=0.3)
    model = server.aggregate(0)
    np.testing.assert_allclose(model, closed_form(first_models(nodes)), atol=1e-6)
    assert model is server.weights
    assert server.replies == nodes


@pytest.mark.parametrize("spread", [1.0, 1e-4])
@pytest.mark.parametrize("seed", range(5))
def test_krum_matches_brute_force_even_when_models_are_close(seed, spread):
    rng = np.random.default_rng(seed)
    models = (rng.normal(size=SIZE) + spread * rng.normal(size=(10, SIZE))).astype(np.float32)
    models[:2] += 50
    distances = np.square(models[:, None].astype(float) - models).sum(axis=2)
    scores = np.sort(distances, axis=1)[:, 1:7].sum(axis=1)  # 10 nodes - 2 hostile - 2 neighbours
    server = make_server("krum", lambda node, _: (models[node], node + 1.0), nodes=10, trim_share=0.2)
    np.testing.assert_array_equal(server.aggregate(0), models[scores.argmin()])


@pytest.mark.parametrize("nodes", [1, 2, 3])
def test_krum_picks_a_node_however_few_there_are(nodes):
    assert (make_server("krum", drift, nodes).aggregate(0) == first_models(nodes)).all(axis=1).any()


@pytest.mark.parametrize("nodes", [1, 5])
def test_fedadam_follows_adam(nodes):
    server = make_server("fedadam", drift, nodes, server_rate=0.05)
    model, first, second = START.astype(float), 0.0, 0.0
    for step in range(1, 5):
        models, weights = zip(*(drift(node, model) for node in range(nodes)), strict=True)
        change = np.average(models, axis=0, weights=weights) - model
        first, second = 0.9 * first + 0.1 * change, 0.99 * second + 0.01 * change**2
        model = model + 0.05 * np.sqrt(1 - 0.99**step) / (1 - 0.9**step) * first / (np.sqrt(second) + 1e-3)
        np.testing.assert_allclose(server.aggregate(step - 1), model, atol=1e-5)


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_bits_do_not_depend_on_order_hosts_or_transport(strategy):
    def scramble(replies):
        np.random.default_rng(0).shuffle(replies)
        return pickle.loads(pickle.dumps(replies + replies[:3]))

    plain = make_server(strategy, drift, nodes=20, hosts=1)
    scrambled = make_server(strategy, drift, nodes=range(19, -1, -1), hosts=6, tamper=scramble)
    assert run(plain, range(3)) == run(scrambled, range(3))
    assert (scrambled.weights.dtype, scrambled.replies) == (np.float32, 20)


@pytest.mark.parametrize("stop", [0, 3])
@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_restored_server_carries_on_bit_for_bit(strategy, stop):
    original, resumed = make_server(strategy, drift), make_server(strategy, drift, start=np.zeros(SIZE))
    run(original, range(stop))
    resumed.restore(load(save(original.state())))
    assert run(resumed, range(stop, 6)) == run(original, range(stop, 6))


def test_the_state_of_another_size_is_refused():
    with pytest.raises(ValueError, match="saved state"):
        make_server("fedavg", drift, start=START[1:]).restore(make_server("fedavg", drift).state())


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_unsound_replies_never_reach_the_strategy(strategy):
    unsound = [(np.append(START[1:], value), 1.0) for value in (np.nan, np.inf, -3e38)]
    unsound += [(model, 1.0) for model in (START[1:], START[None], START[:0], START[0])]
    unsound += [(START, weight) for weight in (0.0, -1.0, np.nan, np.inf)]

    def local(node, model):
        return drift(node, model) if node < 5 else unsound[node - 5]

    mixed = make_server(strategy, local, nodes=5 + len(unsound), trim_share=0)
    assert run(mixed, range(2)) == run(make_server(strategy, drift, nodes=5, trim_share=0), range(2))
    assert mixed.replies == 5


def test_failed_and_malformed_replies_are_left_out():
    def tamper(replies):
        replies[1] = Message(error=Error(0, "the node is down"), metadata=replies[1].metadata)
        replies[2].content[wire.ARRAYS] = ArrayRecord({wire.MODEL: Array(START.astype(np.float64))})
        replies[3].content[wire.ARRAYS][wire.MODEL].data += b"\0"
        replies[4].content[wire.METRICS] = MetricRecord({"num-examples": 3})
        replies[5].content["more"] = MetricRecord()
        return replies[:-1]

    server = make_server("fedavg", drift, hosts=1, tamper=tamper)
    np.testing.assert_array_equal(server.aggregate(0), first_models(1)[0])
    assert server.replies == 1


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_round_with_only_stale_replies_changes_nothing(strategy):
    rounds = []
    server = make_server(strategy, drift, tamper=lambda replies: rounds.append(replies) or rounds[0])
    server.aggregate(0)
    before = save(server.state())
    server.aggregate(1)
    assert (server.replies, save(server.state())) == (0, before)


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_no_nodes_means_no_waiting_and_no_change(strategy):
    np.testing.assert_array_equal(make_server(strategy, drift, nodes=0).aggregate(0), START)


def test_a_round_is_silent_and_leaves_the_global_generator_alone(caplog):
    caplog.set_level(logging.DEBUG)
    generator = random.getstate()
    make_server("fedavg", drift).aggregate(0)
    assert not caplog.records
    assert random.getstate() == generator


def test_thousands_of_nodes():
    server = make_server("fedavg", lambda node, model: (model + node % 2, 1.0), nodes=4000)
    np.testing.assert_allclose(server.aggregate(0), START + 0.5, atol=1e-4)
    assert server.replies == 4000
