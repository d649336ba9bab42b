import os

import pytest

os.environ["OMP_NUM_THREADS"] = "1"  # two test processes share two cores, and idle threads spin

SMALL = {
    "rounds": 3,
    "fleet": {"vehicles": 40, "rsus": 4, "uavs": 2, "ugvs": 6},
    "mobility.area_m2": 250_000,
    "time": {"trip_slots": 16, "round_trips": 4},
    "evaluation": {"seeds": 2, "slots": 24, "tuning_sweeps": 0},
    "runtime.backend": "inline",
    "privacy.noise_seed": 7,
}


@pytest.fixture(scope="session")
def small():
    """Overrides for a run of about a second, as dotted keys."""
    from fedvec.config.loading import flatten

    return dict(flatten(SMALL))


@pytest.fixture(scope="session")
def outcome():
    """All of a run's folder that must not depend on how or where it was run."""

    def of(run):
        summary = run.summary
        weights = {
            (kind, name): array.tolist()
            for kind, model in run.models.items()
            for name, array in model.items()
        }
        kept = ("rounds", "agent_steps", "policies", "objectives", "privacy")
        return {key: summary[key] for key in kept}, (run.folder / "metrics.csv").read_text(), weights

    return of


@pytest.fixture
def fcd_file(tmp_path):
    """Twelve vehicles that enter one after another and drive east for 40 s."""
    lines = ["<fcd-export>"]
    for second in range(70):
        lines.append(f'<timestep time="{second}">')
        for car in range(12):
            if 0 <= (age := second - 3 * car) <= 40:
                lines.append(f'<vehicle id="v{car}" x="{age * 10}" y="{car % 3 * 100}"/>')
        lines.append("</timestep>")
    path = tmp_path / "trace.xml"
    path.write_text("\n".join([*lines, "</fcd-export>"]))
    return path
