"""LiDAR scans as KITTI and nuScenes store them: little-endian float32, with no header."""

from pathlib import Path

import numpy as np

from fedvec.arrays import Floats
from fedvec.io.files import file_error, open_bytes

MAX_SCAN_BYTES = 1 << 30
MAX_RANGE_M = 1e9
COLUMNS = {4: ("x", "y", "z", "reflectance"), 5: ("x", "y", "z", "intensity", "ring")}
"""By floats a point: KITTI has 4 and nuScenes 5."""


def is_scan(path: Path) -> bool:
    """A scan has no signature, so its name decides."""
    return path.name.lower().removesuffix(".gz").endswith(".bin")


def read_scan(path: Path | str) -> Floats:
    """float32 [points, 4 or 5]. A size can fit both layouts, so the values decide, and then the name."""
    path = Path(path)
    with open_bytes(path) as stream:
        data = stream.read(MAX_SCAN_BYTES + 1)
    if len(data) > MAX_SCAN_BYTES:
        raise file_error(path, f"is over the limit of {MAX_SCAN_BYTES >> 30} GiB for one scan")
    widths = (5, 4) if ".pcd.bin" in path.name.lower() else (4, 5)
    layouts = [np.frombuffer(data, "<f4").reshape(-1, n) for n in widths if len(data) % (4 * n) == 0]
    if not layouts:
        cause = (
            f"{len(data):,} bytes are not whole points of KITTI (16 bytes) or nuScenes (20); is it cut off?"
        )
        raise file_error(path, cause)
    scan = next(filter(_fits, layouts), None)
    if scan is None:
        cause = "is neither a KITTI scan (reflectance 0 to 1) nor nuScenes (intensity 0 to 255, whole rings)"
        raise file_error(path, cause)
    if not (good := np.abs(scan[:, :3]) <= MAX_RANGE_M).all():
        cause = f"x, y and z must be finite and within {MAX_RANGE_M:g} m"
        raise file_error(path, cause, f"point {good.all(1).argmin() + 1}")
    return scan.astype(np.float32)


def scan_bytes(scan: Floats) -> bytes:
    return scan.astype("<f4").tobytes()


def _fits(scan: Floats) -> bool:
    extra = scan[:, 3:]
    if scan.shape[1] == 4:
        return bool(((extra >= 0) & (extra <= 1)).all())
    return bool(((extra >= 0) & (extra <= 255)).all() and (extra[:, 1] % 1 == 0).all())
