import numpy as np
import pytest

from fedvec.errors import InputError
from fedvec.io.traces import read_trace

START = "$node_(0) set X_ 0\n$node_(0) set Y_ 0\n$node_(0) set Z_ 0\n"


def order(time, x, y, speed, node=0):
    return f'$ns_ at {time} "$node_({node}) setdest {x} {y} {speed}"\n'


def place(trace, time_s):
    own = slice(*trace.first[:2])
    axes = zip((trace.x_m, trace.y_m), trace.frame.origin_m, strict=True)
    return [np.interp(time_s, trace.time_s[own], values[own]) + origin for values, origin in axes]


def test_a_node_drives_waits_and_is_never_absent(save):
    parked = "$node_(1) set X_ 5\n$node_(1) set Y_ 5\n$god_ set-dist 0 1 1\n"
    trace = read_trace(
        save(f"# {order(1, 9, 9, 9)}{order(500, 30, 0, 2)}{START}{order(0, 30, 40, 5)}{parked}")
    )
    places = [place(trace, time_s) for time_s in (4, 10, 499, 510, 520)]
    np.testing.assert_allclose(places, [(12, 16), (30, 40), (30, 40), (30, 20), (30, 0)], atol=1e-4)
    assert trace.time_s[trace.first[1:] - 1].tolist() == [520, 520]
    assert np.diff(trace.time_s).max() <= trace.driven_gap_s


@pytest.mark.parametrize("seed", range(5))
def test_random_orders_match_a_stepped_simulation(save, seed):
    rng = np.random.default_rng(seed)
    orders = {int(t): (*rng.integers(1, 99, 2), rng.integers(0, 9)) for t in rng.choice(60, 8, replace=False)}
    trace = read_trace(save(START + "".join(order(time, *rest) for time, rest in orders.items())))
    at, (x, y, speed) = np.zeros(2), (0, 0, 0)
    for second in range(70):
        assert place(trace, second) == pytest.approx(at, abs=1e-3)
        x, y, speed = orders.get(second, (x, y, speed))
        left = np.hypot(*((x, y) - at))
        at = at + ((x, y) - at) * min(speed / max(left, 1e-12), 1)


def test_a_timed_set_is_a_jump(save):
    jump = '$ns_ at 20 "$node_(0) set X_ 70"\n$ns_ at 20 "$node_(0) set Y_ 80"\n'
    trace = read_trace(save(START + order(0, 10, 0, 1) + jump + order(30, 70, 90, 1)))
    places = [place(trace, time_s) for time_s in (19.9, 20, 35)]
    np.testing.assert_allclose(places, [(10, 0), (70, 80), (70, 85)])


def test_sumos_export_holds_positions(save):
    late = "$node_(1) set X_ 300\n$node_(1) set Y_ 0\n" + order(1, 300, 0, 9, 1) + order(2, 309, 0, 9, 1)
    trace = read_trace(save(START + order(0, 0, 0, 3) + order(1, 10, 0, 3) + late))
    assert (trace.time_s.tolist(), trace.x_m.tolist()) == ([0, 1, 1, 2], [0, 10, 300, 309])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (START, "nothing moves"),
        (order(0, 1, 1, 1), "node 0 has no start"),
        (START + order(0, 1, "north", 1), "line 4: .* not of the form"),
        (START + order(0, 1, 1, 1)[:-3], "line 4: .* not of the form"),
        (START + order(0, 1, 1, -1), "line 4: a time or speed is negative"),
        (START + order(0, 1, 1, 1e-300), "speed near 0"),
        (START + "x" * 20_000, "line 4: is past the limit"),
    ],
    ids=range(7),
)
def test_a_bad_file_is_refused(save, text, cause):
    with pytest.raises(InputError, match=cause):
        read_trace(save(text))
