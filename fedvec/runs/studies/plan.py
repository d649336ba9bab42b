"""From a study to its cells: the tunings, trainings and judgings that it takes, each once."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any, Literal, NamedTuple

from fedvec.config import Config, plugins
from fedvec.config.loading import FILE_KEYS, flatten, load_config
from fedvec.errors import InputError
from fedvec.runs import cells
from fedvec.runs.studies.study import Keys, Point, Setting, Study
from fedvec.runs.summary import input_hashes

Job = Literal["tune", "train", "judge"]

_ONE_PROCESS = {"runtime.backend": "inline", "runtime.nodes": 1, "runtime.threads": 1}
_NO_EFFECT = ("runtime.wait_s", "runtime.timeout_s", "runtime.retries")


@dataclass(frozen=True, eq=False)
class Cell:
    job: Job
    name: str
    """The job, and a hash of all that its result depends on."""
    where: str
    """Its first place in the study, for messages."""
    config: Config
    tuning: "Cell | None" = None
    training: "Cell | None" = None

    @property
    def needs(self) -> list["Cell"]:
        return [cell for cell in (self.tuning, self.training) if cell]


class Entry(NamedTuple):
    """One method at one point with one seed."""

    setting: str
    point: str
    method: str
    seed: int
    judging: Cell
    untrained: Cell | None


class Plan:
    def __init__(self, study: Study) -> None:
        self.study = study
        self.cells: dict[str, Cell] = {}
        self._version = version("fedvec")
        self._hashes: dict[str, list[str]] = {}
        self.entries = [
            self._entry(setting, point, method, seed)
            for setting in study.settings
            for point in setting.points
            for method in setting.methods
            for seed in study.seeds
        ]

    def shard(self, index: int, count: int) -> list[Cell]:
        """Part `index` (from 1) of `count`, without tunings. A training stays with its judgings."""
        heads = [cell for cell in self.cells.values() if cell.job == "train"]
        heads += [cell for cell in self.cells.values() if cell.job == "judge" and not cell.training]
        mine = set(heads[index - 1 :: count])
        return [cell for cell in self.cells.values() if (cell.training or cell) in mine]

    def _entry(self, setting: Setting, point: Point, method: str, seed: int) -> Entry:
        swept = f", {setting.key}={point.label}" if setting.key else ""
        where = f"{method}{swept}, seed {seed}"
        keys = setting.keys | self.study.variants[method] | {"seed": seed}
        with blaming(where):
            config = _config(keys | point.keys)
            training = untrained = None
            if cells.learns(config):
                trained_in = config if setting.retrain else _config(keys)
                if not cells.learns(trained_in) or _widths(trained_in) != _widths(config):
                    raise InputError(f"this changes the models, so sweeps.{setting.name} needs retrain: true")
                training = self._cell("train", trained_in, where)
                untrained = None if setting.name else self._cell("judge", config, f"untrained {where}")
            judging = self._cell("judge", config, where, training)
        return Entry(setting.name, point.label, method, seed, judging, untrained)

    def _cell(self, job: Job, config: Config, where: str, training: Cell | None = None) -> Cell:
        tuning = None
        if job != "tune" and cells.needs_tuning(config):
            tuning = self._cell("tune", cells.tuning_config(config), f"greedy for {where}")
        text = json.dumps([self._version, self._content(config), training and training.name], default=str)
        name = f"{job}-{hashlib.sha256(text.encode()).hexdigest()[:24]}"
        return self.cells.setdefault(name, Cell(job, name, where, config, tuning, training))

    def _content(self, config: Config) -> dict[str, Any]:
        """The keys, with each file's contents for its path, so that a study can move to another machine."""
        keys = {key: value for key, value in flatten(config.model_dump()) if key not in _NO_EFFECT}
        files: dict[str, Any] = config.data_files
        files |= {key: keys[key] for key in plugins.KEYS if plugins.file_of(keys.get(key))}
        if (known := repr(files)) not in self._hashes:
            self._hashes[known] = list(input_hashes(config).values())
        inside = {key: "" if key in FILE_KEYS else name.rpartition(":")[2] for key, name in files.items()}
        return keys | inside | {"inputs": self._hashes[known]}


@contextmanager
def blaming(where: str) -> Iterator[None]:
    """Say in which part of the study a fault lies."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{where}: {error}") from None
    except Exception as error:
        error.add_note(f"In the study: {where}")
        raise


def _config(keys: Keys) -> Config:
    config = load_config("city", keys | _ONE_PROCESS)
    for key, path in config.data_files.items():
        if not path.is_file():
            raise InputError(f"{key}: {path} is not a file")
    return config


def _widths(config: Config) -> tuple[bool, bool]:
    return config.wide_offloading, config.wide_matching
