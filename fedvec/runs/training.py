"""A run from start to finish: train round by round, evaluate beside the tuned rules, report."""

import json
import time
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from fedvec.config import Config
from fedvec.config.loading import FILE_KEYS, Overrides, flatten, load_config, with_overrides
from fedvec.errors import InputError, RunError
from fedvec.methods.lineup import learners
from fedvec.runs import checkpoint as checkpoints
from fedvec.runs.checkpoint import Checkpoint
from fedvec.runs.evaluation import compare
from fedvec.runs.folder import CHECKPOINT, SUMMARY, Run, check_vacant, claim, new_folder
from fedvec.runs.meter import MemoryMeter
from fedvec.runs.rounds import round_figures, untrained
from fedvec.runs.summary import input_hashes
from fedvec.runs.tuning import trains_beside_rules, tune_greedy, untuned
from fedvec.runs.watcher import Watcher
from fedvec.runtime.crew import Usage
from fedvec.runtime.launch import prepare, simulate, simulate_inline
from fedvec.runtime.simulation import Outcome, Simulation
from fedvec.world.layout import Layout

FREE_KEYS = (
    *("runtime.backend", "runtime.nodes", "runtime.wait_s", "runtime.timeout_s", "runtime.retries", "faults"),
    *FILE_KEYS,
)
"""What may change when a run is resumed. A file may move, but not change."""
_SHOWN = ("cost", "test_accuracy")
_TRAFFIC = ("bytes_sent", "bytes_between_nodes", "dropped")


def run(
    scenario: str | Path = "city",
    overrides: Overrides = (),
    out: str | Path | None = None,
    address: str | None = None,
    watcher: Watcher | None = None,
) -> Run:
    """Train and evaluate a scenario or a run file. `overrides` maps dotted keys to values."""
    config = load_config(scenario, overrides)
    if out:
        check_vacant(Path(out))
    layout = prepare(config, address)
    settings = _settings(config)
    with _Session(config, layout, address, watcher or Watcher()) as session:
        folder = Path(out) if out else new_folder(Path(scenario).stem)
        with claim(folder, config):
            return session.finish(folder, settings, None)


def resume(
    folder: str | Path, overrides: Overrides = (), address: str | None = None, watcher: Watcher | None = None
) -> Run:
    """Go on from a run's last finished round, on whatever nodes there are now."""
    folder, watcher = Path(folder), watcher or Watcher()
    original = with_overrides(Run(folder).config, {"runtime.nodes": 1})
    config = with_overrides(original, overrides)
    with claim(folder):
        last = checkpoints.load(folder / CHECKPOINT, watcher.say)
        if last is None and (folder / SUMMARY).exists():
            raise InputError(
                f"{folder / CHECKPOINT} is empty, so training cannot go on. Try: fedvec eval {folder}"
            )
        layout, settings = prepare(config, address), _settings(config)
        _check_unchanged(
            settings, last.settings if last else _settings(with_overrides(original, config.data_files))
        )
        last = last and replace(last, totals=last.totals | {"resumes": last.totals["resumes"] + 1})
        with _Session(config, layout, address, watcher) as session:
            return session.finish(folder, settings, last)


class _Session(ExitStack):
    """One process's share of a run."""

    def __init__(self, config: Config, layout: Layout, address: str | None, watcher: Watcher) -> None:
        super().__init__()
        self._config, self._layout, self._address, self._watcher = config, layout, address, watcher
        self._recoveries: list[str] = []
        self._usage = Usage()

    def __enter__(self) -> "_Session":
        self._watcher.begin("Starting")
        with ExitStack() as stack:
            self._meter = stack.enter_context(MemoryMeter())
            self._simulation: Simulation = stack.enter_context(
                simulate(self._config, self._layout, self._address, self._watcher.say, self._recovered)
            )
            self.push(stack.pop_all())
        return self

    def finish(self, folder: Path, settings: dict[str, Any], last: Checkpoint | None) -> Run:
        from fedvec.runs.publisher import Publisher  # torch can wait until the input has been checked

        config, watcher = self._config, self._watcher
        try:
            with closing(Publisher(folder, config, self._layout)) as publisher:
                last = self._accounted(last or self._first(settings))
                publisher.rewind(last, self._usage)
                watcher.begin("Training", config.rounds, last.progress.round)
                while last.progress.round < config.rounds:
                    last, outcome = self._next(last)
                    last = self._accounted(last)
                    publisher.commit(last, self._usage)
                    self._tell(folder, last, outcome)
                    watcher.advance(
                        " ".join(f"{name} {last.row[name]:.4f}" for name in _SHOWN if name in last.row)
                    )
                greedy = last.greedy or tune_greedy(config, self._layout, watcher)
                results = compare(self._for_trials(), config, greedy, last.progress.weights, watcher)
                self._meter.sample()
                publisher.conclude(self._accounted(last, traffic=False), self._usage, results)
        except OSError as error:
            raise RunError(
                f"Cannot write to {folder}: {error.strerror}. The finished rounds are kept; "
                f"once that is mended: fedvec resume {folder}"
            ) from error
        except KeyboardInterrupt:
            watcher.say(f"Stopped. The finished rounds are kept; to go on: fedvec resume {folder}")
            raise
        return Run(folder)

    def _first(self, settings: dict[str, Any]) -> Checkpoint:
        config = self._config
        greedy = tune_greedy(config, self._layout, self._watcher) if trains_beside_rules(config) else None
        weights = {kind: untrained(config, kind) for kind in learners(config, self._layout.counts)}
        totals = dict.fromkeys(("agent_steps", "train_seconds", "peak_memory_mb", "resumes", *_TRAFFIC), 0)
        return Checkpoint(self._simulation.start(weights), greedy, settings, totals | {"recoveries": []}, {})

    def _next(self, last: Checkpoint) -> tuple[Checkpoint, Outcome]:
        started = time.perf_counter()
        progress, outcome = self._simulation.train(last.progress, last.greedy or untuned(self._config))
        totals = last.totals | {
            "agent_steps": last.totals["agent_steps"] + outcome.decisions,
            "train_seconds": round(last.totals["train_seconds"] + time.perf_counter() - started, 3),
        }
        row = {"round": progress.round, "agent_steps": totals["agent_steps"]}
        row |= round_figures(self._config, self._simulation, progress, outcome)
        return replace(last, progress=progress, totals=totals, row=row), outcome

    def _for_trials(self) -> Simulation:
        """The actors of one district only take turns, which is twice as fast within a process.

        A supervised task stays where its data set already is.
        """
        config = self._config
        if config.runtime.backend == "inline" or self._address or config.districts > 1 or config.task.model:
            return self._simulation
        return self.enter_context(simulate_inline(with_overrides(config, {"rounds": 0}), self._layout))

    def _tell(self, folder: Path, last: Checkpoint, outcome: Outcome) -> None:
        number, config = last.progress.round, self._config
        if config.export.clients:
            from fedvec.runs.export import append_clients

            append_clients(folder, number, outcome.parcels)
        for kind, ledger in last.progress.ledgers.items():
            if ledger.rounds == number - 1:
                self._watcher.say(
                    f"The {kind} model trains no further: round {number} would pass privacy.epsilon."
                )
            elif outcome.used.get(kind) == 0 and config.privacy.unit != "vehicle":
                self._watcher.say(
                    f"No update arrived for the {kind} model in round {number}, so it stays as it was."
                )

    def _accounted(self, last: Checkpoint, traffic: bool = True) -> Checkpoint:
        """With what the actors have used, and recovered from, since the last call."""
        before, self._usage = self._usage, self._simulation.usage()
        totals = dict(last.totals)
        for name in _TRAFFIC if traffic else ("dropped",):
            totals[name] += max(getattr(self._usage, name) - getattr(before, name), 0)
        peak_bytes = self._meter.peak_bytes + (self._usage.peak_bytes if self._address else 0)
        totals["peak_memory_mb"] = max(totals["peak_memory_mb"], round(peak_bytes / 1e6))
        totals["recoveries"] = totals["recoveries"] + [
            {"round": last.progress.round, "from": loss} for loss in self._recoveries
        ]
        self._recoveries.clear()
        return replace(last, totals=totals)

    def _recovered(self, loss: str) -> None:
        self._recoveries.append(loss)
        self._watcher.say(f"Recovered: {loss}.")


def _settings(config: Config) -> dict[str, Any]:
    keys = {key: value for key, value in flatten(config.model_dump()) if key not in FREE_KEYS}
    return json.loads(json.dumps({"keys": keys, "input_hashes": input_hashes(config)}))


def _check_unchanged(now: dict[str, Any], then: dict[str, Any]) -> None:
    for key, value in then["keys"].items():
        if now["keys"].get(key, value) != value:
            raise InputError(f"The run began with {key}={value}, and can go on only with that.")
    for key in now["input_hashes"] | then["input_hashes"]:
        if now["input_hashes"].get(key) != then["input_hashes"].get(key):
            raise InputError(f"{key} is not the file that the run began with.")
