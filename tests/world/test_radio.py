import math

import numpy as np
import pytest

from fedvec.config.loading import load_config
from fedvec.world.radio import air_gain, ground_gain, group_rate_bps, link_duration_s, shared_rate_bps
from fedvec.world.records import NODE, VEHICLE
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


def test_users_share_the_band_and_its_interference():
    """A quarter of 40 MHz has -95 dBm of noise. -80 dBm is 15.81 times that and as much interference."""
    rate_bps = shared_rate_bps(world_of(), body(NODE, bandwidth_hz=40e6), 1e-11, 4.0, 4 * 10**-12.5)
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
