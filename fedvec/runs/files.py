"""Writing a file so that a crash or a full disk leaves the old one."""

import os
from pathlib import Path
from uuid import uuid4


def replace_file(
    path: Path, content: bytes, mode: int = 0o666, durable: bool = False, shared: bool = False
) -> None:
    """A `durable` file also survives a power cut, at the cost of waiting for the disk.

    Several processes may write a `shared` file at once. Any other has one draft, which is reused.
    """
    draft = path.with_name(f".{uuid4().hex}" if shared else f".{path.name}.draft")
    try:
        with open(draft, "wb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            file.write(content)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
