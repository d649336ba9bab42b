"""Reads named columns from a CSV or Parquet file, as people really save them, in batches."""

import csv
import io
import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

import pyarrow as pa
import pyarrow.csv as arrow_csv
import pyarrow.parquet as parquet

from fedvec.io.files import as_text, check_expansion, file_error
from fedvec.io.rows import Rows

MAX_LINE_CHARS = 1 << 20
MAX_TITLE_LINES = 100
MAX_COLUMNS = 1000
SEPARATORS = ";\t,| "
_PARQUET_BATCH_ROWS = 1 << 16

Names = Mapping[str, Sequence[str]]
"""A reader's name for each column, and the headings that files give it, the preferred ones first."""


@dataclass(frozen=True)
class Columns:
    required: Names
    optional: Names = field(default_factory=dict)

    def locate(self, path: Path, header: Sequence[str]) -> dict[str, int]:
        """Where the known columns are. Case, spaces, punctuation and a unit in brackets do not count."""
        headings = [_plain(re.sub(r"[(\[]\s*(m|s|deg\w*|°)\s*[)\]]", "", cell.lower())) for cell in header]
        found = {}
        for name, spellings in {**self.required, **self.optional}.items():
            heading = next((plain for plain in map(_plain, spellings) if plain in headings), None)
            if heading is not None:
                found[name] = headings.index(heading)
        if not self.missing(found):
            for index in found.values():
                if headings.count(headings[index]) > 1:
                    raise file_error(path, f"two columns are named {header[index]!r}; remove or rename one")
        return found

    def missing(self, found: Mapping[str, int]) -> list[str]:
        return [name for name in self.required if name not in found]

    def complaint(self, header: Sequence[str], found: Mapping[str, int]) -> str:
        wanted = ", ".join(" or ".join(self.required[name][:2]) for name in self.missing(found))
        return f"found no column named {wanted} in {', '.join(header)[:120]!r}"


def read_table(path: Path, stream: io.BufferedReader, columns: Columns) -> Iterator[Rows]:
    """The rows below the header, empty ones included. Batches hold the required columns and any optional."""
    reader = _parquet_rows if stream.peek().startswith(b"PAR1") else _csv_rows
    return reader(path, stream, columns)


def _plain(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading)


def _parquet_rows(path: Path, stream: io.BufferedReader, columns: Columns) -> Iterator[Rows]:
    with ExitStack() as stack:
        source = stream
        if not stream.seekable():  # gzipped, and Parquet is read from its end
            source = stack.enter_context(tempfile.TemporaryFile())  # type: ignore[assignment]
            shutil.copyfileobj(stream, source)
        try:
            file = parquet.ParquetFile(source)
            header = file.schema_arrow.names
            found = columns.locate(path, header)
            if columns.missing(found):
                raise file_error(path, columns.complaint(header, found))
            size = path.stat().st_size
            groups = map(file.metadata.row_group, range(file.num_row_groups))
            check_expansion(path, size, sum(max(group.total_byte_size, group.num_rows) for group in groups))
            done = 0
            for batch in file.iter_batches(
                _PARQUET_BATCH_ROWS,
                columns=list({header[index] for index in found.values()}),
                use_threads=False,
            ):
                cells = {name: batch[header[index]] for name, index in found.items()}
                yield Rows(path, cells, lambda row, done=done: f"row {done + row + 1}")  # type: ignore[misc]
                done += len(batch)
        except (pa.ArrowException, OSError) as error:
            raise file_error(path, f"the Parquet data is cut off or damaged ({error})") from None


@dataclass(frozen=True)
class _Header:
    line: int
    separator: str
    width: int
    found: dict[str, int]


def _csv_rows(path: Path, stream: io.BufferedReader, columns: Columns) -> Iterator[Rows]:
    text = as_text(path, stream)
    header = _find_header(path, text, columns)
    line = header.line + 1
    while block := text.read(MAX_LINE_CHARS):
        block += text.readline(MAX_LINE_CHARS)
        if len(block) - block.rfind("\n", 0, -1) > MAX_LINE_CHARS:
            raise _too_long(path, line + block.count("\n", 0, -1))
        rows, lines = _parse_block(path, block, line, header)
        yield rows
        line += lines


def _too_long(path: Path, line: int) -> Exception:
    return file_error(path, f"is longer than the limit of {MAX_LINE_CHARS:,} characters", f"line {line}")


def _find_header(path: Path, text: io.TextIOWrapper, columns: Columns) -> _Header:
    """The first line that, under some separator, names every required column."""
    nearest: tuple[list[str], dict[str, int]] = ([], {})
    for number in range(1, MAX_TITLE_LINES + 2):
        line = text.readline(MAX_LINE_CHARS)
        if len(line) == MAX_LINE_CHARS:
            raise _too_long(path, number)
        for separator in SEPARATORS:
            cells = _split(line, separator)
            if len(cells) > MAX_COLUMNS:
                continue
            found = columns.locate(path, cells)
            if not columns.missing(found):
                return _Header(number, separator, len(cells), found)
            if len(found) > len(nearest[1]) or (line.strip() and not nearest[0]):
                nearest = cells, found
    raise file_error(path, columns.complaint(*nearest) if nearest[0] else "the file is empty")


def _split(line: str, separator: str) -> list[str]:
    try:
        return next(csv.reader([line.strip(" \n")], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:
        return []


def _parse_block(path: Path, block: str, line: int, header: _Header) -> tuple[Rows, int]:
    """The block's rows and its number of lines. Arrow takes regular blocks; the rest go row by row."""
    decimal_comma = header.separator == ";"
    if '"' not in block and header.separator != " " and block.endswith("\n"):
        try:
            cells = _regular_cells(block, header)
        except pa.ArrowInvalid:
            pass
        else:
            rows = Rows(path, cells, lambda row: f"line {line + row}", decimal_comma)
            return rows, len(rows)
    cells, lines = _irregular_cells(path, block, line, header)
    return Rows(path, cells, lambda row: f"line {lines[row]}", decimal_comma), block.count("\n")


def _regular_cells(block: str, header: _Header) -> dict[str, pa.Array]:
    data = block.encode()
    wanted = [str(index) for index in set(header.found.values())]
    table = arrow_csv.read_csv(
        pa.py_buffer(data),
        arrow_csv.ReadOptions(
            column_names=[str(index) for index in range(header.width)],
            use_threads=False,
            block_size=len(data) + 1,
        ),
        arrow_csv.ParseOptions(delimiter=header.separator, quote_char=False, ignore_empty_lines=False),
        arrow_csv.ConvertOptions(
            include_columns=wanted, column_types=dict.fromkeys(wanted, pa.string()), check_utf8=False
        ),
    )
    return {name: table[str(index)].combine_chunks() for name, index in header.found.items()}


def _irregular_cells(
    path: Path, block: str, line: int, header: _Header
) -> tuple[dict[str, pa.Array], list[int]]:
    reader = csv.reader(io.StringIO(block), delimiter=header.separator, skipinitialspace=True, strict=True)
    records, lines = [], []
    start = line
    try:
        for record in reader:
            if any(map(str.strip, record)) and not record[0].startswith("#"):
                if len(record) < header.width or any(map(str.strip, record[header.width :])):
                    cause = f"has {len(record)} fields where the header has {header.width}"
                    raise file_error(path, cause, f"line {start}")
                records.append(record)
                lines.append(start)
            start = line + reader.line_num
    except csv.Error as error:
        raise file_error(path, f"a quoted field is not closed properly ({error})", f"line {start}") from None
    cells = {name: pa.array([r[index] for r in records], pa.string()) for name, index in header.found.items()}
    return cells, lines
