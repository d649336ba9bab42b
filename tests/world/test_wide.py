"""Every feature at once, under random actions that use every column."""

import numpy as np
import pytest

from fedvec.methods import routing
from fedvec.world.parcels import Errand
from fedvec.world.records import VEHICLE_KIND

ALL = {
    "fleet.idle_share": 0.25,
    "mobility.speed_mps": (30, 60),
    "tasks": {"priority": (1, 3), "dependent": True},
    "cost": {"privacy_weight": 0.1, "slack_weight": 0.2},
    "trust.model": "bayes",
    "groups.goals": True,
    "radio.range_m": 200,
}
SCENES = {
    "one district": {},
    "four districts": {"districts": 4},
    "contention": {"districts": 3, "mobility.map": "highway", "radio.access": "contention"},
    "data": {"districts": 2, "tasks.kind": "data", "attack.kind": "relay"},
    "long uploads": {"districts": 2, "radio.bandwidth_hz": 2e6, "tasks.dependent": False},
}


def any_offloading(world, obs):
    rng = np.random.default_rng([world.slot, world.district])
    low, high = [0, -0.5, 0, -0.1, 0.1, 0.1, 0.1, 1, 0], [6, 1.1, 6, 1.1, 1, 1, 9, 12, 0.7]
    actions = rng.uniform(low, high, (len(obs), 9))
    return np.clip(actions, 0, [5, 1, 5, 1, 1, 1, 9, 12, 1])


def any_trust(world, obs):
    return np.random.default_rng(world.slot).uniform(-0.2, 1, (len(obs), 2 + 5 * 6)).clip(min=0)


def start(game, scene):
    run = game(ALL | SCENES[scene], vehicle=any_offloading, uav=any_trust, rsu="fixed")
    for world in run.worlds:
        world.router = routing.router(run.config, "geographic", world.s, None)
    return run


def send_updates(run):
    for world in run.worlds:
        world.send_updates(Errand(np.arange(0, 200, 4), 3e8, 1e6, 0.9))


@pytest.mark.parametrize("scene", SCENES)
def test_every_task_and_every_update_is_accounted_for(game, scene):
    run, decisions, created = start(game, scene), [], 0
    for slot in range(80):
        if slot in (5, 40):
            send_updates(run)
        for seen in run.play().seen:
            assert all(np.isfinite(obs).all() for _, obs in seen.values())
            decisions += [(slot, agent) for agent in seen["vehicle"].agents.tolist()]
            created += len(seen["vehicle"].agents) + (len(seen["uav"].agents) if "uav" in seen else 0)
        ended = sum(map(run.total, ("done", "late", "lost")))
        assert created == run.total("created") == ended + sum(world.in_flight for world in run.worlds)
    run.drain()
    assert created == sum(map(run.total, ("done", "late", "lost")))
    assert min(run.total("done"), run.total("relayed"), run.total("groups_formed")) > 0
    assert np.isfinite(run.total("cost"))
    rewards = np.concatenate([world.rewards.take() for world in run.worlds])
    assert np.isfinite(rewards["reward"]).all()
    assert sorted(rewards[rewards["kind"] == VEHICLE_KIND][["slot", "agent"]].tolist()) == sorted(decisions)
    senders = np.concatenate([world.parcels.take()["vehicle"] for world in run.worlds])
    assert sorted(senders) == sorted([*range(0, 200, 4)] * 2)
    for world in run.worlds:
        assert set(world.vehicles[world.ids][["uploads", "holding"]].tolist()) == {(0, 0)}


@pytest.mark.parametrize("scene", SCENES)
def test_a_restored_world_goes_on_as_the_first_does(game, scene):
    first, second = start(game, scene).play(28), start(game, scene).play(10)
    send_updates(first)
    for source, copy in zip(first.play(4).worlds, second.worlds, strict=True):
        copy.restore(source.state())
    for run in first, second:
        for world in run.worlds:
            world.take_tally(), world.rewards.take(), world.parcels.take()
        run.play(32)
    for source, copy in zip(first.worlds, second.worlds, strict=True):
        assert source.take_tally() == copy.take_tally()
        assert np.array_equal(source.rewards.take(), copy.rewards.take())
        assert np.array_equal(source.parcels.take(), copy.parcels.take())
        for name, rows in source.state().items():
            for field in rows.dtype.names or [...]:
                np.testing.assert_array_equal(rows[field], copy.state()[name][field], f"{name} {field}")


def test_an_idle_vehicle_in_reach_of_two_rsus_sells_once_to_the_nearer(game):
    keys = {"fleet": {"vehicles": 20, "rsus": 2, "uavs": 0, "ugvs": 0, "idle_share": 0.5}}
    run = game(keys | {"mobility.area_m2": 4e4, "compute.idle_cores": 2}, vehicle="local", rsu=(30,))
    world, cars = run.world, run.world.vehicles[run.layout.idle]
    apart_m = np.hypot(*(cars[axis][:, None] - world.nodes[axis][:2] for axis in "xy"))
    assert apart_m.max() < 500
    run.play()
    from_cloud = 30 - 2 * np.bincount(apart_m.argmin(axis=1))
    assert world.nodes["leased"].tolist() == [30, 30, *np.minimum(from_cloud, 16), *[2] * 10]
    assert world.nodes["buyer"][4:].tolist() == apart_m.argmin(axis=1).tolist()
    assert (run.total("winners"), run.total("units_bought")) == (10, 60)


def test_cores_bought_from_idle_vehicles_run_an_rsus_jobs(game):
    keys = {
        "fleet": {"vehicles": 80, "rsus": 1, "uavs": 0, "ugvs": 0, "idle_share": 0.5},
        "attack.kind": "none",
    }
    keys |= {"mobility.area_m2": 4e4, "compute.idle_hz": 4e9}
    none, some = (game(keys, vehicle="edge", rsu=(units,)).play(60).drain() for units in (0, 8))
    idle_cores = some.world.nodes["first_core"][2:]
    assert some.world.free_s[idle_cores].any() and not none.world.free_s[idle_cores].any()
    assert some.mean("delay_s") < none.mean("delay_s")
