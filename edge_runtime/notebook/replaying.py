"""`replay_table`"""

from __future__ import annotations

import json
import logging
import os
import tempfile
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from edge_runtime.common.collecting import seldom_collecting
from edge_runtime.exporting import export_predictor
from edge_runtime.notebook import tables
from edge_runtime.records import Event, Prediction, Record
from edge_runtime.replay import Observer, replay
from edge_runtime.replay.inputs import open_log
from edge_runtime.report.review import Review, Wanted
from edge_runtime.report.truth import TruthColumn
from edge_runtime.sensor_map import SensorMap, load_map, parse_map
from edge_runtime.status.snapshot import PipelineStatus
from edge_runtime.store.state import StateDir
from sensor_adapters.errors import InputError, suggest
from sensor_adapters.logs import open_logs
from sensor_adapters.logs.options import LogOptions, merge_log_flags
from sensor_adapters.logs.tables.typed import TypedTable
from sensor_adapters.rejects import Rejects

log = logging.getLogger(__name__)

PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class Replayed:
    """What a replay gave. The two tables are of the library that the input was."""

    accuracy: float | None  # on the `truth` column, or else on the labels. None if no frame has one.
    predictions: Any = field(repr=False)
    events: Any = field(repr=False)
    status: PipelineStatus = field(repr=False)
    sensor_map: SensorMap = field(repr=False)


class _Records(Observer):
    def __init__(self) -> None:
        self.predictions: list[Prediction] = []
        self.events: list[Event] = []

    def record(self, record: Record) -> None:
        if isinstance(record, Prediction):
            self.predictions.append(record)
        elif isinstance(record, Event):
            self.events.append(record)


@seldom_collecting()
def replay_table(
    table: Any,
    sensor_map: SensorMap | Mapping[str, Any] | PathLike | None = None,
    *,
    label: str | None = None,
    truth: str | None = None,
    report: PathLike | None = None,
    onnx: PathLike | None = None,
    state_dir: PathLike | None = None,
    **log_options: Any,
) -> Replayed:
    """Replay a pandas or polars table as `edge-runtime replay` does a CSV file. Bad input raises InputError.

    `label` names the column that is learned from, and `truth` one that is only scored on. `report` and `onnx` are
    files to write. Further keywords are those of the map's `log` section, such as `time`, `timezone` and `rate`.
    """
    frame, given_map, rejects = tables.as_frame(table), _map(sensor_map), Rejects()
    whole, notes = tables.as_log(frame), list[str]()
    for keyword in log_options.keys() - LogOptions.model_fields.keys():
        raise TypeError(f"replay_table has no keyword {keyword!r}; {suggest(keyword, LogOptions.model_fields)}")
    flags = log_options if label is None else log_options | {"label": str(label)}
    options = merge_log_flags(given_map.log if given_map else None, flags)
    truth = None if truth is None else str(truth)
    _check_columns(whole, options, flags.get("label"), truth)
    # A column of that name is no reading, even where the labels are taken from another.
    readings = whole.without(truth, "label" if options.label not in (None, "label") else None)
    with ExitStack() as stack:
        if onnx and not state_dir:
            state_dir = stack.enter_context(tempfile.TemporaryDirectory(prefix="edge-runtime-"))
        folder = StateDir(Path(state_dir)) if state_dir else None
        opened, used_map = stack.enter_context(open_log([readings], given_map, rejects, options, folder, notes))
        wanted = Wanted(Path(report) if report else None, _truth(whole, truth, options, stack), accuracy=True)
        review, records = Review(wanted, opened, used_map, options, rejects, notes), _Records()
        status = replay(opened, used_map, [records, *review.observers], rejects=rejects, state_dir=folder)
        list(review.conclude(status, [Path(whole.name)]))
        if onnx and not status["model_version"]:
            raise InputError(f"{whole.name}: no predictor was learned from it, so there is nothing for {onnx}")
        if onnx and folder:
            export_predictor(folder, Path(onnx))
    predictions, events = tables.prediction_table(records.predictions, frame), tables.event_table(records.events, frame)
    return Replayed(review.accuracy, predictions, events, status, used_map)


def _map(given: SensorMap | Mapping[str, Any] | PathLike | None) -> SensorMap | None:
    if given is None or isinstance(given, SensorMap):
        return given
    if isinstance(given, Mapping):
        return parse_map(json.dumps(dict(given), indent=1, default=_plain))
    return load_map(Path(given))


def _plain(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else str(value)


def _check_columns(table: TypedTable, options: LogOptions, label: str | None, truth: str | None) -> None:
    for name, keyword in ((label, "label"), (truth, "truth")):
        if name is not None and name not in table.columns:
            raise InputError(f"{table.name}: has no column {name!r} for {keyword}; {suggest(name, table.columns)}")
    if truth is not None and truth == options.label:
        raise InputError(f"{table.name}: {truth!r} has the labels that are learned, so it cannot be the truth too")
    if truth is not None and not (options.label or options.labels or "label" in table.without(truth).columns):
        log.warning("the truth is not learned, and there are no other labels; name a column of them with label=")


def _truth(table: TypedTable, name: str | None, options: LogOptions, stack: ExitStack) -> TruthColumn | None:
    if name is None:
        return None
    own = options.model_copy(update={"label": name, "labels": None})
    return TruthColumn(name, stack.enter_context(open_logs([table], own)))
