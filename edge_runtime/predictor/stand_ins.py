"""Whether the live channels show what a lost one would, as a predictor's examples tell."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from edge_runtime.predictor.predictors import Predictor
from trainer.channels import channels_of
from trainer.interface import Sensor
from trainer.numerics.correlation import Doubles, correlations

CORRELATION = 0.95  # from which one channel explains nine tenths of another's variance
FEWEST_EXAMPLES = 16  # With fewer, luck gives such a correlation.
SAME_UNITS = 1.0  # the most by which two readings in the same units differ, as a share of their spread
SHOWS_FAULTS = 0.5  # the share of a channel's variance that lies between the healthy frames and the faults


class Input(NamedTuple):
    """A channel that a predictor has learned."""

    sensor: str
    name: str
    columns: list[int]  # of its features, among the predictor's
    signs: list[int]  # those of its level and its spread
    replaces: str | None = None  # a sensor, as the map says


def inputs_of(predictor: Predictor, sensors: Iterable[Sensor]) -> Iterator[Input]:
    """The channels of these sensors that a predictor has learned. An array counts as one channel."""
    places = {feature: place for place, feature in enumerate(predictor.session.metadata("features"))}
    learned = predictor.learned
    for sensor in sensors:
        own = {n: places[feature] for n, feature in enumerate(sensor.features) if feature in learned}
        if sensor.shape and own:
            yield Input(sensor.name, "", [*own.values()], [])
        for channel in channels_of(sensor) if own and not sensor.shape else ():
            if columns := [own[n] for n in channel.columns if n in own]:
                signs = [own[n] for n in (channel.level, channel.spread) if n in own]
                yield Input(sensor.name, channel.name, columns, signs, sensor.replaces)


def stood_in_for(predictor: Predictor, lost: Input, live: Collection[Input], is_healthy: NDArray[np.bool_]) -> bool:
    """Whether a live channel shows what the lost one would. `is_healthy` has a flag for each class.

    On a healthy machine all channels follow the load, and an ammeter still shows no worn bearing. So a stand-in also
    has to measure the same thing: it has the same units, the taught faults move both, or the map says so.
    """
    if (examples := predictor.exported.examples) is None:
        return False
    frames = examples.frames.astype(np.float64)
    if examples.estimated is not None and examples.unvouched is not None:
        frames[examples.estimated[examples.classes] | examples.unvouched] = np.nan
    groups = np.where(is_healthy[examples.classes], -1, examples.classes)
    others = [(each, sign) for each in live for sign in each.signs]
    theirs = frames[:, [sign for _, sign in others]]
    for own in frames[:, lost.signs].T if others else ():
        alike = np.abs(correlations(own[:, None], theirs)[0]) >= CORRELATION
        alike |= (own == theirs.T).all(axis=1) & (own != 0).any()  # such as two readings of one set point
        for place in np.flatnonzero(alike).tolist():
            both = np.isfinite(own + theirs[:, place])
            ours, other = own[both], theirs[both, place]
            is_replacement = (others[place][0].replaces, others[place][0].name) == (lost.sensor, lost.name)
            if both.sum() >= FEWEST_EXAMPLES and (is_replacement or _measure_the_same(ours, other, groups[both])):
                return True
    return False


def _measure_the_same(ours: Doubles, other: Doubles, groups: NDArray[np.int64]) -> bool:
    if not (spread := ours.std()):
        return bool((ours == other).all())
    within = sum(ours[groups == each].var() * np.mean(groups == each) for each in np.unique(groups))
    return bool(np.abs(ours - other).mean() <= SAME_UNITS * spread or 1 - within / spread**2 >= SHOWS_FAULTS)
