"""A run's folder: claiming it, writing to it and reading it back."""

import csv
import fcntl
import json
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from fedvec.arrays import Floats
from fedvec.config import KINDS, Config, Kind, plugins
from fedvec.config.loading import load_config, to_yaml
from fedvec.errors import InputError
from fedvec.runs.files import replace_file

if TYPE_CHECKING:
    import pyarrow as pa

FORMAT = 1
CONFIG, SUMMARY, METRICS, REPORT = "config.yaml", "summary.json", "metrics.csv", "report.html"
SCENES, TASKS, CLIENTS, PLUGINS = "scenes.json", "tasks.parquet", "clients.csv", "plugins"
MODELS, CHECKPOINT, EVENTS = "models", "checkpoint", "tensorboard"


@dataclass(frozen=True)
class Run:
    """What a folder holds. Each part is read when it is asked for."""

    folder: Path

    def __post_init__(self) -> None:
        if not (self.folder / CONFIG).is_file():
            raise InputError(f"{self.folder} holds no run: it has no {CONFIG}")

    @property
    def config(self) -> Config:
        return load_config(self.folder / CONFIG)

    @property
    def summary(self) -> dict[str, Any]:
        with self._reading(SUMMARY, f" `fedvec resume {self.folder}` writes it.") as path:
            summary = json.loads(path.read_bytes())
        if summary["format"] > FORMAT:
            raise InputError(
                f"{path} has format {summary['format']}; this fedvec reads up to {FORMAT}. Upgrade it."
            )
        return summary

    @property
    def metrics(self) -> dict[str, Floats]:
        """Each column of `metrics.csv`, with a value for each finished round."""
        with self._reading(METRICS) as path:
            rows = list(csv.DictReader(whole_lines(path)))
            return {name: np.array([float(row[name]) for row in rows]) for name in (rows[0] if rows else ())}

    @property
    def models(self) -> dict[Kind, dict[str, Floats]]:
        """The weights of each kind that learns, by the names of its policy's parameters."""
        paths = {kind: self.folder / MODELS / f"{kind}.safetensors" for kind in KINDS}
        try:
            return {kind: safetensors.numpy.load_file(path) for kind, path in paths.items() if path.exists()}
        except SafetensorError as error:
            raise InputError(
                f"A model in {self.folder / MODELS} is damaged ({error}). "
                f"`fedvec resume {self.folder}` restores it."
            ) from None

    @property
    def scenes(self) -> dict[str, Any]:
        """What the report draws beside the curves. Empty until the run has finished."""
        with self._reading(SCENES, f" `fedvec resume {self.folder}` writes it.") as path:
            return json.loads(path.read_bytes()) if path.exists() else {}

    @property
    def tasks(self) -> "pa.Table":
        """Every task of the evaluation, from a run with `export.tasks=true`."""
        import pyarrow.parquet as pq

        if not (self.folder / TASKS).exists():
            raise InputError(f"{self.folder} has no {TASKS}: a run writes it with export.tasks=true")
        return pq.read_table(self.folder / TASKS)

    def policy(self, kind: Kind = "vehicle") -> Any:
        """A kind's trained model, as a torch module."""
        import torch

        from fedvec.learning.policy import flat_weights
        from fedvec.methods.catalog import make_model

        if kind not in (models := self.models):
            raise InputError(f"{self.folder} has no {kind} model; it has {', '.join(models) or 'none'}")
        model = make_model(self.config, kind)
        torch.nn.utils.vector_to_parameters(
            torch.from_numpy(flat_weights(model, models[kind])), model.parameters()
        )
        return model.eval()

    @contextmanager
    def _reading(self, name: str, remedy: str = "") -> Iterator[Path]:
        try:
            yield self.folder / name
        except (OSError, ValueError, TypeError, csv.Error) as error:
            raise InputError(f"Cannot read {self.folder / name}: {error}.{remedy}") from None


def load(folder: str | Path) -> Run:
    return Run(Path(folder))


def check_vacant(folder: Path) -> None:
    if folder.exists() and not folder.is_dir():
        raise InputError(f"--out {folder} is a file, not a folder")
    for name in CONFIG, SUMMARY, METRICS, REPORT, MODELS, EVENTS, SCENES, TASKS, CLIENTS, PLUGINS:
        if (folder / name).exists():
            raise InputError(
                f"{folder} already holds a run ({name} is there). "
                f"Choose another --out, or: fedvec resume {folder}"
            )


def new_folder(name: str) -> Path:
    """Under `runs/`, named after the scenario and the time."""
    stem = f"{name}-{time.strftime('%Y%m%d-%H%M%S')}"
    for number in count(1):
        with suppress(FileExistsError):
            folder = Path("runs", stem if number == 1 else f"{stem}-{number}")
            folder.mkdir(parents=True)
            break
    return folder


@contextmanager
def claim(folder: Path, config: Config | None = None) -> Iterator[None]:
    """Be the folder's only writer. With a `config`, start a new run in it."""
    try:
        (folder / CHECKPOINT).mkdir(0o700, parents=True, exist_ok=True)
        lock = (folder / CHECKPOINT / "lock").open("w")
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}") from None
    with lock:
        try:
            fcntl.lockf(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except (BlockingIOError, PermissionError):
            raise InputError(f"Another fedvec is writing to {folder}") from None
        if config:
            check_vacant(folder)
            replace_file(folder / CONFIG, to_yaml(config).encode(), durable=True)
            for path, text in plugins.sources(config).items():  # for the record: the run reads the originals
                (folder / PLUGINS).mkdir(exist_ok=True)
                replace_file(folder / PLUGINS / Path(path).name, text)
        yield


def write_summary(folder: Path, summary: Mapping[str, Any]) -> None:
    replace_file(folder / SUMMARY, json.dumps(summary, indent=2, allow_nan=False).encode() + b"\n")


def write_model(folder: Path, kind: Kind, weights: dict[str, Floats], round: int) -> None:
    (folder / MODELS).mkdir(exist_ok=True)
    content = safetensors.numpy.save(weights, {"fedvec": json.dumps({"format": FORMAT, "round": round})})
    replace_file(folder / MODELS / f"{kind}.safetensors", content)


def append_row(folder: Path, row: Mapping[str, float]) -> None:
    with (folder / METRICS).open("a", newline="") as file:
        table = csv.writer(file, lineterminator="\n")
        if file.tell() == 0:
            table.writerow(row)
        table.writerow(f"{value:.12g}" for value in row.values())


def keep_rows(folder: Path, rounds: int) -> None:
    """Cut `metrics.csv` to its first `rounds` rows."""
    replace_file(folder / METRICS, "".join(whole_lines(folder / METRICS)[: rounds + 1]).encode())


def whole_lines(path: Path) -> list[str]:
    """Without a last line that a crash cut short."""
    lines = path.read_text().splitlines(keepends=True) if path.exists() else []
    return [line for line in lines if line.endswith("\n")]
