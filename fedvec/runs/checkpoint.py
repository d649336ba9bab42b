"""The last finished round on disk: worlds, models and ledgers in one file, kept twice.

Both copies hold the same round. Going back to an earlier one would train again on trips whose models are
already out, and so spend their privacy twice.
"""

import io
import json
import zipfile
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from fedvec.errors import InputError
from fedvec.methods.lineup import Lineup
from fedvec.privacy.ledger import Ledger
from fedvec.runs import tuning
from fedvec.runs.files import replace_file
from fedvec.runtime.simulation import Progress

FORMAT = 1
COPIES = ("round.npz", "round.spare.npz")


@dataclass(frozen=True)
class Checkpoint:
    progress: Progress
    greedy: Lineup | None
    """The tuned rules, if training uses any."""
    settings: dict[str, Any]
    """The keys and input hashes that the run cannot go on without."""
    totals: dict[str, Any]
    """The entries of `summary.json` that add up over rounds."""
    row: dict[str, float]
    """This round's line in `metrics.csv`."""


def save(folder: Path, checkpoint: Checkpoint) -> None:
    progress = checkpoint.progress
    notes = {
        "format": FORMAT,
        "round": progress.round,
        "ledgers": {kind: ledger.to_json() for kind, ledger in progress.ledgers.items()},
        "greedy": checkpoint.greedy and tuning.to_json(checkpoint.greedy),
        "settings": checkpoint.settings,
        "totals": checkpoint.totals,
        "row": checkpoint.row,
    }
    arrays: dict[str, Any] = {"notes": np.frombuffer(json.dumps(notes).encode(), np.uint8)}
    groups: dict[str, Any] = {
        "worlds": dict(enumerate(progress.worlds)),
        "servers": progress.servers,
        "memories": progress.memories,
    }
    for group, states in groups.items():
        arrays |= {
            f"{group}/{owner}/{name}": array
            for owner, state in states.items()
            for name, array in state.items()
        }
    content = io.BytesIO()
    np.savez(content, allow_pickle=False, **arrays)
    for name in COPIES:
        replace_file(folder / name, content.getvalue(), mode=0o600, durable=True)


def load(folder: Path, say: Callable[[str], None]) -> Checkpoint | None:
    """The latest sound copy, or None if the run ended before it made any."""
    sound, damaged = [], []
    for path in (folder / name for name in COPIES if (folder / name).exists()):
        try:
            sound.append(_read(path))
        except InputError:
            raise
        except (zipfile.BadZipFile, OSError, EOFError, ValueError, KeyError, RuntimeError):
            damaged.append(str(path))
    if damaged and not sound:
        raise InputError(
            f"The checkpoint is damaged ({', '.join(damaged)}), so training cannot go on. "
            f"The last models are still usable: fedvec eval {folder.parent}"
        )
    for name in damaged:
        say(f"{name} is damaged. Going on from its other copy.")
    return max(sound, key=lambda checkpoint: checkpoint.progress.round, default=None)


def _read(path: Path) -> Checkpoint:
    with zipfile.ZipFile(path) as archive:
        if archive.testzip():
            raise ValueError("a checksum is wrong")
    groups: dict[str, dict[Any, dict[str, Any]]] = defaultdict(lambda: defaultdict(dict))
    with np.load(path) as arrays:
        notes = json.loads(arrays["notes"].tobytes())
        if notes["format"] > FORMAT:
            raise InputError(
                f"{path} has format {notes['format']}; this fedvec reads up to {FORMAT}. Upgrade it."
            )
        for key in arrays.files[1:]:
            group, owner, name = key.split("/")
            groups[group][owner][name] = arrays[key]
    ledgers = {kind: Ledger.from_json(stored) for kind, stored in notes["ledgers"].items()}
    memories = {int(host): memory for host, memory in groups["memories"].items()}
    progress = Progress(
        notes["round"], list(groups["worlds"].values()), dict(groups["servers"]), ledgers, memories
    )
    greedy = tuning.from_json(notes["greedy"]) if notes["greedy"] else None
    return Checkpoint(progress, greedy, notes["settings"], notes["totals"], notes["row"])
