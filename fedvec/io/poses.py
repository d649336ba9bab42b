"""KITTI odometry poses: a 3×4 matrix a line, row by row. The ground is the x-z plane."""

import math
from pathlib import Path

import numpy as np

from fedvec.arrays import Floats
from fedvec.io.files import as_text, file_error, open_bytes

NUMBERS = 12
MAX_LINE_CHARS = 4096


def is_poses(head: bytes) -> bool:
    """Whether a file that starts with these bytes has twelve numbers on its first line."""
    line = head.decode("utf-8-sig", "replace").lstrip().partition("\n")[0]
    return len(_numbers(line)) == NUMBERS


def read_poses(path: Path | str) -> Floats:
    """float64 [poses, 3, 4]: a rotation, and in the last column the position in metres."""
    path = Path(path)
    poses = []
    with open_bytes(path) as stream, as_text(path, stream) as text:
        for number, line in enumerate(iter(lambda: text.readline(MAX_LINE_CHARS), ""), 1):
            if line.isspace():
                continue
            pose = _numbers(line)
            if len(pose) != NUMBERS or not all(map(math.isfinite, pose)):
                cause = f"a pose is {NUMBERS} finite numbers, not {line.strip()[:60]!r}"
                raise file_error(path, cause, f"line {number}")
            poses.append(pose)
    if not poses:
        raise file_error(path, "has no poses")
    return np.array(poses).reshape(-1, 3, 4)


def poses_bytes(poses: Floats) -> bytes:
    return "".join(" ".join(f"{v:.9e}" for v in pose) + "\n" for pose in poses.reshape(-1, NUMBERS)).encode()


def _numbers(line: str) -> list[float]:
    try:
        return [float(word) for word in line.split()]
    except ValueError:
        return []
