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
from fedvec.io.files import count_lines, file_error, text_chunks
from fedvec.io.rows import Rows

MAX_LINE_CHARS = 1 << 21
MAX_TITLE_LINES = 100
MAX_COLUMNS = 1000
BLOCK_BYTES = MAX_LINE_CHARS
"""No larger, so that only a block's last line can be too long."""

_CHUNK_BYTES = 1 << 17
_TOTALS = re.compile(r'\W*(grand total|totals?|sum)[": ]*[;,\t|]', re.IGNORECASE)
_NUMBER = re.compile(r"\s*[-+\N{MINUS SIGN}]?[\d.,]+(e[-+]?\d+)?\s*", re.IGNORECASE)


@dataclass(frozen=True)
class Header:
    line: int
    separator: str
    width: int
    headings: list[str]
    found: dict[str, int]


def csv_header(path: Path, stream: io.BufferedReader, columns: Columns) -> Header:
    return _top(path, _blocks(text_chunks(path, stream, _CHUNK_BYTES)), columns)[0]


def csv_rows(path: Path, stream: io.BufferedReader, columns: Columns) -> Iterator[Rows]:
    blocks = _blocks(text_chunks(path, stream, _CHUNK_BYTES))
    header, block = _top(path, blocks, columns)
    line, numeric = header.line + 1, columns.numeric
    block = block or _next_block(path, blocks, line)
    while block:
        rows = _regular_rows(path, block, line, header, numeric)
        if rows is None and numeric:
            rows = _regular_rows(path, block, line, header, ())
            numeric = numeric if rows is None else ()
        if rows is not None:
            line += len(rows)
        else:
            rows = _irregular_rows(path, block.decode(), line, header)
            line += count_lines(block)
        last_line = block.rstrip().rpartition(b"\n")[2].decode() if len(block) < BLOCK_BYTES else ""
        del block  # so that the next can take its memory
        block = _next_block(path, blocks, line)
        if not block and len(rows) and _TOTALS.match(last_line):
            raise rows.error(len(rows) - 1, "looks like a row of totals; delete it, or give it another name")
        yield rows


def _blocks(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Stretches of whole lines. A line that is too long is cut short, and ends its block."""
    buffer = io.BytesIO()  # written over, since new memory for each block is slow
    for chunk in chunks:
        end = chunk.find(b"\n", max(BLOCK_BYTES - buffer.tell(), 0)) + 1
        buffer.write(chunk[:end] or chunk)
        if end or (buffer.tell() > BLOCK_BYTES + MAX_LINE_CHARS and _ends_in_long_line(_written(buffer))):
            yield _written(buffer)
            buffer.seek(0)
            buffer.write(chunk[end or len(chunk) :])
    yield _written(buffer)


def _written(buffer: io.BytesIO) -> bytes:
    """With no copy, unless the buffer is written to while the result is still held."""
    buffer.truncate()
    return buffer.getvalue()


def _ends_in_long_line(block: bytes) -> bool:
    return len(block[block.rfind(b"\n", 0, -1) + 1 :].decode()) >= MAX_LINE_CHARS


def _next_block(path: Path, blocks: Iterator[bytes], line: int) -> bytes:
    """Its first line has the number `line`. Empty at the file's end."""
    block = next(blocks, b"")
    if _ends_in_long_line(block):
        line += count_lines(block[:-1])
        raise file_error(path, f"is longer than the limit of {MAX_LINE_CHARS:,} characters", f"line {line}")
    return block


def _top(path: Path, blocks: Iterator[bytes], columns: Columns) -> tuple[Header, bytes]:
    """The header, and what lies below it in the first block."""
    lines = _next_block(path, blocks, 1).split(b"\n", MAX_TITLE_LINES + 1)
    header = _find_header(path, [line.decode() for line in lines[: MAX_TITLE_LINES + 1]], columns)
    return header, b"\n".join(lines[header.line :])


def _find_header(path: Path, lines: list[str], columns: Columns) -> Header:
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
    return Header(number, separator, _width(cells), [cell.strip() for cell in cells], found)


def _above_first_row(path: Path, filled: list[tuple[int, str]], columns: Columns) -> Header:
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
        return Header(number - 1, separator, width, list(columns.order), found)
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
    path: Path, block: bytes, line: int, header: Header, numeric: tuple[str, ...]
) -> Rows | None:
    """The fast way, for a block in which every line is one full row, or empty. None for any other."""
    quoted = b'"' in block
    odd_quotes = quoted and (block.count(b'"') % 2 or b' "' in block)
    if odd_quotes or header.separator == " " or not block.endswith(b"\n"):
        return None
    names = [str(index) for index in range(header.width)]
    types = {names[at]: pa.float64() if name in numeric else pa.string() for name, at in header.found.items()}
    try:
        table = arrow_csv.read_csv(
            pa.py_buffer(block),
            arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=len(block) + 1),
            arrow_csv.ParseOptions(
                delimiter=header.separator, quote_char='"' if quoted else False, ignore_empty_lines=False
            ),
            arrow_csv.ConvertOptions(
                include_columns=list(types), column_types=types, check_utf8=False, null_values=[""]
            ),
        )
    except pa.ArrowInvalid:
        return None
    if not len(table) or (quoted and len(table) != count_lines(block)):
        return None
    cells = {name: table[names[index]].chunk(0) for name, index in header.found.items()}
    return Rows(path, cells, lambda row: f"line {line + row}", decimal_comma=header.separator == ";")


def _irregular_rows(path: Path, block: str, line: int, header: Header) -> Rows:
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
