"""Gives another machine's frames the readings that this one would have had."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from edge_runtime.teaching.labelled import Labelled
from trainer.channels import Channel, Conversion, by_feature, channels_of
from trainer.interface import Floats
from trainer.layout import Bools, Layout

Doubles = NDArray[np.float64]

WILD = 0.02  # of the healthy frames at each end, which may be wrong readings or wrong labels
CHANCE = 2.5  # standard errors. Spreads that differ by less are taken to be the same.
APART = 2.0  # standard deviations of their difference, from which the frames of two classes are seldom mistaken
NEARER = 0.5  # A class that is so much nearer to this machine's own as it was read would raise false alarms.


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
        found = {each.name: Conversion(_gain(each, theirs[:, columns], own[:, columns]), 0) for each in channels}
        gains.append(by_feature(channels, found)[0])
    return np.asarray((values - theirs.mean(axis=0)) * np.concatenate(gains) + own.mean(axis=0), np.float32)


def _tamed(values: Floats) -> Doubles:
    """Without gaps, where a feature has any value."""
    given = ~np.isnan(values).all(axis=0)
    low, middle, high = np.nanquantile(np.where(given, values, 0).astype(np.float64), [WILD, 0.5, 1 - WILD], axis=0)
    return np.where(given, np.where(np.isnan(values), middle, values.clip(low, high)), np.nan)


def _gain(channel: Channel, theirs: Doubles, own: Doubles) -> float:
    before, after = _spread(channel, theirs), _spread(channel, own)
    if not (before > 0 and after > 0):
        return 1.0
    doubt = CHANCE * np.sqrt(1 / len(theirs) + 1 / len(own)) if channel.spread is None else 0.0
    return after / before if abs(np.log(after / before)) > doubt else 1.0


def _spread(channel: Channel, frames: Doubles) -> float:
    """Over a short time, so it does not depend on the loads that a machine has had. 0 if the channel mostly rests."""
    if channel.spread is not None:
        spreads = frames[:, channel.spread]
        return float(spreads.mean()) if np.median(spreads) > 0 else 0.0
    levels = frames[:, channel.level]
    return float(np.abs(np.diff(levels)).mean()) if np.ptp(np.quantile(levels, [0.25, 0.75])) > 0 else 0.0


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

    classes = [(name, scaled(each.of(name))) for each in (lesson, own) for name in each.classes]
    stay = np.zeros(len(as_read), bool)
    for name in lesson.classes:
        places = np.flatnonzero(lesson.names == name)
        frames, moved = scaled(as_read[places]), scaled(lesson.values[places])
        centres = (scaled(own.of(other)).mean(axis=0) for other in own.classes if other != name)
        gaps = ([np.linalg.norm(each.mean(axis=0) - centre) for each in (frames, moved)] for centre in centres)
        keeps_distance = all(before >= NEARER * after for before, after in gaps)
        stay[places[::2]] = keeps_distance and all(_lie_apart(frames, x) for other, x in classes if other != name)
    return stay


def _lie_apart(first: Doubles, second: Doubles) -> bool:
    """Along the line through their centres."""
    line = first.mean(axis=0) - second.mean(axis=0)
    return bool(line @ line > APART * np.sqrt((first @ line).var() + (second @ line).var()))
