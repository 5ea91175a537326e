"""From a predictor's answer to the class that is published, and to requests for labels."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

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


class Decision(NamedTuple):
    name: str
    confidence: float
    reason: Reason | None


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
        self, time: int, classes: Sequence[str], probabilities: list[float], persistence: Sequence[float], alone: bool
    ) -> int:
        """The place of the model's class. With `alone`, the frames before this one have no say."""
        if self._asking:
            self._asking = False
            self._keep_open(lambda _, reason: reason != NO_MODEL)
        if alone:
            self._belief.forget()
        best = probabilities.index(max(probabilities))
        if self._smooth and persistence and persistence[best]:  # a brief class would be lost among the others
            best = self._belief.follow(classes, probabilities, max(persistence))
        if self._requests.per_day and self._requests.wants(seconds(time), np.array(probabilities, np.float32)):
            self._request(time, DOUBTFUL, prediction=classes[best], confidence=round(probabilities[best], 4))
        return best

    def decide(
        self, time: int, case: Case, classes: Sequence[str] = (), probabilities: Sequence[float] = ()
    ) -> Decision:
        if (reason := first_reason(case)) is None:
            own = Decision(case.name or UNKNOWN, case.confidence, None)
        else:
            confidence = case.confidence if reason in ("doubtful", "removed") else float(reason == "stopped")
            own = Decision(prediction_for(reason, case.task), confidence, reason)
        if case.name is None:
            self._belief.forget()
        if self._hold_time is None:
            return own
        if reason is not None and reason not in PASSING:
            self._hold.interrupt()
            self._change(time, own)
            return own
        if against := self._against_holding(case):
            self._change(time, own if against == "stopped" else Decision(UNKNOWN, 0.0, against))
        if (held := self._hold.follow(time, own.name, self._hold_time)) != own.name:
            own = Decision(held, probabilities[classes.index(held)] if held in classes else 0.0, "held")
        self._change(time, own)
        return own

    def _against_holding(self, case: Case) -> Reason | None:
        """A class is held only while the readings could support it, and `off` only while the machine stands still."""
        held = self._hold.held
        if held in (None, UNKNOWN, UNFAMILIAR):
            return None
        if held == OFF and case.task.running:
            return "stopped"
        return first_reason(replace(case, name=held, is_healthy=held in self._healthy, confidence=1.0, novelty=None))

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
        if to.name != self._hold.held:
            why = {"reason": to.reason} if to.reason else {}
            self._emit(Event(seconds(time), "class_changed", details={"from": self._hold.held, "to": to.name, **why}))
            self._hold.take(to.name)
