import numpy as np
import pytest
import simpy

from fedvec.world.observations import Own, Target
from fedvec.world.records import VEHICLE_KIND

BARE = {
    "fleet": {"uavs": 0, "ugvs": 0},
    "attack.kind": "none",
    "radio": {"fading": False, "range_m": 1e7},
    "compute.handover_s": 0,
    "cost": {"delay_weight": 1, "energy_weight": 0, "money_weight": 0, "penalty": 0},
    "tolls": {"radio_per_s": 0, "queue_per_s": 0},
}
"""Nothing but the queues, and a reward that is minus the delay."""
TO_RSU = (Target.NEAREST_RSU, 0)
LOAD = 0.6


@pytest.mark.parametrize("place", ["rsu", "vehicle"])
@pytest.mark.parametrize(
    ("law", "theory_s"),
    [("exponential", 1 / (1 - LOAD)), ("uniform", 1 + LOAD / (2 * (1 - LOAD)))],
    ids=["M/M/1", "M/D/1"],
)
def test_mean_delay_is_that_of_queueing_theory(game, place, law, theory_s):
    """200 queues with jobs of 1 s. Vehicles race along, so that every RSU gets the same Poisson stream."""
    vehicles, slot_s = (1000, 0.1) if place == "rsu" else (200, 0.02)
    keys = BARE | {
        "fleet.vehicles": vehicles,
        "fleet.rsus": 200 if place == "rsu" else 1,
        "time.slot_s": slot_s,
        "mobility": {"map": "highway", "highway_m": 20_000, "speed_mps": (1000, 2000)},
        "tasks": {"rate_hz": LOAD * 200 / vehicles, "size_bits": 1000, "cycles_per_bit": 1e6},
        "tasks.size_law": law,
        "tasks.deadline_s": 1000,
        "compute": {"rsu_cores": 1, "rsu_hz": 1e9, "vehicle_hz": 1e9, "handover_s": 0},
    }
    run = game(keys, vehicle=TO_RSU if place == "rsu" else "local", rsu="none", uav="off")
    run.play(round(30 / slot_s)).world.take_tally()
    run.play(round(1000 / slot_s))
    print(
        f"{place}, {law}: {run.mean('delay_s'):.3f} s over {run.total('done'):.0f} tasks, theory {theory_s}"
    )
    assert run.total("late") == run.total("lost") == 0
    assert run.mean("delay_s") == pytest.approx(theory_s, rel=0.04)


def simpy_ends(jobs, cores):
    """When each (arrival, service, due) leaves a first-come, first-served server that gives up when due."""
    env, ends = simpy.Environment(), {}
    server = simpy.Resource(env, cores)

    def job(name, arrival_s, service_s, due_s):
        yield env.timeout(arrival_s)
        due = env.timeout(due_s - arrival_s)
        with server.request() as turn:
            if turn in (yield turn | due):
                yield env.timeout(service_s) | due
        ends[name] = env.now

    for name, times in jobs.items():
        env.process(job(name, *times))
    env.run()
    return ends


@pytest.mark.parametrize(("cores", "vehicles"), [(1, 4), (4, 15), (32, 120)])
def test_every_task_ends_when_simpy_says(game, cores, vehicles):
    keys = BARE | {"fleet.vehicles": vehicles, "fleet.rsus": 1, "mobility.area_m2": 1e4}
    keys |= {"compute.rsu_cores": cores, "radio.model": "power-law", "radio.bandwidth_hz": 4e8}
    run = game(keys, vehicle=TO_RSU, rsu="none")
    world, jobs = run.world, {}
    for slot in range(200):
        seen = world.observe()
        agents, obs = seen["vehicle"]
        cars, (x, y) = world.vehicles[agents], run.layout.homes[0]
        signal_w = 0.2 * 1e-3 * ((cars["x"] - x) ** 2 + (cars["y"] - y) ** 2 + 5**2) ** -1.5
        band_hz = 4e8 / max(len(agents), 1)
        rate_bps = band_hz * np.log2(1 + signal_w / (10 ** ((-174 + 9 - 30) / 10) * band_hz))
        for agent, task, rate in zip(agents, obs.astype(float), rate_bps, strict=True):
            upload_s = task[Own.MBIT] * 1e6 / rate
            assert upload_s < 0.1
            jobs[slot, agent] = slot / 10 + upload_s, task[Own.GCYCLES] / 4, slot / 10 + task[Own.DEADLINE_S]
        run.step(world, seen)
    run.drain()

    rewards = world.rewards.take()
    ends = {
        (row["slot"], row["agent"]): row["slot"] / 10 - float(row["reward"])
        for row in rewards
        if row["kind"] == VEHICLE_KIND
    }
    expected = simpy_ends(jobs, cores)
    print(
        f"{cores} cores: {len(ends)} tasks, within {max(abs(ends[at] - expected[at]) for at in ends):.1e} s"
    )
    assert ends == pytest.approx(expected, abs=1e-5)
    assert run.total("late") == sum(expected[name] > due_s - 1e-9 for name, (*_, due_s) in jobs.items()) > 0


@pytest.mark.parametrize("way", ["greedy", TO_RSU], ids=["greedy", "nearest RSU"])
@pytest.mark.parametrize(
    ("key", "worsening"),
    [("fleet.vehicles", (50, 100, 200, 400)), ("radio.bandwidth_hz", (80e6, 40e6, 20e6, 10e6))],
)
def test_delay_rises_with_vehicles_and_falls_with_bandwidth(game, way, key, worsening):
    keys = {"methods.matching": "off", "attack.kind": "none"}
    delays_s = [
        game(keys | {key: value}, vehicle=way).play(256).drain().mean("delay_s") for value in worsening
    ]
    print(key, worsening, way, np.round(delays_s, 4))
    assert (np.diff(delays_s) > 0).all()


def test_a_task_on_board_takes_its_cycles_and_their_energy(game):
    keys = {"fleet": {"vehicles": 1, "uavs": 0}, "compute.vehicle_hz": 1e9}
    keys["tasks"] = {"rate_hz": 10, "size_bits": 1e5, "cycles_per_bit": 500, "deadline_s": 1}
    run = game(keys, vehicle="local").play(10).drain()
    assert run.mean("delay_s") == pytest.approx(0.05)
    assert run.mean("energy_j") == pytest.approx(0.05)  # 1e-27 × (1e9)² × 5e7
    assert run.mean("cost") == pytest.approx(0.59 * 0.05 + 0.39 * 0.05)


def test_the_cloud_adds_its_backhaul_and_its_price(game):
    keys = {"fleet": {"vehicles": 1, "uavs": 0}, "mobility.area_m2": 1e4, "attack.kind": "none"}
    keys["tasks"] = {"rate_hz": 10, "size_bits": 1e5, "cycles_per_bit": 500, "deadline_s": 1}
    near, far = (
        game(keys, vehicle=(target, 0)).play(10).drain() for target in (Target.NEAREST_RSU, Target.CLOUD)
    )
    assert far.mean("delay_s") - near.mean("delay_s") == pytest.approx(1e5 / 50e6 + 0.1)
    assert far.mean("money") == pytest.approx(3.0 * (5e7 / 4e9) / 0.4)
