"""A sensor's readings over a sliding span, from which an extractor makes each frame's features."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edge_runtime.common.micros import LONG_AGO, NEVER
from edge_runtime.features.extractor import BatchExtractor, Doubles, Indices, Times, Windows
from edge_runtime.readings.filling import last_present
from edge_runtime.readings.rate import RateWatch
from edge_runtime.readings.sensor_frames import SensorFrames
from trainer.interface import Floats

MOST_VALUES = 1 << 21  # in one sensor's window; past that, it keeps the newest readings
FEWEST_KEPT = 1024  # readings, however many channels they have


class Window:
    """The buffer of a sensor that has a window. Times are microseconds, and readings are numbered from the first."""

    def __init__(
        self,
        channels: int,
        span: int,
        extractor: BatchExtractor,
        holds: bool,
        overflowed: Callable[[int], None],
        rate: RateWatch,
    ) -> None:
        """With `holds`, for a sensor that reports only on change, its last reading stands in for an empty window."""
        self._span, self._extractor, self._holds, self._overflowed = span, extractor, holds, overflowed
        self._rate = rate
        self._most = max(MOST_VALUES // (channels + 1), FEWEST_KEPT)
        self._times: Times = np.empty(0, np.int64)
        self._series: Doubles = np.empty((channels, 0))
        self._length = 0
        self._dropped = 0  # the number of the reading at index 0
        self._forgotten = 0  # readings before this number no longer count
        self._held: Doubles = np.full(channels, np.nan)  # each channel's newest value among the dropped readings

    @property
    def first_time(self) -> int:
        """No frame before this has a reading."""
        return LONG_AGO if self._dropped > self._forgotten else self._times.item(0) if self._length else NEVER

    def extend(self, times: Times, rows: Doubles, now: int) -> None:
        """The readings may lie ahead of `now`, before which there will be no more frames."""
        if self._length + len(times) > len(self._times):
            self._make_room(len(times), now)
        added = slice(self._length, self._length + len(times))
        self._times[added], self._series[:, added], self._length = times, rows.T, added.stop

    def frames(self, limits: Times) -> SensorFrames:
        """`limits` has the time of the frame before, and then that of each frame."""
        times, series, frame_times = self._times[: self._length], self._series[:, : self._length], limits[1:]
        reached = times.searchsorted(limits, "right")
        starts, ends = times.searchsorted(frame_times - self._span, "right"), reached[1:]
        if self._length >= self._most and (overflowing := int(np.count_nonzero(ends - starts >= self._most))):
            self._overflowed(overflowing)
            starts = np.maximum(starts, ends - self._most)
        windows = Windows(times, series, starts, ends, self._dropped)
        # A sensor's first window is not full, and may begin with a backlog.
        first_full = int(starts.searchsorted(self._forgotten - self._dropped, "right"))
        basis_from, rate_changes = self._rate.follow(frame_times, windows, first_full)
        features = self._extract(windows, basis_from)
        if self._holds:
            self._hold(features, frame_times, starts)
        news = np.maximum(reached[:-1], starts)  # the first reading in each window that no frame has had
        [fresh] = (news < ends).nonzero()
        news, ends = news[fresh], ends[fresh]
        heard, incomplete = times[ends - 1].tolist(), _incomplete(times, series, news, ends)
        low, high = _extremes(series, news, ends)
        return SensorFrames(
            features, fresh.tolist(), heard, low, high, incomplete, self._rate.basis, basis_from, rate_changes
        )

    def _extract(self, windows: Windows, basis_from: int) -> Floats:
        """The windows before the place `basis_from` came before the sensor's rate was known."""
        extract, known = self._extractor.extract_all, windows.with_basis(self._rate.basis)
        if 0 < basis_from < len(windows):
            return np.concatenate(
                [extract(windows.only(slice(basis_from))), extract(known.only(slice(basis_from, None)))]
            )
        return extract(known)

    def _hold(self, features: Floats, frame_times: Times, starts: Indices) -> None:
        """Fill the gaps in the features from each channel's last reading before the window."""
        if len(rows := np.flatnonzero(np.isnan(features).any(axis=1))):
            held, places = self._newest_before(starts[rows]), np.arange(len(rows))
            windows = Windows(frame_times[rows], held.T, places, places + 1, self._dropped + starts.item(rows[0]))
            features[rows] = np.where(np.isnan(features[rows]), self._extractor.extract_all(windows), features[rows])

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
            self._held = self._newest_before(np.array([start]))[0]
        kept = self._length - start
        times, series = np.empty(kept + room, np.int64), np.empty((len(self._series), kept + room))
        times[:kept], series[:, :kept] = self._times[start : self._length], self._series[:, start : self._length]
        self._times, self._series, self._length, self._dropped = times, series, kept, self._dropped + start

    def _newest_before(self, ends: Indices) -> Doubles:
        """A row for each of these places, which never fall: each channel's newest value before it."""
        values = np.vstack([self._held, self._series[:, : ends[-1]].T])
        return np.take_along_axis(values, last_present(np.isnan(values))[ends], axis=0)

    def state(self, now: int) -> dict[str, NDArray[Any]]:
        start = self._bounds(now)[0]
        return {
            "times": self._times[start : self._length].copy(),
            "series": self._series[:, start : self._length].copy(),
            "numbers": np.array([self._dropped + start, self._forgotten]),
            "held": self._newest_before(np.array([start]))[0] if self._holds else self._held,
        }

    def restore(self, state: dict[str, NDArray[Any]]) -> None:
        self._times, self._series, self._held = state["times"], state["series"], state["held"]
        self._length = len(self._times)
        self._dropped, self._forgotten = state["numbers"].tolist()


def _extremes(series: Doubles, starts: Indices, ends: Indices) -> tuple[Doubles, Doubles]:
    """A row for each span of readings: each channel's lowest and highest. The spans follow each other."""
    if not len(starts):
        return series[:, :0].T, series[:, :0].T
    edges = np.column_stack([starts, ends]).ravel()[:-1]
    low, high = (side.reduceat(series[:, : ends[-1]], edges, axis=1)[:, ::2].T for side in (np.fmin, np.fmax))
    return low, high


def _incomplete(times: Times, series: Doubles, starts: Indices, ends: Indices) -> dict[int, Times]:
    """For the spans whose last reading lacks a channel: when each channel last came in the span."""
    [numbers] = np.isnan(series[:, ends - 1].sum(axis=0)).nonzero()
    spans = ((number, slice(starts[number], ends[number])) for number in numbers.tolist())
    return {number: np.where(np.isnan(series[:, at]), LONG_AGO, times[at]).max(axis=1) for number, at in spans}
