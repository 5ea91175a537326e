"""Gives another machine's frames the readings that this one would have had."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from edge_runtime.teaching.labelled import Labelled
from trainer.channels import Conversion, by_feature, channels_of
from trainer.interface import Floats
from trainer.layout import Bools, Layout
from trainer.series import USUAL_QUANTILES, Series, is_chance, ratio

Doubles = NDArray[np.float64]

#: Standard deviations of their difference, from which the frames of two classes are seldom mistaken.
APART_DEVIATIONS = 2.0
NEARER_SHARE = 0.5  # A class that is so much nearer to this machine's own as it was read would raise false alarms.


def matched(values: Floats, layout: Layout, their_healthy: Floats, own_healthy: Floats) -> Floats:
    """By mean and spread. Each channel gets one gain, and each feature is then moved to this machine's healthy level.

    >>> from trainer.interface import Sensor
    >>> theirs = np.tile(np.float32([[9], [11]]), (50, 1))
    >>> matched(np.float32([[15]]), Layout([Sensor("a", ("a.x",))]), theirs, 2 * theirs + 30).tolist()
    [[60.0]]
    """
    theirs, own = _tamed(their_healthy), _tamed(own_healthy)
    gains = []
    for name, sensor in layout.sensors.items():
        channels, columns = channels_of(sensor), layout.slices[name]
        pairs = ([Series.of(each, side[:, columns]) for side in (theirs, own)] for each in channels)
        found = {each.name: Conversion(_gain(*pair), 0) for each, pair in zip(channels, pairs, strict=True)}
        gains.append(by_feature(channels, found)[0])
    return np.asarray((values - theirs.mean(axis=0)) * np.concatenate(gains) + own.mean(axis=0), np.float32)


def _tamed(values: Floats) -> Doubles:
    """Without gaps, where a feature has any value."""
    given = ~np.isnan(values).all(axis=0)
    low, high, middle = np.nanquantile(np.where(given, values, 0).astype(np.float64), [*USUAL_QUANTILES, 0.5], axis=0)
    return np.where(given, np.where(np.isnan(values), middle, values.clip(low, high)), np.nan)


def _gain(theirs: Series, own: Series) -> float:
    """By their noise, since the two machines have had other loads."""
    gain = ratio(theirs.noise, own.noise)
    error = 0.0 if own.has_windows else np.sqrt(1 / len(theirs.level) + 1 / len(own.level))
    return 1.0 if is_chance(np.log(gain), error) else gain


def may_stay(as_read: Floats, lesson: Labelled, own: Labelled) -> Bools:
    """Which frames of the matched lesson are taught as they were read.

    Healthy frames also differ in ways that a fault does not share, and nothing tells whether matching did harm. So
    every other frame of a class is left alone, unless those would be taken for another class.
    """
    both = np.concatenate([lesson.values, own.values])
    scale = np.nanstd(np.where(np.isnan(both).all(axis=0), 0, both), axis=0, dtype=np.float64)
    scale[scale == 0] = np.inf

    def scaled(values: Floats) -> Doubles:
        return np.asarray(np.nan_to_num(_tamed(values)) / scale)

    own_classes = {name: scaled(own.of(name)) for name in own.classes}
    classes = [*own_classes.items(), *((name, scaled(lesson.of(name))) for name in lesson.classes)]
    stay = np.zeros(len(as_read), bool)
    for name in lesson.classes:
        places = np.flatnonzero(lesson.names == name)
        frames, moved = scaled(as_read[places]), scaled(lesson.values[places])
        centres = (each.mean(axis=0) for other, each in own_classes.items() if other != name)
        gaps = ([np.linalg.norm(each.mean(axis=0) - centre) for each in (frames, moved)] for centre in centres)
        keeps_distance = all(before >= NEARER_SHARE * after for before, after in gaps)
        stay[places[::2]] = keeps_distance and all(_lie_apart(frames, x) for other, x in classes if other != name)
    return stay


def _lie_apart(first: Doubles, second: Doubles) -> bool:
    """Along the line through their centres."""
    line = first.mean(axis=0) - second.mean(axis=0)
    return bool(line @ line > APART_DEVIATIONS * np.sqrt((first @ line).var() + (second @ line).var()))
