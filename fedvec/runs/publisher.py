"""Putting a finished round into the run's folder. Nothing is shown before its checkpoint is safe."""

import json
import time
from functools import partial
from pathlib import Path

from tensorboardX.proto.event_pb2 import Event
from tensorboardX.proto.summary_pb2 import Summary
from tensorboardX.record_writer import RecordWriter

from fedvec.config import Config
from fedvec.learning.policy import named_weights, seeded_policy
from fedvec.methods.catalog import make_model
from fedvec.methods.lineup import learners
from fedvec.runs import checkpoint as checkpoints
from fedvec.runs import export
from fedvec.runs.checkpoint import Checkpoint
from fedvec.runs.evaluation import Comparison
from fedvec.runs.files import replace_file
from fedvec.runs.folder import (
    CHECKPOINT,
    EVENTS,
    SCENES,
    Run,
    append_row,
    keep_rows,
    write_model,
    write_summary,
)
from fedvec.runs.report import write_report
from fedvec.runs.summary import Summariser
from fedvec.runtime.crew import Usage
from fedvec.world.layout import Layout


class Publisher:
    def __init__(self, folder: Path, config: Config, layout: Layout) -> None:
        self._folder, self._summariser = folder, Summariser(config, layout)
        self._policies = {
            kind: seeded_policy(partial(make_model, config, kind), 0)
            for kind in learners(config, layout.counts)
        }
        (folder / EVENTS).mkdir(exist_ok=True)
        self._events = RecordWriter(str(folder / EVENTS / f"events.out.tfevents.{time.time_ns()}"))
        self._events.write(Event(wall_time=time.time(), file_version="brain.Event:2").SerializeToString())

    def close(self) -> None:
        self._events.close()

    def rewind(self, last: Checkpoint, usage: Usage) -> None:
        """Make the folder agree with the checkpoint that a run starts from, whatever a crash left."""
        keep_rows(self._folder, max(last.progress.round - 1, 0))
        export.keep_clients(self._folder, last.progress.round)
        self.commit(last, usage)

    def commit(self, last: Checkpoint, usage: Usage) -> None:
        folder, progress = self._folder, last.progress
        checkpoints.save(folder / CHECKPOINT, last)
        summary = self._summariser.summary(last, usage)
        write_summary(folder, summary)
        for kind, weights in progress.weights.items():
            write_model(folder, kind, named_weights(self._policies[kind], weights), progress.round)
        if last.row:
            spent = {kind: entry["epsilon"] for kind, entry in summary["privacy"].items()}
            row = last.row | {
                f"{kind}_epsilon": float("inf") if e is None else e for kind, e in spent.items()
            }
            append_row(folder, row)
            self._log(row)

    def conclude(self, last: Checkpoint, usage: Usage, comparison: Comparison) -> None:
        replace_file(self._folder / SCENES, json.dumps(comparison.scenes, separators=(",", ":")).encode())
        if comparison.tasks:
            export.write_tasks(self._folder, comparison.tasks)
        write_summary(self._folder, self._summariser.summary(last, usage, comparison.results))
        write_report(Run(self._folder))

    def _log(self, row: dict[str, float]) -> None:
        """Not through a SummaryWriter, whose thread hangs the run if it meets a full disk."""
        values = [
            Summary.Value(tag=name, simple_value=value) for name, value in row.items() if name != "round"
        ]
        event = Event(wall_time=time.time(), step=int(row["round"]), summary=Summary(value=values))
        self._events.write(event.SerializeToString())
        self._events.flush()
