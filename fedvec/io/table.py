"""The one way in for tables: named columns of a CSV or Parquet file, in batches."""

import io
from collections.abc import Iterator
from pathlib import Path

from fedvec.io.columns import Columns
from fedvec.io.rows import Rows
from fedvec.io.table_csv import csv_rows
from fedvec.io.table_parquet import parquet_rows


def read_table(path: Path, stream: io.BufferedReader, columns: Columns) -> Iterator[Rows]:
    """The rows below the header, with the required columns and whichever optional ones the file has.

    `stream` comes from `open_bytes`. Rows of empty cells can be among them: `Rows.filled` tells.
    """
    reader = parquet_rows if stream.peek().startswith(b"PAR1") else csv_rows
    return reader(path, stream, columns)
