"""Batches of rows from a Parquet file."""

import io
import shutil
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from fedvec.io.columns import Columns
from fedvec.io.files import check_expansion, file_error
from fedvec.io.rows import Rows

MAX_CELL_BYTES = 1000
BATCH_ROWS = 1 << 16

_TEXT_TYPES = (pa.types.is_string, pa.types.is_large_string, pa.types.is_string_view)
_PLAIN_TYPES = (
    *_TEXT_TYPES,
    pa.types.is_integer,
    pa.types.is_floating,
    pa.types.is_decimal,
    pa.types.is_null,
    pa.types.is_timestamp,
    pa.types.is_date,
)


def is_parquet(head: bytes) -> bool:
    return head.startswith(b"PAR1")


def parquet_rows(path: Path, stream: io.BufferedReader, columns: Columns) -> Iterator[Rows]:
    if stream.seekable():
        yield from _batches(path, path, columns)
        return
    with tempfile.NamedTemporaryFile() as unpacked:  # Parquet is read from its end
        shutil.copyfileobj(stream, unpacked)
        unpacked.flush()
        yield from _batches(path, Path(unpacked.name), columns)


def _batches(path: Path, source: Path, columns: Columns) -> Iterator[Rows]:
    try:
        metadata = pq.read_metadata(source)
        schema = metadata.schema.to_arrow_schema()
        header = schema.names
        if len(columns.order) > len(header):
            raise file_error(path, f"has {len(header)} columns, too few for {','.join(columns.order)}")
        found = columns.require(path, header if columns.guessed else columns.order or header)
        headings = {name: header[index] for name, index in found.items()}
        for heading in headings.values():
            _check_type(path, schema.field(heading))
        # Not group.column(i): on damaged statistics it aborts the process.
        groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
        check_expansion(path, path.stat().st_size, sum(max(g.total_byte_size, g.num_rows) for g in groups))
        done = 0
        for batch in _record_batches(source, set(headings.values())):
            cells = {name: _checked(path, heading, batch[heading]) for name, heading in headings.items()}
            yield Rows(path, cells, partial(_place, done))
            done += len(batch)
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        cause = f"the Parquet data is cut off or damaged ({' '.join(str(error).split())[:200]})"
        raise file_error(path, cause) from None


def _record_batches(source: Path, wanted: set[str]) -> Iterator[pa.RecordBatch]:
    """Text comes as a dictionary where Arrow can do that, so one long value is not copied to every row."""
    done = 0
    try:
        with pq.ParquetFile(source, read_dictionary=wanted, pre_buffer=False) as file:
            for batch in file.iter_batches(BATCH_ROWS, columns=wanted, use_threads=False):
                yield batch
                done += len(batch)
        return
    except OSError as error:
        if "DictAccumulator" not in str(error):  # it cannot for the delta encodings
            raise
    with pq.ParquetFile(source, pre_buffer=False) as file:
        for batch in file.iter_batches(BATCH_ROWS, columns=wanted, use_threads=False):
            yield batch.slice(min(done, len(batch)))
            done = max(done - len(batch), 0)


def _place(rows_before: int, row: int) -> str:
    return f"row {rows_before + row + 1}"


def _check_type(path: Path, field: pa.Field) -> None:
    kind = field.type.value_type if pa.types.is_dictionary(field.type) else field.type
    if not any(is_type(kind) for is_type in _PLAIN_TYPES):
        raise file_error(path, f"column {field.name} holds {kind}, not numbers or text")


def _checked(path: Path, heading: str, column: pa.Array) -> pa.Array:
    column.validate(full=True)
    values = column.dictionary if pa.types.is_dictionary(column.type) else column
    if any(is_type(values.type) for is_type in _TEXT_TYPES):
        longest = pc.max(pc.binary_length(values.cast(pa.large_string()))).as_py()
        if (longest or 0) > MAX_CELL_BYTES:
            cause = f"a value in column {heading} is over the limit of {MAX_CELL_BYTES:,} bytes"
            raise file_error(path, cause)
    return column
