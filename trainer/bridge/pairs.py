"""Two sensors' channels in an overlap, and what shows that a pair of them reads the same quantity."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from trainer.channels import Channel, Conversion, channels_of
from trainer.layout import Ints
from trainer.memory.store import Memory
from trainer.numerics.correlation import Doubles, correlations, explained, independent, move_together
from trainer.series import Series, Tolerance, is_chance, is_flat, mean, reads_like, typical, variance

FEWEST_PAIRED = 16  # frames in which both reported
LEAST_CORRELATION, LEAST_DEVIATIONS = 0.4, 4.5  # of their changes, and how far that is beyond luck
MIXED_SHARE = 0.15  # of the variance of a channel's changes, that other channels may explain beyond its twin
SPREAD_RATIO = 2.0  # within which two channels can have one unit
#: Side by side they meet the same loads, so their ranges need no margin. The map's `replaces` allows more.
SIDE_BY_SIDE, AS_THE_MAP_SAYS = (Tolerance(0, share, SPREAD_RATIO, is_side_by_side=True) for share in (0.1, 0.5))
#: A channel follows something slow if it correlates so well with its own past, up to so many frames before.
SLOW_CORRELATION, SLOW_LAG = 0.4, 8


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
        return explained(own, others) - explained(own, others[:, [place]]) > MIXED_SHARE


def typical_by_class(memory: Memory, name: str) -> Doubles:
    """A row for each class, with the typical value of each of a sensor's features."""
    kept, span = memory.kept, memory.layout.slices[name]
    values, classes = kept.values[kept.useful, span], kept.targets[kept.useful].argmax(axis=1)
    return np.array([typical(values[classes == number]) for number in range(len(memory.classes))])


def is_slow(series: Series) -> bool:
    """Repeats of a reading do not count, nor does noise that windows share."""
    own = series.level[np.diff(series.level, prepend=np.nan) != 0]
    if len(own) < FEWEST_PAIRED or 4 * variance(own) < mean(series.spread**2):
        return False
    return any(correlation(own[lag:], own[:-lag]) >= SLOW_CORRELATION for lag in (1, SLOW_LAG))


def correlation(left: Doubles, right: Doubles) -> float:
    return float(correlations(left[:, None], right[:, None]).item())


def paired(new: Series, old: Series) -> bool:
    return bool(np.isfinite(new.level + old.level).sum() >= FEWEST_PAIRED)


def together(new: Series, old: Series, sign: float) -> bool:
    sides = (new.level, sign * old.level), (new.spread, old.spread)
    given = [(x, y, np.isfinite(x + y)) for x, y in sides]
    return any(move_together(x[both], y[both], LEAST_CORRELATION, LEAST_DEVIATIONS) for x, y, both in given)


def read_the_same(new: Series, old: Series, extent: Series, named: bool) -> bool:
    """Whether each reads like the other, and both follow any slow change.

    A channel that never changed might be broken. It counts only if the map names the pair, and both never changed.
    """
    low, high = sorted([new.deviation, old.deviation])
    if not paired(new, old) or not (low > 0 or (named and high == 0)):
        return False
    tolerance = AS_THE_MAP_SAYS if named else SIDE_BY_SIDE
    if not (reads_like(new, old, extent, tolerance) and reads_like(old, new, extent, tolerance)):
        return False
    if is_flat(new, extent) and is_flat(old, extent):
        return True
    return correlation(new.level, old.level) >= SLOW_CORRELATION or not (is_slow(new) or is_slow(old))


def follows_slowly(new: Series, old: Series) -> bool:
    """Whether two channels follow the same slow change, beyond luck. They need not share their noise."""
    luck = 1 / np.sqrt(max(independent(new.level, old.level), 1))
    return (is_slow(new) or is_slow(old)) and not is_chance(max(correlation(new.level, old.level), 0), luck)


def no_more_than_shown(conversion: Conversion, new: Series, old: Series) -> Conversion:
    """Channels that read the same keep their units, unless the overlap shows beyond doubt that they differ."""
    error = np.sqrt(max(1 - correlation(new.level, old.level) ** 2, 0) / max(independent(new.level, old.level), 1))
    if conversion.gain < 0 or not is_chance(np.log(conversion.gain), error):
        return conversion
    gaps = new.level - old.level
    error = np.sqrt(variance(gaps) / max(independent(gaps, gaps), 1))
    return Conversion(1.0, 0.0 if is_chance(mean(gaps), error) else mean(gaps))
