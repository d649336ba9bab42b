import math

import numpy as np
import pytest

from fedvec.config.loading import load_config
from fedvec.methods import dsql, priority
from fedvec.privacy.noise import NoiseSource, new_key
from fedvec.world import mesh
from fedvec.world.records import UPLOAD

CONFIG, EXACT = load_config("dsql"), load_config("dsql", {"privacy.epsilon": math.inf})
NOISE = NoiseSource(new_key(0), "test")


def links_of(pairs, gaps_m):
    """Perfect links between vehicles that are so far from an RSU's range."""
    links = np.zeros(len(pairs), mesh.LINK)
    links["vehicle"], links["neighbour"] = np.transpose(pairs)
    links["own_gap_m"], links["gap_m"] = np.take(gaps_m, pairs).T
    links["hello_ratio"], links["lifetime_s"], links["s_per_mbit"], links["sent"] = 1, 10, 1e-3, 1e7
    mesh.index_links(links[:0], links, np.zeros(len(gaps_m), mesh.SPAN))
    return links


def settle(links):
    for slot in range(60):
        dsql.learn(EXACT, NOISE, links, slot)
    return links


def test_q_values_reach_the_fixed_point_of_a_chain():
    links = settle(links_of([(1, 0), (1, 2), (2, 1), (2, 3), (3, 2)], [0, 100, 200, 300]))
    # Half a range of progress earns 1/2, an RSU's range 1, and a neighbour that hands the packet back 0.
    np.testing.assert_allclose(links["q"], [1, 0, 0.25 + 0.5, 0, 0.25 + 0.375], atol=1e-6)
    assert links["weight"].tolist() == [1, 0, 1, 0, 1]


def test_a_vehicle_goes_backwards_around_a_neighbour_that_drops():
    links = links_of([(2, 0), (2, 3), (3, 1), (3, 2)], [0, 0, 50, 90])
    links["dropped"][0] = links["sent"][0]
    assert settle(links)["weight"].tolist() == [0, 1, 1, 0]


@pytest.mark.parametrize(
    ("column", "worse"), [("s_per_mbit", 0.5), ("gap_m", 250), ("lifetime_s", 0.1), ("hello_ratio", 0.5)]
)
def test_the_reward_falls_on_a_worse_link(column, worse):
    links = links_of([(0, 1), (0, 2)], [300, 150, 150])
    links[column][1] = worse
    better, lesser = dsql.reward(CONFIG, links)
    assert 0 <= lesser < better <= 1


def test_a_hello_has_the_noise_that_half_of_epsilon_calls_for():
    count = 20_000
    links, firsts = np.zeros(3 * count, mesh.LINK), np.arange(0, 3 * count, 3)
    links["q"] = np.tile([0.2, 7.0, 0.1], count)
    hellos = dsql.advertise(links, firsts, 2.0, np.random.default_rng(0).random((count, 2)))
    assert np.abs(hellos.value - 1).mean() == pytest.approx(1 / 2, rel=0.03)
    expected = np.array([1, math.e**2, 1]) / (math.e**2 + 2)
    np.testing.assert_allclose(np.bincount(hellos.choice) / count, expected, atol=0.01)


def test_neighbours_learn_of_q_values_only_through_hellos(monkeypatch):
    spent = []

    def constant(links, firsts, epsilon, uniforms):
        spent.append((epsilon, uniforms.shape))
        return dsql.Hellos(np.full(len(firsts), 0.5), np.zeros(len(firsts), int))

    monkeypatch.setattr(dsql, "advertise", constant)
    one, other = (links_of([(1, 0), (1, 2), (2, 1)], [0, 100, 200]) for _ in range(2))
    other["q"][:2] = 0.3, 0.9
    for links in one, other:
        dsql.learn(CONFIG, NOISE, links, 0)
    assert one["q"][2] == other["q"][2]
    assert spent == [(CONFIG.privacy.epsilon / 2, (2, 2))] * 2


@pytest.mark.parametrize("epsilon", [0.5, 4, 7])
def test_the_note_gives_the_most_neighbours_that_inequality_17_allows(epsilon):
    note = dsql.privacy_note(load_config("dsql", {"privacy.epsilon": epsilon}))
    most = max(k for k in range(1, 99) if (k - 1) / (math.exp(epsilon / 2) + k - 1) <= 0.5)
    assert f"at most {most} neighbours" in note["note"]
    assert sum(event["epsilon"] for event in note["events"]) == note["epsilon"] == epsilon


def test_the_perceptron_sorts_unseen_packets():
    packets, classes = priority.examples(2000, seed=1)
    assert (priority.classify(packets) == classes).float().mean() > 0.93


def test_urgent_and_important_packets_go_first():
    packets = np.zeros(3, UPLOAD)
    packets["due_s"], packets["level"], packets["bits"] = [5.05, 5.7, 5.7], [2, 2, 0], 16384
    urgent, important, other = priority.rank(CONFIG, packets, 5.0)
    assert urgent < important < other
