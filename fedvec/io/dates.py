"""Turns a table's dates, in their usual spellings, into seconds since 1970."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from datetime import date, datetime
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from dateutil import parser

from fedvec.arrays import Floats
from fedvec.io.files import file_error
from fedvec.io.rows import Rows

ORDERS = ("dmy", "mdy")
MAX_DAYS = 10_000
MILLISECONDS = (1e11, 1e13)
"""Since 1970: the years 1973 to 2286."""

_DAY_S = 86_400
_NO_DATE = re.compile(r"[-+\N{MINUS SIGN}]?[\d:]*([.,]\d*)?(e[-+]?\d+)?|nan|-?inf", re.IGNORECASE)
_COMPACT = r"^((?:19|20)\d{6})T?(\d\d)(\d\d)(\d\d)(Z?)$"
_STAMP = (
    r"(?i)^(?P<day>.{0,40}?)(?:(?:^|[T_\s,]+)(?P<hours>[01]?\d|2[0-3]):(?P<minutes>[0-5]\d)"
    r"(?::(?P<seconds>[0-5]\d(?:[.,]\d+)?))?\s*(?:(?P<half>[ap])\.?m\.?)?\s*(?:Z|UTC|GMT)?"
    r"(?:(?P<zone_hours>[+-]\d\d?):?(?P<zone_minutes>\d\d)?)?(?P<year>\s+\d{4})?)?$"
)
_YEAR_LAST = re.compile(r"(\d\d?)([/.-])(\d\d?)\2(\d\d|\d{4})")


class Dates:
    """One file's time column. Whether 03/04 is in March may show only at its end, so it can be read twice."""

    def __init__(self, read_again: Callable[[], Iterable[Rows]], order: str | None = None) -> None:
        self._read_again, self._given_order = read_again, order

    def in_seconds(self, rows: Rows) -> Rows:
        """The batch with numbers for times."""
        return (
            replace(rows, cells=rows.cells | {"time": pa.array(self._seconds(rows))}) if len(rows) else rows
        )

    def _seconds(self, rows: Rows) -> Floats:
        column = rows.cells["time"]
        if pa.types.is_timestamp(column.type) and not column.null_count:
            return _since_1970_s(column)
        text = _stamps(rows)
        if text is None:
            seconds = rows.seconds("time")
            return (
                seconds / 1e3
                if MILLISECONDS[0] < seconds.min() <= seconds.max() < MILLISECONDS[1]
                else seconds
            )
        for zone in None, "UTC":
            with suppress(pa.ArrowInvalid):  # ISO 8601, which Arrow reads fastest
                return _since_1970_s(text.cast(pa.timestamp("ns", zone)))
        day, clock_s = _split(text)
        days = day.dictionary_encode()
        numbers = [
            _day_number(name, self._order if _YEAR_LAST.fullmatch(name) else "")
            for name in days.dictionary[:MAX_DAYS].to_pylist()
        ]
        seconds = (
            np.array([*numbers, None], float).take(days.indices.to_numpy(), mode="clip") * _DAY_S + clock_s
        )
        if (bad := np.isnan(seconds)).any():
            value = text[int(bad.argmax())].as_py()[:50]
            cause = (
                f"time is {value!r}, not a date such as 2024-03-31 08:15:00" if value else "time is missing"
            )
            raise rows.error(int(bad.argmax()), cause)
        return seconds

    @cached_property
    def _order(self) -> str:
        """The order that fits every date. If both do, they must give the same intervals."""
        if self._given_order:
            return self._given_order
        days: set[str] = set()
        for rows in self._read_again():
            if len(rows) and (text := _stamps(rows)) is not None:
                days.update(filter(_YEAR_LAST.fullmatch, _split(text)[0].unique().to_pylist()))
            if len(days) > MAX_DAYS:
                raise file_error(rows.path, f"has dates of more than the limit of {MAX_DAYS:,} days")
        dmy, mdy = (np.array([_day_number(day, order) for day in sorted(days)], float) for order in ORDERS)
        if np.isnan(dmy).sum() > np.isnan(mdy).sum():
            return "mdy"
        if np.ptp(dmy - mdy) > 0 and not all("." in day for day in days):  # with dots, the day comes first
            raise file_error(
                rows.path,
                f"dates such as {sorted(days)[np.argmax(dmy != mdy)]} may start with the day or the month; "
                "name the columns, with time-dmy or time-mdy: mobility.columns=[id,time-dmy,lon,lat]",
            )
        return "dmy"


def _since_1970_s(stamps: pa.Array) -> Floats:
    ticks = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}[stamps.type.unit]
    whole, part = np.divmod(stamps.cast(pa.int64()).to_numpy(), ticks)
    return whole + part / ticks


def _stamps(rows: Rows) -> pa.Array | None:
    """The times as text with a date in it, or None if they are plain numbers or clock times."""
    first = str(rows.cells["time"][0].as_py() or "").strip()
    if re.match(_COMPACT, first):
        return pc.replace_substring_regex(rows.text("time"), _COMPACT, r"\1 \2:\3:\4\5")
    if "date" in rows.cells and re.match(r"\d\d?:\d\d", first):
        return pc.binary_join_element_wise(rows.text("date"), rows.text("time"), " ")
    return None if _NO_DATE.fullmatch(first) else rows.text("time")


def _split(text: pa.Array) -> tuple[pa.Array, Floats]:
    """Each stamp's date, and its seconds since that day's midnight in UTC."""
    found = pc.extract_regex(text, _STAMP)
    part = {
        field.name: column.fill_null("") for field, column in zip(found.type, found.flatten(), strict=True)
    }
    hours, minutes, seconds, zone_hours, zone_minutes = (
        pc.utf8_lpad(pc.replace_substring(part[name], ",", "."), 1, "0").cast(pa.float64()).to_numpy()
        for name in ("hours", "minutes", "seconds", "zone_hours", "zone_minutes")
    )
    am, pm = (np.asarray(pc.equal(pc.utf8_lower(part["half"]), letter)) for letter in "ap")
    hours = np.where(am | pm, hours % 12 + 12 * pm, hours) - zone_hours
    minutes = minutes - np.copysign(zone_minutes, zone_hours)
    return pc.binary_join_element_wise(part["day"], part["year"], ""), (hours * 60 + minutes) * 60 + seconds


def _day_number(text: str, order: str) -> int | None:
    """Days since 1970, or None unless the text gives a day, a month and a year, and nothing more."""
    try:
        if match := _YEAR_LAST.fullmatch(text):
            day, month = map(int, match.group(1, 3) if order == "dmy" else match.group(3, 1))
            found = date(parser.parserinfo().convertyear(int(match[4])), month, day)
        else:
            one, other = (
                parser.parse(text, default=datetime(2000 + n, n, n, n), ignoretz=True) for n in (1, 3)
            )
            if one.date() != other.date() or one.hour == other.hour:
                return None
            found = one.date()
    except (ValueError, ArithmeticError):
        return None
    return (found - date(1970, 1, 1)).days
