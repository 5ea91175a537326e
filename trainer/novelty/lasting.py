"""A small deviation that lasts is as novel as a large one. This follows a predictor's deviations in time order."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from trainer.interface import Floats

RATE = 0.18  # the newest frame's share of the mean
_GROWTH = (1 - RATE) ** -np.arange(1.0, 1025)[:, None]  # for as many frames as float64 has room for


class Gains(NamedTuple):
    """What the alarm levels of a reference are, beside 1 for the length of one frame's deviation."""

    lasting: float = 1.0  # how much lower the level is for a deviation that lasts
    signs: Sequence[int] = ()  # the places of the features that show a taught fault. Each also counts by itself,
    sign_at_once: float = 0.0  # times this in one frame,
    sign_lasting: float = 0.0  # and times this in the mean.


class Followed(NamedTuple):
    novelties: NDArray[np.float64]  # of each frame
    means: NDArray[np.float64]  # a row for each frame: the mean deviation up to it


@dataclass
class Lasting:
    """The mean deviation of recent frames, which shows a small one that lasts. An alarm ends with its cause.

    A run of novel frames leaves the mean again at the first frame that is nearer to normal than to the last of them.

    >>> deviations = np.float32([0.5] * 20 + [0] * 20 + [2, 2, 0.3])[:, None]
    >>> seen = Lasting.of(1).follow(deviations, np.ones(43), Gains(3)).novelties.round(1).tolist()
    >>> seen[0], seen[19], seen[40:]
    (0.5, 1.5, [2.0, 2.0, 0.3])
    """

    mean: NDArray[np.float64]
    before: NDArray[np.float64]  # the mean without the run of novel frames that it ends in
    last: Floats | None = None  # the deviation of the last frame, if that was novel

    @classmethod
    def of(cls, features: int) -> Lasting:
        return cls(np.zeros(features), np.zeros(features))

    def follow(self, deviations: Floats, ambiguities: Floats, gains: Gains) -> Followed:
        lengths, factors = length_of(deviations, gains), ambiguities.astype(np.float64)
        is_novel: list[bool] = (lengths * factors >= 1).tolist()
        endings, means = self._endings(deviations, is_novel), deviations.astype(np.float64)
        for start, stop in pairwise(sorted({*endings, *range(0, len(means), len(_GROWTH)), len(means)})):
            # The recursion mean = (1 - RATE) * mean + RATE * deviation, written as one sum and worked out in place.
            growth, own = _GROWTH[: stop - start], means[start:stop]
            own *= growth
            own[0] += (self.before if start in endings else self.mean) / RATE
            np.divide(np.add.accumulate(own), growth / RATE, out=own)
            self.mean = own[-1]
            if False in is_novel[start:stop]:
                self.before = own[-1 - is_novel[start:stop][::-1].index(False)]
        if is_novel:
            self.last = deviations[-1].copy() if is_novel[-1] else None
        largest = np.maximum(lengths, gains.lasting * _norms(means))
        if gains.signs:
            largest = np.maximum(largest, gains.sign_lasting * _largest(means, gains.signs))
        return Followed(factors * largest, means)

    def _endings(self, deviations: Floats, is_novel: list[bool]) -> set[int]:
        """The frames that follow a novel one, and are nearer to normal than to that."""
        if not len(deviations) or (self.last is None and not any(is_novel)):
            return set()
        before = np.vstack([np.zeros_like(deviations[0]) if self.last is None else self.last, deviations[:-1]])
        is_nearer = 2 * (deviations * before).sum(axis=1) < np.square(before).sum(axis=1)
        return set(np.flatnonzero(is_nearer & [self.last is not None, *is_novel[:-1]]).tolist())


def length_of(deviations: Floats, gains: Gains) -> Floats:
    """Of each row. Among many features, the length alone would miss the one that shows a fault."""
    lengths = _norms(deviations)
    return np.maximum(lengths, gains.sign_at_once * _largest(deviations, gains.signs)) if gains.signs else lengths


def _norms(rows: NDArray[Any]) -> NDArray[Any]:
    norms: NDArray[Any] = np.sqrt(np.add.reduce(rows * rows, axis=1))
    return norms


def _largest(rows: NDArray[Any], columns: Sequence[int]) -> NDArray[Any]:
    largest: NDArray[Any] = np.maximum.reduce(np.abs(rows.take(columns, axis=1)), axis=1)
    return largest
