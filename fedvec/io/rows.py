"""A batch of a file's cells, and how cells become numbers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fedvec.arrays import Bools, Ints
from fedvec.errors import InputError
from fedvec.io.files import file_error

_NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
_THOUSANDS = r"^[+-]?[1-9]\d{0,2},\d{3}$"
_CLOCK = r"^(?:(?P<days>\d+):)?(?P<hours>\d+):(?P<minutes>[0-5]\d):(?P<seconds>[0-5]\d(?:[.,]\d+)?)$"


@dataclass(frozen=True)
class Rows:
    path: Path
    cells: dict[str, pa.Array]
    """Columns of one length: text, which may be dictionary-encoded, or whatever a Parquet file stores."""
    place: Callable[[int], str]
    """Where a row is in the file, such as "line 7". It may be slow: only messages call it."""
    decimal_comma: bool = False
    """Whether 1,234 is known to mean 1.234."""

    def __len__(self) -> int:
        return len(next(iter(self.cells.values())))

    def error(self, row: int, cause: str) -> InputError:
        return file_error(self.path, cause, self.place(row))

    def keep(self, wanted: Bools) -> "Rows":
        if wanted.all():
            return self
        kept = np.flatnonzero(wanted)
        cells = {name: column.take(kept) for name, column in self.cells.items()}
        return replace(self, cells=cells, place=lambda row: self.place(int(kept[row])))

    def text(self, name: str) -> pa.Array:
        """The column without space around its values; a missing value is ""."""
        return _trimmed(self.cells[name])

    def labels(self, name: str) -> pa.DictionaryArray:
        """`text`, dictionary-encoded. Some entries may be unused, or there twice."""
        column = self.cells[name]
        if column.null_count or not pa.types.is_dictionary(column.type):
            return self.text(name).dictionary_encode()
        indices = column.indices.cast(pa.int32())
        return pa.DictionaryArray.from_arrays(indices, _trimmed(column.dictionary), safe=False)

    def filled(self, name: str) -> Bools:
        column = self.cells[name]
        if pa.types.is_dictionary(column.type) and byte_lengths(_trimmed(column.dictionary)).all():
            return _flags(column.is_valid())
        return byte_lengths(self.text(name)) > 0

    def among(self, name: str, values: Sequence[str]) -> Bools:
        return _flags(pc.is_in(self.text(name), pa.array(values)))

    def numbers(self, name: str) -> NDArray[np.float64]:
        """The column as finite numbers."""
        try:
            values = _floats(self.cells[name]).to_numpy(zero_copy_only=False)
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            values = self._typed_numbers(name)
        self._require(name, np.isfinite(values), "not a finite number")
        return values

    def seconds(self, name: str) -> NDArray[np.float64]:
        """The column as seconds, from numbers or from [days:]hours:minutes:seconds."""
        if not len(self) or ":" not in str(self.cells[name][0]):
            return self.numbers(name)
        clock = pc.extract_regex(self.text(name), _CLOCK)
        self._require(name, clock.is_valid(), "not a time of the form [days:]hours:minutes:seconds")
        parts = (pc.utf8_lpad(pc.replace_substring(part, ",", "."), 1, "0") for part in clock.flatten())
        days, hours, minutes, seconds = (part.cast(pa.float64()).to_numpy() for part in parts)
        return ((days * 24 + hours) * 60 + minutes) * 60 + seconds

    def _typed_numbers(self, name: str) -> NDArray[np.float64]:
        """Numbers as people write them: padded, with a decimal comma or a typeset minus."""
        text = pc.replace_substring(self.text(name), "\N{MINUS SIGN}", "-")
        pointed = pc.replace_substring(text, ",", ".")
        self._require(
            name,
            pc.match_substring_regex(pointed, _NUMBER),
            "not a number; write it like 1234.5, with no unit or thousands separator",
        )
        comma = _flags(pc.match_substring(text, ","))
        if pc.any(pc.match_substring(text, ".")).as_py():
            self._require(name, ~comma, "but there are points too; write every number like 1234.5")
        grouped = _flags(pc.match_substring_regex(text, _THOUSANDS))
        if not self.decimal_comma and np.array_equal(comma, grouped):
            self._require(
                name, ~comma, "where the comma may mark decimals or thousands; write it like 1234.5"
            )
        return pointed.cast(pa.float64()).to_numpy()

    def _require(self, name: str, good: Bools | pa.Array, complaint: str) -> None:
        good = _flags(good)
        if not good.all():
            row = int(good.argmin())
            value = self.text(name)[row].as_py()
            raise self.error(row, f"{name} is {value[:40]!r}, {complaint}" if value else f"{name} is missing")


def byte_lengths(text: pa.Array) -> Ints:
    return pc.binary_length(text).to_numpy()


def _floats(column: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(column.type):
        return _floats(column.dictionary).take(column.indices)
    return column.cast(pa.float64())


def _trimmed(column: pa.Array) -> pa.Array:
    text = column.cast(pa.string())
    if _may_be_padded(text):
        text = pc.utf8_trim_whitespace(text)
    return text.fill_null("") if text.null_count else text


def _may_be_padded(text: pa.Array) -> bool:
    """Whether any byte is a space, a control or not ASCII, which is far quicker to see than to trim."""
    data = text.buffers()[2]
    return data is not None and np.frombuffer(data, np.int8).min(initial=127) <= ord(" ")


def _flags(values: Bools | pa.Array) -> Bools:
    return np.asarray(values, dtype=np.bool_)
