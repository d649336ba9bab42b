"""Writes a file that does not exist yet."""

import gzip
import os
from collections.abc import Iterable
from contextlib import nullcontext
from pathlib import Path

from fedvec.io.files import file_error

_EXISTS = "exists already, and is never overwritten; remove it or choose another name"


def check_new(path: Path) -> None:
    """To fail before the work, and not after it."""
    if os.path.lexists(path):
        raise file_error(path, _EXISTS)
    if not os.path.isdir(path.parent):
        raise file_error(path, "its folder does not exist")


def write_new(path: Path, chunks: Iterable[bytes]) -> None:
    """Gzipped if the name ends in .gz. A failure leaves no file behind."""
    try:
        file = path.open("xb")
        try:
            packed = path.suffix.lower() == ".gz"
            with file, gzip.GzipFile("", "wb", 4, file, 0) if packed else nullcontext(file) as stream:
                stream.writelines(chunks)
        except BaseException:
            path.unlink()
            raise
    except FileExistsError:
        raise file_error(path, _EXISTS) from None
    except OSError as error:
        raise file_error(path, f"cannot be written ({error.strerror or error})") from None
