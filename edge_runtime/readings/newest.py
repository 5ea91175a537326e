"""A sensor's newest reading of each channel."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edge_runtime.common.micros import LONG_AGO, NEVER
from edge_runtime.features.extractor import Doubles, Times
from edge_runtime.readings.ahead import Ahead
from trainer.interface import Floats


class Newest:
    """Holds each channel until the sensor's timeout has passed without it. Times are microseconds."""

    def __init__(self, channels: int, timeout: int) -> None:
        self._timeout = timeout
        self._values = np.full(channels, np.nan, np.float32)  # replaced and never changed, as frames refer to it
        self._seen: Times | None = None  # for each channel, or None where all came with the last reading
        self._last = LONG_AGO
        self._drop_ahead()

    def _drop_ahead(self) -> None:
        """The readings ahead are those of a batch, which later frames will come to."""
        self._times: list[int] = []
        self._rows: Floats = np.empty((0, len(self._values)), np.float32)
        self._whole: list[bool] = []
        self._next = 0

    def add(self, time: int, row: Sequence[float], whole: bool) -> None:
        if self._times:
            self._reach(NEVER)
        values = np.array(row, np.float32)
        if whole:
            self._values, self._seen, self._last = values, None, time
        else:
            self._take_partial([time], values[None])

    def extend(self, times: Times, rows: Doubles, now: int) -> None:
        self._reach(NEVER)
        self._times, self._rows = times.tolist(), rows.astype(np.float32)
        self._whole = (np.isnan(rows).sum(axis=1) == 0).tolist()

    def features(self, time: int) -> Floats | None:
        """None if there has been no reading since `forget`."""
        if self._times:
            self._reach(time)
        if self._last == LONG_AGO:
            return None
        if self._seen is None:
            return self._values
        return np.where(time - self._seen < self._timeout, self._values, np.float32("nan"))

    def ahead(self, limits: Times) -> Ahead | None:
        """For frames with these bounds in time, each of which has one reading. None if it holds only some channels."""
        if self._seen is not None or not LONG_AGO < self._last <= limits[-1, 0]:
            return None
        coming = slice(self._next, bisect_right(self._times, limits.item(-1), self._next))
        times = np.array([self._last, *self._times[coming]])
        _, news, ends = times.searchsorted(limits, "right")
        bounds = np.array([ends - 1, np.maximum(news, ends - 1), ends])
        return Ahead(times, np.concatenate([self._values[None], self._rows[coming]]).T, bounds)

    def pass_to(self, time: int) -> None:
        """The frames up to `time` have been made from `ahead`."""
        self._reach(time)

    def heard(self, since: int, time: int) -> tuple[int, Times | None] | None:
        """After `features`: the newest reading's time if it is after `since`, and each channel's unless it had all."""
        if self._last <= since:
            return None
        return self._last, None if self._seen is None or self._seen.min() == self._last else self._seen

    def extremes(self, since: int, time: int) -> tuple[Doubles, Doubles] | None:
        """After `features`: each channel's newest reading as its lowest and highest, or NaN unless after `since`."""
        if self._last <= since:
            return None
        values = self._values.astype(np.float64)
        values = values if self._seen is None else np.where(self._seen > since, values, np.nan)
        return values, values

    def forget(self, time: int) -> None:
        """Drop the readings up to `time`."""
        self._reach(time)
        self._values, self._seen, self._last = np.full_like(self._values, np.nan), None, LONG_AGO

    def _reach(self, time: int) -> None:
        start, end = self._next, bisect_right(self._times, time, self._next)
        if end == start:
            return
        if self._whole[end - 1]:
            self._values, self._seen, self._last = self._rows[end - 1], None, self._times[end - 1]
        else:
            self._take_partial(self._times[start:end], self._rows[start:end])
        self._next = end
        if end == len(self._times):
            self._values = self._values.copy()  # a view would keep the whole batch alive
            self._drop_ahead()

    def _take_partial(self, times: list[int], rows: Floats) -> None:
        newest = len(rows) - 1 - np.argmin(np.isnan(rows[::-1]), axis=0)
        values = rows[newest, np.arange(rows.shape[1])]
        absent = np.isnan(values)
        self._seen = np.where(absent, self._last if self._seen is None else self._seen, np.array(times)[newest])
        self._values, self._last = np.where(absent, self._values, values), times[-1]

    def state(self, now: int) -> dict[str, NDArray[Any]]:
        self._reach(now)
        seen = np.full(len(self._values), self._last) if self._seen is None else self._seen
        return {"values": self._values, "seen": seen}

    def restore(self, state: dict[str, NDArray[Any]]) -> None:
        self._values, self._last = state["values"], int(state["seen"].max())
        self._seen = None if (state["seen"] == self._last).all() else state["seen"]
