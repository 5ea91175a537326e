"""Notices a channel that has stopped while its sensor goes on reporting, and takes it out of the frames."""

from __future__ import annotations

from collections.abc import Callable, Mapping

import numpy as np
from numpy.typing import NDArray

from edge_runtime.common.micros import LONG_AGO, NEVER, micros, seconds
from edge_runtime.features.extractor import Times
from edge_runtime.frames.sheet import Sheet
from edge_runtime.frames.stuck_channels import StuckChannels
from edge_runtime.readings.derived import channel_of
from edge_runtime.readings.intake import Intake
from edge_runtime.records import Event, EventName
from trainer.interface import Features, Sensor, State

PATIENCE = 3  # times a channel's usual gap, and as many of its sensor's readings
SHORTEST = micros(2)  # silence that counts, so that a fast sensor's stutter is no event
KNOWN_AFTER = 8  # readings of a channel. Until then it has the sensor's timeout.
FADING = 0.98  # of the usual gap at each reading, so that it is the longest of the recent ones
MOST_GROWTH = 4  # times the silence that was allowed: one failure must not make the next pass for usual


class _Pace:
    """How often each of one sensor's channels comes, as the frames see it. Times are microseconds."""

    def __init__(self, channels: list[str]) -> None:
        self.channels = channels
        self.last = LONG_AGO  # the sensor's newest reading
        self.paused = True  # the time until its next one counts against no channel
        self.run, self.run_gap = 0, 0.0  # of readings that had every channel, and that the arrays do not count yet
        self.whole = True  # the newest reading had every channel
        self.silence, self.usual = np.zeros(len(channels)), np.zeros(len(channels))
        self.readings, self.absences = np.zeros(len(channels), np.int64), np.zeros(len(channels), np.int64)
        self.missing = np.zeros(len(channels), bool)

    def follow(self, last: int, seen: Times | None, timeout: int) -> bool:
        """Take in the newest reading's time, and each channel's unless it had all. True if `missing` has changed."""
        if seen is None and self.whole:
            self.follow_whole([last])
            return False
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
        was, self.missing = self.missing, (self.absences > PATIENCE) & (self.silence > self._allowed(timeout))
        self.missing |= was & ~came
        return bool((was != self.missing).any())

    def follow_whole(self, times: list[int]) -> None:
        """The usual case, which touches no array: these readings had every channel, and so had the one before."""
        for time in times:
            if time > self.last:
                passed, faded = 0 if self.paused else time - self.last, FADING * self.run_gap
                self.run_gap = passed if passed >= faded else faded
                self.last, self.paused, self.run = time, False, self.run + 1

    def _allowed(self, timeout: int) -> NDArray[np.float64]:
        usual = np.where(np.isinf(self.usual), np.inf, 0) if timeout == NEVER else PATIENCE * self.usual
        return np.maximum(usual, np.where(self.readings >= KNOWN_AFTER, SHORTEST, timeout))

    def names(self, flags: NDArray[np.bool_]) -> list[str]:
        return [self.channels[position] for position in np.flatnonzero(flags)]


class MissingChannels:
    """A channel is missing once it is silent for far longer than it usually is. Times are microseconds."""

    ARRAYS = ("silence", "usual", "readings", "absences", "missing")

    def __init__(self, emit: Callable[[Event], None], stuck: StuckChannels) -> None:
        self._silent: frozenset[str] = frozenset()  # the features of the silent channels
        self._emit, self._stuck = emit, stuck
        self._sensors: Mapping[str, Sensor] = {}
        self._paces: dict[str, _Pace] = {}
        self._masks: dict[str, NDArray[np.bool_]] = {}  # the same features, by sensor

    @property
    def features(self) -> frozenset[str]:
        """Those of the missing channels, which include the stuck ones."""
        return self._silent | self._stuck.features if self._stuck.features else self._silent

    def configure(self, sensors: Mapping[str, Sensor], intakes: Mapping[str, Intake]) -> None:
        """A sensor whose channels have changed is watched afresh."""
        self._sensors = sensors
        self._paces = {
            name: pace
            for name, pace in self._paces.items()
            if name in sensors and name in intakes and pace.channels == list(intakes[name].positions)
        }
        self._mask()

    def current(self, time: int, features: Features, intakes: Mapping[str, Intake]) -> Features:
        """The frame without the missing channels, whose last readings the buffers may still hold."""
        for name in features:
            intake = intakes[name]
            if len(intake.positions) == 1:
                continue  # its one channel lives and dies with it
            pace = self._paces.get(name) or self._paces.setdefault(name, _Pace(list(intake.positions)))
            if heard := intake.buffer.heard(pace.last, time):
                was = pace.missing
                if pace.follow(*heard, intake.timeout):
                    self._mask()
                    self._report(time, "channel_missing", name, pace.names(pace.missing & ~was))
                    self._report(time, "channel_back", name, pace.names(was & ~pace.missing))
        return self.hide(features)

    def hide(self, features: Features) -> Features:
        if not self._masks:
            return features
        masked = {
            name: np.where(self._masks[name], np.float32("nan"), features[name])
            for name in self._masks
            if name in features
        }
        return {**features, **masked}

    def is_whole(self, name: str, intake: Intake) -> bool:
        """Whether the sensor's last reading had every channel, so that more such readings are no news."""
        return len(intake.positions) == 1 or (name in self._paces and self._paces[name].whole)

    def follow_sheet(self, sheet: Sheet, count: int) -> None:
        """Like `current` for its first frames, of sensors that are whole."""
        for group in sheet.groups:
            fresh = int(group.fresh.searchsorted(count))
            for name in self._paces.keys() & group.channels:
                self._paces[name].follow_whole(sheet.heard[name][:fresh].tolist())

    def pause(self, sensor: str | None = None) -> None:
        """The sensor is dead, or with None nobody was listening."""
        for name in self._paces.keys() & {sensor} if sensor else self._paces:
            self._paces[name].paused = True

    def of(self, online: tuple[str, ...]) -> dict[str, list[str]]:
        """The missing channels of each of these sensors that has any."""
        missing = {name: self._paces[name].names(self._paces[name].missing) for name in self._masks}
        for name, channels in self._stuck.channels.items():
            missing[name] = list(dict.fromkeys([*missing.get(name, ()), *channels]))
        return {name: channels for name, channels in missing.items() if name in online}

    def _report(self, time: int, event: EventName, sensor: str, channels: list[str]) -> None:
        if channels:
            self._emit(Event(seconds(time), event, sensor, {"channels": channels}))

    def _mask(self) -> None:
        self._masks, features = {}, []
        for name, pace in self._paces.items():
            if pace.missing.any():
                own = self._sensors[name].features
                channels, missing = set(pace.channels), set(pace.names(pace.missing))
                mask = [channel_of(feature.removeprefix(f"{name}."), channels) in missing for feature in own]
                self._masks[name] = np.array(mask)
                features += [feature for feature, flag in zip(own, mask, strict=True) if flag]
        self._silent = frozenset(features)

    def state(self) -> State:
        parts = {
            str(number): State(
                {key: getattr(pace, key).copy() for key in self.ARRAYS},
                {"sensor": name, **{key: value for key, value in vars(pace).items() if key not in self.ARRAYS}},
            )
            for number, (name, pace) in enumerate(self._paces.items())
        }
        return State.join(parts)

    def restore(self, state: State) -> None:
        """Call `configure` afterwards."""
        for number, meta in state.meta.items():
            pace = self._paces[meta["sensor"]] = _Pace(meta["channels"])
            vars(pace).update({key: value for key, value in meta.items() if key != "sensor"})
            vars(pace).update({key: array.copy() for key, array in state.arrays_of(number).items()})
