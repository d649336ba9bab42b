from datetime import UTC, datetime, timedelta, timezone

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fedvec.errors import InputError
from fedvec.io.tally import Tally
from fedvec.io.traces import read_trace

START = datetime(2008, 2, 13, 23, 58, tzinfo=UTC)
FIXES = [
    (taxi, START + timedelta(minutes=n), 116.3 + n / 200, 39.9 + taxi / 100)
    for n in (3, 0, 1, 2)
    for taxi in (2, 1)
]


def table(spell="%Y-%m-%d %H:%M:%S", layout="{id},{time},{lon},{lat}", header=""):
    spelt = spell if callable(spell) else lambda time: time.strftime(spell)
    return header + "".join(layout.format(id=i, time=spelt(t), lon=x, lat=y) + "\n" for i, t, x, y in FIXES)


def check(trace):
    assert (trace.names, trace.start_s) == (("1", "2"), START.timestamp())
    assert trace.time_s.tolist() == [0, 60, 120, 180] * 2
    assert np.diff(trace.x_m[:4]) == pytest.approx(111_320 * np.cos(np.radians(39.91)) / 200, rel=3e-3)
    assert trace.extent_m[1] == pytest.approx(1110, rel=3e-3)


@pytest.mark.parametrize(
    "spell",
    [
        *(
            "%Y-%m-%d %H:%M:%S",
            "%Y-%m-%dT%H:%M:%S.000Z",
            "%Y/%m/%d %H:%M",
            "%d/%m/%Y %H:%M:%S",
            "%Y%m%d%H%M%S",
        ),
        *(
            "%m/%d/%y %I:%M:%S %p",
            "%d.%m.%Y %H:%M",
            "%d-%b-%Y %H:%M UTC",
            '"%B %d, %Y, %I:%M %p"',
            "%a %b %d %T %Y",
        ),
        datetime.timestamp,
        lambda time: int(time.timestamp() * 1000),
        lambda time: time.astimezone(timezone(timedelta(hours=time.minute % 3))).isoformat(),
        lambda time: time.astimezone(timezone(-timedelta(minutes=210))).strftime("%Y/%m/%d %H:%M %z"),
    ],
)
def test_every_spelling_gives_the_same_moments(save, spell):
    check(read_trace(save(table(spell))))


@pytest.mark.parametrize(
    ("layout", "header", "columns"),
    [
        ("{lat};x;{time};{id};{lon}", "Taxis\n\nLatitude;Note;Timestamp;Taxi ID;LNG\n", ()),
        ("7,{time},{id},{lon},{lat},9,9", "id,time,cab_id,lon,lat,lane,speed\n", ()),
        ("{id}\t{time}\t{lon}\t{lat}", "Taxis of 2008\n", ()),
        ("{lat},{lon},1,{time},{id}", "", ("lat", "lon", "skip", "time", "id")),
        ("{id},{time},{lat},{lon}", "Wagen,Zeit,Breite,Laenge\n", ("id,time,lat,lon",)),
        ("{id} {time} {lon} {lat}", "id date time lon lat\n", ()),
    ],
)
def test_layouts(save, layout, header, columns):
    check(read_trace(save(table(layout=layout, header=header)), "auto", columns))


def test_parquet_with_timestamps(tmp_path):
    columns = list(map(list, zip(*FIXES, strict=True)))
    pq.write_table(pa.table(columns, ["id", "timestamp", "lon", "lat"]), tmp_path / "t")
    check(read_trace(tmp_path / "t"))


@pytest.mark.parametrize(
    "text",
    [
        table(layout="{id},{time},{lat},{lon}"),
        table(layout="{id},{time},{lon},{lat},5"),
        table(layout="{time},{id},{lon},{lat}"),
        table(datetime.timestamp, "{time},{id},{lon},{lat}"),
        table(header="Wagen,Zeit,Breite,Laenge\n"),
        table(lambda time: time.timestamp() / 86_400),
    ],
)
def test_an_unclear_layout_shows_the_key(save, text):
    with pytest.raises(InputError, match=r"mobility\.columns=\["):
        read_trace(save(text))


def test_a_key_that_lacks_a_column_is_refused(save):
    with pytest.raises(InputError, match=r"mobility\.columns=id,time,lon must name"):
        read_trace(save(table()), "auto", ("id", "time", "lon"))


def test_day_or_month_first_is_never_guessed(save):
    path = save("a,03/04/2020 10:00,9.1,50\na,03/05/2020 10:00,9.2,50\n")
    with pytest.raises(InputError, match="time-dmy or time-mdy"):
        read_trace(path)
    days = [
        read_trace(path, "auto", ("id", time, "lon", "lat")).step_s / 86_400
        for time in ("time-dmy", "time-mdy")
    ]
    assert days == [30, 1]


def test_the_last_date_of_a_long_file_settles_the_order(save):
    rows = "".join(f"car{n},03/04/2020 10:00,9.1,50\n" for n in range(40_000))
    assert read_trace(save(f"{rows}car0,03/13/2020 10:00,9.2,50\n")).step_s == 9 * 86_400


@pytest.mark.parametrize("time", ["2008-02-30 10:00:00", "2008-02-14 25:00:00", "February", "soon"])
def test_a_bad_date_names_its_line(save, time):
    with pytest.raises(InputError, match=f"line 9: time is '{time}'"):
        read_trace(save(f"{table()}1,{time},116.3,39.9\n"))


def test_missing_and_repeated_fixes_are_counted(save):
    extra = "1,2008-02-14 01:00:00,0,0\n1,2008-02-14 02:00:00,,\n1,2008-02-13 23:58:00,116.3001,39.91\n"
    check(read_trace(save(table() + table() + extra), tally=(tally := Tally())))
    assert +tally.counts == {"rows": 19, "duplicate_rows": 8, "rows_without_fix": 2, "repeated_fixes": 1}
    with pytest.raises(InputError, match="two places"):
        read_trace(save(f"{table()}1,2008-02-13 23:58:00,116.4,39.91\n"))
