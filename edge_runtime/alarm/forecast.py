"""The time that is left until a reading reaches a fixed limit."""

from __future__ import annotations

import math
from dataclasses import dataclass, field

import numpy as np

from edge_runtime.common.micros import seconds
from trainer.novelty.metric import Doubles

PIECES, RECENT_PIECES = 12, 6
ERRORS = 2.5  # standard errors, by which a slope may be off
WIDEST = 20  # times the least time. A range that reaches further tells nothing.


@dataclass
class Forecast:
    """Keeps the lowest and the highest reading of piece after piece of running. Times are microseconds.

    A limit is reached at the worst load first, so those extremes count, and not the mean. It needs no model, so it goes
    on when the change has become unfamiliar or has been named.
    """

    _pieces: list[tuple[int, float, float]] = field(default_factory=list)
    _extremes: tuple[float, float] | None = None
    _frames: int = 0

    def add(self, time: int, value: float, piece: int) -> bool:
        """Returns whether a piece of so many frames has ended."""
        low, high = self._extremes or (value, value)
        self._extremes, self._frames = (min(low, value), max(high, value)), self._frames + 1
        if has_ended := self._frames >= piece:
            self._pieces = [*self._pieces[1 - PIECES :], (time, *self._extremes)]
            self._extremes, self._frames = None, 0
        return has_ended

    def time_left(self, limit: float, is_upward: bool, change: float) -> tuple[float, float] | None:
        """The least and the most seconds, for a reading that has moved by `change` so far. None if that cannot be told.

        The most is for a change that goes on at the slowest rate that fits. The least is for one that speeds up in
        step with its size, as wear does.
        """
        if len(self._pieces) < RECENT_PIECES:
            return None
        times, lows, highs = np.array(self._pieces, np.float64).T
        times, beyond = seconds(1) * (times - times[-1]), highs - limit if is_upward else limit - lows
        whole, recent = _Line(times, beyond), _Line(times[-RECENT_PIECES:], beyond[-RECENT_PIECES:])
        slowest, fastest = min(whole.slowest, recent.slope), max(whole.fastest, recent.fastest)
        if slowest <= 0 or (gap := -recent.end) <= 0:
            return None
        size = max(abs(change), whole.slope * -times[0])
        least, most = math.log1p(max(gap - recent.scatter, 0) / size) * size / fastest, gap / slowest
        return (least, most) if least == 0 or most <= WIDEST * least else None


class _Line:
    """A straight line through values up to the time 0."""

    def __init__(self, times: Doubles, values: Doubles) -> None:
        (slope, end), covariance = np.polyfit(times, values, 1, cov=True)
        self.slope, self.end, error = float(slope), float(end), ERRORS * math.sqrt(max(covariance[0, 0], 0))
        self.slowest, self.fastest = self.slope - error, self.slope + error
        self.scatter = ERRORS * float(np.std(values - slope * times, ddof=2))  # A piece may lie so far above it.
