"""What every source and log reader produces. Times are Unix seconds."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class Reading(NamedTuple):
    """Finite values of some of one sensor's channels."""

    time: float
    sensor: str
    values: Mapping[str, float]


class Block(NamedTuple):
    """One message's samples of one sensor. It stands for a reading for each row of `values`, and is never changed.

    `values` has a column for each of `channels`, with NaN for no sample, and no empty row. The last row is at `time`,
    and `ages` says how many microseconds before that each row is. `scaling` has the scale and the offset that were
    applied to each channel, if they are known: the raw numbers take less room in a recording.
    """

    time: float
    sensor: str
    channels: tuple[str, ...]
    ages: NDArray[np.int64]
    values: NDArray[np.float64]
    scaling: tuple[tuple[float, float], ...] = ()

    @property
    def micros(self) -> NDArray[np.int64]:
        """The time of each row in microseconds."""
        return round(self.time * 1e6) - self.ages

    @property
    def start(self) -> float:
        return (round(self.time * 1e6) - int(self.ages[0])) / 1e6

    def at(self, micros: NDArray[np.int64]) -> Block:
        """The same rows at other times."""
        return self._replace(time=int(micros[-1]) / 1e6, ages=micros[-1] - micros)

    def rows(self, chosen: slice | NDArray[np.bool_]) -> Block:
        """Some of its rows, at least one."""
        return self._replace(values=self.values[chosen]).at(self.micros[chosen])

    def readings(self) -> Iterator[Reading]:
        for micros, row in zip(self.micros.tolist(), self.values.tolist(), strict=True):
            values = {name: value for name, value in zip(self.channels, row, strict=True) if not math.isnan(value)}
            yield Reading(micros / 1e6, self.sensor, values)

    def batch(self) -> Batch:
        return Batch(self.micros / 1e6, tuple((self.sensor, channel) for channel in self.channels), self.values)


class Label(NamedTuple):
    """A class, given at `time`.

    It is for the instant `time`, for the instant `start`, or for the span from `start` to `end`.
    A later label for the same frames corrects an earlier one, and the name None withdraws it.
    """

    time: float
    name: str | None
    start: float | None = None
    end: float | None = None
    note: str | None = None  # its sender's remark
    episode: str | None = None  # the number of the episode that it is for, or `last`

    @property
    def is_for_now(self) -> bool:
        """Whether it is for the moment at which it arrives."""
        return self.start is None and self.episode is None


class BareLabel(Label):
    """A payload that is only a name. It may be stray text, such as a device's `online`, so it names no new class."""


class Availability(NamedTuple):
    """A sensor's own word on whether it is there, for sensors that report only on change."""

    time: float
    sensor: str
    online: bool


Item = Reading | Block | Label | Availability


class Batch(NamedTuple):
    """Many rows of a log at once, in time order.

    `values` has a row for each of `times` and a column for each (sensor, channel) of `columns`, with NaN for no
    reading. `labels` are in time order too. Columns may differ from one batch to the next, and there may be no rows.
    """

    times: NDArray[np.float64]
    columns: tuple[tuple[str, str], ...]
    values: NDArray[np.float64]
    labels: tuple[Label, ...] = ()


def split(batch: Batch, time: float) -> tuple[Batch, Batch]:
    """What is before `time`, and the rest."""
    row = int(batch.times.searchsorted(time))
    label = bisect_left(batch.labels, time, key=lambda each: each.time)
    return (
        Batch(batch.times[:row], batch.columns, batch.values[:row], batch.labels[:label]),
        Batch(batch.times[row:], batch.columns, batch.values[row:], batch.labels[label:]),
    )
