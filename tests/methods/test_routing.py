import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

from fedvec.config.loading import load_config
from fedvec.errors import InputError
from fedvec.methods.routing import NAMES, router, take_least
from fedvec.world import mesh
from fedvec.world.layout import build_layout
from fedvec.world.world import World

ENDS = ("relay_arrived", "relay_dropped", "relay_stranded", "relay_looped")


def play(name, keys=None, slots=40, seed=7):
    """A world of the scenario, run until every packet has ended."""
    config = load_config("dsql", {"privacy.noise_seed": 1} | (keys or {}))
    world = World(config, build_layout(config), seed)
    world.router = router(config, name, world.s, None)
    for slot in range(slots + 2 * config.longest_deadline_slots):
        seen = world.observe(slot < slots)
        world.step({"vehicle": np.tile(np.float32([1, 0]), (len(seen["vehicle"][0]), 1))} if seen else {})
    return world


@pytest.fixture
def plugin(tmp_path):
    def write(body):
        (tmp_path / "own.py").write_text(f"import numpy as np\ndef route(links):\n    return {body}\n")
        return f"{tmp_path / 'own.py'}:route"

    return write


@pytest.mark.parametrize("name", NAMES)
def test_every_packet_ends_in_one_counted_way(name):
    world = play(name)
    tally = world.tally[0]
    assert sum(tally[end] for end in ENDS) == tally["relayed"] > tally["created"] / 2
    assert tally["done"] + tally["late"] + tally["lost"] == tally["created"]
    assert world.in_flight == 0


def test_dsql_delivers_more_than_the_blind_rules_and_less_than_the_bound():
    arrived = {name: play(name, slots=150).tally[0]["relay_arrived"] for name in NAMES}
    assert arrived["off"] < arrived["random"] < arrived["geographic"] < arrived["dsql"] < arrived["dijkstra"]


def test_dijkstra_takes_only_sound_hops():
    tally = play("dijkstra").tally[0]
    assert tally["relay_dropped"] == 0 < tally["sound_hops"] == tally["hops"]


def test_distances_are_scipys():
    world = play("random", slots=0)
    links, sink = world.mesh.links, len(world.vehicles)
    lengths = np.random.default_rng(0).uniform(1, 2, len(links))
    covered = np.unique(links["neighbour"][links["gap_m"] == 0])
    starts, ends = np.r_[links["vehicle"], covered], np.r_[links["neighbour"], np.full(len(covered), sink)]
    graph = csr_array((np.r_[lengths, np.ones(len(covered))], (ends, starts)), (sink + 1, sink + 1))
    expected = lengths + dijkstra(graph, indices=sink)[links["neighbour"]] - 1
    assert np.isfinite(expected).sum() > 1000
    np.testing.assert_allclose(mesh.distances(links, lengths), expected)


def test_the_least_cost_wins_and_no_finite_cost_means_carrying():
    links = np.zeros(6, mesh.LINK)
    links["vehicle"], links["weight"] = [0, 0, 3, 3, 4, 4], 9
    take_least(links, np.array([2, 1, np.inf, np.inf, 5, 5]))
    assert links["weight"].tolist() == [0, 1, 0, 0, 1, 0]


@pytest.mark.parametrize("name", NAMES)
def test_a_split_network_strands_its_packets(name):
    tally = play(name, {"fleet.vehicles": 20, "radio.v2v_range_m": 0.001, "radio.range_m": 6}).tally[0]
    assert tally["relay_stranded"] >= 0.95 * tally["created"] > tally["hops"] == 0


def test_a_loop_ends_at_the_most_hops(plugin):
    keys = {"attack.share": 0, "routing.most_hops": 5, "tasks.rate_hz": 0.5}
    tally = play(plugin("1.0 * (links['gap_m'] > 0)"), keys).tally[0]
    assert tally["relay_looped"] > 0.8 * tally["relayed"]
    assert 5 * tally["relay_looped"] <= tally["hops"] <= 5 * tally["relayed"]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("links['sound']", "line 3.*no field of name sound"),
        ("np.ones(3)", "for each link"),
        ("-links['gap_m']", "0 or more"),
        ("links['gap_m'] * np.nan", "finite"),
    ],
)
def test_a_faulty_plugin_is_named(plugin, body, message):
    with pytest.raises(InputError, match=f"methods.routing=.*{message}"):
        play(plugin(body))


def test_an_unknown_name_lists_the_known_ones():
    with pytest.raises(InputError, match=r"methods\.routing=flood.*fewest-hops"):
        play("flood")
