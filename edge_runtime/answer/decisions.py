"""From a predictor's answer to the class that is published, and to requests for labels."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from edge_runtime.answer.belief import Belief
from edge_runtime.answer.checks import PASSING, Case, first_reason, prediction_for
from edge_runtime.answer.hold import Hold
from edge_runtime.answer.label_requests import LabelRequests
from edge_runtime.common.micros import micros, seconds
from edge_runtime.records import DOUBTFUL, NO_MODEL, OFF, UNFAMILIAR, UNKNOWN, Event, Reason, ShowTime
from edge_runtime.sensor_map.task import TaskSettings
from edge_runtime.status.snapshot import LabelRequest
from trainer.saving import Unsaved

OPEN_REQUESTS = 20


Decision = tuple[str, float, Reason | None]  # the prediction, its confidence, and why it is not the model's class


@dataclass
class Decisions:
    """Reads an answer with those before it, then applies the checks and the hold time. Times are microseconds."""

    _emit: Unsaved[Callable[[Event], None]]
    _requests: LabelRequests = field(default_factory=LabelRequests)
    _open: deque[tuple[float, str]] = field(default_factory=lambda: deque(maxlen=OPEN_REQUESTS))
    _asking: bool = False  # for labels to start a model from
    _hold: Hold = field(default_factory=Hold)
    _belief: Belief = field(default_factory=Belief)

    def configure(self, task: TaskSettings, classes: Sequence[str], healthy: Collection[str]) -> None:
        self._smooth, self._healthy = task.smooth, healthy
        self._hold_time = None if task.hold is None else micros(task.hold)
        self._requests.per_day = task.label_requests
        self._hold.rename(task.renamed)
        if self._hold.held not in (UNKNOWN, UNFAMILIAR, OFF, *classes) or self._hold_time is None:
            self._hold.take(None)

    def likeliest(
        self,
        times: list[int],
        classes: Sequence[str],
        probabilities: list[list[float]],
        persistence: Sequence[float],
        alone: bool,
    ) -> list[int]:
        """For each frame, the place of the model's class. With `alone`, the frames before it have no say."""
        if self._asking:
            self._asking = False
            self._keep_open(lambda _, reason: reason != NO_MODEL)
        places = self._belief.follow(classes, probabilities, persistence if self._smooth else (), alone)
        for time, own, place in zip(times, probabilities, places, strict=True) if self._requests.per_day else ():
            if self._requests.wants(seconds(time), np.array(own, np.float32)):
                self._request(time, DOUBTFUL, prediction=classes[place], confidence=round(own[place], 4))
        return places

    def decide(
        self,
        times: list[int],
        case: Case,
        confidences: Sequence[float] = (),
        classes: Sequence[str] = (),
        probabilities: Sequence[Sequence[float]] = (),
    ) -> list[Decision]:
        """For frames in a row that have the same case. The rest is given if the model has answered them."""
        reason = first_reason(case)
        name = prediction_for(reason, case.task) if reason else case.name or UNKNOWN
        if reason not in (None, "doubtful", "removed"):
            confidences = [float(reason == "stopped")] * len(times)
        own = [(name, confidence, reason) for confidence in confidences]
        if case.name is None:
            self._belief.forget()
        if self._hold_time is None:
            return own
        if reason is not None and reason not in PASSING:
            self._hold.interrupt()
            self._change(times[0], own[0])
            return own
        frames = zip(times, own, probabilities, strict=True)
        return [self._with_hold(time, case, decision, classes, row) for time, decision, row in frames]

    def _with_hold(
        self, time: int, case: Case, own: Decision, classes: Sequence[str], probabilities: Sequence[float]
    ) -> Decision:
        assert self._hold_time is not None
        if against := self._against_holding(case):
            self._change(time, own if against == "stopped" else (UNKNOWN, 0.0, against))
        if (held := self._hold.follow(time, own[0], self._hold_time)) != own[0]:
            own = held, probabilities[classes.index(held)] if held in classes else 0.0, "held"
        self._change(time, own)
        return own

    def _against_holding(self, case: Case) -> Reason | None:
        """A class is held only while the readings could support it, and `off` only while the machine stands still."""
        held = self._hold.held
        if held in (None, UNKNOWN, UNFAMILIAR):
            return None
        if held == OFF and case.task.running:
            return "stopped"
        finding = case.finding._replace(is_unfamiliar=False, doubt=None)
        return first_reason(
            case._replace(name=held, is_healthy=held in self._healthy, is_doubtful=False, finding=finding)
        )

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
        self._hold, self._belief = Hold(), Belief()

    def open_requests(self, show: ShowTime) -> list[LabelRequest]:
        return [{"time": show(time), "reason": reason} for time, reason in self._open]

    def _keep_open(self, keep: Callable[[float, str], bool]) -> None:
        self._open = deque((request for request in self._open if keep(*request)), OPEN_REQUESTS)

    def _request(self, time: int, reason: str, **details: Any) -> None:
        self._open.append((seconds(time), reason))
        self._emit(Event(seconds(time), "label_requested", details={"reason": reason, **details}))

    def _change(self, time: int, to: Decision) -> None:
        name, _, reason = to
        if name != self._hold.held:
            why = {"reason": reason} if reason else {}
            self._emit(Event(seconds(time), "class_changed", details={"from": self._hold.held, "to": name, **why}))
            self._hold.take(name)
