"""Keeps what a replay predicted, compactly, and pairs it with labels."""

from __future__ import annotations

from array import array
from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from edge_runtime.common.micros import NEVER, micros, next_multiple, seconds
from edge_runtime.labels.reach import reach
from edge_runtime.records import Event, Outcome, Prediction, Reason, Record
from edge_runtime.replay import Observer
from edge_runtime.report.scored import NO_ANSWER, Integers, Scored, ranges
from edge_runtime.sensor_map.task import TaskSettings
from edge_runtime.status.snapshot import PipelineStatus
from sensor_adapters.decoders.values import to_time
from sensor_adapters.readings import Label


class AnswerLog(Observer):
    def __init__(self, task: TaskSettings) -> None:
        self.names = list(task.first_classes)
        self.first, self.last = NEVER, 0  # the times that the replay covered
        self.every = None if task.every == "message" else micros(task.every)
        self._numbers = {name: number for number, name in enumerate(self.names)}
        self._predicted, self._outcomes = array("q"), array("q")
        self._changes: list[int] = []  # of generation
        self._generation = 1
        self.reasons: Counter[Reason] = Counter()

    def record(self, record: Record) -> None:
        self.first = min(self.first, time := micros(record.time))
        if isinstance(record, Prediction):
            self._predicted.extend((time, self._number(record.prediction), record.generation))
            if record.reason:
                self.reasons[record.reason] += 1
        elif isinstance(record, Event) and record.event == "generation_changed":
            self._changes.append(time)

    def outcome(self, outcome: Outcome) -> None:
        time, prediction = micros(outcome.time), self._number(outcome.prediction)
        for label, frames in ((outcome.previous, -1), (outcome.label, 1)):
            if label is not None:
                self._outcomes.extend((time, self._number(label), prediction, outcome.generation, frames))

    def finish(self, status: PipelineStatus) -> None:
        self.last, self._generation = micros(to_time(status["time"])), status["generation"]

    def predictions(self) -> tuple[Integers, Integers, Integers]:
        """Their times, classes and generations."""
        times, classes, generations = np.frombuffer(self._predicted, np.int64).reshape(-1, 3).T
        return times, classes, generations

    def labels(self) -> list[Label]:
        """Each labelled frame's label, after any corrections."""
        rows = np.frombuffer(self._outcomes, np.int64).reshape(-1, 5).tolist()
        final = {time: label if frames > 0 else None for time, label, _, _, frames in rows}
        return [Label(seconds(time), self.names[label]) for time, label in final.items() if label is not None]

    def against_labels(self) -> Scored:
        """The labels that the learner was given, each beside the prediction that came before it."""
        time, label, prediction, generation, frames = np.frombuffer(self._outcomes, np.int64).reshape(-1, 5).T
        return Scored(time, label, prediction, generation, frames, time).in_order()

    def against_truth(self, truth: Sequence[Label]) -> tuple[Scored, int]:
        """Each label goes to the frames that it would have had. Also returns how many lie outside the replay."""
        starts, ends = self._reach(*_limits(truth))
        labels = np.array([self._number(label.name) for label in truth], np.int64)
        return self._pair(starts, ends, labels), int((~self._inside(starts, ends)).sum())

    def partly_outside(self, truth: Sequence[Label]) -> int:
        """How many spans reach more than a frame past an end of the replay."""
        starts, ends = _limits(truth)
        frame = self.every or 0
        past = (starts < self.first - frame) | (ends > self.last + frame)
        return int((past & self._inside(*self._reach(starts, ends))).sum())

    def against(self, other: AnswerLog, labelled: Scored | None = None) -> Scored:
        """With another replay's predictions as the truth, or else with the labels that its frames have."""
        times, classes = other.predictions()[:2] if labelled is None else (labelled.time, labelled.label)
        numbers = np.array([self._number(name) for name in other.names], np.int64)
        return self._pair(*self._reach(times, times if labelled is None else labelled.last), numbers[classes])

    def _reach(self, starts: Integers, ends: Integers) -> tuple[Integers, Integers]:
        if self.every is None:
            return starts, ends
        starts, ends = reach(starts, ends, self.every)
        return np.maximum(starts, next_multiple(self.first, self.every)), np.minimum(ends, self.last)

    def _inside(self, starts: Integers, ends: Integers) -> NDArray[np.bool_]:
        return (starts <= np.minimum(ends, self.last)) & (ends >= self.first)

    def _pair(self, starts: Integers, ends: Integers, labels: Integers) -> Scored:
        times, classes, generations = self.predictions()
        inside = self._inside(starts, ends)
        starts, ends, labels = starts[inside], ends[inside], labels[inside]
        low, high = times.searchsorted(starts), times.searchsorted(ends, "right")
        if every := self.every:  # Frames may be missing before each prediction of a span, and after its last.
            span, at = ranges(low, high + 1)
            padded = np.r_[0, times, 0]
            first = np.where(at == low[span], starts[span], padded[at] + every)
            missing = (np.where(at == high[span], ends[span], padded[at + 1] - 1) - first) // every + 1
            last = first + (missing - 1) * every
        else:  # Frames have no fixed times. Before the first prediction, the next one is not that of the next frame.
            high = np.where((low > 0) & (low < len(times)), np.maximum(high, low + 1), high)
            span, first, last, missing = np.arange(len(starts)), starts, starts, (high == low).astype(np.int64)
        nothing = np.full_like(first, NO_ANSWER)
        gaps = Scored(first, labels[span], nothing, nothing, missing, last).where(missing > 0).cut(self._changes)
        changes = np.array(self._changes, np.int64).searchsorted(gaps.time, "right")
        gaps = gaps._replace(generation=self._generation - len(self._changes) + changes)
        span, at = ranges(low, high)
        answered = Scored(times[at], labels[span], classes[at], generations[at], np.ones_like(at), times[at])
        return Scored(*map(np.concatenate, zip(answered, gaps, strict=True))).in_order()

    def _number(self, name: str | None) -> int:
        if name is None:
            return NO_ANSWER
        if name not in self._numbers:
            self._numbers[name] = len(self.names)
            self.names.append(name)
        return self._numbers[name]


def _limits(labels: Sequence[Label]) -> tuple[Integers, Integers]:
    """Where each starts and ends."""
    starts = [micros(label.time if label.start is None else label.start) for label in labels]
    ends = [micros(label.time if label.end is None else label.end) for label in labels]
    return np.array(starts, np.int64), np.array(ends, np.int64)
