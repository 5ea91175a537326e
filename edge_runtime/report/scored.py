"""Labelled frames, each beside what was predicted for it."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

Integers = NDArray[np.int64]
NO_ANSWER = -1  # in place of a class's number


class Scored(NamedTuple):
    """Labelled frames in time order. Times are microseconds, and classes are indices into `AnswerLog.names`.

    A row stands for `frames` frames: many for a stretch with no predictions, and -1 where it takes a label back.
    They lie evenly from `time` to `last`.
    """

    time: Integers
    label: Integers
    prediction: Integers
    generation: Integers
    frames: Integers
    last: Integers

    @property
    def total(self) -> int:
        return int(self.frames.sum())

    @property
    def unanswered(self) -> int:
        """Frames that got no prediction, and those that were due but could not be made."""
        return int(self.frames[self.prediction == NO_ANSWER].sum())

    @property
    def accuracy(self) -> float | None:
        return int(self.frames[self.label == self.prediction].sum()) / self.total if self.total else None

    def where(self, chosen: NDArray[Any]) -> Scored:
        return Scored(*(column[chosen] for column in self))

    def in_order(self) -> Scored:
        return self.where(self.time.argsort(kind="stable"))

    def since(self, time: int) -> Scored:
        parts = self.cut([time])
        return parts.where(parts.time >= time)

    def cut(self, moments: ArrayLike) -> Scored:
        """The same frames, with no row both before and at or after one of these rising times."""
        cuts = np.asarray(moments, np.int64)
        low, high = cuts.searchsorted(self.time, "right"), cuts.searchsorted(self.last, "right")
        if (low == high).all():
            return self
        row, after = ranges(low, high + 1)
        whole, edges = self.where(row), np.r_[0, cuts, 0]
        step = np.maximum((whole.last - whole.time) // np.maximum(whole.frames - 1, 1), 1)
        first = np.where(after == low[row], 0, -((whole.time - edges[after]) // step))
        end = np.where(after == high[row], whole.frames, -((whole.time - edges[after + 1]) // step))
        time, frames = whole.time + first * step, end - first
        parts = whole._replace(time=time, frames=frames, last=time + (np.abs(frames) - 1) * step)
        return parts.where(frames != 0).in_order()


def ranges(low: Integers, high: Integers) -> tuple[Integers, Integers]:
    """All numbers from each `low` up to its `high`, and before that which range each is from.

    >>> [each.tolist() for each in ranges(np.array([5, 1]), np.array([7, 2]))]
    [[0, 0, 1], [5, 6, 1]]
    """
    sizes = high - low
    which = np.repeat(np.arange(len(sizes)), sizes)
    return which, np.arange(len(which)) + (low - (sizes.cumsum() - sizes))[which]
