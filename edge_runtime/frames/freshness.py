"""Whether each sensor's last reading still says how things are. Times are microseconds."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from edge_runtime.common.micros import LONG_AGO, NEVER, micros
from edge_runtime.frames.block import FrameBlock
from edge_runtime.frames.silent_channels import FADING, KNOWN_AFTER, PATIENCE, SHORTEST
from edge_runtime.readings.derived import channel_of
from edge_runtime.readings.sensor_frames import SensorFrames
from sensor_adapters.sensors import SensorSettings
from trainer.interface import Features, Floats, Sensor
from trainer.layout import Bools, Ints

PAUSES, OFTEN = 3, 100  # So many pauses within so many times their length are a habit, as with readings in bursts.


@dataclass
class _Rhythm:
    """How often one sensor reports, as the frames see it."""

    last: int = LONG_AGO
    gap: float = 0.0  # the longest of the recent ones
    gaps: int = 0
    pauses: list[tuple[int, int]] = field(default_factory=list)  # the last gaps that were too long: end and length

    @property
    def _allowed(self) -> float:
        return max(PATIENCE * self.gap, SHORTEST) if self.gaps >= KNOWN_AFTER else NEVER

    @property
    def patience(self) -> float:
        pause = min(length for _, length in self.pauses) if len(self.pauses) == PAUSES else 0
        return max(self._allowed, PATIENCE * pause if pause and self.last - self.pauses[0][0] < OFTEN * pause else 0)

    def hear(self, times: Iterable[int]) -> None:
        for time in times:
            if self.last > LONG_AGO:
                if (gap := time - self.last) != self.gap:
                    if gap > (allowed := self._allowed):
                        self.pauses = [*self.pauses[1 - PAUSES :], (time, gap)]
                    # One failure must not make the next pass for usual.
                    self.gap = max(FADING * self.gap, min(gap, allowed))
                self.gaps += 1
            self.last = time

    def is_overdue(self, time: int) -> bool:
        return self.last > LONG_AGO and time - self.last > self.patience

    def follow(self, times: list[int], frames: SensorFrames) -> list[int]:
        """Take in a block, and return the places of the frames in which the sensor is overdue."""
        overdue, taken = [], 0
        for place in sorted(set(range(len(times))).difference(frames.fresh)) if len(frames.fresh) < len(times) else ():
            before = bisect_left(frames.fresh, place)
            self.hear(frames.heard[taken:before])
            taken = before
            if self.is_overdue(times[place]):
                overdue.append(place)
        self.hear(frames.heard[taken:])
        return overdue


class _LastValues(NamedTuple):
    """The last values of a sensor's features."""

    features: tuple[str, ...]
    time: int  # of the last frame that had any
    values: Floats


@dataclass
class Freshness:
    """A reading stands until the next one is due, even if the window has moved past it.

    In a task with a healthy class it does not stand for much longer, although the sensor's timeout may be far off.
    """

    _rhythms: dict[str, _Rhythm] = field(default_factory=dict)
    _last_values: dict[str, _LastValues] = field(default_factory=dict)

    def configure(
        self, sensors: Mapping[str, Sensor], settings: Mapping[str, SensorSettings], is_strict: bool, has_windows: bool
    ) -> None:
        self._sensors, self._settings, self._is_strict, self._has_windows = sensors, settings, is_strict, has_windows
        self._timeouts = {name: micros(each.timeout) for name, each in settings.items()}
        self._channel_numbers: dict[str, Ints] = {}
        self._rhythms = {name: each for name, each in self._rhythms.items() if name in sensors and is_strict}
        self._last_values = {
            name: each
            for name, each in self._last_values.items()
            if has_windows and name in sensors and each.features == sensors[name].features
        }

    def live(self, block: FrameBlock) -> Features:
        """The block's features with the empty windows filled in, and with no values where a sensor is overdue."""
        live = {}
        for name, frames in block.sensors.items():
            values = self._filled(name, block.times, frames.features) if self._has_windows else frames.features
            if self._is_strict and self._timeouts[name] < NEVER:
                rhythm = self._rhythms.get(name) or self._rhythms.setdefault(name, _Rhythm())
                if overdue := rhythm.follow(block.times, frames):
                    values = values.copy()
                    values[overdue] = np.nan
            live[name] = values
        return live

    def _filled(self, name: str, times: list[int], values: Floats) -> Floats:
        """A channel whose window is empty keeps the features that it had last, within the sensor's timeout."""
        features, last, done = self._sensors[name].features, self._last_values.get(name), 0
        if (gaps := np.isnan(values)).any():
            is_empty, values = self._in_empty_channels(name, gaps), values.copy()
            for place in np.flatnonzero(is_empty.any(axis=1)).tolist():
                if place > done:
                    last = _LastValues(features, times[place - 1], values[place - 1])
                if last and times[place] - last.time < self._timeouts[name]:
                    values[place] = np.where(is_empty[place], last.values, values[place])
                done = place + 1 if is_empty[place].all() else place
        if done < len(times):
            last = _LastValues(features, times[-1], values[-1])
        if last:
            self._last_values[name] = last._replace(values=last.values.copy())
        return values

    def _in_empty_channels(self, name: str, gaps: Bools) -> Bools:
        """For each frame and feature: whether all the features of its channel are gaps."""
        if name not in self._channel_numbers:
            own = set(self._settings[name].channel_names)
            channels = [channel_of(each.removeprefix(f"{name}."), own) for each in self._sensors[name].features]
            self._channel_numbers[name] = np.unique(channels, return_inverse=True)[1]
        numbers = self._channel_numbers[name]
        rows, columns = np.nonzero(~gaps)
        is_empty = np.ones((len(gaps), numbers.max() + 1), bool)
        is_empty[rows, numbers[columns]] = False
        return is_empty[:, numbers]

    def overdue(self, time: int) -> set[str]:
        return {name for name, rhythm in self._rhythms.items() if rhythm.is_overdue(time)}

    def forget(self, sensor: str | None = None) -> None:
        """The sensor is dead, or with None nobody was listening. That time is not one of its gaps.

        No answer is made from old readings alone after that, so no sensor's empty window is filled in any longer.
        """
        self._last_values = {}
        for name in self._rhythms.keys() & {sensor} if sensor else self._rhythms:
            self._rhythms[name].last = LONG_AGO
