"""One sensor's readings on their way in: put in the order of its channels, checked, and buffered."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from edge_runtime.common.micros import NEVER, micros
from edge_runtime.features import extractor_for
from edge_runtime.features.extractor import Doubles, Times
from edge_runtime.readings.derived import Derived
from edge_runtime.readings.magnitudes import LARGE, Magnitudes
from edge_runtime.readings.newest import Newest
from edge_runtime.readings.rate import RateWatch
from edge_runtime.readings.sensor_frames import SensorFrames
from edge_runtime.readings.window import Window
from sensor_adapters.rejects import Rejects
from sensor_adapters.sensors import CONVERSION_KEYS, SensorSettings
from trainer.interface import Sensor

MOST_WAITING = 1 << 12  # values of single readings that wait to be buffered together


def _derived(settings: SensorSettings, window: float | None) -> Derived:
    extractor, channels = extractor_for(settings, window), settings.channel_names
    return Derived(settings, window, extractor.names(channels) if extractor else channels)


def describe(name: str, settings: SensorSettings, window: float | None, counters: Collection[str] = ()) -> Sensor:
    """The sensor as a learner sees it. `counters` are the channels that were found to be such."""
    derived = _derived(settings, window)
    derived.adopt(counters)
    features = tuple(f"{name}.{feature}" for feature in derived.names)
    keys = {n: each.model_dump(include=CONVERSION_KEYS, exclude_defaults=True) for n, each in settings.channels.items()}
    conversion = "".join(f"{channel}{keys[channel]}" for channel in sorted(keys) if keys[channel])
    return Sensor(name, features, settings.shape, settings.replaces, conversion)


class Rows(NamedTuple):
    """Readings of one sensor."""

    times: Times
    values: Doubles  # in the order of its channels
    places: Times  # of the rows in what they came in

    def only(self, chosen: Any) -> Rows:
        return Rows(self.times[chosen], self.values[chosen], self.places[chosen])

    def spells(self, timeout: int) -> list[tuple[int, int, int]]:
        """For each run of readings with no gap longer than the timeout: its first time and place, and its last time."""
        times, ends = self.times, (self.times[1:] - self.times[:-1] > timeout).nonzero()[0].tolist()
        runs = zip([-1, *ends], [*ends, -1], strict=True) if len(times) else ()
        return [(times.item(before + 1), self.places.item(before + 1), times.item(end)) for before, end in runs]


class Intake:
    """Checks and buffers one sensor's readings, and makes its part of the frames. Times are microseconds."""

    def __init__(self, name: str, settings: SensorSettings, window: float | None, rejects: Rejects) -> None:
        self.readings = 0
        self.timeout = micros(settings.timeout)
        self.positions = {channel: position for position, channel in enumerate(settings.channel_names)}
        self._reject = partial(rejects.add, name)
        self._stuck_after = None if settings.stuck is None else micros(settings.stuck)
        self._repeated = [math.nan] * len(self.positions)
        self._changed = 0
        self._single_times: list[int] = []  # of the readings that came one by one, and that the buffer has yet to get
        self._single_rows: list[Sequence[float]] = []
        self._magnitudes = Magnitudes(len(self.positions))
        self.derived = _derived(settings, window)
        self.buffer: Newest | Window = Newest(len(self.positions), self.timeout)
        self.rate = RateWatch(window or 0.0, settings.sample_rate)
        span = None
        if window is not None and (extractor := extractor_for(settings, window)):
            span, holds = micros(window), self.timeout == NEVER
            self.buffer = Window(len(self.positions), span, extractor, holds, self._count_overflows, self.rate)
        #: State can pass between two intakes of the same layout.
        self.layout = [list(self.positions), span]

    @property
    def width(self) -> int:
        """The number of its features."""
        return self.derived.width

    def _count_overflows(self, windows: int) -> None:
        self._reject("too many readings in one window", count=windows)

    def row(self, values: Mapping[str, float]) -> tuple[list[float], int]:
        """The values in the order of the channels, with NaN for the rest, and how many there are."""
        row, count = [math.nan] * len(self.positions), 0
        for channel, value in values.items():
            position = self.positions.get(channel)
            if position is None:
                self._reject("channel not in the map", channel)
            elif -LARGE <= value <= LARGE or self._magnitudes.allows(position, self.readings, value):
                row[position] = value
                count += 1
            else:
                self._reject("value out of range", f"{channel}={value}")
        return row, count

    def checked(self, given: Rows) -> Rows:
        """Like `row` for many."""
        too_large = np.abs(rows := given.values) > LARGE
        if not np.count_nonzero(too_large):
            return given
        number = self.readings
        for row, refused in zip(rows, too_large, strict=True):
            for position in np.flatnonzero(refused).tolist():
                refused[position] = not self._magnitudes.allows(position, number, float(row[position]))
            number += not (refused | np.isnan(row)).all()
        if not too_large.any():
            return given
        self._reject("value out of range", str(rows[too_large][0]), count=int(too_large.sum()))
        rows = np.where(too_large, np.nan, rows)
        return given._replace(values=rows).only(~np.isnan(rows).all(axis=1))

    def add(self, time: int, row: Sequence[float]) -> bool:
        """Take one reading, after all the frames before it. Returns whether it is proof of life."""
        if self._stuck_after is not None and self._is_stuck(time, row, self._stuck_after):
            return False
        self.readings += 1
        self._single_times.append(time)
        self._single_rows.append(row)
        if len(self._single_rows) * len(row) >= MOST_WAITING:
            self._buffer_singles()
        return True

    def extend(self, rows: Rows, now: int) -> Rows:
        """Take many readings, which may lie ahead of `now`. Returns those that are proof of life."""
        if (after := self._stuck_after) is not None:
            each = zip(rows.times.tolist(), rows.values.tolist(), strict=True)
            rows = rows.only([not self._is_stuck(time, row, after) for time, row in each])
        if len(rows.times):
            self.readings += len(rows.times)
            self._buffer_singles()
            self._buffer(rows.times, rows.values, now)
        return rows

    def _buffer_singles(self) -> None:
        if times := self._single_times:
            rows, self._single_times, self._single_rows = self._single_rows, [], []
            self._buffer(np.array(times), np.array(rows, np.float64), times[-1])

    def _buffer(self, times: Times, values: Doubles, now: int) -> None:
        self.buffer.extend(times, values, now)
        self.derived.extend(times, values, now)

    def take_counters(self, time: int) -> dict[str, Any] | None:
        """Before a block that begins at `time`: the details of a `counter_found` event, if there is one."""
        self._buffer_singles()
        return self.derived.take_counters(time)

    def next_change(self, time: int) -> int:
        """When its features may change next: at its first reading, or as a channel proves to be a counter."""
        self._buffer_singles()
        first = self.buffer.first_time
        return min(first if first > time else NEVER, self.derived.next_proof)

    def frames(self, limits: Times) -> SensorFrames | None:
        """Its part of a block that ends before `next_change`. None if there has been no reading since `forget`.

        `limits` has the time of the frame before, and then that of each frame.
        """
        self._buffer_singles()
        self.derived.frames += len(limits) - 1
        if self.buffer.first_time > limits[-1]:
            return None
        return self.derived.apply(limits[1:], self.buffer.frames(limits))

    def forget(self, time: int) -> None:
        """Drop the readings up to `time`."""
        self._buffer_singles()
        self.buffer.forget(time)
        self.derived.forget(time)

    def _is_stuck(self, time: int, row: Sequence[float], after: int) -> bool:
        for position, value in enumerate(row):
            if not math.isnan(value) and value != self._repeated[position]:
                self._repeated[position], self._changed = value, time
        if time - self._changed < after:
            return False
        self._reject("stuck value")
        return True

    def state(self, now: int) -> dict[str, NDArray[Any]]:
        self._buffer_singles()
        own = {"repeated": np.array(self._repeated, np.float64), "changed": np.array(self._changed)}
        return {**self.buffer.state(now), **self._magnitudes.state(), **self.derived.state(now), **own}

    def restore(self, state: dict[str, NDArray[Any]]) -> None:
        self.buffer.restore(state)
        self._magnitudes.restore(state)
        self.derived.restore(state)
        self._repeated, self._changed = state["repeated"].tolist(), int(state["changed"])
