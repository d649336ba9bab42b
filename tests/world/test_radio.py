import math

import numpy as np
import pytest

from fedvec.config.loading import load_config
from fedvec.world import elementary
from fedvec.world.draws import Purpose, as_normal, as_uniform, bits, uniform
from fedvec.world.observations import OWN, SERVER, Server
from fedvec.world.paths import BATCH
from fedvec.world.radio import air_gain, ground_gain, group_rate_bps, link_duration_s, shared_rate_bps
from fedvec.world.records import NOBODY, NODE, UAV_KIND, VEHICLE
from fedvec.world.settings import settings


def world_of(*keys):
    return settings(load_config("city", ["radio.antenna_gain_db=0", *keys]), 3)


def body(dtype, **fields):
    row = np.zeros(1, dtype)[0]
    for name, value in fields.items():
        row[name] = value
    return row


def losses_db(s, distance_m):
    """At 20,000 places, each as far from an RSU."""
    return -10 * np.log10([ground_gain(s, 0, 10.0 * tile, 0.0, distance_m**2) for tile in range(20_000)])


@pytest.mark.parametrize(
    ("model", "distance_m", "mean_db", "spread_db"),
    [
        ("urban", 4.0, 38.77 + 10.054 + 14.030, 3),  # always in sight
        ("urban", 1000.0, 36.85 + 90 + 14.569, 4),  # never
        ("highway", 100.0, 32.4 + 40 + 15.417, 3),
        ("power-law", 100.0, 30 + 60, 0),
    ],
)
def test_path_loss_and_shadowing(model, distance_m, mean_db, spread_db):
    losses = losses_db(world_of(f"radio.model={model}"), distance_m)
    assert losses.mean() == pytest.approx(mean_db, abs=0.1)
    assert losses.std() == pytest.approx(spread_db, abs=0.1)


def test_a_third_of_the_places_at_100_m_are_in_sight():
    """In sight the loss is 86.2 dB, and otherwise 111.4 dB. 1.05 exp(-1.14) is 0.336."""
    assert (losses_db(world_of(), 100.0) < 97).mean() == pytest.approx(0.336, abs=0.01)


def test_antenna_gain_comes_off_the_loss():
    plain, better = world_of(), world_of("radio.antenna_gain_db=10")
    assert ground_gain(better, 0, 1.0, 1.0, 1e4) == pytest.approx(10 * ground_gain(plain, 0, 1.0, 1.0, 1e4))
    assert air_gain(better, 1e4) / air_gain(plain, 1e4) == pytest.approx(10)


@pytest.mark.parametrize(
    ("ground_m", "free_space_db", "in_sight"),
    [(0.0, 87.865, 1.0), (100.0, 90.875, 0.9677), (300.0, 97.865, 0.2993)],
)
def test_air_to_ground_loss(ground_m, free_space_db, in_sight):
    expected_db = free_space_db + in_sight * 1 + (1 - in_sight) * 20
    assert -10 * math.log10(air_gain(world_of(), ground_m**2)) == pytest.approx(expected_db, abs=0.01)


def test_elementary_functions_are_those_of_the_c_library():
    rng = np.random.default_rng(0)
    for x in [0.0, *rng.uniform(-700, 700, 5000), *rng.normal(size=5000)]:
        assert elementary.exp(x) == pytest.approx(math.exp(x), rel=1e-8, abs=0)
        assert elementary.log(math.exp(x)) == pytest.approx(math.log(math.exp(x)), rel=1e-8, abs=0)
    for up, along in [(1.0, 0.0), (0.0, 1.0), *np.exp(rng.normal(0, 3, (5000, 2)))]:
        assert elementary.elevation(up, along) == pytest.approx(math.atan2(up, along), abs=1e-8)
    assert [elementary.exp(x) for x in (-math.inf, -800.0, 800.0, math.inf)] == [0, 0, math.inf, math.inf]


def closed_form_gain(seed, car, node):
    """The default city's, from the tables in docs/model.md."""
    ground_m = math.hypot(car["x"] - node["x"], car["y"] - node["y"])
    if node["kind"] == UAV_KIND:
        in_sight = 1 / (1 + 9.61 * math.exp(-0.16 * (math.degrees(math.atan2(100, ground_m)) - 9.61)))
        free_space_db = 20 * math.log10(4 * math.pi * math.hypot(ground_m, 100) * 5.9e9 / 299_792_458)
        return 10 ** ((6 - free_space_db - in_sight - 20 * (1 - in_sight)) / 10)
    tile = (int(car["x"] * 0.1) << 32) + int(car["y"] * 0.1)
    word = np.uint64(bits(seed, Purpose.SHADOW.value, int(node["agent"]), tile))
    distance_m, carrier = math.hypot(ground_m, 5), math.log10(5.9)
    if as_uniform(word) < 1.05 * math.exp(-0.0114 * distance_m):
        loss_db = 38.77 + 16.7 * math.log10(distance_m) + 18.2 * carrier - 3 * as_normal(word)
    else:
        loss_db = 36.85 + 30 * math.log10(distance_m) + 18.9 * carrier - 4 * as_normal(word)
    return 10 ** ((6 - loss_db) / 10)


def closed_form_bps(node, signal_w, users, interference_w):
    floor_w = (10 ** ((-174 + 9 - 30) / 10) * node["bandwidth_hz"] + interference_w) / users
    return node["bandwidth_hz"] / users * math.log2(1 + signal_w / floor_w)


def test_a_vehicle_sees_the_closed_form_rate_to_each_of_its_nearest_servers(game):
    run = game({"fleet.vehicles": 700}, vehicle="random").play(30)
    world, (agents, obs) = run.world, run.world.observe()["vehicle"]
    assert len(agents) > 2 * BATCH
    for car, seen in zip(world.vehicles[agents], obs, strict=True):
        away_m = np.hypot(world.nodes["x"] - car["x"], world.nodes["y"] - car["y"])
        rsus, uavs = (kin[away_m[kin].argsort()] for kin in map(run.layout.nodes, ("rsu", "uav")))
        for place, index in enumerate([rsus[0], rsus[1], uavs[0]]):
            node, expected = world.nodes[index], 0
            if away_m[index] < 300:
                signal_w = 0.2 * closed_form_gain(world.seed, car, node)
                expected = 1e6 / closed_form_bps(node, signal_w, node["crowd"] + 1, node["interference_w"])
            assert seen[OWN + place * SERVER + Server.S_PER_MBIT] == pytest.approx(
                min(expected, 100), rel=1e-6
            )


@pytest.mark.parametrize("fading", [False, True])
def test_uploads_advance_at_the_closed_form_rate_under_each_others_interference(game, fading):
    keys = {"fleet.vehicles": 1000, "tasks.size_bits": 1e9, "tasks.deadline_s": 1, "radio.fading": fading}
    run = game(keys, vehicle="random")
    world = run.world
    cars, nodes = world.vehicles.copy(), world.nodes.copy()
    uploads, heard_w = run.play().world.uploads.live, np.zeros(len(nodes))
    assert len(uploads) > 2 * BATCH
    for car, access in uploads[["vehicle", "access"]].tolist():
        for other in set(run.layout.links.co_channel[access].tolist()) - {NOBODY}:
            heard_w[other] += 0.2 * closed_form_gain(world.seed, cars[car], nodes[other])
    for car, access, left_bits in uploads[["vehicle", "access", "left_bits"]].tolist():
        power = -math.log(uniform(world.seed, Purpose.FADING.value, (access << 32) + car, 0)) if fading else 1
        signal_w = 0.2 * power * closed_form_gain(world.seed, cars[car], nodes[access])
        rate_bps = closed_form_bps(
            nodes[access], signal_w, (uploads["access"] == access).sum(), heard_w[access]
        )
        assert 1e9 - left_bits == pytest.approx(0.1 * rate_bps, rel=1e-6, abs=1e-6)


def test_users_share_the_band_and_its_interference():
    """A quarter of 40 MHz has -95 dBm of noise. -80 dBm is 15.81 times that and as much interference."""
    rate_bps = shared_rate_bps(world_of(), 40e6, 1e-11, 4.0, 4 * 10**-12.5)
    assert rate_bps == pytest.approx(10e6 * math.log2(16.811), rel=1e-4)


def test_the_rate_to_a_ugv_under_its_uav():
    """0.15 W × 1e-3 / 100³ over 1e-13 W is 1,500."""
    assert group_rate_bps(world_of(), body(NODE), body(NODE)) == pytest.approx(7e6 * math.log2(1501))


@pytest.mark.parametrize(
    ("other", "speed", "expected_s"),
    [
        ({"x": 50, "vx": 20}, 30, 25),
        ({"x": 50, "vx": 30}, 20, 15),
        ({"x": 50, "vx": 20}, 20, math.inf),
        ({"x": 201}, 20, 0),
        ({"y": 120}, 16, 10),
    ],
)
def test_link_duration(other, speed, expected_s):
    assert link_duration_s(body(VEHICLE, vx=speed), body(NODE, **other), 200.0) == pytest.approx(expected_s)
