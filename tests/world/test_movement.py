import numpy as np
import pytest
from scipy.spatial.distance import cdist

from fedvec.errors import InputError


def places(rows):
    return np.column_stack([rows["x"], rows["y"]])


@pytest.mark.parametrize(("block_m", "speed_mps"), [(250, 16), (1000, 100), (10, 350)])
def test_vehicles_keep_to_the_streets_and_to_their_speed(game, block_m, speed_mps):
    run = game({"mobility": {"block_m": block_m, "speed_mps": speed_mps}})
    cars, turns = run.world.vehicles, 0
    for _ in range(300):
        before = cars.copy()
        run.play(new_tasks=False)
        now = places(cars)
        assert ((now > -1e-6) & (now < 1000 + 1e-6)).all()
        assert (np.abs(now / block_m - np.round(now / block_m)).min(axis=1) < 1e-9).all()
        assert np.allclose(np.hypot(cars["vx"], cars["vy"]), speed_mps)
        driven_m = np.abs(now - places(before)).sum(axis=1)
        assert (driven_m < speed_mps / 10 + 2e-3).all()
        assert speed_mps / 10 > block_m or np.allclose(driven_m, speed_mps / 10, atol=2e-3)
        turns += (cars["vx"] != before["vx"]).sum()
    assert turns > 100


def test_a_highway_wraps_round(game):
    run = game({"mobility.map": "highway"})
    start = run.world.vehicles.copy()
    cars = run.play(300, new_tasks=False).world.vehicles
    assert np.allclose(cars["x"], (start["x"] + 30 * start["vx"]) % 3000)
    assert ((cars["y"] < 12) == (cars["vx"] > 0)).all()


@pytest.mark.parametrize(
    "keys",
    [{}, {"fleet.rsus": 3}, {"fleet.scale": 10}, {"mobility.map": "highway", "fleet.scale": 10}],
    ids=str,
)
def test_a_vehicle_belongs_to_the_nearest_rsu(game, keys):
    run = game(keys | {"mobility.speed_mps": (10, 300)})
    rsus = run.layout.homes[run.layout.nodes("rsu")]
    for _ in range(30):
        cars = run.play(new_tasks=False).world.vehicles
        assert np.array_equal(cars["rsu"], cdist(places(cars), rsus).argmin(axis=1))
        assert np.array_equal(cars["second_rsu"], cdist(places(cars), rsus).argsort(axis=1)[:, 1])


def test_no_node_interferes_with_itself(game):
    co_channel = game({"fleet.uavs": 400, "radio.channels": 1}).layout.links.co_channel
    assert (co_channel != np.arange(len(co_channel))[:, None]).all()


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("mobility.block_m", 1e-9),
        ("mobility.speed_mps", 1e300),
        ("mobility.area_m2", 1e300),
        ("mobility.area_m2", 1e-300),
        ("fleet.vehicles", 10**400),
        ("fleet.scale", 1e300),
        ("districts", 9),
    ],
    ids=lambda value: str(value)[:20],
)
def test_an_impossible_map_is_refused(game, key, value):
    with pytest.raises(InputError, match=key):
        game({key: value})


CLOCK = [(time, "a", 10 * time, 0) for time in range(41)]
"""A vehicle whose x is ten times the trace's time."""


def replayed(run, slots):
    """[slots, vehicles]."""
    return np.array([run.play().world.vehicles.copy() for _ in range(slots)])


@pytest.mark.parametrize(
    ("window", "held_out", "start_s", "end_s"),
    [
        ({}, False, 0, 30),
        ({}, True, 30, 40),
        ({"start_s": 10, "end_s": 30, "held_out_share": 0.5}, False, 10, 20),
        ({"start_s": 10, "end_s": 30, "held_out_share": 0.5}, True, 20, 30),
    ],
)
def test_a_stretch_of_a_trace_plays_in_a_loop(game, trace, window, held_out, start_s, end_s):
    car = replayed(game(trace(CLOCK) | {"mobility": window}, held_out=held_out), 400)[:, 0]
    time_s = car["x"] / 10
    assert start_s <= time_s.min() < start_s + 0.11
    assert end_s - 0.11 < time_s.max() <= end_s
    assert np.allclose(np.diff(time_s) % (end_s - start_s), 0.1)
    assert np.allclose(car["vx"], 10)


def test_a_vehicle_is_absent_outside_its_samples_and_in_long_gaps(game, trace):
    run = game(trace(CLOCK + [(time, "b", 0, time) for time in (2, 3, 4, 8, 20, 21, 22)]))
    for _ in range(400):
        clock, car = run.world.vehicles.copy()
        time_s = clock["x"] / 10
        assert car["present"] == (2 <= time_s < 8 or 20 <= time_s < 22)
        assert not car["present"] or car["y"] == pytest.approx(time_s)
        assert car["present"] or 1 not in run.world.observe()["vehicle"].agents
        run.play()
    assert run.layout.traffic.mean_present() == pytest.approx(1 + 8 / 30)


@pytest.mark.parametrize(
    ("keys", "count"),
    [({}, 20), ({"mobility.share": 0.5}, 10), ({"fleet.vehicles": 3}, 3), ({"fleet.vehicles": 99}, 20)],
)
def test_keys_thin_out_a_trace(game, trace, keys, count):
    samples = [(time, car, time, car) for car in range(20) for time in range(5)]
    assert game(trace(samples) | keys).layout.counts["vehicle"] == count


def test_parked_vehicles_in_one_place_make_a_world(game, trace):
    run = game(trace([(time, car, 7, 7) for car in range(3) for time in range(5)]) | {"districts": 2})
    assert run.play(40).drain().total("done") > 0


@pytest.mark.parametrize(
    ("times", "keys", "message"),
    [
        (range(41), {"mobility.start_s": 40}, "mobility.start_s=40"),
        ([0, 1, 2, 3, 40], {}, "no vehicle drives in the held-out stretch"),
        ([0, 38, 39, 40], {}, "no vehicle drives in the training stretch"),
    ],
)
def test_a_stretch_without_traffic_is_refused(game, trace, times, keys, message):
    with pytest.raises(InputError, match=message):
        game(trace([(time, "a", time, 0) for time in times]) | keys)


@pytest.mark.parametrize("kind", ["grid", "highway", "trace"])
def test_a_vehicles_two_rsus_are_the_nearest_in_every_slot(game, trace, kind):
    rng = np.random.default_rng(0)
    samples = [(time, car, *rng.uniform(0, 900, 2)) for car in range(40) for time in range(0, 40, 5)]
    run = game(trace(samples) if kind == "trace" else {"mobility.map": kind, "mobility.speed_mps": (30, 60)})
    for _ in range(150):
        cars = run.play(new_tasks=False).world.vehicles
        nearest = run.layout.rsu_tree.query(np.column_stack([cars["x"], cars["y"]]), 2)[1]
        assert np.array_equal(nearest, np.column_stack([cars["rsu"], cars["second_rsu"]]))


def test_a_replay_skips_the_time_in_which_nobody_drives(game, trace):
    samples = [
        (start + second, car, second, 0)
        for car, start in (("a", 0), ("b", 100), ("c", 390))
        for second in range(11)
    ]
    run = game(trace(samples) | {"fleet": {"rsus": 1, "uavs": 0, "ugvs": 0}})
    present = np.array([run.play().world.vehicles["present"].copy() for _ in range(400)])
    assert present.sum(axis=0) == pytest.approx([200, 200, 0], abs=2)
    assert run.layout.traffic.mean_present() == pytest.approx(1)


def test_the_grid_grows_to_hold_the_sites(game, tmp_path):
    (tmp_path / "sites.csv").write_text("x,y\n100,50\n2100,700\n")
    assert game({"sites": tmp_path / "sites.csv"}).layout.traffic.extent_m == (2000, 2000)
