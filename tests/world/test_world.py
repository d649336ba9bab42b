import numpy as np
import pytest

from fedvec.errors import InputError
from fedvec.world.observations import OWN, SERVER, Own, Server, Target
from fedvec.world.records import VEHICLE_KIND

SCENES = {
    "city": {},
    "four districts": {"districts": 4, "mobility.speed_mps": (30, 60)},
    "a district for each RSU": {"districts": 8, "mobility.speed_mps": (30, 60)},
    "highway": {"mobility.map": "highway", "districts": 3},
    "one of each": {"fleet": {"vehicles": 1, "rsus": 1, "uavs": 1, "ugvs": 1}},
    "no UAVs": {"fleet.uavs": 0, "fleet.rsus": 2, "districts": 2},
    "no UGVs": {"fleet.ugvs": 0, "fleet.rsus": 3},
    "UAVs that share homes": {"fleet.uavs": 100, "radio.channels": 1},
    "out of range": {"radio.range_m": 1e-3, "groups.range_m": 1e-3, "market.reach_m": 1e-3},
    "no bandwidth": {"radio.bandwidth_hz": 1e-3, "radio.power_w": 1e-300},
    "only blackholes": {"attack": {"kind": "blackhole", "share": 1}},
    "deadlines within a slot": {"tasks.deadline_s": 1e-6, "groups.deadline_s": 1e-6},
    "huge tasks": {"tasks.size_bits": 1e15, "tasks.rate_hz": 10},
    "long slots": {"time.slot_s": 60, "tasks.rate_hz": 0.01, "districts": 4},
}


def check_books(run, slots):
    """Count the tasks from outside, as the decisions of vehicles and UAVs."""
    created, offloadings = 0, []
    for slot in range(slots):
        run.play()
        for seen in run.seen:
            assert all(np.isfinite(obs).all() for _, obs in seen.values())
            created += len(seen["vehicle"].agents) + (len(seen["uav"].agents) if "uav" in seen else 0)
            offloadings += [(slot, agent) for agent in seen["vehicle"].agents.tolist()]
        in_flight = sum(world.in_flight for world in run.worlds)
        assert created == run.total("created") == sum(map(run.total, ("done", "late", "lost"))) + in_flight
        owned = np.concatenate([world.ids for world in run.worlds])
        assert sorted(owned) == list(range(run.layout.counts["vehicle"]))
    run.drain()
    assert not any(world.in_flight for world in run.worlds)
    assert created == sum(map(run.total, ("done", "late", "lost"))) == run.total("delays").sum() > 0
    assert np.isfinite(run.total("cost"))
    rewards = np.concatenate([world.rewards.take() for world in run.worlds])
    assert sorted(rewards[rewards["kind"] == VEHICLE_KIND][["slot", "agent"]].tolist()) == sorted(offloadings)


@pytest.mark.parametrize("way", ["greedy", "random", (Target.SECOND_RSU, 0.5)], ids=str)
@pytest.mark.parametrize("scene", SCENES)
def test_every_task_is_done_late_lost_or_in_flight(game, scene, way):
    check_books(game(SCENES[scene], vehicle=way, rsu="fixed"), 60)


def test_no_task_goes_missing_when_vehicles_come_go_and_jump(game, trace):
    rng = np.random.default_rng(0)
    times = [0, 1, 2, 3, 15, 16, 17, 18, 19, 20]
    keys = trace([(time, car, *rng.uniform(0, 900, 2)) for car in range(40) for time in times[car % 3 :]])
    run = game(keys | {"districts": 4}, vehicle="random")
    check_books(run, 200)
    assert run.total("handovers") > 100


def test_a_graph_task_is_in_flight_while_it_waits_for_its_group(game):
    run = game()
    run.step(run.world, run.world.observe())
    assert run.total("created") == sum(map(run.total, ("done", "late", "lost"))) + run.world.in_flight


def test_borders_change_nothing_for_tasks_on_board(game):
    keys = {"methods.matching": "off", "mobility.speed_mps": (30, 60)}
    whole, cut = (game(keys | {"districts": count}, vehicle="local").play(200) for count in (1, 4))
    assert cut.total("handovers") > 100
    for name in "created", "done", "late", "cost", "energy_j":
        assert cut.total(name) == pytest.approx(whole.total(name), rel=1e-12)


def test_the_cost_is_the_weighted_sum_and_a_penalty_for_each_miss(game):
    run = game(vehicle="random", rsu="fixed").play(100).drain()
    spent = 0.59 * run.total("delay_s") + 0.39 * run.total("energy_j") + 0.02 * run.total("money")
    assert min(run.total("late"), run.total("lost")) > 0
    assert run.total("cost") == pytest.approx(spent + run.total("late") + run.total("lost"))


@pytest.mark.parametrize("districts", [1, 3])
def test_a_restored_world_goes_on_as_the_first_does(game, districts):
    first, second = (game({"districts": districts}, vehicle="random", rsu="fixed") for _ in range(2))
    first.play(64)
    second.play(6)
    for source, copy in zip(first.worlds, second.worlds, strict=True):
        copy.restore(source.state())
    for run in first, second:
        for world in run.worlds:
            world.take_tally(), world.rewards.take()
        run.play(64)
    for source, copy in zip(first.worlds, second.worlds, strict=True):
        assert source.tally == copy.tally
        assert np.array_equal(source.rewards.take(), copy.rewards.take())
        for name, rows in source.state().items():
            for field in rows.dtype.names or [...]:
                np.testing.assert_array_equal(rows[field], copy.state()[name][field])


def test_all_policies_meet_the_same_tasks_and_other_seeds_do_not(game):
    def tasks(run):
        views = [run.play().seen[0] for _ in range(40)]
        own = [
            np.column_stack([seen["vehicle"].agents, seen["vehicle"].obs[:, : Own.WAIT_S]]) for seen in views
        ]
        return np.concatenate(
            [rows.ravel() for rows in own + [seen["uav"].obs[:, :3] for seen in views[::4]]]
        )

    greedy = tasks(game())
    assert np.array_equal(greedy, tasks(game(vehicle="local", rsu="none", uav="random", ugv="all-vms")))
    assert np.array_equal(greedy, tasks(game(vehicle="random")))
    assert not np.array_equal(greedy, tasks(game(seed=2)))


def test_hidden_types_show_only_once_a_node_has_had_jobs(game):
    honest, mixed = (
        game({"attack.share": share, "methods.matching": "off"}, vehicle="local").play(21) for share in (0, 1)
    )
    assert mixed.world.nodes["nature"].any()
    for kind, (_, obs) in honest.seen[0].items():
        assert np.array_equal(obs, mixed.seen[0][kind].obs)


def test_a_blackhole_loses_trust_only_when_a_deadline_passes(game):
    keys = {"attack": {"kind": "blackhole", "share": 1}, "tasks.deadline_s": 0.95, "fleet.rsus": 1}
    run = game(keys | {"mobility.area_m2": 1e4}, vehicle=(Target.NEAREST_RSU, 0))
    trusts = [run.play().seen[0]["vehicle"].obs[0, OWN + Server.TRUST] for _ in range(11)]
    assert trusts[:10] == [1] * 10
    assert trusts[10] < 0.5


def test_a_job_that_never_starts_says_nothing_of_a_nodes_speed(game):
    def observed_ghz(busy_until_s):
        keys = {"attack": {"kind": "slow", "share": 1}, "fleet.rsus": 1, "mobility.area_m2": 1e4}
        run = game(keys | {"fleet.vehicles": 20}, vehicle=(Target.NEAREST_RSU, 0), rsu="none")
        run.world.free_s[:] = busy_until_s
        seen = run.play(30).seen[0]["vehicle"].obs[0, OWN:]
        assert run.total("late") > 0
        assert run.world.nodes["kept"][0] > 100
        assert seen[Server.TRUST] == 1
        return seen[Server.GHZ]

    assert observed_ghz(busy_until_s=100) == 4
    assert observed_ghz(busy_until_s=0) == pytest.approx(4 / 3, rel=0.03)


def test_a_server_out_of_range_shows_as_zeros_and_loses_the_task(game):
    run = game({"radio.range_m": 1e-3, "fleet.uavs": 0}, vehicle=(Target.CLOUD, 0)).play(8)
    assert not run.seen[0]["vehicle"].obs[:, OWN : OWN + 4 * SERVER].any()
    assert run.drain().total("lost") == run.total("created")


@pytest.mark.parametrize(
    ("kind", "action"),
    [
        ("vehicle", (6, 0)),
        ("vehicle", (1, -0.5)),
        ("vehicle", (np.nan, 0)),
        ("vehicle", (1,)),
        ("rsu", (-1,)),
        ("uav", (0, 0, 6, 0, 0, 0)),
        ("uav", (np.inf, 0, 0, 0, 0, 0)),
        ("ugv", (2, 0, 1)),
        ("ugv", (1, 0, -1)),
    ],
)
def test_an_impossible_action_is_refused(game, kind, action):
    with pytest.raises(InputError, match=kind):
        game(**{kind: action}).play()
