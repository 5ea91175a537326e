"""Two sensors' channels in an overlap, and what shows that a pair of them reads the same quantity."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from trainer.bridge.likeness import extents
from trainer.channels import Channel, Conversion, channels_of
from trainer.layout import Ints
from trainer.memory.store import Memory
from trainer.numerics.correlation import Doubles, correlations, explained, independent, move_together

FEWEST_PAIRED = 16  # frames in which both reported
TOGETHER, DEVIATIONS = 0.4, 4.5  # the correlation of their changes, and how far that is beyond luck
MIXED = 0.15  # of the variance of a channel's changes, that other channels may explain beyond its twin
SHOWN = 3.0  # standard errors, from which a difference in gain or offset is believed
# Channels of one name read the same if their levels and spreads differ by less than these.
LEVEL_SHARE, NAMED_LEVEL_SHARE = 0.1, 0.5  # of the old one's range in all its history; the second with `replaces`
SPREAD_RATIO = 2.0
FLAT = 0.03  # of that range: a spread that says nothing
SLOW, SLOW_LAG = 0.4, 8  # the correlation with its own past, up to so many frames, of a channel that follows something


class Series(NamedTuple):
    """One channel, in time order."""

    level: Doubles
    spread: Doubles  # within a window, or NaN

    @property
    def mean(self) -> float:
        return _mean(self.level)

    @property
    def deviation(self) -> float:
        """Of the readings themselves, within the windows and between them."""
        return float(np.sqrt(_mean(self.spread**2) + _variance(self.level)))

    @property
    def is_slow(self) -> bool:
        """Repeats of a reading do not count, nor does noise that windows share."""
        own = self.level[np.diff(self.level, prepend=np.nan) != 0]
        if len(own) < FEWEST_PAIRED or 4 * _variance(own) < _mean(self.spread**2):
            return False
        return max(correlation(own[lag:], own[:-lag]) for lag in (1, SLOW_LAG)) >= SLOW


class Side(NamedTuple):
    """One sensor's channels, each a column."""

    channels: list[Channel]
    level: Doubles
    spread: Doubles

    @classmethod
    def of(cls, memory: Memory, name: str, places: Ints) -> Side:
        channels = channels_of(memory.layout.sensors[name])
        values = memory.kept.values[places, memory.layout.slices[name]].astype(np.float64)
        values[~memory.reported([name])[places]] = np.nan
        values = np.column_stack([values, np.full(len(values), np.nan)])
        spreads = [-1 if each.spread is None else each.spread for each in channels]
        return cls(channels, values[:, [each.level for each in channels]], values[:, spreads])

    def series(self) -> list[Series]:
        return [Series(*pair) for pair in zip(self.level.T, self.spread.T, strict=True)]

    def likeness(self, old: Side) -> Doubles:
        """For each two channels. A vibration's level says little, but its spread alone is alike for any two axes."""
        levels, spreads = np.abs(correlations(self.level, old.level)), correlations(self.spread, old.spread)
        return np.asarray(np.where(spreads > levels, (2 * spreads + levels) / 3, levels))

    def same_names(self, old: Side) -> Doubles:
        return np.array([[ours.name == theirs.name for theirs in old.channels] for ours in self.channels], np.float64)

    def same_units(self, old: Side) -> Doubles:
        (ours, our_size), (theirs, size) = (
            np.array([(x.mean, x.deviation) for x in s.series()]).T for s in (self, old)
        )
        low, high = np.minimum(our_size[:, None], size), np.maximum(our_size[:, None], size)
        return np.asarray((np.abs(ours[:, None] - theirs) <= high) & (high <= SPREAD_RATIO * low), np.float64)

    def explains_better(self, new: Series, place: int) -> bool:
        """Whether a mixture of these channels explains a series better than one of them. Then it has no twin."""
        own, others = np.nan_to_num(np.diff(new.level)), np.nan_to_num(np.diff(self.level, axis=0))
        return explained(own, others) - explained(own, others[:, [place]]) > MIXED


def ranges(memory: Memory, name: str) -> Doubles:
    """How far each of a sensor's features goes from class to class."""
    kept, span = memory.kept, memory.layout.slices[name]
    values, classes = kept.values[kept.useful, span].astype(np.float64), kept.targets[kept.useful].argmax(axis=1)
    return extents([values[classes == number] for number in range(len(memory.classes))])


def correlation(left: Doubles, right: Doubles) -> float:
    return float(correlations(left[:, None], right[:, None]).item())


def paired(new: Series, old: Series) -> bool:
    return bool(np.isfinite(new.level + old.level).sum() >= FEWEST_PAIRED)


def together(new: Series, old: Series, sign: float) -> bool:
    sides = (new.level, sign * old.level), (new.spread, old.spread)
    given = [(x, y, np.isfinite(x + y)) for x, y in sides]
    return any(move_together(x[both], y[both], TOGETHER, DEVIATIONS) for x, y, both in given)


def read_the_same(new: Series, old: Series, extent: float, named: bool) -> bool:
    """Whether two channels have the same level and spread.

    A channel that never changed might be broken. It counts only if the map names the pair, and both never changed.
    """
    low, high = sorted([new.deviation, old.deviation])
    if not paired(new, old) or not (low > 0 or (named and high == 0)):
        return False
    near = abs(new.mean - old.mean) <= max(high, extent * (NAMED_LEVEL_SHARE if named else LEVEL_SHARE))
    flat = high <= FLAT * min(extent, abs(old.mean))  # near zero, only the spread shows the gain
    follows = not (new.is_slow or old.is_slow) or correlation(new.level, old.level) >= SLOW
    return near and (flat or (high <= SPREAD_RATIO * low and follows))


def follows_slowly(new: Series, old: Series) -> bool:
    """Whether two channels follow the same slow change, beyond luck. They need not share their noise."""
    luck = 1 / np.sqrt(max(independent(new.level, old.level), 1))
    return (new.is_slow or old.is_slow) and correlation(new.level, old.level) >= SHOWN * luck


def no_more_than_shown(conversion: Conversion, new: Series, old: Series) -> Conversion:
    """Channels that read the same keep their units, unless the overlap shows beyond doubt that they differ."""
    error = np.sqrt(max(1 - correlation(new.level, old.level) ** 2, 0) / max(independent(new.level, old.level), 1))
    if conversion.gain < 0 or abs(np.log(conversion.gain)) > SHOWN * error:
        return conversion
    gaps = new.level - old.level
    error = np.sqrt(_variance(gaps) / max(independent(gaps, gaps), 1))
    return Conversion(1.0, _mean(gaps) if abs(_mean(gaps)) > SHOWN * error else 0.0)


def _mean(values: Doubles) -> float:
    given = values[np.isfinite(values)]
    return float(given.mean()) if len(given) else 0.0


def _variance(values: Doubles) -> float:
    return _mean((values - _mean(values)) ** 2)
