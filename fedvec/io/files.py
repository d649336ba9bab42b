"""Opens a user's file, gzipped or not, and bounds what comes out of it."""

import codecs
import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from fedvec.arrays import Ints
from fedvec.errors import InputError

MAX_BYTES = 128 << 30
MAX_EXPANSION = 300
"""Traces compress 5 to 30 times; gzip's best is about 1,000."""
EXPANSION_FREE_BYTES = 8 << 20
"""Up to this size, a file may have been compressed any number of times."""

_ENCODING, _STRAY_BYTES = "utf-8-sig", "backslashreplace"


def file_error(path: Path, cause: str, place: str = "") -> InputError:
    """The one shape of message that every reader gives. A place reads like "line 7"."""
    return InputError(f"{path}, {place}: {cause}" if place else f"{path}: {cause}")


def check_expansion(path: Path, packed_bytes: int, unpacked_bytes: int) -> None:
    if unpacked_bytes > MAX_BYTES:
        raise file_error(path, f"holds more than the limit of {MAX_BYTES >> 30} GiB")
    if unpacked_bytes > max(EXPANSION_FREE_BYTES, MAX_EXPANSION * packed_bytes):
        raise file_error(path, f"unpacks to more than the limit of {MAX_EXPANSION} times its size")


class _Gunzipped(io.RawIOBase):
    def __init__(self, path: Path, packed: BinaryIO) -> None:
        self._path = path
        self._packed = packed
        self._unpacked = gzip.GzipFile(fileobj=packed)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count = self._unpacked.readinto(buffer)
        check_expansion(self._path, self._packed.tell(), self._unpacked.tell())
        return count


@contextmanager
def open_bytes(path: Path) -> Iterator["io.BufferedReader[Any]"]:
    """The file's content, unpacked. A failure to read it, also inside the block, becomes an InputError."""
    try:
        size = path.stat().st_size
        if not path.is_file():
            raise file_error(path, "is a directory, not a file" if path.is_dir() else "is not a regular file")
        check_expansion(path, size, size)
        with path.open("rb") as file:
            stream = (
                io.BufferedReader(_Gunzipped(path, file)) if file.peek().startswith(b"\x1f\x8b") else file
            )
            if not stream.peek():
                raise file_error(path, "the file is empty")
            yield stream
    except FileNotFoundError:
        raise file_error(path, "no such file") from None
    except EOFError:
        raise file_error(path, "the gzip data is cut off; copy or write the file again") from None
    except (gzip.BadGzipFile, zlib.error) as error:
        raise file_error(path, f"the gzip data is damaged ({error})") from None
    except OSError as error:
        raise file_error(path, f"cannot be read ({error.strerror or error})") from None


def as_text(path: Path, stream: io.BufferedReader) -> io.TextIOWrapper:
    """UTF-8 with any line ends. Stray bytes, as in a street name from an old code page, become escapes."""
    _check_text(path, stream)
    return io.TextIOWrapper(stream, _ENCODING, _STRAY_BYTES)


def text_chunks(path: Path, stream: io.BufferedReader, size: int) -> Iterator[bytes]:
    """What `as_text` reads, as UTF-8 in chunks of whole characters. Plain ASCII is never decoded."""
    _check_text(path, stream)
    decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(_ENCODING)(_STRAY_BYTES), True)
    while chunk := stream.read(size):
        plain = decoder.getstate() == (b"", 0) and chunk.isascii() and b"\r" not in chunk
        yield chunk if plain else decoder.decode(chunk).encode()
    yield decoder.decode(b"", final=True).encode()


def count_lines(text: bytes | Ints) -> int:
    """The line breaks, three times as fast as `bytes.count`."""
    return int(np.count_nonzero(np.frombuffer(text, np.uint8) == ord("\n")))


def _check_text(path: Path, stream: io.BufferedReader) -> None:
    if b"\0" in stream.peek()[:1024]:
        raise file_error(path, "is neither UTF-8 text nor Parquet; unpack it, or save it as UTF-8 CSV")
