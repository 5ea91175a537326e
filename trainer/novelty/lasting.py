"""A small deviation that lasts is as novel as a large one. This follows a predictor's deviations in time order."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from trainer.interface import Floats

RATE = 0.18  # the newest frame's share of the mean


class Gains(NamedTuple):
    """What the alarm levels of a reference are, beside 1 for the length of one frame's deviation."""

    lasting: float = 1.0  # how much lower the level is for a deviation that lasts
    signs: Sequence[int] = ()  # the places of the features that show a taught fault. Each also counts by itself,
    sign_at_once: float = 0.0  # times this in one frame,
    sign_lasting: float = 0.0  # and times this in the mean.


class Lasting:
    """The mean deviation of recent frames, which shows a small one that lasts. An alarm ends with its cause.

    A run of novel frames leaves the mean again at the first frame that is nearer to normal than to the last of them.

    >>> deviations = np.float32([0.5] * 20 + [0] * 20 + [2, 2, 0.3])[:, None]
    >>> seen = [round(each, 1) for each in Lasting(1).follow(deviations, np.ones(43), Gains(3))]
    >>> seen[0], seen[19], seen[40:]
    (0.5, 1.5, [2.0, 2.0, 0.3])
    """

    def __init__(self, features: int) -> None:
        # The mean deviation; the same without the run of novel frames that it ends in; and the last of that run.
        self.mean = self._before = np.zeros(features, np.float32)
        self._last: Floats | None = None

    @property
    def rows(self) -> Floats:
        """All that it holds, with a column for each feature."""
        return np.array([self.mean, self._before, np.zeros_like(self.mean) if self._last is None else self._last])

    @rows.setter
    def rows(self, rows: Floats) -> None:
        self.mean, self._before, self._last = rows[0], rows[1], rows[2] if rows[2].any() else None

    def follow(self, deviations: Floats, ambiguities: Floats, gains: Gains) -> list[float]:
        """Each frame's novelty."""
        return [*map(self.prepare(deviations, ambiguities, gains), range(len(deviations)))]

    def prepare(self, deviations: Floats, ambiguities: Floats, gains: Gains) -> Callable[[int], float]:
        """A function from a frame's place to its novelty. Only the frames that it is called for count."""
        kept, signs = np.full_like(self.mean, 1 - RATE), np.array(gains.signs, np.intp)
        lengths, pulls, factors = (
            length_of(deviations, gains).tolist(),
            deviations * np.float32(RATE),
            ambiguities.tolist(),
        )

        def novelty(at: int) -> float:
            if (last := self._last) is not None and 2 * deviations[at].dot(last) < last.dot(last):
                self.mean = self._before
            self.mean = mean = self.mean * kept + pulls[at]
            if lengths[at] * factors[at] >= 1:
                self._last = deviations[at]
            else:
                self._before, self._last = mean, None
            sign = gains.sign_lasting * max(map(abs, mean[signs].tolist())) if gains.signs else 0.0
            return float(factors[at] * max(lengths[at], gains.lasting * math.sqrt(mean.dot(mean)), sign))

        return novelty


def length_of(deviations: Floats, gains: Gains) -> Floats:
    """Of each row. Among many features, the length alone would miss the one that shows a fault."""
    lengths: Floats = np.sqrt(np.square(deviations).sum(axis=1))
    if not gains.signs:
        return lengths
    return np.asarray(np.maximum(lengths, gains.sign_at_once * np.abs(deviations[:, gains.signs]).max(axis=1)))
