"""From a predictor's answer to the class that is published, and to requests for labels."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable, Collection, Sequence
from typing import Any

from edge_runtime.common.micros import micros, seconds
from edge_runtime.pipeline.belief import Belief
from edge_runtime.pipeline.hold import Hold
from edge_runtime.pipeline.label_requests import LabelRequests
from edge_runtime.predictor import Answer
from edge_runtime.records import DOUBTFUL, NO_MODEL, OFF, UNFAMILIAR, UNKNOWN, Event, ShowTime
from edge_runtime.sensor_map.task import TaskSettings
from edge_runtime.status.snapshot import LabelRequest
from trainer.interface import State

OPEN_REQUESTS = 20


class Decisions:
    """Reads an answer with those before it, then applies the threshold and the hold time. Times are microseconds."""

    def __init__(self, task: TaskSettings, emit: Callable[[Event], None]) -> None:
        self._emit = emit
        self._requests = LabelRequests(task.label_requests)
        self._open: deque[tuple[float, str]] = deque(maxlen=OPEN_REQUESTS)
        self._asking = False  # for labels to start a model from
        self._hold, self._belief = Hold(), Belief()
        self._latest: tuple[int, str, float] | None = None
        self.configure(task)

    def configure(self, task: TaskSettings) -> None:
        self._threshold, self._smooth = task.threshold, task.smooth
        self._hold_time = None if task.hold is None else micros(task.hold)
        self._requests.per_day = task.label_requests
        self._hold.rename(task.renamed)
        if self._latest:
            time, name, confidence = self._latest
            self._latest = (time, task.renamed.get(name, name), confidence)
        if self._hold.held not in (UNKNOWN, UNFAMILIAR, OFF, *task.classes) or self._hold_time is None:
            self._hold.take(None)
        if self._latest and self._latest[1] not in (UNKNOWN, UNFAMILIAR, OFF, *task.classes):
            self._latest = None

    def decide(
        self, time: int, answer: Answer | None, lost: Collection[str] = (), instead: str | None = None
    ) -> tuple[str, float]:
        """The class and its confidence. Without an answer that is `unknown` at once, whatever was held.

        The `lost` classes cannot be told from others in this frame, so they are neither published nor held.
        `instead` takes the place of the answer's class. If it is one of the classes, the rest applies to it.
        """
        if answer is None or not math.isfinite(answer.probabilities.sum()):
            self.impose(time, UNKNOWN)
            return UNKNOWN, 0.0
        classes, probabilities = answer.classes, answer.probabilities
        if self._asking:
            self._asking = False
            self._keep_open(lambda _, reason: reason != NO_MODEL)
        if lost:
            self._belief.forget()
        best = self._belief.follow(answer) if self._smooth else int(probabilities.argmax())
        if instead in classes and instead not in (UNKNOWN, UNFAMILIAR):
            best, instead = classes.index(instead), None
        confidence = float(probabilities[best])
        name = classes[best] if confidence >= self._threshold else UNKNOWN
        if self._requests.per_day and self._requests.wants(seconds(time), probabilities):
            self._request(time, DOUBTFUL, prediction=classes[best], confidence=round(confidence, 4))
        if instead or classes[best] in lost:
            name, confidence = instead or UNKNOWN, 0.0
        if self._hold_time is not None:
            if self._hold.held in lost:
                self._change(time, UNKNOWN)
            elif self._hold.held == OFF and OFF not in classes:
                self._change(time, name)
            held = self._hold.follow(time, name, self._hold_time)
            self._change(time, held)
            name, confidence = held, float(probabilities[classes.index(held)]) if held in classes else confidence
        self._latest = (time, name, confidence)
        return name, confidence

    def impose(self, time: int, name: str) -> None:
        """This is published at once, whatever was held."""
        self._latest = None
        self._belief.forget()
        if self._hold_time is not None:
            self._hold.interrupt()
            self._change(time, name)

    def standing(self, since: int) -> tuple[str, float] | None:
        """The last decision, if it was made after `since`."""
        return self._latest[1:] if self._latest and self._latest[0] > since else None

    def lose_readings(self) -> None:
        """The last decision may have rested on readings that have stopped, so it no longer stands."""
        self._latest = None

    def lacks_model(self, time: int, sensors: Sequence[str]) -> None:
        """Ask for labels, once until there is a model again. The daily budget does not apply."""
        if not self._asking:
            self._asking = True
            self._request(time, NO_MODEL, sensors=list(sensors))

    def labelled(self, first: float, last: float) -> None:
        if self._open:
            self._keep_open(lambda time, reason: reason == NO_MODEL or not first <= time <= last)

    def interrupt(self) -> None:
        """After a gap in the frames, the class held before it says nothing about the present."""
        self._hold, self._belief, self._latest = Hold(), Belief(), None

    def open_requests(self, show: ShowTime) -> list[LabelRequest]:
        return [{"time": show(time), "reason": reason} for time, reason in self._open]

    def _keep_open(self, keep: Callable[[float, str], bool]) -> None:
        self._open = deque((request for request in self._open if keep(*request)), OPEN_REQUESTS)

    def _request(self, time: int, reason: str, **details: Any) -> None:
        self._open.append((seconds(time), reason))
        self._emit(Event(seconds(time), "label_requested", details={"reason": reason, **details}))

    def _change(self, time: int, name: str) -> None:
        if name != self._hold.held:
            self._emit(Event(seconds(time), "class_changed", details={"from": self._hold.held, "to": name}))
            self._hold.take(name)

    def state(self) -> State:
        own = {
            "open": list(self._open),
            "asking": self._asking,
            "latest": self._latest,
            **self._hold.state(),
            **self._belief.as_json(),
        }
        return State.join({"own": State({}, own), "requests": self._requests.state()})

    def restore(self, state: State) -> None:
        own = state.meta["own"]
        self._open.extend((time, reason) for time, reason in own["open"])
        self._asking = own["asking"]
        self._latest = own["latest"] and tuple(own["latest"])
        self._hold.restore(own)
        self._belief.load_json(own)
        self._requests.restore(state.part("requests"))
