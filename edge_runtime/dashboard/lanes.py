"""When each sensor was online, and when there were overlaps: the lanes of a timeline."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

from edge_runtime.records import Event
from edge_runtime.status.snapshot import PipelineStatus
from sensor_adapters.decoders.values import to_time

MOST_SPANS = 200  # of one lane. Past that, the two that are closest are joined.

Spans = list[list[float]]  # each a start and an end, which is infinite while it lasts


def _open(spans: Spans, time: float) -> None:
    if spans and spans[-1][1] == math.inf:
        return
    spans.append([time, math.inf])
    if len(spans) > MOST_SPANS:
        closest = min(range(len(spans) - 2), key=lambda index: spans[index + 1][0] - spans[index][1])
        spans[closest][1] = spans.pop(closest + 1)[1]


def _close(spans: Spans, time: float) -> None:
    if spans and spans[-1][1] == math.inf:
        spans[-1][1] = max(time, spans[-1][0])


def _within(spans: Spans, start: float, end: float) -> Spans:
    return [[max(first, start), min(last, end)] for first, last in spans if last >= start and first <= end]


def with_reported(online: Mapping[str, Spans], reported: Mapping[str, list[float]], step: float) -> dict[str, Spans]:
    """Add the steps in which the history has readings that no event has told of, as after a replay.

    >>> with_reported({"a": [[25, 40]]}, {"a": [0, 10, 20, 30]}, 10)
    {'a': [[0, 20], [25, 40]]}
    """
    lanes = dict(online)
    for name, times in reported.items():
        known, added = online.get(name, []), Spans()
        for time in (each for each in times if not _within(known, each, each + step)):
            start = added.pop()[0] if added and time - added[-1][1] < step / 2 else time
            added.append([start, time + step])
        lanes[name] = sorted([*added, *known])
    return lanes


class Lanes:
    def __init__(self) -> None:
        self._sensors: dict[str, Spans] = {}
        self._overlaps: Spans = []

    def hear(self, event: Event) -> None:
        if event.sensor and event.event in ("sensor_online", "sensor_back"):
            _open(self._sensors.setdefault(event.sensor, []), event.time)
        elif event.sensor and event.event == "sensor_dead":
            # One that was never seen to come online has been so since before these lanes began.
            _close(self._sensors.setdefault(event.sensor, [[0.0, math.inf]]), event.time)
        elif event.event == "overlap_started":
            _open(self._overlaps, event.time)
        elif event.event in ("generation_changed", "overlap_abandoned"):
            _close(self._overlaps, event.time)

    def resume(self, status: PipelineStatus, time: float) -> None:
        """Open what a resumed pipeline has open, since no event will say so."""
        self._sensors = {name: spans for name, spans in self._sensors.items() if name in status["sensors"]}
        for name, sensor in status["sensors"].items():
            if sensor["state"] == "online":
                _open(self._sensors.setdefault(name, []), time)
        if status["overlap"]:
            started = to_time(status["overlap"]["started"])
            self._overlaps = [span for span in self._overlaps if span[1] < started]
            _open(self._overlaps, started)

    def fill_in(self, status: PipelineStatus, start: float) -> None:
        """After a replay that resumed at `start`: add the sensors that were online all along, and so had no event."""
        for name, sensor in status["sensors"].items():
            if sensor["state"] == "online" and name not in self._sensors:
                self._sensors[name] = [[start, math.inf]]

    def view(self, start: float, end: float) -> dict[str, Any]:
        """What lies between two times. It can be written as JSON, and `restore` takes it."""
        return {
            "sensors": {name: _within(spans, start, end) for name, spans in self._sensors.items()},
            "overlaps": _within(self._overlaps, start, end),
        }

    def restore(self, view: Mapping[str, Any]) -> None:
        self._sensors, self._overlaps = dict(view["sensors"]), list(view["overlaps"])
