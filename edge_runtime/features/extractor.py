"""What an extractor is given, and what it must do."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from trainer.interface import Floats

Doubles = NDArray[np.float64]
Times = NDArray[np.int64]  # microseconds
Indices = NDArray[np.int64]


class Basis(NamedTuple):
    """A sensor's rate and window when they were first known. It is saved, so bands laid out by it never move."""

    rate: float  # samples a second
    span: float  # seconds


class Samples(NamedTuple):
    """A sensor's readings in one window, oldest first. The arrays are views, which must not be changed or kept."""

    times: Times
    series: Doubles  # a row for each channel, with NaN where a reading lacked it
    first: int  # the number of the first reading, counted over all of the sensor's. It never falls.
    basis: Basis | None = None  # None until a window has shown the rate
    timing: None = None  # never known here, so an extractor works out what it needs from the times


@dataclass
class Windows:
    """Windows in one sensor's readings. The arrays are views, which must not be changed or kept."""

    times: Times
    series: Doubles  # a row for each channel, with NaN where a reading lacked it
    starts: Indices  # of each window in the readings. Neither these nor the ends ever fall. A window may be empty.
    ends: Indices
    first: int  # the number of the reading at index 0, counted over all of the sensor's
    basis: Basis | None = None  # None until a window has shown the rate

    def __len__(self) -> int:
        return len(self.starts)

    def only(self, chosen: slice | Indices) -> Windows:
        return Windows(self.times, self.series, self.starts[chosen], self.ends[chosen], self.first, self.basis)

    def with_basis(self, basis: Basis | None) -> Windows:
        return Windows(self.times, self.series, self.starts, self.ends, self.first, basis)

    def samples(self, place: int) -> Samples:
        """The readings of one of the windows."""
        start, end = self.starts.item(place), self.ends.item(place)
        return Samples(self.times[start:end], self.series[:, start:end], self.first + start, self.basis)


class BatchExtractor(Protocol):
    """Makes one sensor's features, for many windows at once. A window's features are the same in any batch."""

    def names(self, channels: Sequence[str]) -> list[str]:
        """Of the features, without the sensor's name. The model knows a feature by its name alone."""

    def extract_all(self, windows: Windows) -> Floats:
        """A row for each window and a column for each name, with NaN for what cannot be known."""


class Extractor(Protocol):
    """What another package supplies: it makes one sensor's features, for one window at a time.

    It may keep results to save work, but it is not saved: the samples alone decide.
    """

    def names(self, channels: Sequence[str]) -> list[str]:
        """Of the features, without the sensor's name. The model knows a feature by its name alone."""

    def extract(self, samples: Samples) -> Floats:
        """A value for each name, and NaN for what cannot be known, as in an empty window."""


class OneByOne:
    """An `Extractor` as a `BatchExtractor`. `width` is the number of its features."""

    def __init__(self, extractor: Extractor, width: int) -> None:
        self._extractor, self._width = extractor, width

    def names(self, channels: Sequence[str]) -> list[str]:
        return self._extractor.names(channels)

    def extract_all(self, windows: Windows) -> Floats:
        features = np.empty((len(windows), self._width), np.float32)
        for place in range(len(windows)):
            features[place] = self._extractor.extract(windows.samples(place))
        return features
