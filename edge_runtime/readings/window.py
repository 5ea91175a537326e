"""A sensor's readings over a sliding span, from which an extractor makes each frame's features."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edge_runtime.features.extractor import BatchExtractor, Doubles, Times, Windows
from edge_runtime.readings.ahead import Ahead
from edge_runtime.readings.rate import RateWatch
from trainer.interface import Floats

MOST_VALUES = 1 << 21  # in one sensor's window; past that, it keeps the newest readings
FEWEST_KEPT = 1024  # readings, however many channels they have


class Window:
    """Times are microseconds. Readings are numbered from the sensor's first."""

    def __init__(
        self,
        channels: int,
        span: int,
        extractor: BatchExtractor,
        holds: bool,
        overflowed: Callable[[], None],
        rate: RateWatch,
        plain: bool = False,
    ) -> None:
        """With `holds`, for a sensor that reports only on change, its last reading stands in for an empty window."""
        self._span, self._extractor, self._holds, self._overflowed = span, extractor, holds, overflowed
        self._rate, self._plain = rate, plain
        self.rate_changes: list[tuple[int, dict[str, float]]] = []
        self._most = max(MOST_VALUES // (channels + 1), FEWEST_KEPT)
        self._times: Times = np.empty(0, np.int64)
        self._series: Doubles = np.empty((channels, 0))
        self._length = 0
        self._dropped = 0  # the number of the reading at index 0
        self._forgotten = 0  # readings before this number no longer count
        self._held: Doubles = np.full(channels, np.nan)  # each channel's newest value among the dropped readings

    def add(self, time: int, row: Sequence[float], whole: bool) -> None:
        if self._length == len(self._times):
            self._make_room(1, time)
        self._times[self._length] = time
        self._series[:, self._length] = row
        self._length += 1

    def extend(self, times: Times, rows: Doubles, now: int) -> None:
        """The readings may lie ahead of `now`, before which there will be no more frames."""
        if self._length + len(times) > len(self._times):
            self._make_room(len(times), now)
        added = slice(self._length, self._length + len(times))
        self._times[added], self._series[:, added], self._length = times, rows.T, added.stop

    def features(self, time: int) -> Floats | None:
        """None if there has been no reading since `forget`."""
        start, end = self._bounds(time)
        if self._dropped + end == self._forgotten:
            return None
        if end - start >= self._most:
            self._overflowed()
        number = self._dropped + start
        windows = Windows(self._times, self._series, np.array([start]), np.array([end]), self._dropped)
        first_full = int(number <= self._forgotten)  # a sensor's first window is not full, and may begin with a backlog
        self.rate_changes += self._rate.follow(np.array([time]), windows, first_full).changes
        features: Floats = self._extractor.extract_all(windows.with_basis(self._rate.basis))[0]
        if self._holds and np.isnan(features).any():
            newest = Windows(np.array([time]), self._newest(start)[:, None], np.array([0]), np.array([1]), number)
            held = self._extractor.extract_all(newest)[0]
            return np.where(np.isnan(features), held, features)
        return features

    def ahead(self, limits: Times) -> Ahead | None:
        """For frames with these bounds in time. None for chosen features, or a first window."""
        bounds = self._times[: self._length].searchsorted(limits, "right")
        start, end = bounds.item(0), bounds.item(-1)
        if not self._plain or self._dropped + start <= self._forgotten:
            return None
        return Ahead(self._times[start:end], self._series[:, start:end], bounds - start)

    def pass_to(self, time: int) -> None:
        """The frames up to `time` have been made from `ahead`. A window needs to know no more than their times."""

    def heard(self, since: int, time: int) -> tuple[int, Times | None] | None:
        """The window's newest reading's time if that is after `since`, and each channel's unless it had all."""
        start, end = self._bounds(time)
        if start == end or (last := int(self._times[end - 1])) <= since:
            return None
        if not np.isnan(self._series[:, end - 1].sum()):
            return last, None
        start += int(self._times[start:end].searchsorted(since, "right"))
        return last, np.where(np.isnan(self._series[:, start:end]), since, self._times[start:end]).max(axis=1)

    def extremes(self, since: int, time: int) -> tuple[Doubles, Doubles] | None:
        """Each channel's lowest and highest reading in the window that is after `since`, or NaN."""
        start, end = self._bounds(time)
        series = self._series[:, start + int(self._times[start:end].searchsorted(since, "right")) : end]
        return (np.fmin.reduce(series, axis=1), np.fmax.reduce(series, axis=1)) if series.size else None

    def forget(self, time: int) -> None:
        """Drop the readings up to `time`."""
        self._keep_from(self._bounds(time)[1], room=0)
        self._forgotten, self._held = self._dropped, np.full_like(self._held, np.nan)

    def _bounds(self, time: int) -> tuple[int, int]:
        start, end = self._times[: self._length].searchsorted((time - self._span, time), "right").tolist()
        return max(start, end - self._most), end

    def _make_room(self, more: int, now: int) -> None:
        start = self._bounds(now)[0]
        self._keep_from(start, room=more + (self._length - start) // 2 + 16)

    def _keep_from(self, start: int, room: int) -> None:
        if self._holds:
            self._held = self._newest(start)
        kept = self._length - start
        times, series = np.empty(kept + room, np.int64), np.empty((len(self._series), kept + room))
        times[:kept], series[:, :kept] = self._times[start : self._length], self._series[:, start : self._length]
        self._times, self._series, self._length, self._dropped = times, series, kept, self._dropped + start

    def _newest(self, end: int) -> Doubles:
        backwards = np.column_stack([self._held, self._series[:, :end]])[:, ::-1]
        newest: Doubles = backwards[np.arange(len(backwards)), np.argmin(np.isnan(backwards), axis=1)]
        return newest

    def state(self, now: int) -> dict[str, NDArray[Any]]:
        start = self._bounds(now)[0]
        return {
            "times": self._times[start : self._length].copy(),
            "series": self._series[:, start : self._length].copy(),
            "numbers": np.array([self._dropped + start, self._forgotten]),
            "held": self._newest(start) if self._holds else self._held,
        }

    def restore(self, state: dict[str, NDArray[Any]]) -> None:
        self._times, self._series, self._held = state["times"], state["series"], state["held"]
        self._length = len(self._times)
        self._dropped, self._forgotten = state["numbers"].tolist()
