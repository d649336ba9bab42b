"""Reads one auction's bids from a table."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from fedvec.arrays import Floats, Ints
from fedvec.io.columns import Columns
from fedvec.io.files import file_error
from fedvec.io.rows import Rows
from fedvec.io.table import table_rows

MAX_BIDS = 100_000
MAX_VALUE = 1e9
MAX_ID_CHARS = 200

COLUMNS = Columns(
    {
        "id": ("id", "bidder", "bidder_id", "seller", "seller_id"),
        "price": ("price", "unit_price"),
        "units": ("units", "quantity"),
        "distance_m": ("distance_m", "distance"),
    }
)


class BidTable(NamedTuple):
    ids: list[str]
    price: Floats
    units: Ints
    distance_m: Floats


def read_bids(path: Path) -> BidTable:
    ids: dict[str, None] = {}
    parts: list[Floats] = [np.zeros((3, 0))]
    for rows in table_rows(path, COLUMNS):
        rows = rows.keep(np.any([rows.filled(name) for name in COLUMNS.required], axis=0))
        if len(ids) + len(rows) > MAX_BIDS:
            raise file_error(path, f"has more than the limit of {MAX_BIDS:,} bids")
        for row, name in enumerate(rows.text("id").to_pylist()):
            if not 0 < len(name) <= MAX_ID_CHARS:
                raise rows.error(row, f"id is missing, or over the limit of {MAX_ID_CHARS} characters")
            if name in ids:
                raise rows.error(row, f"id {name!r} is a duplicate; a seller makes one bid")
            ids[name] = None
        parts.append(_numbers(rows))
    price, units, distance_m = np.concatenate(parts, axis=1)
    return BidTable(list(ids), price, units.astype(np.int64), distance_m)


def _numbers(rows: Rows) -> Floats:
    """Price, units and distance. [3, rows]"""
    bare = pc.replace_substring_regex(rows.text("price"), r"^\p{Sc}\s*|[\s\x{a0}]*\p{Sc}$", "")
    rows = replace(rows, cells=rows.cells | {"price": bare})
    price, units, distance_m = values = np.array(
        [rows.numbers(name) for name in ("price", "units", "distance_m")]
    )
    for name, column, good, rule in (
        ("price", price, price >= 0, "not be negative"),
        ("units", units, (units >= 0) & (units % 1 == 0), "be a whole number that is not negative"),
        ("distance_m", distance_m, distance_m > 0, "be above 0"),
    ):
        if (bad := ~good | (column > MAX_VALUE)).any():
            row = int(bad.argmax())
            rule = rule if not good[row] else f"be within the limit of {MAX_VALUE:,.0f}"
            raise rows.error(row, f"{name} is {column[row]:g}; it must {rule}")
    return values
