"""Batches of rows from a CSV file, as people really save or type it."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, product
from pathlib import Path

import pyarrow as pa
import pyarrow.csv as arrow_csv

from fedvec.io.columns import Columns, MissingColumns
from fedvec.io.files import as_text, file_error
from fedvec.io.rows import Rows

MAX_LINE_CHARS = 1 << 21
MAX_TITLE_LINES = 100
MAX_COLUMNS = 1000
BLOCK_CHARS = MAX_LINE_CHARS
"""No larger, so that only a block's last line can be too long."""

_TOTALS = re.compile(r'\W*(grand total|totals?|sum)[": ]*[;,\t|]', re.IGNORECASE)
_NUMBER = re.compile(r"\s*[-+\N{MINUS SIGN}]?[\d.,]+(e[-+]?\d+)?\s*", re.IGNORECASE)


@dataclass(frozen=True)
class _Header:
    line: int
    separator: str
    width: int
    found: dict[str, int]


def csv_rows(path: Path, stream: io.BufferedReader, columns: Columns) -> Iterator[Rows]:
    with as_text(path, stream) as text:
        yield from _batches(path, text, columns)


def _batches(path: Path, text: io.TextIOWrapper, columns: Columns) -> Iterator[Rows]:
    top = _read_block(path, text, 1, MAX_LINE_CHARS)
    header = _find_header(path, top.split("\n", MAX_TITLE_LINES + 1)[: MAX_TITLE_LINES + 1], columns)
    line = header.line + 1
    block = "".join(top.split("\n", header.line)[header.line :]) or _read_block(path, text, line, BLOCK_CHARS)
    numeric = columns.numeric
    while block:
        rows = _regular_rows(path, block, line, header, numeric)
        if rows is None and numeric:
            rows = _regular_rows(path, block, line, header, ())
            numeric = numeric if rows is None else ()
        if rows is not None:
            line += len(rows)
        else:
            rows = _irregular_rows(path, block, line, header)
            line += block.count("\n")
        last_line = block.rstrip().rpartition("\n")[2] if len(block) < BLOCK_CHARS else ""
        block = _read_block(path, text, line, BLOCK_CHARS)
        if not block and len(rows) and _TOTALS.match(last_line):
            raise rows.error(len(rows) - 1, "looks like a row of totals; delete it, or give it another name")
        yield rows


def _read_block(path: Path, text: io.TextIOWrapper, line: int, chars: int) -> str:
    """Whole lines, of which the first has the number `line`."""
    block = text.read(chars) + text.readline(MAX_LINE_CHARS)
    if len(block) - block.rfind("\n", 0, -1) > MAX_LINE_CHARS:
        line += block.count("\n", 0, -1)
        raise file_error(path, f"is longer than the limit of {MAX_LINE_CHARS:,} characters", f"line {line}")
    return block


def _find_header(path: Path, lines: list[str], columns: Columns) -> _Header:
    """The first line that names every required column. Spaces are tried last, since titles have them too."""
    filled = [(number, line.strip(" ")) for number, line in enumerate(lines, 1) if line.strip()]
    if not filled:
        raise file_error(path, f"the file is empty, or starts with over {MAX_TITLE_LINES} empty lines")
    if columns.order:
        return _above_first_row(path, filled, columns)
    best = None
    for (number, line), separator in chain(product(filled, ";\t,|"), product(reversed(filled), " ")):
        cells = _split(line, separator)
        missing = len(columns.missing(columns.match(cells[:MAX_COLUMNS])))
        if best is None or missing < best[0]:
            best = missing, number, separator, cells
        if not missing:
            break
    assert best is not None
    _, number, separator, cells = best
    if len(cells) > MAX_COLUMNS:
        raise file_error(path, f"has more than the limit of {MAX_COLUMNS:,} columns", f"line {number}")
    found = columns.require(path, cells, f"line {number}")
    return _Header(number, separator, _width(cells), found)


def _above_first_row(path: Path, filled: list[tuple[int, str]], columns: Columns) -> _Header:
    """Where a header of `columns.order` would be: above the first line that mostly has numbers there."""
    found, lines = columns.require(path, columns.order), [(n, line) for n, line in filled if line[0] != "#"]
    for at, separator in chain(product(range(len(lines)), ";\t,|"), product(range(len(lines)), " ")):
        number, cells = lines[at][0], _split(lines[at][1], separator)
        numbers = sum(bool(_NUMBER.fullmatch(cells[i])) for i in found.values() if i < len(cells))
        dated = any(re.search(r"\d:\d\d", cell) for cell in cells)
        if not len(columns.order) <= len(cells) <= MAX_COLUMNS or numbers + dated < 2:
            continue
        titled = at > 0 and _width(_split(lines[at - 1][1], separator)) == len(columns.order)
        if columns.guessed and (titled or _width(cells) > len(columns.order)):
            break
        header = _split(lines[at - 1][1], separator) if at else []
        width = max(len(columns.order), _width(cells), _width(header) * (len(header) == len(cells)))
        return _Header(number - 1, separator, width, found)
    raise MissingColumns(str(file_error(path, f"has no row of the form {','.join(columns.order)}")))


def _split(line: str, separator: str) -> list[str]:
    try:
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    except csv.Error:
        return [line]


def _width(cells: list[str]) -> int:
    """Without spare separators at the end."""
    return max((at for at, cell in enumerate(cells, 1) if cell.strip()), default=0)


def _regular_rows(
    path: Path, block: str, line: int, header: _Header, numeric: tuple[str, ...]
) -> Rows | None:
    """The fast way, for a block in which every line is one full row, or empty. None for any other."""
    quoted = '"' in block
    odd_quotes = quoted and (block.count('"') % 2 or ' "' in block)
    if odd_quotes or header.separator == " " or not block.endswith("\n"):
        return None
    data = block.encode()
    names = [str(index) for index in range(header.width)]
    types = {names[at]: pa.float64() if name in numeric else pa.string() for name, at in header.found.items()}
    try:
        table = arrow_csv.read_csv(
            pa.py_buffer(data),
            arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
            arrow_csv.ParseOptions(
                delimiter=header.separator, quote_char='"' if quoted else False, ignore_empty_lines=False
            ),
            arrow_csv.ConvertOptions(
                include_columns=list(types), column_types=types, check_utf8=False, null_values=[""]
            ),
            memory_pool=pa.system_memory_pool(),  # reuses one block's pages for the next
        )
    except pa.ArrowInvalid:
        return None
    if not len(table) or (quoted and len(table) != block.count("\n")):
        return None
    cells = {name: table[names[index]].chunk(0) for name, index in header.found.items()}
    return Rows(path, cells, lambda row: f"line {line + row}", decimal_comma=header.separator == ";")


def _irregular_rows(path: Path, block: str, line: int, header: _Header) -> Rows:
    """Row by row, past empty lines, comments and spare separators, and with the line of every fault."""
    reader = csv.reader(io.StringIO(block), delimiter=header.separator, skipinitialspace=True, strict=True)
    records, lines = [], []
    start = line
    try:
        for record in reader:
            fits = len(record) >= header.width and not any(map(str.strip, record[header.width :]))
            if fits:
                records.append(record)
                lines.append(start)
            elif record and any(map(str.strip, record)) and not record[0].startswith(("#", "```")):
                hint = (
                    "is the file cut off?"
                    if len(record) < header.width
                    else "quote any value with a separator"
                )
                cause = f"has {len(record)} fields where the header has {header.width}; {hint}"
                raise file_error(path, cause, f"line {start}")
            start = line + reader.line_num
    except csv.Error as error:
        raise file_error(path, f"a field is badly quoted, or too long ({error})", f"line {start}") from None
    if not block.endswith("\n") and _ends_early([record[header.width - 1] for record in records[-20:]]):
        cause = "the file seems cut off in its last value; if it is whole, end it with a line break"
        raise file_error(path, cause, f"line {lines[-1]}")
    cells = {name: pa.array([r[index] for r in records], pa.string()) for name, index in header.found.items()}
    return Rows(path, cells, lambda row: f"line {lines[row]}", decimal_comma=header.separator == ";")


def _ends_early(column: list[str]) -> bool:
    """Whether the last value has fewer decimals than a program wrote for all those above it."""
    decimals = [len(match[1]) if (match := re.fullmatch(r"-?\d+[.,](\d+)", cell)) else 0 for cell in column]
    above = set(decimals[:-1])
    return len(column) > 3 and len(above) == 1 and above.pop() > max(decimals[-1], 1)
