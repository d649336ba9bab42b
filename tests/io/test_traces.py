import contextlib

import numpy as np
import pyproj
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fedvec.errors import InputError
from fedvec.io import samples as samples_module
from fedvec.io.traces import read_trace

SAMPLES = [
    (10.0, "b", 500.0, 20.0),
    (10.5, "b", 510.0, 20.0),
    (10.5, "a", 400.0, 90.0),
    (11.0, "b", 520.0, 25.0),
]
positions = st.tuples(*[st.integers(800, 20_000).map(lambda quarters: quarters / 4)] * 2)
journeys = st.dictionaries(
    st.tuples(st.text("abé7.&<車", min_size=1, max_size=2), st.integers(0, 9)),
    positions,
    min_size=2,
    max_size=30,
).filter(lambda found: len({step for _, step in found}) > 1)


def test_a_small_trace_by_hand(save, encode):
    trace = read_trace(save(encode(SAMPLES)))
    assert trace.names == ("a", "b")
    assert trace.first.tolist() == [0, 1, 4]
    assert trace.time_s.tolist() == [0.5, 0.0, 0.5, 1.0]
    assert trace.x_m.tolist() == [0, 100, 110, 120]
    assert trace.y_m.tolist() == [70, 0, 0, 5]
    assert (trace.start_s, trace.step_s, trace.extent_m) == (10.0, 0.5, (120.0, 70.0))
    assert trace.frame.origin_m == (400.0, 20.0)
    assert not trace.frame.geographic
    dtypes = [array.dtype for array in (trace.first, trace.time_s, trace.x_m, trace.y_m)]
    assert dtypes == [np.int64, np.float64, np.float32, np.float32]


@settings(max_examples=12, deadline=None, derandomize=True)
@given(journeys, st.randoms(use_true_random=False))
def test_format_row_order_and_duplicates_do_not_matter(save, encode, found, random):
    rows = [(float(step), name, *position) for (name, step), position in found.items()]
    rows += random.sample(rows, 2)
    random.shuffle(rows)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(samples_module, "_NAMES_AT_ONCE", 3)
        patch.setattr(samples_module, "_SLAB_VALUES", 7)
        patch.setattr("fedvec.io.table_parquet.BATCH_ROWS", 4)
        trace = read_trace(save(encode(rows)))
    names = np.repeat(trace.names, np.diff(trace.first))
    keys = zip(names, trace.time_s + trace.start_s, strict=True)
    places = zip(trace.x_m + trace.frame.origin_m[0], trace.y_m + trace.frame.origin_m[1], strict=True)
    assert list(zip(keys, places, strict=True)) == sorted(found.items())


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.binary(max_size=3), st.integers(0, 3))
def test_damage_never_escapes_as_another_exception(save, encode, where, junk, dropped):
    data = encode(SAMPLES)
    where = where * 7919 % len(data)
    with contextlib.suppress(InputError):
        trace = read_trace(save(data[:where] + junk + data[where + dropped :]))
        assert np.isfinite(trace.x_m).all()


@pytest.mark.parametrize("lost_bytes", [5, 12])
def test_a_cut_off_file_is_refused(save, encode, lost_bytes):
    with pytest.raises(InputError, match=r"input\.dat.*cut off"):
        read_trace(save(encode(SAMPLES)[:-lost_bytes]))


def test_padding_does_not_make_another_vehicle(save, encode):
    trace = read_trace(save(encode([(0.0, "a", 300.0, 0.0), (1.0, " a ", 310.0, 0.0)])))
    assert (trace.names, trace.first.tolist()) == (("a",), [0, 2])


def test_human_readable_times(save, encode):
    times = ["23:59:59.50", "24:00:00", "1:00:00:00.50"]
    trace = read_trace(save(encode([(time, "a", 300.0 + i, 0.0) for i, time in enumerate(times)])))
    assert (trace.start_s, trace.time_s.tolist()) == (86399.5, [0, 0.5, 1])


@pytest.mark.parametrize(("longitude", "latitude"), [(10.8, 53.9), (-70.6, -33.4), (179.999, -16.8), (0, 0)])
def test_degrees_keep_geodesic_distances(save, longitude, latitude):
    east, north, _ = pyproj.Geod(ellps="WGS84").fwd(longitude, latitude, 60, 2000)
    trace = read_trace(save(f"time,id,x,y\n0,a,{longitude},{latitude}\n100,a,{east},{north}\n"))
    assert trace.frame.geographic
    assert trace.extent_m == pytest.approx((2000 * np.sin(np.pi / 3), 1000), abs=1)


def test_a_small_map_in_metres_is_not_taken_for_degrees(save):
    assert read_trace(save("time,id,x,y\n0,a,10,50\n1,a,11,50\n")).extent_m == (1, 0)


def test_parked_vehicles_leave_the_unit_to_the_user(save):
    path = save("time,id,x,y\n0,a,10,50\n1,a,10,50\n1,b,10,51\n")
    with pytest.raises(InputError, match=r"mobility\.coordinates"):
        read_trace(path)
    assert read_trace(path, "metres").extent_m[1] == 1
    assert read_trace(path, "degrees").extent_m[1] == pytest.approx(111_240, rel=1e-3)


def test_one_stray_position_does_not_turn_degrees_into_metres(save):
    rows = "".join(f"{step},a,{10 + step / 1e4},50\n" for step in range(9))
    with pytest.raises(InputError, match=r"'a' is at \(1000.0, 50.0\)"):
        read_trace(save(f"time,id,x,y\n{rows}9,a,1000,50\n"))


@pytest.mark.parametrize(
    "table",
    [
        "timestep_time;person_id;person_x;person_y;person_lane\n0;p;0;0;\n0;v;300;0;a_0\n1;v;310;0;a_0\n",
        "time;id;x;y;type;lane;edge\n0;v;300;0;car;;a\n0;p;0;0;DEFAULT_PEDTYPE;;a\n1;v;310;0;car;;a\n2;;;;;;\n",
        "timestep_time;person_id;person_x;vehicle_id;vehicle_x;vehicle_y\n0;p;0;;;\n0;;;v;300;0\n1;;;v;310;0\n",
    ],
    ids=["a person came first", "mesoscopic", "xml2csv"],
)
def test_other_layouts_of_sumo_tables(save, table):
    trace = read_trace(save(table))
    assert (trace.names, trace.extent_m) == (("v",), (10, 0))


@pytest.mark.parametrize(
    ("extra", "cause"),
    [
        ((11.0, "b", 521.0, 25.0), "'b' is at two places at 11.0 s"),
        ((12.0, "b", float("nan"), 25.0), r"(line \d+|row 5): x is 'nan', not a finite"),
        ((12.0, "b", 1.0, float("inf")), r"(line \d+|row 5): y is 'inf', not a finite"),
        ((12.0, "", 1.0, 1.0), "id is missing"),
        ((12.0, "b" * 2000, 1.0, 1.0), "limit of 1,000 bytes"),
        ((1e300, "b", 1.0, 1.0), "must be in seconds"),
        ((12.0, "b", 1e300, 1.0), "limit of 2,000 km"),
    ],
)
def test_a_bad_sample_is_named(save, encode, extra, cause):
    with pytest.raises(InputError, match=cause):
        read_trace(save(encode([*SAMPLES, extra])))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("time,id,x,y\n", "no vehicles"),
        ("<fcd-export><timestep time='0'/></fcd-export>", "no vehicles"),
        ("time,person_id,person_x,person_y\n0,p,0,0\n1,p,1,0\n", "no vehicles"),
        ("time,id,x,y\n3,a,0,0\n3,b,500,0\n", "only one time step"),
        ("time,id,x,y\n00:00:01,a,0,0\n00:61:00,a,500,0\n", "line 3: time is '00:61:00'"),
    ],
)
def test_a_file_without_movement_is_refused(save, content, cause):
    with pytest.raises(InputError, match=cause):
        read_trace(save(content))


def test_the_limit_on_samples(save, encode, monkeypatch):
    monkeypatch.setattr(samples_module, "MAX_SAMPLES", 3)
    with pytest.raises(InputError, match="limit of 3 samples"):
        read_trace(save(encode(SAMPLES)))
