"""The buffer of a sensor that has no window: its features are its newest reading of each channel."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from edge_runtime.common.micros import LONG_AGO, NEVER
from edge_runtime.features.extractor import Doubles, Times
from edge_runtime.readings.filling import last_present
from edge_runtime.readings.sensor_frames import SensorFrames
from trainer.interface import Floats


class Newest:
    """Holds each channel until the sensor's timeout has passed without it. Times are microseconds.

    It has a row for each of the readings that were added last, after one for all that came before.
    """

    def __init__(self, channels: int, timeout: int) -> None:
        self._timeout = timeout
        self._times: Times = np.array([LONG_AGO])
        self._values: Floats = np.full((1, channels), np.nan, np.float32)  # each channel's newest value by then
        self._seen: Times | None = None  # the time of each of those values, or None if every reading was complete

    @property
    def first_time(self) -> int:
        """No frame before this has a reading."""
        if (first := self._times.item(0)) > LONG_AGO:
            return first
        return self._times.item(1) if len(self._times) > 1 else NEVER

    def extend(self, times: Times, rows: Doubles, now: int) -> None:
        """No frame is still to be made that is older than the readings before these."""
        seen_before = self._seen_at(-1) if self._seen is not None else None
        self._times, self._seen = np.concatenate([self._times[-1:], times]), None
        self._values = np.concatenate([self._values[-1:], rows], dtype=np.float32)
        if np.count_nonzero(np.isnan(rows)) or (seen_before is not None and seen_before.min() < self._times[0]):
            sources = last_present(np.isnan(self._values))
            self._values, self._seen = np.take_along_axis(self._values, sources, axis=0), self._times[sources]
            if seen_before is not None:
                self._seen = np.where(sources == 0, seen_before, self._seen)

    def frames(self, limits: Times) -> SensorFrames:
        """`limits` has the time of the frame before, and then that of each frame."""
        rows = self._times.searchsorted(limits[1:], "right") - 1
        features, heard = self._values.take(rows, axis=0), self._times[rows]
        [fresh] = (heard > limits[:-1]).nonzero()
        values, incomplete = features.take(fresh, axis=0).astype(np.float64), {}
        if self._seen is not None:
            seen = self._seen[rows]
            lacking = seen.min(axis=1) < heard
            features[lacking[:, None] & (limits[1:, None] - seen >= self._timeout)] = np.nan
            values[seen[fresh] <= limits[fresh, None]] = np.nan
            incomplete = {number: seen[fresh[number]] for number in np.flatnonzero(lacking[fresh]).tolist()}
        return SensorFrames(features, fresh.tolist(), heard[fresh].tolist(), values, values, incomplete)

    def forget(self, time: int) -> None:
        """Drop the readings up to `time`."""
        later = int(self._times.searchsorted(time, "right"))
        self._times = np.concatenate([[LONG_AGO], self._times[later:]])
        self._values = np.concatenate([np.full_like(self._values[:1], np.nan), self._values[later:]])
        if self._seen is not None:
            self._seen = np.concatenate([np.full_like(self._seen[:1], LONG_AGO), self._seen[later:]])
            self._values[self._seen <= time], self._seen[self._seen <= time] = np.nan, LONG_AGO

    def _seen_at(self, row: int) -> Times:
        return np.full(self._values.shape[1], self._times[row]) if self._seen is None else self._seen[row]

    def state(self, now: int) -> dict[str, NDArray[Any]]:
        row = max(int(self._times.searchsorted(now, "right")) - 1, 0)
        return {"values": self._values[row].copy(), "seen": self._seen_at(row).copy()}

    def restore(self, state: dict[str, NDArray[Any]]) -> None:
        self._values, self._seen = state["values"][None], state["seen"][None]
        self._times = state["seen"].max(keepdims=True)
