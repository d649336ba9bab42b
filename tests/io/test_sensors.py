import gzip

import numpy as np
import pytest

from fedvec.errors import InputError
from fedvec.io.poses import read_poses
from fedvec.io.scans import read_scan


def scan_of(width, points=40):
    """40 points fill whole rows of either layout."""
    rng = np.random.default_rng(0)
    extra = rng.random((points, 1)) if width == 4 else rng.integers(0, (256, 32), (points, 2))
    return np.hstack([rng.normal(0, 20, (points, 3)), extra]).astype("<f4")


@pytest.mark.parametrize("name", ["a.bin", "a.pcd.bin", "a.bin.gz"])
@pytest.mark.parametrize("width", [4, 5])
def test_values_tell_the_layout_whatever_the_name(tmp_path, name, width):
    data = scan_of(width).tobytes()
    (tmp_path / name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
    assert np.array_equal(read_scan(tmp_path / name), scan_of(width))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "empty"),
        (scan_of(4).tobytes()[:-3], "cut off"),
        (b"not a scan, text" * 5, "neither a KITTI scan"),
        (np.float32([[1, 2, 3, 0], [1, np.nan, 3, 0]]).tobytes(), "point 2: x, y and z must be finite"),
    ],
    ids=["empty", "short", "text", "nan"],
)
def test_bad_scans_are_refused(tmp_path, data, message):
    (tmp_path / "a.bin").write_bytes(data)
    with pytest.raises(InputError, match=message):
        read_scan(tmp_path / "a.bin")


def test_poses_are_read_row_by_row(tmp_path):
    poses = np.random.default_rng(0).normal(size=(3, 3, 4))
    np.savetxt(tmp_path / "07.txt", poses.reshape(3, 12), newline="\r\n\r\n")
    assert np.array_equal(read_poses(tmp_path / "07.txt"), poses)


@pytest.mark.parametrize("line", ["1 " * 11, "1 " * 11 + "nan", "1 " * 11 + "x"])
def test_a_bad_pose_is_named_by_its_line(tmp_path, line):
    (tmp_path / "07.txt").write_text("1 " * 12 + "\n" + line)
    with pytest.raises(InputError, match=r"07\.txt, line 2: a pose is 12 finite numbers"):
        read_poses(tmp_path / "07.txt")
