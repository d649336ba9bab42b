import numpy as np
import pytest

from fedvec.world.observations import Target
from fedvec.world.records import RSU_KIND, UGV_KIND

ONE_CELL = {"fleet.rsus": 1, "mobility.area_m2": 4e4, "attack.kind": "none", "groups.ugv_patrol_m": 5}


@pytest.mark.parametrize("supply", ["all-vms", "off"], ids=["from UGVs", "from the cloud"])
def test_bought_capacity_shortens_the_queue(game, supply):
    def mean_wait_s(units):
        keys = ONE_CELL | {"fleet.vehicles": 45, "fleet.uavs": 0}
        run = game(keys, vehicle=(Target.NEAREST_RSU, 0), rsu=(units,), ugv=supply)
        return np.mean([run.play().world.nodes["wait_s"][0] for _ in range(200)])

    none, some, more = map(mean_wait_s, (0, 2, 8))
    assert none > some > more
    assert none > 2 * more


def test_a_vm_that_is_sold_runs_no_subtask(game):
    run = game(ONE_CELL, vehicle="local", rsu=(40,), ugv=(0.5, 1, 1))
    world, sold = run.world, 0
    for _ in range(100):
        if orders := run.step(world, world.observe()):
            deals = run.deal(world, orders)
            world.settle(deals)
            for ugv, sale in zip(world.nodes[run.layout.nodes("ugv")], deals.sales, strict=True):
                sold += sale["units"]
                assert not world.free_s[ugv["first_core"] :][: sale["units"]].any()
    assert sold > 0
    assert run.total("groups_formed") > 0


def test_no_group_forms_when_every_vm_goes_to_the_auction(game):
    assert game(ONE_CELL, rsu=(40,), ugv="all-vms").play(40).total("groups_formed") == 0


def test_what_an_rsu_pays_is_what_its_sellers_get(game):
    keys = ONE_CELL | {"fleet.uavs": 0, "market.unit_cost": 1}
    run = game(keys, vehicle="local", rsu=(8,), ugv="all-vms").play(4)
    objective, money = run.total("objective"), run.total("money")
    assert run.total("units_bought") >= 8
    assert objective[UGV_KIND] == pytest.approx(money - run.total("units_bought"))
    assert run.play().total("objective")[RSU_KIND] == pytest.approx(-0.02 * money)


def test_a_ugv_ranked_twice_exchanges_no_data_with_itself(game):
    keys = ONE_CELL | {"fleet.uavs": 1, "fleet.ugvs": 1, "compute.ugv_vms": 8, "groups.deadline_s": 100}
    delays_s = []
    for places in [0] * 5, [0, 1, 0, 1, 0]:
        run = game(keys | {"tasks.rate_hz": 1e-9}, uav=(0, 0, 0, 0, -1, -1), ugv=(0, 1, 1))
        deals = run.deal(run.world, run.step(run.world, run.world.observe()))
        deals.groups["places"] = places
        run.world.settle(deals)
        delays_s.append(run.play(20, new_tasks=False).mean("delay_s"))
    assert delays_s[0] == delays_s[1]


def test_a_uav_keeps_to_its_speed_and_its_leash(game):
    run = game(uav=(30, 40, -1, -1, -1, -1))
    uavs = run.layout.nodes("uav")
    for slots, expected_m in (10, [9, 12]), (200, [150, 200]):
        nodes = run.play(slots).world.nodes[uavs]
        flown_m = np.column_stack([nodes["x"], nodes["y"]]) - run.layout.homes[uavs]
        assert np.allclose(flown_m, expected_m)
