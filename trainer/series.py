"""A channel's level and spread: how they are measured, converted into another's, and held against another's.

Twins, replacements, changes of units and lessons from another machine all rest on this. Only their evidence differs.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from trainer.channels import Channel, Conversion
from trainer.numerics.correlation import Doubles

FEWEST_STEPS, STEPS_KEPT = 8, 0.9  # that noise is measured by. The largest are left out, as changes of class.
CHANCE_ERRORS = 3.0  # standard errors, from which a difference is believed
USUAL_QUANTILES = (0.02, 0.98)  # Beyond them lie wrong readings and wrong labels.
INSIDE_SHARE = 0.75  # of a channel's readings must lie in another's range, for it to read like that
CHANGING_SHARE = 0.5  # of the frames. If a channel changes in so many, one like it that never does is frozen.
COMPARED_STRETCHES, CALM_SHARE = 20, 0.1  # of a history, and the share of them that count as calm
FLAT_SHARE = 0.03  # of the distance between the classes. A smaller deviation is only noise, and shows no gain.


class Series(NamedTuple):
    """One channel, in time order. A frame without a value has NaN."""

    level: Doubles
    spread: Doubles  # within each window. All NaN if the frames are single readings.

    @classmethod
    def of(cls, channel: Channel, frames: np.ndarray) -> Series:
        level = frames[:, channel.level].astype(np.float64)
        return cls(level, level * np.nan if channel.spread is None else frames[:, channel.spread].astype(np.float64))

    @property
    def has_windows(self) -> bool:
        return bool(np.isfinite(self.spread).any())

    @property
    def mean(self) -> float:
        return mean(self.level)

    @property
    def deviation(self) -> float:
        """Of the readings themselves, within the windows and between them."""
        return float(np.sqrt(mean(self.spread**2) + variance(self.level)))

    @property
    def noise(self) -> float:
        """The spread over a short time, which does not depend on the loads that a machine has had. 0 if it rests."""
        if self.has_windows:
            return mean(self.spread) if np.median(given(self.spread)) > 0 else 0.0
        steps = noise(self.level)
        return steps if steps and np.ptp(np.quantile(given(self.level), [0.25, 0.75])) > 0 else 0.0


class Tolerance(NamedTuple):
    """How far a channel may lie outside another's usual range, and still read like it."""

    of_range: float  # a share of that range
    of_extent: float  # plus a share of the distance between the classes
    gain: float  # Its spread may be so many times smaller,
    is_side_by_side: bool  # and is measured over a short time unless both have met the same loads.


def fit(source: Series, target: Series, gain: float | None = None) -> Conversion:
    """The conversion that gives the source the target's level, and its deviation unless the gain is known.

    Least squares would shrink the gain where both are mostly noise.

    >>> readings = Series(np.array([9.0, 11]), np.full(2, np.nan))
    >>> fit(readings, readings._replace(level=np.array([48.0, 52])))
    Conversion(gain=2.0, offset=30.0)
    """
    gain = ratio(source.deviation, target.deviation) if gain is None else gain
    return Conversion(gain, target.mean - gain * source.mean)


def ratio(source: float, target: float) -> float:
    """The gain between two spreads. 1 if either shows none."""
    return target / source if source > 0 and target > 0 else 1.0


def is_chance(difference: float, error: float) -> bool:
    return bool(abs(difference) <= CHANCE_ERRORS * error)


def reads_like(new: Series, old: Series, extent: Series, tolerance: Tolerance) -> bool:
    """Whether a channel's level and spread lie where another's do. `extent` has that one's typical value in each class.

    >>> old, extent = (Series(x, x * np.nan) for x in (20 + np.sin(np.arange(99.0)), np.array([20.0, 40])))
    >>> [reads_like(old._replace(level=old.level + x), old, extent, Tolerance(0, 0.1, 2, True)) for x in (1, 5)]
    [True, False]
    """
    level, old_level = given(new.level), given(old.level)
    if len(old_level) < 2:
        return True
    if len(level) < 2 or (np.ptp(level) == 0 and np.mean(np.diff(old_level) != 0) > CHANGING_SHARE):
        return False
    if _is_weaker(new, old, tolerance) and not is_flat(old, extent):
        return False
    if not _is_inside(level, old_level, extent.level, tolerance):
        return False
    # Side by side the deviations hold the windows' spreads, and have been compared.
    return (
        tolerance.is_side_by_side or not old.has_windows or _is_inside(new.spread, old.spread, extent.spread, tolerance)
    )


def is_flat(series: Series, extent: Series) -> bool:
    """Near zero a channel never is, as only its spread can show its gain."""
    return series.deviation <= FLAT_SHARE * min(max(map(width, extent)), abs(series.mean))


def _is_weaker(new: Series, old: Series, tolerance: Tolerance) -> bool:
    """A short stretch may fall in a calm time, so it is held against the calm stretches of the other's history."""
    if tolerance.is_side_by_side:
        return tolerance.gain * new.deviation < old.deviation
    length = len(new.level)
    starts = np.linspace(0, max(len(old.level) - length, 0), COMPARED_STRETCHES).astype(np.int64)
    noises = [Series(*(each[start : start + length] for each in old)).noise for start in starts]
    return bool(tolerance.gain * new.noise < np.quantile(noises, CALM_SHARE))


def _is_inside(new: Doubles, old: Doubles, by_class: Doubles, tolerance: Tolerance) -> bool:
    new, (low, high) = given(new), np.quantile(given(old), USUAL_QUANTILES)
    margin = tolerance.of_range * (high - low) + tolerance.of_extent * width(by_class)
    return len(new) > 1 and bool(np.mean((low - margin <= new) & (new <= high + margin)) >= INSIDE_SHARE)


def typical(frames: np.ndarray) -> Doubles:
    """Each column's median. NaN for a column with no value."""
    if np.isfinite(frames).all() and len(frames):
        return np.asarray(np.median(frames, axis=0), np.float64)
    return np.array([np.median(own) if len(own) else np.nan for own in map(given, frames.T)], np.float64)


def width(values: Doubles) -> float:
    return float(np.ptp(own)) if len(own := given(values)) else 0.0


def noise(values: Doubles) -> float:
    """The mean step from one frame to the next. 0 if there are too few steps to say."""
    steps = np.sort(np.abs(np.diff(given(values))))
    moves = steps[steps > 0]  # a slow sensor repeats its reading
    return float(moves[: round(STEPS_KEPT * len(moves))].sum() / len(steps)) if len(moves) >= FEWEST_STEPS else 0.0


def given(values: np.ndarray) -> Doubles:
    return np.asarray(values[np.isfinite(values)])


def mean(values: Doubles) -> float:
    return float(own.mean()) if len(own := given(values)) else 0.0


def variance(values: Doubles) -> float:
    return float(own.var()) if len(own := given(values)) else 0.0
