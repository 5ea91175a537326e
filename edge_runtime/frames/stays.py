"""What it means when a channel stays at one value, as the map and a predictor's examples tell.

A valve or a saturating fault stays at one value too, so a value that the labelled frames often have is harmless.
"""

from __future__ import annotations

import re
from bisect import bisect_left, bisect_right
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from edge_runtime.features.extractor import Doubles
from edge_runtime.frames.repeats import FRAMES
from edge_runtime.predictor import Predictor
from sensor_adapters.sensors import ChannelSettings
from trainer.layout import Bools, Ints

NEAR_FRAMES = 10  # for a value that is no known limit, and not far past the learned readings
TAUGHT = 0.25  # of one class's examples at the value, from which it is a sign of that class
BEYOND = 0.02  # of all examples past the value, from which it is no limit
NOISY = 0.5  # of the examples are distinct, in a channel that does not repeat itself while it works
FEWEST_VALUES = 5  # within one class. A channel with fewer may just flicker between two of its steps.
AT_REST = 0.25  # of the lowest learned reading. Nearer to zero than that, it is the machine that has stopped.
LEAST_TOTAL = 2**14  # raw. A counter may well jump to a lower limit, and stop there.
CLOSE = 1e-6  # of a value, within which another is the same
_SPREADS = r"(?:spread|peak_to_peak|kurtosis|crest|velocity|band_\w+-\w+Hz)"  # which are 0 for a flat line
_LIMITS = [
    each
    for bits in (10, 12, 14, 16, 24, 32)
    for half in [2.0 ** (bits - 1)]
    for each in (2 * half - 1, half - 1, -half)
]


class Stay(NamedTuple):
    full_scale_after: int | None  # the frames after a jump to this value that show a fault, if any number does
    may_freeze: bool | None  # whether it is among the readings of a channel that moves. None until a model knows that.
    at_rest: bool = False  # whether it is what the channel reads while the machine stands still

    @property
    def is_harmless(self) -> bool:
        return not (self.full_scale_after or self.may_freeze)


HARMLESS = Stay(None, False)


def is_limit(value: float, channel: ChannelSettings) -> bool:
    """Whether it is the end of the channel's range, or of that of a common converter."""
    limits = _limits(channel.scale, channel.offset, tuple(channel.range or ()))
    above = bisect_left(limits, value)
    return any(abs(value - limit) <= CLOSE * abs(limit) for limit in limits[max(above - 1, 0) : above + 1])


@lru_cache(maxsize=256)
def _limits(scale: float, offset: float, own: tuple[float, ...]) -> list[float]:
    return sorted([*(each * scale + offset for each in _LIMITS), *own])


class _Others(NamedTuple):
    """A channel's levels in the examples, without those at one value."""

    least: float
    low: float  # all but `BEYOND` of them are above it
    high: float
    most: float
    is_noisy: bool
    has_value: bool  # whether any example is at that value
    is_taught: bool  # whether that value is a sign of a class


class _Levels:
    """One channel's levels in a predictor's examples."""

    def __init__(self, levels: Doubles, classes: Ints) -> None:
        #: The most values that it has within one class.
        self.distinct = max(len(np.unique(levels[classes == each])) for each in np.unique(classes))
        order = np.argsort(levels)  # NaN comes last
        self._sorted, self._classes = levels[order][: np.count_nonzero(~np.isnan(levels))], classes[order]
        self._listed: list[float] = self._sorted.tolist()
        self._others: dict[tuple[int, int], _Others | None] = {}

    def without(self, value: float) -> _Others | None:
        """None if no example has another value."""
        near = CLOSE * abs(value)
        first, end = bisect_left(self._listed, value - near), bisect_right(self._listed, value + near)
        span = (first, end) if first < end else (0, 0)
        if span not in self._others:
            self._others[span] = self._summarise(*span)
        return self._others[span]

    def _summarise(self, first: int, end: int) -> _Others | None:
        if not len(others := np.delete(self._sorted, slice(first, end))):
            return None
        there = np.zeros(len(self._classes), bool)
        there[first:end] = True
        least, low, high, most = np.quantile(others, [0, BEYOND, 1 - BEYOND, 1]).tolist()
        is_noisy = len(np.unique(others)) > NOISY * len(others)
        return _Others(least, low, high, most, is_noisy, first < end, _is_taught(self._classes, there))


class Stays:
    """Judges stays by one predictor's examples. A channel's name has its sensor's in front."""

    def __init__(self, serving: Predictor | None) -> None:
        self._has_model, self._examples = serving is not None, serving and serving.exported.examples
        self._features: list[str] = serving.session.metadata("features") if serving else []
        self._levels: dict[str, _Levels | None] = {}
        self._spreads: dict[str, str | None] = {}

    def judge(self, channel: str, settings: ChannelSettings, value: float, shows_a_stop: bool) -> Stay:
        """The value `shows_a_stop` if it makes `task.running` false."""
        if self._has_model and self._examples is None:
            return HARMLESS
        if settings.counter or settings.wrap:  # it would pass for a machine at rest, or for a direction
            least = LEAST_TOTAL * abs(settings.scale) if settings.counter else settings.wrap or 0
            is_full = self._has_model and abs(value) > least and is_limit(value, settings)
            return Stay(FRAMES, False) if is_full else HARMLESS
        if not self._has_model:
            return Stay(None, None)
        if (levels := self._levels_of(channel)) is None or (others := levels.without(value)) is None:
            return HARMLESS
        low, high, width = others.low, others.high, others.most - others.least
        lowest = low if low > 0 else min(high, 0)  # the learned reading that is nearest to zero
        at_rest = lowest and -AT_REST <= value / lowest < (1 if shows_a_stop else AT_REST)
        if at_rest or (value == 0 and not low < 0 < high):
            return Stay(None, False, at_rest=True)
        if others.is_taught:
            return HARMLESS
        if not low < value < high and is_limit(value, settings):
            return Stay(FRAMES, False)
        past = max(others.least - value, value - others.most)
        if past > 0 and others.has_value:  # the end of its range, which it has reached while it worked
            return HARMLESS
        may_freeze = levels.distinct >= FEWEST_VALUES and past <= width / 2
        if past <= 0 or not others.is_noisy:
            return Stay(None, may_freeze)
        # A device that scales its own readings has a limit that the map does not show.
        return Stay(FRAMES if past > width else NEAR_FRAMES, may_freeze)

    def _levels_of(self, channel: str) -> _Levels | None:
        if channel not in self._levels:
            self._levels[channel] = None
            level = next((each for each in (channel, f"{channel}.mean") if each in self._features), None)
            if self._examples and level:
                levels = self._examples.frames[:, self._features.index(level)].astype(np.float64)
                self._levels[channel] = _Levels(levels, self._examples.classes) if len(levels) else None
        return self._levels[channel]

    def spread_of_signal(self, channel: str) -> str | None:
        """A feature that is 0 for a flat line, if the channel is not flat in the labelled frames."""
        if channel not in self._spreads:
            self._spreads[channel] = None
            # The first alone: features that came later were seen in few frames, and the flat ones may be among those.
            feature = next(filter(re.compile(re.escape(f"{channel}.") + _SPREADS).fullmatch, self._features), None)
            if self._examples and feature:
                flat = self._examples.frames[:, self._features.index(feature)] == 0
                if flat.sum() <= BEYOND * len(flat) and not _is_taught(self._examples.classes, flat):
                    self._spreads[channel] = feature
        return self._spreads[channel]


def _is_taught(classes: Ints, flagged: Bools) -> bool:
    return bool((np.bincount(classes, flagged) > TAUGHT * np.bincount(classes)).any())
