"""The one way in for tables: named columns of a CSV or Parquet file, in batches."""

from collections.abc import Generator
from contextlib import closing
from pathlib import Path

from fedvec.io.columns import Columns
from fedvec.io.files import open_bytes
from fedvec.io.rows import Rows
from fedvec.io.table_csv import csv_rows
from fedvec.io.table_parquet import is_parquet, parquet_rows


def table_rows(path: Path, columns: Columns) -> Generator[Rows, None, None]:
    """The rows below the header, with the required columns and whichever optional ones the file has.

    Rows of empty cells can be among them: `Rows.filled` tells.
    """
    with open_bytes(path) as stream:
        reader = parquet_rows if is_parquet(stream.peek()) else csv_rows
        yield from reader(path, stream, columns)


def first_rows(path: Path, columns: Columns) -> Rows | None:
    """The first batch, which shows what columns a table has. None if there are no rows."""
    with closing(table_rows(path, columns)) as batches:
        return next(batches, None)
