"""The features of many frames in a row, made together from the readings that the buffers hold already.

It takes only plain frames: every sensor has all its channels, and nothing is derived or to be announced. They are
just the frames that would be made one by one. Sensors whose readings fall alike into the frames are worked as one.
"""

from __future__ import annotations

from collections.abc import Mapping
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np

from edge_runtime.features import statistics
from edge_runtime.features.extractor import Doubles, Times, Windows
from edge_runtime.readings.ahead import Ahead
from edge_runtime.readings.intake import Intake
from edge_runtime.readings.rate import RateWatch
from edge_runtime.readings.window import Window
from trainer.interface import Features, Floats

MOST_VALUES = 1 << 19  # features of a sheet


class Group(NamedTuple):
    """Sensors that have new readings in the same frames."""

    channels: dict[str, slice]  # each sensor's columns in `low` and `high`
    fresh: Times  # the places of those frames
    low: Doubles  # a row for each of them: each channel's lowest and highest new reading
    high: Doubles


class Sheet:
    """Times are microseconds. `close` must follow, with the number of frames that were used."""

    def __init__(self, intakes: Mapping[str, Intake], first: int, period: int, count: int, span: int | None) -> None:
        """The frame before `first` must be the last that was made. `span` is that of the windows."""
        width = sum(len(each.positions) for each in intakes.values()) * (len(statistics.STATISTICS) if span else 1)
        self.length = min(count, MOST_VALUES // width + 1)  # of the frames that are plain
        times = first + period * np.arange(self.length)
        self.times: list[int] = times.tolist()
        self.features: dict[str, Floats] = dict.fromkeys(intakes, np.empty(0, np.float32))  # a row for each frame
        self.groups: list[Group] = []
        self.heard: dict[str, Times] = {}  # for each fresh frame, the time of the sensor's newest reading
        self._intakes = intakes
        self._rates: dict[str, tuple[dict[str, Any], Ahead, bool]] = {}  # as each was before, and what it was shown
        self._followed: dict[Any, tuple[dict[str, Any], int]] = {}  # what became of a rate, by all that it depends on
        opens = times - (span or period)
        limits, alike = np.array([opens, np.maximum(opens, times - period), times]), dict[Any, dict[str, Ahead]]()
        for name, intake in intakes.items():
            if (ahead := intake.ahead(limits)) is None:
                self.length = 0
                return
            alike.setdefault((type(intake.buffer), ahead.bounds.tobytes()), {})[name] = ahead
        for (kind, _), sensors in alike.items():
            if self.length:
                self._add(sensors, windowed=kind is Window)

    def frame(self, place: int) -> Features:
        return {name: values[place] for name, values in self.features.items()}

    def close(self, count: int) -> None:
        """Leave the intakes as they would be after `count` frames."""
        for name, (before, ahead, suspect) in self._rates.items() if count < len(self.times) else ():
            vars(self._intakes[name].rate).update(before)
            self._follow_rate(name, ahead, suspect, count)
        for intake in self._intakes.values() if count else ():
            intake.pass_frames(count, self.times[count - 1])

    def _add(self, sensors: Mapping[str, Ahead], windowed: bool) -> None:
        series = np.concatenate([each.series for each in sensors.values()])
        edges = [0, *accumulate(len(each.series) for each in sensors.values())]
        bounds = next(iter(sensors.values())).bounds
        partial = np.flatnonzero(np.isnan(series).any(axis=0))
        counts = bounds[2] - bounds[0]
        plain = (
            (counts > 0) & (counts < statistics.LONG) & (bounds[2] <= (partial[0] if len(partial) else series.shape[1]))
        )
        self.length = min(self.length, len(plain) if plain.all() else int(plain.argmin()))
        if not self.length:
            return
        starts, news, ends = bounds[:, : self.length]
        fresh = np.flatnonzero(news < ends)
        if windowed:
            readings = np.ascontiguousarray(series.T)  # so that numpy's loops run across the many channels
            features = statistics.Statistics().extract_all(Windows(starts[:0], series, starts, ends, 0))
            low, high = _extremes(readings, news[fresh], ends[fresh])
            repeats = (
                np.logical_and.reduceat(series[:, 1:] == series[:, :-1], edges[:-1]).sum(axis=1).astype(bool).tolist()
            )
        else:
            features = np.ascontiguousarray(series.T[starts])
            low = high = features[fresh].astype(np.float64)
        each, newest = features.shape[1] // len(series), ends[fresh] - 1
        channels = {name: slice(*span) for name, span in zip(sensors, pairwise(edges), strict=True)}
        self.groups.append(Group(channels, fresh, low, high))
        for number, (name, ahead) in enumerate(sensors.items()):
            self.features[name] = features[:, each * edges[number] : each * edges[number + 1]]
            self.heard[name] = ahead.times[newest]
            if windowed:
                self._rates[name] = vars(self._intakes[name].rate).copy(), ahead, repeats[number]
                self.length = self._follow_rate(name, ahead, repeats[number], self.length)

    def _follow_rate(self, name: str, ahead: Ahead, suspect: bool, count: int) -> int:
        """Returns the frames before one that shows a new rate. `suspect` readings may have been delivered twice."""
        rate = self._intakes[name].rate
        key = ahead.times.tobytes(), ahead.bounds.tobytes(), count, *vars(rate).values()
        if suspect or key not in self._followed:
            if suspect or (ahead.times[1:] == ahead.times[:-1]).any():  # Those that share a time are suspect too.
                return _look(rate, self.times[:count], ahead)
            count = _look(rate, self.times[:count], ahead)
            self._followed[key] = vars(rate).copy(), count
        after, count = self._followed[key]
        vars(rate).update(after)
        return count


def _look(rate: RateWatch, times: list[int], ahead: Ahead) -> int:
    starts, _, ends = ahead.bounds[:, : len(times)]
    changes = rate.follow(np.array(times), Windows(ahead.times, ahead.series, starts, ends, 0), 0).changes
    return changes[0][0] if changes else len(times)


def _extremes(readings: Doubles, starts: Times, ends: Times) -> tuple[Doubles, Doubles]:
    """Of each span of readings. A short span repeats its last."""
    places = np.minimum(starts[:, None] + np.arange((ends - starts).max(initial=1)), ends[:, None] - 1)
    spans = readings[places]
    return spans.min(axis=1), spans.max(axis=1)
