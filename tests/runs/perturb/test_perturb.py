import gzip
import json
import math
import subprocess
import sys

import dp_accounting
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pyproj
import pytest
from lxml import etree

from fedvec.errors import InputError
from fedvec.io.new_file import write_new
from fedvec.io.poses import read_poses
from fedvec.io.scans import read_scan
from fedvec.io.tally import Tally
from fedvec.io.traces import read_trace
from fedvec.runs.perturb import perturb, table

SAMPLES = [(t, f"from_main_street_{v}", 1000.0 * v + 10 * t, 500.0 + v) for t in range(12) for v in range(3)]


@pytest.fixture(autouse=True)
def repeatable_keys(monkeypatch):
    monkeypatch.setattr("secrets.token_bytes", np.random.default_rng(0).bytes)


def lines(form):
    return "".join(
        form.format(t=t, id=name, n=name[-1], x=x, y=y, lon=10 + x / 1e5, lat=50 + y / 1e5) + "\n"
        for t, name, x, y in SAMPLES
    )


def scan_file(tmp_path, width=4, points=5000):
    rng = np.random.default_rng(0)
    scan = np.column_stack(
        [np.arange(points) * 1000, rng.normal(size=(points, 2)), np.ones((points, width - 3))]
    )
    scan.astype("<f4").tofile(tmp_path / "in.bin")
    return tmp_path / "in.bin"


@pytest.mark.parametrize("width", [4, 5])
def test_a_scan_is_noised_shuffled_and_stripped(tmp_path, width):
    result = perturb(scan_file(tmp_path, width), tmp_path / "out.bin", 1.0)
    raw, told = read_scan(tmp_path / "in.bin"), read_scan(tmp_path / "out.bin")
    origin = np.rint(told[:, 0] / 1000).astype(int)
    moves = told[:, :3] - raw[origin, :3]
    assert told.shape == raw.shape
    assert result["sigma_min"] == pytest.approx(37.306316)
    assert 37.306316 < moves.std() < 1.1 * 37.306316
    assert moves.any(1).all()
    assert not told[:, 3:].any()
    assert abs(np.corrcoef(origin, np.arange(len(raw)))[0, 1]) < 0.05


def test_the_whole_is_what_dp_accounting_composes(tmp_path):
    result = perturb(scan_file(tmp_path, points=50), tmp_path / "out.bin", 1.0, 1e-6, 2.0)
    event = dp_accounting.GaussianDpEvent(result["sigma_min"] / result["sensitivity"])
    for count, epsilon in (1, result["epsilon"]), (50, result["whole"]["epsilon"]):
        accountant = dp_accounting.pld.PLDAccountant(value_discretization_interval=1e-3).compose(event, count)
        assert epsilon == pytest.approx(accountant.get_epsilon(1e-6), rel=0.01)


def test_poses_lose_their_rotations(tmp_path):
    raw = np.random.default_rng(0).normal(size=(2000, 3, 4))
    np.savetxt(tmp_path / "07.txt", raw.reshape(-1, 12))
    result = perturb(tmp_path / "07.txt", tmp_path / "out.txt", 5.0)
    told = read_poses(tmp_path / "out.txt")
    assert (told[:, :, :3] == np.eye(3)).all()
    assert (told - raw)[:, :, 3].std(0) == pytest.approx(8.918683, rel=0.08)
    assert result["whole"]["points"] == 2000


XML = (
    "<!-- made from main_street.net.xml -->\n<fcd-export>\n"
    + lines(
        '<timestep time="{t}"><vehicle id="{id}" x="{x}" y="{y}" speed="13.579" lane="main_street_0"/>'
        '<person id="main_street" x="{x}" y="{y}"/></timestep>'
    )
    + "</fcd-export>\n"
)
STARTS = "".join(f"$node_({v}) set X_ {1000 * v}\n$node_({v}) set Y_ {500 + v}\n" for v in range(3))
TRACES = {
    "fcd.xml": (XML, '<?xml version="1.0"'),
    "fcd.csv": (
        "timestep_time;person_id;person_x;person_y;person_speed;person_lane\n"
        + lines("{t};{id};{x};{y};13.579;main_street_0\n{t};main_street{n};{x};{y};1;"),
        "timestep_time;vehicle_id;vehicle_x;vehicle_y\n0;0;",
    ),
    "taxi.txt": (lines("{id},2008-02-04 08:00:{t:02},{lon},{lat}"), "0,2008-02-04 08:00:00,10.0"),
    "gps.tsv": (
        "Trips on main_street\nLatitude\tLongitude\troad\ttimestamp\ttaxi id\n"
        + lines("{lat}\t{lon}\tmain_street\t17000000{t:02}000\t{id}"),
        "Latitude\tLongitude\ttimestamp\ttaxi id\n50.00",
    ),
    "export.tcl": (STARTS + lines('$ns_ at {t} "$node_({n}) setdest {x} {y} 13.579"'), "$node_(0) set X_ "),
}


def assert_same_but_noised(raw_path, told_path, columns=(), told_columns=()):
    """A centimetre of radius keeps every sample next to its origin."""
    result = perturb(raw_path, told_path, 1.0, radius_m=0.01, columns=columns)
    tallies = Tally(), Tally()
    raw = read_trace(raw_path, columns=columns, tally=tallies[0])
    told = read_trace(told_path, columns=told_columns, tally=tallies[1])
    assert tallies[0].format == tallies[1].format
    assert (told.start_s, told.names, told.frame.geographic) == (
        raw.start_s,
        ("0", "1", "2"),
        raw.frame.geographic,
    )
    order = told.x_m.argsort()
    assert np.array_equal(told.time_s[order], raw.time_s)
    misses_m = np.hypot(told.x_m[order] - raw.x_m, told.y_m[order] - raw.y_m)
    assert 0.01 < misses_m.mean() < 0.3
    assert (result["points"], result["whole"]["points"]) == (36, 12)
    return result


@pytest.mark.parametrize("packed", [False, True], ids=["plain", "gzipped"])
@pytest.mark.parametrize("name", TRACES)
def test_a_trace_keeps_its_format_and_nothing_that_tells_its_place(tmp_path, name, packed):
    (text, start), opener, out = (
        TRACES[name],
        gzip.open if packed else open,
        tmp_path / f"out{'.gz' * packed}",
    )
    with opener(tmp_path / name, "wt") as file:
        file.write(text)
    assert_same_but_noised(tmp_path / name, out)
    with opener(out, "rt") as file:
        told = file.read()
    assert told.startswith(start)
    assert "main_street" not in told
    assert "13.579" not in told


def test_xml_has_only_ids_and_positions_and_the_command_says_so(tmp_path):
    (tmp_path / "in.xml").write_text(XML)
    result = perturb(tmp_path / "in.xml", tmp_path / "out.xml", 1.0)
    elements = {(element.tag, *element.attrib) for element in etree.parse(tmp_path / "out.xml").iter()}
    assert elements == {("fcd-export",), ("timestep", "time"), ("vehicle", "id", "x", "y")}
    dropped = next(note for note in table(result).notes if note.startswith("Dropped"))
    assert all(word in dropped for word in ("speed", "lane", "36 samples of persons"))


@pytest.mark.parametrize("clock", [pa.float64(), pa.timestamp("s")])
def test_parquet_stays_parquet(tmp_path, clock):
    times, names, x, y = zip(*SAMPLES, strict=True)
    times = pa.array(np.add(times, 1_700_000_000)).cast(clock)
    pq.write_table(pa.table([times, names, x, x, y], ["time", "id", "pos", "x", "y"]), tmp_path / "in")
    assert assert_same_but_noised(tmp_path / "in", tmp_path / "out")["columns"]["dropped"] == ["pos"]
    assert pq.read_schema(tmp_path / "out").names == ["time", "id", "x", "y"]


def test_named_columns_keep_their_places(tmp_path):
    (tmp_path / "in").write_text(lines("{lat} {lon} 13.579 {t} {id}"))
    order = ["lat", "lon", "skip", "time", "id"]
    assert_same_but_noised(tmp_path / "in", tmp_path / "out", order, order)
    assert not np.loadtxt(tmp_path / "out")[:, 2].any()


def test_ns2_orders_are_given_at_even_times(tmp_path):
    """The node arrives after 12.3 s, which would tell the length of its leg."""
    orders = '$ns_ at 0 "$node_(0) setdest 123 0 10"\n$ns_ at 20 "$node_(0) setdest 123 100 10"\n'
    (tmp_path / "in").write_text("$node_(0) set X_ 0\n$node_(0) set Y_ 0\n" + orders)
    perturb(tmp_path / "in", tmp_path / "out", 1.0, radius_m=0.01)
    sent = np.array([line.strip('"').split() for line in (tmp_path / "out").read_text().splitlines()[3:]])
    legs = [
        [0, 50, 0, 10],
        [5, 100, 0, 10],
        [10, 123, 0, 4.6],
        [15, 123, 0, 0],
        [20, 123, 50, 10],
        [25, 123, 100, 10],
    ]
    assert sent[:, [2, 5, 6, 7]].astype(float) == pytest.approx(np.array(legs), abs=0.3)


@pytest.mark.parametrize(("lon", "lat"), [(10.0, 0.5), (179.9999, 70.0)])
def test_degrees_get_sigma_in_metres_anywhere(tmp_path, lon, lat):
    (tmp_path / "in").write_text("".join(f"7,{60 * t},{lon},{lat}\n" for t in range(4000)))
    perturb(tmp_path / "in", tmp_path / "out", 1.0)
    told = np.loadtxt(tmp_path / "out", delimiter=",")
    bearing, _, metres = pyproj.Geod(ellps="WGS84").inv(*np.full((4000, 2), (lon, lat)).T, *told[:, 2:].T)
    for axis in np.sin, np.cos:
        assert (metres * axis(np.radians(bearing))).std() == pytest.approx(38, rel=0.05)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        *(({"epsilon": value}, "--epsilon must") for value in (0, -1, math.inf, math.nan)),
        *(({"delta": value}, "--delta must") for value in (0, 1, math.nan)),
        *(({"radius_m": value}, "--radius must") for value in (0, math.inf)),
        ({"epsilon": 1e9}, "under a millimetre"),
    ],
)
def test_bad_settings_write_nothing(tmp_path, settings, message):
    with pytest.raises(InputError, match=message):
        perturb(scan_file(tmp_path), tmp_path / "out.bin", **{"epsilon": 1.0} | settings)
    assert not (tmp_path / "out.bin").exists()


def test_nothing_is_overwritten_or_left_half_written(tmp_path):
    path = scan_file(tmp_path)
    before = path.read_bytes()
    for attempt in (lambda: perturb(path, path, 1.0), lambda: write_new(path, [b""])):
        with pytest.raises(InputError, match="never overwritten"):
            attempt()
    with pytest.raises(InputError, match="folder does not exist"):
        perturb(path, tmp_path / "no" / "out.bin", 1.0)
    with pytest.raises(ZeroDivisionError):
        write_new(tmp_path / "out.bin", (bytes(1 // n) for n in (1, 0)))
    assert path.read_bytes() == before
    assert list(tmp_path.iterdir()) == [path]


def test_the_command_prints_json_and_never_repeats_its_noise(tmp_path):
    for out in "ab":
        command = "perturb", scan_file(tmp_path), "--epsilon", "10", "--out", tmp_path / out, "--json"
        result = json.loads(subprocess.check_output([sys.executable, "-m", "fedvec", *command]))
    assert (result["epsilon"], result["delta"], result["sensitivity"]) == (10, 1e-5, 10)
    assert result["sigma_min"] == pytest.approx(4.998886)
    assert "10 m" in result["unit"]
    assert (tmp_path / "a").read_bytes() != (tmp_path / "b").read_bytes()
