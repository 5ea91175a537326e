"""Notices a channel that has stopped while its sensor goes on reporting. Times are microseconds."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from edge_runtime.common.micros import LONG_AGO, NEVER, micros, seconds
from edge_runtime.features.extractor import Doubles, Times
from edge_runtime.frames.block import FrameBlock
from edge_runtime.frames.missing_channels import ChannelSet
from edge_runtime.records import Event, EventName
from sensor_adapters.sensors import SensorSettings
from trainer.layout import Bools, Ints
from trainer.saving import Unsaved

PATIENCE = 3  # times a channel's usual gap, and as many of its sensor's readings
SHORTEST = micros(2)  # silence that counts, so that a fast sensor's stutter is no event
KNOWN_AFTER = 8  # readings of a channel. Until then it has the sensor's timeout.
FADING = 0.98  # of the usual gap at each reading, so that it is the longest of the recent ones
MOST_GROWTH = 4  # times the silence that was allowed: one failure must not make the next pass for usual


@dataclass
class _Pace:
    """How often each of one sensor's channels comes, as the frames see it."""

    channels: list[str]
    silence: Doubles  # for how long each channel has been left out
    usual: Doubles  # its longest recent gap
    readings: Ints
    absences: Ints  # readings in a row that have lacked it
    missing: Bools
    last: int = LONG_AGO  # the sensor's newest reading
    paused: bool = True  # whether the time until its next one counts against no channel
    whole: bool = True  # whether the newest reading had every channel
    run: int = 0  # readings in a row that had every channel, and that the arrays do not count yet
    run_gap: float = 0.0  # the longest recent gap among those

    @classmethod
    def of(cls, channels: list[str]) -> _Pace:
        count = len(channels)
        readings, absences = np.zeros(count, np.int64), np.zeros(count, np.int64)
        return cls(channels, np.zeros(count), np.zeros(count), readings, absences, np.zeros(count, bool))

    def count_whole(self, times: list[int]) -> None:
        """Readings that had every channel, as had the one before them. They say the same of all the channels."""
        last, gap, paused = self.last, self.run_gap, self.paused
        for time in times:
            gap *= FADING
            if not paused and time - last > gap:
                gap = time - last
            last, paused = time, False
        self.last, self.run_gap, self.paused, self.run = last, gap, paused, self.run + len(times)

    def follow(self, last: int, seen: Times | None, timeout: int) -> None:
        """Take in the newest reading's time, and each channel's unless it had all."""
        if seen is None and self.whole:
            self.count_whole([last])
            return
        before, self.last = self.last, last
        passed, self.paused = 0 if self.paused else last - before, False
        self.readings += self.run
        self.usual = np.maximum(self.usual * FADING**self.run, self.run_gap)
        self.run, self.run_gap, self.whole = 0, 0.0, seen is None
        came = np.ones(len(self.channels), bool) if seen is None else seen > before
        since = np.minimum(last - seen, passed) if seen is not None else 0
        gap = self.silence + passed - since
        gap = np.where(self.readings >= KNOWN_AFTER, np.minimum(gap, MOST_GROWTH * self._allowed(timeout)), gap)
        if timeout == NEVER:  # a channel that is ever left out is sent only on change, and may rest for any time
            gap[(self.absences > 0) & ~self.missing] = np.inf
        self.usual = np.where(came, np.maximum(gap, FADING * self.usual), self.usual)
        self.silence = np.where(came, since, self.silence + passed)
        self.readings, self.absences = self.readings + came, np.where(came, 0, self.absences + 1)
        self.missing = (self.missing & ~came) | ((self.absences > PATIENCE) & (self.silence > self._allowed(timeout)))

    def _allowed(self, timeout: int) -> Doubles:
        usual = np.where(np.isinf(self.usual), np.inf, 0) if timeout == NEVER else PATIENCE * self.usual
        return np.maximum(usual, np.where(self.readings >= KNOWN_AFTER, SHORTEST, timeout))

    def names(self, flags: Bools) -> list[str]:
        return [self.channels[position] for position in np.flatnonzero(flags)]


@dataclass
class SilentChannels:
    """Keeps `_silent` up to date. A channel is silent once it is left out for far longer than it usually is."""

    _silent: Unsaved[ChannelSet]
    _emit: Unsaved[Callable[[Event], None]]
    _paces: dict[str, _Pace] = field(default_factory=dict)

    def configure(self, settings: Mapping[str, SensorSettings]) -> None:
        """A sensor whose channels have changed is watched afresh. A single channel lives and dies with its sensor."""
        self._timeouts = {name: micros(each.timeout) for name, each in settings.items()}
        self._channels = {name: own for name, each in settings.items() if len(own := list(each.channel_names)) > 1}
        self._paces = {name: pace for name, pace in self._paces.items() if pace.channels == self._channels.get(name)}
        for name, pace in self._paces.items():
            if pace.missing.any():
                self._silent.put(name, pace.names(pace.missing))

    def follow(self, block: FrameBlock) -> None:
        for name, frames in block.sensors.items():
            if name not in self._channels:
                continue
            pace = self._paces.get(name) or self._paces.setdefault(name, _Pace.of(self._channels[name]))
            if pace.whole and not frames.incomplete:
                pace.count_whole(frames.heard)
                continue
            for number, (place, time) in enumerate(zip(frames.fresh, frames.heard, strict=True)):
                before = pace.missing
                pace.follow(time, frames.incomplete.get(number), self._timeouts[name])
                if pace.missing is not before and (pace.missing != before).any():
                    block.schedule(place, partial(self._announce, block.times[place], name, before, pace.missing))

    def _announce(self, time: int, sensor: str, before: Bools, after: Bools) -> None:
        names = self._paces[sensor].names
        self._silent.put(sensor, names(after))
        changes: dict[EventName, Bools] = {"channel_missing": after & ~before, "channel_back": before & ~after}
        for event, flags in changes.items():
            if flags.any():
                self._emit(Event(seconds(time), event, sensor, {"channels": names(flags)}))

    def pause(self, sensor: str | None = None) -> None:
        """The sensor is dead, or with None nobody was listening."""
        for name in self._paces.keys() & {sensor} if sensor else self._paces:
            self._paces[name].paused = True
