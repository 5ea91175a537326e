"""The lanes, events and models that the page shows as it runs. The predictions and plots are in the frame store."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Mapping
from typing import Any

from edge_runtime.dashboard.lanes import Lanes
from edge_runtime.records import Event, Prediction
from edge_runtime.status.event_text import event_text
from edge_runtime.status.snapshot import PipelineStatus

KEPT_SPAN = 7 * 86400  # seconds of the lanes that are saved
KEPT_EVENTS = 100
KEPT_MODELS = 20
_ROUTINE = ("class_changed", "label_requested")  # kept apart, or they would soon be all that is left


class Activity:
    """Safe to share between threads. The lock is held only to add or to copy, since a prediction waits for it."""

    def __init__(self) -> None:
        self.changes = 0  # that are worth saving soon
        self._lock = threading.Lock()
        self._lanes = Lanes()
        self._events: dict[bool, deque[Event]] = {routine: deque(maxlen=KEPT_EVENTS) for routine in (False, True)}
        self._models: deque[tuple[float, int, int]] = deque(maxlen=KEPT_MODELS)

    def add_prediction(self, prediction: Prediction) -> None:
        if not self._models or self._models[-1][1] != prediction.model_version:
            with self._lock:
                self._models.append((prediction.time, prediction.model_version, prediction.generation))

    def add_event(self, event: Event) -> None:
        with self._lock:
            self._lanes.hear(event)
            self._events[event.event in _ROUTINE].append(event)
            self.changes += event.event not in _ROUTINE

    def resume(self, status: PipelineStatus, now: float) -> None:
        with self._lock:
            self._lanes.resume(status, now)

    def models(self) -> list[dict[str, Any]]:
        with self._lock:
            return [dict(zip(("since", "version", "generation"), model, strict=True)) for model in self._models]

    def lanes(self, start: float, end: float) -> dict[str, Any]:
        with self._lock:
            return self._lanes.view(start, end)

    def events(self) -> list[dict[str, Any]]:
        """Newest first."""
        return [{**event.as_json(), "text": event_text(event)} for event in reversed(self._all_events())]

    def _all_events(self) -> list[Event]:
        with self._lock:
            events = [*self._events[False], *self._events[True]]
        return sorted(events, key=lambda event: event.time)

    def state(self, now: float) -> dict[str, Any]:
        with self._lock:
            lanes, models = self._lanes.view(now - KEPT_SPAN, now), list(self._models)
        events = [(*event[:3], dict(event.details)) for event in self._all_events()]
        return {"lanes": lanes, "events": events, "models": models}

    def restore(self, state: Mapping[str, Any]) -> None:
        self._lanes.restore(state["lanes"])
        for event in map(Event._make, state["events"]):
            self._events[event.event in _ROUTINE].append(event)
        self._models.extend((time, version, generation) for time, version, generation in state["models"])
