"""A study's folder: finished cells, which any number of shards may write at once, and the outputs."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from fedvec.errors import InputError, RunError
from fedvec.runs.files import replace_file
from fedvec.runs.studies.plan import Cell

MARK, CELLS, RESULTS = "fedvec-study", "cells", "results.json"

Weights = dict[str, np.ndarray]


class Result(NamedTuple):
    data: dict[str, Any]
    weights: Weights | None = None


class Store:
    def __init__(self, folder: Path, study: str) -> None:
        """Refuses a folder that holds anything but this study. Writes nothing yet."""
        self.folder, self._study = folder, study
        if folder.exists() and not folder.is_dir():
            raise InputError(f"--out {folder} is a file, not a folder")
        try:
            if not folder.exists() or not any(folder.iterdir()):
                return
            if not (folder / MARK).is_file():
                raise InputError(f"{folder} is not empty and holds no study. Choose another --out.")
            owner = (folder / MARK).read_text(errors="replace")
        except OSError as error:
            raise InputError(f"Cannot read {folder}: {error.strerror}") from None
        if owner not in ("", study):  # empty while another shard is writing it
            raise InputError(f"{folder} holds the study {owner}, not {study}. Choose another --out.")

    def claim(self) -> None:
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            with suppress(FileExistsError), (self.folder / MARK).open("x") as mark:
                mark.write(self._study)
            (self.folder / CELLS).mkdir(exist_ok=True)
        except OSError as error:
            raise InputError(f"Cannot write to {self.folder}: {error.strerror}") from None

    def missing(self, cells: Sequence[Cell]) -> list[Cell]:
        """Those absent or damaged, the judgings of such trainings, and the tunings that they need."""
        absent = {cell for cell in cells if cell.job != "tune" and not self._holds(cell)}
        todo = [cell for cell in cells if cell in absent or cell.training in absent]
        tunings = dict.fromkeys(cell.tuning for cell in todo if cell.tuning)
        return [cell for cell in tunings if not self._holds(cell)] + todo

    def forget(self, cells: Sequence[Cell]) -> None:
        """Drop the judgings of trainings that will be redone: secret noise makes other weights."""
        for cell in cells:
            if cell.training:
                self._path(cell, "json").unlink(missing_ok=True)

    def data(self, cell: Cell) -> dict[str, Any]:
        return json.loads(self._path(cell, "json").read_bytes())["result"]

    def weights(self, cell: Cell) -> Weights:
        return safetensors.numpy.load(self._path(cell, "safetensors").read_bytes())

    def put(self, cell: Cell, result: Result) -> None:
        if result.weights is not None:
            arrays = {name: np.array(array, order="C") for name, array in result.weights.items()}
            _write(self._path(cell, "safetensors"), safetensors.numpy.save(arrays))
        record = {"where": cell.where, "result": result.data}
        _write(self._path(cell, "json"), json.dumps(record, default=lambda array: array.tolist()).encode())

    def publish(self, results: Mapping[str, Any], files: Mapping[str, bytes]) -> None:
        """Write the outputs, and remove those that an earlier version of the study wrote and this lacks."""
        with suppress(OSError, ValueError, LookupError, TypeError):
            stale = set(json.loads((self.folder / RESULTS).read_bytes())["files"]) - files.keys()
            for path in list(self.folder.iterdir()):
                if path.name in stale:
                    path.unlink()
        for name, content in files.items():
            _write(self.folder / name, content)
        _write(self.folder / RESULTS, json.dumps(results, indent=2, allow_nan=False).encode() + b"\n")

    def _holds(self, cell: Cell) -> bool:
        try:
            if cell.job == "train":
                self.weights(cell)
            return isinstance(self.data(cell), dict)
        except (OSError, ValueError, LookupError, TypeError, SafetensorError):
            return False

    def _path(self, cell: Cell, suffix: str) -> Path:
        return self.folder / CELLS / f"{cell.name}.{suffix}"


def _write(path: Path, content: bytes) -> None:
    try:
        replace_file(path, content, shared=True)  # two shards may finish the same tuning at once
    except OSError as error:
        raise RunError(f"Cannot write {path}: {error.strerror}. Finished cells are kept.") from None
