import numpy as np
import pyproj
import pytest

from fedvec.errors import InputError
from fedvec.io.sites import read_sites
from fedvec.io.traces import read_trace

TRACES = {
    "metres": "time,id,x,y\n0,a,1000,2000\n60,a,1600,2400\n",
    "degrees": "time,id,x,y\n0,a,11.30,44.49\n60,a,11.31,44.50\n",
}


def test_without_a_frame_the_sites_make_their_own_map(save):
    assert read_sites(save("Y,name,X\n20,a,500\n,,\n-10,b,700\n"), None).tolist() == [[0, 30], [200, 0]]


def test_degrees_keep_geodesic_distances(save):
    sites_m = read_sites(save("LATITUDE,LONGITUDE\n-37.81,144.95\n-37.82,144.97\n"), None)
    _, _, distance_m = pyproj.Geod(ellps="WGS84").inv(144.95, -37.81, 144.97, -37.82)
    assert np.hypot(*(sites_m[1] - sites_m[0])) == pytest.approx(distance_m, abs=0.01)
    assert sites_m[0, 0] == sites_m[1, 1] == 0


@pytest.mark.parametrize(
    ("unit", "sites"),
    [
        ("metres", "x,y\n1600,2400\n"),
        ("degrees", "lat,lon\n44.50,11.31\n"),
        ("degrees", "x,y\n11.31,44.50\n"),
        ("metres", "lat,lon,x,y\n44.50,11.31,1600,2400\n"),
        ("degrees", "lat,lon,x,y\n44.50,11.31,1600,2400\n"),
    ],
)
def test_a_site_lands_where_a_vehicle_with_its_coordinates_is(save, unit, sites):
    trace = read_trace(save(TRACES[unit]))
    np.testing.assert_allclose(
        read_sites(save(sites), trace.frame), [[trace.x_m[1], trace.y_m[1]]], atol=1e-3
    )


@pytest.mark.parametrize(
    ("unit", "sites", "cause"),
    [
        ("metres", "lat,lon\n44.5,11.3\n", "in degrees but the trace is in metres"),
        ("degrees", "x,y\n1600,2400\n", "in metres but the trace is in degrees"),
        ("degrees", "lon,lat\n44.5,11.3\n", "no site is within 10 km"),
        ("degrees", "lat,lon\n44.5,11.3\n0,0\n", r"site at \(0.0, 0.0\)"),
        ("metres", "x,y\n11.30,44.49\n11.31,44.50\n", "look like degrees"),
        (None, "x,y\n11.30,44.49\n11.31,44.50\n", "look like degrees"),
        (None, "lat,lon\n144.9,-37.8\n", "line 2: .*swapped"),
        (None, "x,lat\n1,2\n", "not one of each"),
        (None, "x,y\n1,\n", "line 2: y is missing"),
        (None, "x,y\n", "no sites"),
    ],
)
def test_refusals(save, unit, sites, cause):
    frame = read_trace(save(TRACES[unit])).frame if unit else None
    with pytest.raises(InputError, match=cause):
        read_sites(save(sites), frame)
