"""The one way in for tables: named columns of a CSV or Parquet file, in batches."""

import io
from collections.abc import Generator, Iterator
from contextlib import closing
from pathlib import Path

from fedvec.io.columns import Columns
from fedvec.io.files import open_bytes
from fedvec.io.rows import Rows
from fedvec.io.table_csv import csv_rows
from fedvec.io.table_parquet import parquet_rows


def read_table(path: Path, stream: io.BufferedReader, columns: Columns) -> Iterator[Rows]:
    """The rows below the header, with the required columns and whichever optional ones the file has.

    `stream` comes from `open_bytes`. Rows of empty cells can be among them: `Rows.filled` tells.
    """
    reader = parquet_rows if stream.peek().startswith(b"PAR1") else csv_rows
    return reader(path, stream, columns)


def table_rows(path: Path, columns: Columns) -> Generator[Rows, None, None]:
    """`read_table` on a file that is yet to be opened."""
    with open_bytes(path) as stream:
        yield from read_table(path, stream, columns)


def first_rows(path: Path, columns: Columns) -> Rows | None:
    """The first batch, which shows what columns a table has. None if there are no rows."""
    with closing(table_rows(path, columns)) as batches:
        return next(batches, None)
