"""DA-LDP on a user's scan, poses or trace: `fedvec perturb`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fedvec.io.files import open_bytes
from fedvec.io.new_file import check_new, write_new
from fedvec.io.poses import is_poses
from fedvec.io.scans import is_scan
from fedvec.privacy import accounting
from fedvec.privacy.da_ldp import MAX_WIDENING
from fedvec.privacy.noise import NoiseSource, new_key
from fedvec.runs.perturb.release import Guard
from fedvec.runs.perturb.sensors import poses_release, scan_release
from fedvec.runs.tables import Table

if TYPE_CHECKING:
    from fedvec.io.samples import Coordinates


def perturb(
    path: Path,
    out: Path,
    epsilon: float,
    delta: float = 1e-5,
    radius_m: float = 10.0,
    coordinates: "Coordinates" = "auto",
    columns: Sequence[str] = (),
) -> dict[str, Any]:
    """Write `path`'s noised positions to `out` in the same format, and say what that spent.

    The key comes from the operating system, and is forgotten.
    """
    guard = Guard(epsilon, delta, radius_m, NoiseSource(new_key(None), "perturb"))
    check_new(out)
    with open_bytes(path) as stream:
        head = stream.peek()
    if is_scan(path):
        release = scan_release(path, guard)
    elif is_poses(head) and not columns:
        release = poses_release(path, guard)
    else:
        from fedvec.runs.perturb.traces import trace_release  # loads Arrow and PROJ

        release = trace_release(path, guard, coordinates, columns)
    write_new(out, release.chunks)
    whole = accounting.epsilon([(guard.sigma_min / radius_m, release.whole_points)], delta)
    return {
        "kind": release.kind,
        "out": str(out),
        "points": release.points,
        "epsilon": epsilon,
        "delta": delta,
        "unit": f"one point, moved by up to {radius_m:g} m",
        "sensitivity": radius_m,
        "sigma_min": guard.sigma_min,
        "sigma_max": guard.sigma_min * MAX_WIDENING,
        "whole": {"unit": release.whole, "points": release.whole_points, "epsilon": whole},
        "columns": release.columns._asdict(),
    }


def table(result: Mapping[str, Any]) -> Table:
    whole, delta = result["whole"], f"{result['delta']:g}"
    rows = [
        [result["unit"], f"{result['epsilon']:g}", delta],
        [f"a whole {whole['unit']}, {whole['points']:,} such points", f"{whole['epsilon']:,.2f}", delta],
    ]
    notes = [
        f"Noise on each axis: σ from {result['sigma_min']:.6f} m to {result['sigma_max']:.6f} m.",
        *(f"{fate.capitalize()}: {', '.join(names)}." for fate, names in result["columns"].items() if names),
    ]
    return Table(f"Wrote {result['points']:,} points to {result['out']}", ["unit", "ε", "δ"], rows, notes)
