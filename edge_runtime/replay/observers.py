"""What can listen to a replay, and the listeners that write its files."""

from __future__ import annotations

import csv
import io
import json
import sys
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from typing import TextIO

from edge_runtime.common.tables import as_text
from edge_runtime.records import Estimate, Event, Outcome, Prediction, PredictionJson, Record, iso_time
from edge_runtime.status.snapshot import PipelineStatus
from edge_runtime.store.history import Past
from sensor_adapters.errors import InputError
from trainer.interface import Handover, LatentPoints, Report


class Observer:
    """Override what you need. Listening never changes a prediction."""

    #: Frames between two calls of `report`. With 0 it is not called, and the replay is faster.
    report_every = 0
    #: Whether to call `look_back`. Without a state directory, that takes a temporary history.
    looks_back = False

    def start(self) -> None:
        """Before the first item. It is not called where there is nothing to replay."""

    def record(self, record: Record) -> None:
        """Each prediction, event and estimate, in time order."""

    def outcome(self, outcome: Outcome) -> None:
        """Each label that the learner is given, beside the prediction that it met."""

    def report(self, time: float, report: Report) -> None:
        """The learner's account of itself."""

    def overlap(self, time: float, evidence: Handover | None) -> None:
        """The learner's handover test before each frame of an overlap, and None once when that has ended."""

    def latent(self, time: float, generation: int, points: LatentPoints) -> None:
        """At the end of each overlap, which began in `generation`, and of a log that ends in one."""

    def progress(self, share: float) -> None:
        """From 0 to 1."""

    def look_back(self, past: Past, start: float, end: float) -> None:
        """Just before `finish`, with the time that this replay covered."""

    def finish(self, status: PipelineStatus) -> None:
        """After the last frame, with what `Pipeline.status` returns."""

    def close(self) -> None:
        """Always, and last."""


def listening(observers: Iterable[Observer], method: str) -> list[Observer]:
    """Those that override this method. For the others, its arguments need not be worked out."""
    return [each for each in observers if getattr(each, method) != getattr(Observer, method).__get__(each)]


class _File(Observer):
    """Opens its file only once there is something to replay, so a repeated command cannot empty it. `-` is stdout."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._file: TextIO = sys.stdout

    def start(self) -> None:
        try:
            if str(self._path) != "-":
                self._path.parent.mkdir(parents=True, exist_ok=True)
                self._file = self._path.open("w", encoding="utf-8", newline="")
        except OSError as error:
            raise InputError(f"cannot write {self._path}: {error.strerror}") from error

    def progress(self, share: float) -> None:
        self._file.flush()

    def close(self) -> None:
        if self._file is not sys.stdout:
            self._file.close()


class PredictionFile(_File):
    """CSV."""

    def start(self) -> None:
        super().start()
        self._file.write(_cells(*PredictionJson.__annotations__) + "\n")

    def record(self, record: Record) -> None:
        if isinstance(record, Prediction):
            time, name, confidence, generation, phase, version, novelty, reason = record
            novel = ",false" if novelty is None else f"{novelty:.4f},{'true' if novelty >= 1 else 'false'}"
            named, model = _unchanging(name, generation, phase, version)
            self._file.write(f"{iso_time(time)},{named},{confidence:.4f},{model},{novel},{reason or ''}\n")


@lru_cache(maxsize=1024)
def _unchanging(name: str, generation: int, phase: str, version: int) -> tuple[str, str]:
    """The cells that many rows have in common."""
    return _cells(name), f"{generation},{phase},{version}"


def _cells(*texts: str) -> str:
    csv.writer(line := io.StringIO(), lineterminator="\n").writerow(map(as_text, texts))
    return line.getvalue()[:-1]


class EventFile(_File):
    """JSON Lines."""

    _kind: type[Event | Estimate] = Event

    def record(self, record: Record) -> None:
        if isinstance(record, self._kind):
            self._file.write(json.dumps(record.as_json()) + "\n")


class EstimateFile(EventFile):
    _kind = Estimate
