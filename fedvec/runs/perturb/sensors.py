"""LiDAR scans and odometry poses."""

from pathlib import Path

import numpy as np

from fedvec.io.poses import poses_bytes, read_poses
from fedvec.io.scans import COLUMNS, read_scan, scan_bytes
from fedvec.runs.perturb.release import Columns, Guard, Release


def scan_release(path: Path, guard: Guard) -> Release:
    """A point's place in the file gives its bearing, its ring its elevation, and its intensity its range."""
    scan = read_scan(path)
    told = np.zeros_like(scan)
    told[:, :3] = guard.noised(scan[:, :3])[guard.permutation(len(scan))]
    names = COLUMNS[scan.shape[1]]
    dropped = [f"{name} (written as 0)" for name in names[3:]]
    columns = Columns(list(names[:3]), ["the order of points"], dropped, ["the number of points"])
    return Release("scan", [scan_bytes(told)], columns, len(scan), "scan", len(scan))


def poses_release(path: Path, guard: Guard) -> Release:
    """Headings add up to the path's shape, so no rotation is kept."""
    poses = read_poses(path)
    told = np.tile(np.eye(3, 4), (len(poses), 1, 1))
    told[:, :, 3] = guard.noised(poses[:, :, 3])
    columns = Columns(
        ["x", "y", "z"], [], ["rotation (written as the identity)"], ["the number and order of poses"]
    )
    return Release("poses", [poses_bytes(told)], columns, len(poses), "trajectory", len(poses))
