"""The map's ordinary rules: whether the machine runs, fixed limits, and silence during maintenance."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from edge_runtime.common.micros import micros, seconds
from edge_runtime.frames.sheet import Sheet
from edge_runtime.records import Event, Reason, ShowTime
from edge_runtime.sensor_map.rules import Condition, Limit
from edge_runtime.sensor_map.task import TaskSettings
from edge_runtime.status.snapshot import LimitStatus
from trainer.interface import Features, Sensor
from trainer.stored import Stored, keys

CLEAR_FRAMES = 3  # within a limit, before its alarm ends

_Place = tuple[str, int] | None  # a sensor, and one of its features


def _key(limit: Limit) -> str:
    return f"{limit.channel} {limit.above} {limit.below}"


class Rules(Stored):
    """Times are microseconds."""

    KEYS = keys("silent_until", _beyond="beyond")

    def __init__(self, emit: Callable[[Event], None]) -> None:
        self.silent_until: int | None = None
        self._emit = emit
        self._running: tuple[Condition, _Place] | None = None
        self._limits: list[tuple[Limit, _Place]] = []
        self._beyond: dict[str, dict[str, Any]] = {}  # by limit: since when, and what has been announced
        self._values: dict[str, float] = {}  # of the newest frame

    def configure(self, task: TaskSettings, sensors: Mapping[str, Sensor]) -> None:
        places = {feature: (name, n) for name, each in sensors.items() for n, feature in enumerate(each.features)}

        def find(name: str, statistics: Sequence[str]) -> _Place:
            return next((places[each] for each in (name, *(f"{name}.{s}" for s in statistics)) if each in places), None)

        self._limits = [(limit, find(limit.channel, ["mean"])) for limit in task.limits]
        self._running = None
        if running := task.running:  # A window in which it started or stopped is like neither state.
            whole = ["min"] if running.below is None else ["max"] if running.above is None else []
            self._running = running, find(running.channel, [*whole, "mean"])

    def is_stopped(self, features: Features) -> bool:
        """With no reading of the channel that `running` names, the machine may be running."""
        value = _value(self._running[1], features) if self._running else math.nan
        return self._running is not None and not math.isnan(value) and not self._running[0].holds(value)

    def follow(self, time: int, features: Features, stopped: bool) -> Reason | None:
        """Why this frame is not to be judged or learned, if it is not."""
        if self.silent_until is not None and time >= self.silent_until:
            self.silence(time, None)
        suspended: Reason | None = "stopped" if stopped else None if self.silent_until is None else "silenced"
        for key in sorted(self._beyond.keys() - {_key(limit) for limit, _ in self._limits}):  # it has left the map
            if details := self._beyond.pop(key)["announced"]:
                self._emit(Event(seconds(time), "limit_cleared", details=details | {"value": None}))
        for limit, place in self._limits:
            if not (place and place[0] in features):
                self.interrupt(limit)
            self._follow_limit(time, limit, _value(place, features), bool(suspended))
        return suspended

    def calm_frames(self, sheet: Sheet) -> int:
        """How many of its frames pass before a rule has something to do."""
        length = 0 if self._beyond or self.silent_until is not None else sheet.length
        for rule, place in [*self._limits, *filter(None, [self._running])]:
            if place and place[0] in sheet.features:
                values, usual = sheet.features[place[0]][:length, place[1]].tolist(), not isinstance(rule, Limit)
                length = next((at for at, value in enumerate(values) if rule.holds(value) != usual), length)
        return length

    def interrupt(self, only: Limit | None = None) -> None:
        """Time with no readings does not count towards a limit's `hold`."""
        for key in [key for key, each in self._beyond.items() if not each["announced"]]:
            if only is None or key == _key(only):
                del self._beyond[key]

    def silence(self, time: int, until: int | None) -> None:
        if until is not None:
            self._emit(Event(seconds(time), "silence_started", details={"seconds": round(seconds(until - time))}))
        elif self.silent_until is not None:
            self._emit(Event(seconds(time), "silence_ended"))
        self.silent_until = until

    def _follow_limit(self, time: int, limit: Limit, value: float, paused: bool) -> None:
        """An alarm stands while the reading is missing."""
        key = _key(limit)
        self._values[key], beyond = value, self._beyond.get(key)
        if not paused and limit.holds(value):
            beyond = self._beyond.setdefault(key, {"since": time, "announced": False})
            beyond["within"] = 0
            if not beyond["announced"] and time - beyond["since"] >= micros(limit.hold):
                beyond["announced"] = _details(limit, value)
                self._emit(Event(seconds(time), "limit_exceeded", details=_details(limit, value)))
        elif beyond and (paused or not math.isnan(value)):
            beyond["within"] += 1
            if paused or not beyond["announced"] or beyond["within"] >= CLEAR_FRAMES:
                del self._beyond[key]
                if beyond["announced"]:
                    self._emit(Event(seconds(time), "limit_cleared", details=_details(limit, value)))

    def limits(self, show: ShowTime) -> list[LimitStatus]:
        return [
            {
                "channel": limit.channel,
                "above": limit.above,
                "below": limit.below,
                "value": _rounded(self._values.get(_key(limit), math.nan)),
                "since": show(seconds(beyond["since"])) if beyond.get("announced") else None,
            }
            for limit, _ in self._limits
            for beyond in [self._beyond.get(_key(limit), {})]
        ]

    @property
    def unknown_features(self) -> list[str]:
        """Those that a rule names, and that no sensor has."""
        return [rule.channel for rule, place in [*self._limits, *filter(None, [self._running])] if place is None]


def _value(place: _Place, features: Features) -> float:
    return float(features[place[0]][place[1]]) if place and place[0] in features else math.nan


def _rounded(value: float) -> float | None:
    return float(f"{value:.6g}") if math.isfinite(value) else None


def _details(limit: Limit, value: float) -> dict[str, Any]:
    return {"channel": limit.channel, "above": limit.above, "below": limit.below, "value": _rounded(value)}
