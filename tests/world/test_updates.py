import numpy as np
import pytest

from fedvec.world.parcels import Errand
from fedvec.world.records import DONE, LATE, LOST

QUIET = {
    "fleet": {"vehicles": 1, "rsus": 1, "uavs": 0, "ugvs": 0},
    "mobility": {"area_m2": 1e4, "speed_mps": 1e-9},
    "radio": {"fading": False, "model": "power-law", "bandwidth_hz": 2e6},
    "compute.vehicle_hz": 1e9,
}


def send(game, deadline_s, keys=None):
    """An update of 0.25 s of training and 4 Mbit. Also the seconds on air that its edge node expects."""
    run = game(QUIET | (keys or {}))
    rate_bps = run.world.prospects()["rate_bps"][0]
    run.world.send_updates(Errand(np.array([0]), 2.5e8, 4e6, deadline_s))
    (parcel,) = run.play(40, new_tasks=False).world.parcels.take()
    assert not run.world.vehicles[["uploads", "holding"]].tolist()[0] > (0, 0)
    assert run.total("created") == run.world.in_flight == 0
    return parcel, rate_bps


def test_an_update_is_trained_and_then_sent(game):
    parcel, rate_bps = send(game, 3)
    assert parcel["outcome"] == DONE
    expected = 0.25 + 4e6 / rate_bps, 0.25 + 0.2 * 4e6 / rate_bps, 4e6
    assert parcel[["seconds", "energy_j", "bits"]].item() == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("deadline_s", [0.12, 0.2, 0.33], ids=["in training", "as a slot ends", "on air"])
def test_an_update_is_given_up_at_its_deadline(game, deadline_s):
    parcel, rate_bps = send(game, deadline_s)
    assert parcel["outcome"] == LATE
    assert parcel["seconds"] == pytest.approx(deadline_s)
    assert parcel["bits"] == pytest.approx(rate_bps * max(deadline_s - 0.25, 0), rel=1e-6)


def test_an_update_from_out_of_range_is_lost(game):
    parcel, rate_bps = send(game, 3, {"radio.range_m": 1e-3})
    assert (parcel["outcome"], parcel["bits"], rate_bps) == (LOST, 0, 0)
