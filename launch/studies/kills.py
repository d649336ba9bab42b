"""Kills a run's driver at 20 random moments, resumes it each time, and compares it with an unbroken run.

python launch/studies/kills.py [KEY=VALUE ...]
"""

import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import fedvec

KILLS = 20
KEYS = [
    *("rounds=90", "districts=2", "fleet.vehicles=30", "time.trip_slots=8", "time.round_trips=2"),
    *("evaluation.seeds=2", "evaluation.slots=8", "evaluation.tuning_sweeps=0"),
    *("privacy.noise_seed=1", "runtime.backend=inline", *sys.argv[1:]),
]


def rounds_in(folder: Path) -> int:
    return (folder / "metrics.csv").read_text().count("\n") if (folder / "metrics.csv").exists() else 0


def result(run: fedvec.Run) -> object:
    weights = [array.tolist() for model in run.models.values() for array in model.values()]
    return run.summary["policies"], run.summary["privacy"], (run.folder / "metrics.csv").read_text(), weights


with tempfile.TemporaryDirectory() as scratch:
    folder, rng = Path(scratch, "killed"), random.Random(0)
    for kill in range(KILLS):
        words, before = ["resume", folder] if kill else ["run", *KEYS, "--out", folder], rounds_in(folder)
        driver = subprocess.Popen([sys.executable, "-m", "fedvec", *words], stderr=subprocess.DEVNULL)
        while rounds_in(folder) <= before and driver.poll() is None:
            time.sleep(0.01)
        time.sleep(rng.uniform(0, 0.15))
        driver.kill()
        assert driver.wait() < 0, "the run ended before it was killed"
    same = result(fedvec.resume(folder)) == result(fedvec.run("city", KEYS, Path(scratch, "unbroken")))
    print(f"After {KILLS} kills, the run {'equals' if same else 'DIFFERS FROM'} the unbroken one.")
    sys.exit(not same)
