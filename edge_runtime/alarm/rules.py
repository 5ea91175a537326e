"""The map's ordinary rules: whether the machine runs, fixed limits, and silence during maintenance."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from edge_runtime.common.micros import micros, seconds
from edge_runtime.common.runs import runs
from edge_runtime.records import Event, Reason, ShowTime
from edge_runtime.sensor_map.rules import Condition, Limit
from edge_runtime.sensor_map.task import TaskSettings
from edge_runtime.status.alarms import Exceeded
from edge_runtime.status.snapshot import LimitStatus
from trainer.channels import channels_of
from trainer.interface import Features, Sensor
from trainer.saving import Unsaved

CLEAR_FRAMES = 3  # within a limit, before it is cleared

_Place = tuple[str, int] | None  # a sensor, and one of its features


def _key(limit: Limit) -> str:
    return f"{limit.channel} {limit.above} {limit.below}"


@dataclass
class _Beyond:
    """A reading is beyond a limit."""

    since: int
    announced: Exceeded | None = None  # the details of its event
    within: int = 0  # frames in a row in which it has been within the limit again


class LimitState(NamedTuple):
    """A limit during some frames."""

    name: str  # which stays the same when the map changes its bounds
    limit: Limit
    feature: str
    channel: str  # that the feature is of
    is_exceeded: bool  # once its `hold` has passed
    values: Iterator[float]  # one for each frame, and none while the rules are suspended


@dataclass
class Rules:
    """Applies `task.running`, `task.limits` and a silence to the frames. Times are microseconds."""

    _emit: Unsaved[Callable[[Event], None]]
    silent_until: int | None = None
    _beyond: dict[str, _Beyond] = field(default_factory=dict)  # by limit
    _values: Unsaved[dict[str, float]] = field(default_factory=dict)  # by limit, in the newest frame
    states: Unsaved[Sequence[LimitState]] = ()  # during the frames that were last followed

    def configure(self, task: TaskSettings, sensors: Mapping[str, Sensor]) -> None:
        places = {feature: (name, n) for name, each in sensors.items() for n, feature in enumerate(each.features)}

        def find(name: str, statistics: Sequence[str]) -> _Place:
            return next((places[each] for each in (name, *(f"{name}.{s}" for s in statistics)) if each in places), None)

        self._limits = [(limit, find(limit.channel, ["mean"])) for limit in task.limits]
        self._names = {place: _names(sensors, place) for _, place in self._limits}
        self._running: tuple[Condition, _Place] | None = None
        if running := task.running:  # A window in which it started or stopped is like neither state.
            whole = ["min"] if running.below is None else ["max"] if running.above is None else []
            self._running = running, find(running.channel, [*whole, "mean"])

    def is_stopped(self, features: Features, frame: int) -> bool:
        """Of the frame at this place in a block. With no reading of the rule's channel, the machine may be running."""
        return self._running is not None and next(_states(*self._running, features, slice(frame, frame + 1))) is False

    def end_of_spell(self, times: list[int], features: Features, trusted: Features, part: slice) -> int:
        """Where a part of a block has to end, so that `follow` has work at its first frame alone.

        Whether the machine runs is read from the `trusted` features.
        """
        start, stop = int(part.start), int(part.stop)
        if self.silent_until is not None:
            stop = (
                bisect_left(times, self.silent_until, start + 1, stop)
                if times[start] < self.silent_until
                else start + 1
            )
        if self._running:
            for each in (features, trusted):
                stop = start + _first_run(_states(*self._running, each, slice(start, stop)))[1]
        paused = self.silent_until is not None or self.is_stopped(trusted, start)
        for limit, place in () if paused else self._limits:
            holds, frames = _first_run(_states(limit, place, features, slice(start, stop)))
            beyond = self._beyond.get(_key(limit))
            is_counting = not beyond.announced or holds is False if beyond else holds
            stop = start + (1 if is_counting else frames)
        return stop

    def follow(self, time: int, features: Features, part: slice, stopped: bool) -> Reason | None:
        """Why the frames of a part that begins at `time` are not to be judged or learned, if they are not."""
        if self.silent_until is not None and time >= self.silent_until:
            self.silence(time, None)
        suspended: Reason | None = "stopped" if stopped else None if self.silent_until is None else "silenced"
        for key in sorted(self._beyond.keys() - {_key(limit) for limit, _ in self._limits}) if self._beyond else ():
            if details := self._beyond.pop(key).announced:  # The limit has left the map.
                self._emit(Event(seconds(time), "limit_cleared", details={**details, "value": None}))
        states = self.states = list[LimitState]()
        for limit, place in self._limits:
            if not (place and place[0] in features):
                self.interrupt(limit)
            values = _values(place, features, part)
            self._follow_limit(time, limit, values[0], bool(suspended))
            self._values[key := _key(limit)] = values[-1]
            is_exceeded, own = key in self._beyond and bool(self._beyond[key].announced), () if suspended else values
            name = f"{limit.channel} {sum(each.limit.channel == limit.channel for each in states)}"
            states.append(LimitState(name, limit, *self._names[place], is_exceeded, iter(own)))
        return suspended

    def interrupt(self, only: Limit | None = None) -> None:
        """Time with no readings does not count towards a limit's `hold`."""
        for key in [key for key, each in self._beyond.items() if not each.announced]:
            if only is None or key == _key(only):
                del self._beyond[key]

    def silence(self, time: int, until: int | None) -> None:
        if until is not None:
            self._emit(Event(seconds(time), "silence_started", details={"seconds": round(seconds(until - time))}))
        elif self.silent_until is not None:
            self._emit(Event(seconds(time), "silence_ended"))
        self.silent_until = until

    def _follow_limit(self, time: int, limit: Limit, value: float, paused: bool) -> None:
        """It stays exceeded while the reading is missing."""
        key = _key(limit)
        beyond = self._beyond.get(key)
        if not paused and limit.holds(value):
            beyond = self._beyond.setdefault(key, _Beyond(time))
            beyond.within = 0
            if not beyond.announced and time - beyond.since >= micros(limit.hold):
                beyond.announced = exceeded_at(limit, value)
                self._emit(Event(seconds(time), "limit_exceeded", details=exceeded_at(limit, value)))
        elif beyond and (paused or not math.isnan(value)):
            beyond.within += 1
            if paused or not beyond.announced or beyond.within >= CLEAR_FRAMES:
                del self._beyond[key]
                if beyond.announced:
                    self._emit(Event(seconds(time), "limit_cleared", details=exceeded_at(limit, value)))

    def limits(self, show: ShowTime) -> list[LimitStatus]:
        return [
            {
                "channel": limit.channel,
                "above": limit.above,
                "below": limit.below,
                "value": _rounded(self._values.get(_key(limit), math.nan)),
                "since": show(seconds(beyond.since)) if beyond and beyond.announced else None,
            }
            for limit, _ in self._limits
            for beyond in [self._beyond.get(_key(limit))]
        ]

    @property
    def unknown_features(self) -> list[str]:
        """Those that a rule names, and that no sensor has."""
        return [rule.channel for rule, place in [*self._limits, *filter(None, [self._running])] if place is None]


def _names(sensors: Mapping[str, Sensor], place: _Place) -> tuple[str, str]:
    """Of the feature, and of its channel."""
    if place is None:
        return "", ""
    sensor, column = sensors[place[0]], place[1]
    channel = next(each.name for each in channels_of(sensor) if column in each.columns)
    return sensor.features[column], f"{sensor.name}.{channel}"


def _values(place: _Place, features: Features, part: slice) -> list[float]:
    if not (place and place[0] in features):
        return [math.nan] * (part.stop - part.start)
    values: list[float] = features[place[0]][part, place[1]].tolist()
    return values


def _states(rule: Condition, place: _Place, features: Features, part: slice) -> Iterator[bool | None]:
    """For each frame, whether the rule holds, or None if its reading is missing."""
    return (None if math.isnan(value) else rule.holds(value) for value in _values(place, features, part))


def _first_run(states: Iterator[bool | None]) -> tuple[bool | None, int]:
    """The first state, and for how many frames it lasts."""
    state, frames = next(runs(states))
    return state, frames.stop


def _rounded(value: float) -> float | None:
    return float(f"{value:.6g}") if math.isfinite(value) else None


def exceeded_at(limit: Limit, value: float) -> Exceeded:
    return {"channel": limit.channel, "above": limit.above, "below": limit.below, "value": _rounded(value)}
