"""How fast each feature's slow level may move, from how the feature moved in the learned frames."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from trainer.layout import Bools, Ints
from trainer.novelty.lasting import LONGEST_BATCH
from trainer.novelty.metric import Doubles

PIECE_COUNT = 8  # of the learned frames, whose means show slow movement
WANDERING_SHARE = 0.3  # the share of a feature's variance that lies between those means, from which it wanders fully
#: The time in which the slow level follows a feature, as a share of the learned frames: a steady one, and a wanderer.
STEADY_TIME, WANDERING_TIME = 1.0, 0.04
BATCH_COUNT, SHORTEST_BATCH = 128, 8  # in as many frames as were learned; and frames
REPEATING_SHARE = 0.1  # of full wandering, under which a feature has shown its whole range
RESTLESS_STEP = 0.05  # the median step between those means against their range, under which a feature has come to rest
ONE_WAY = 0.7  # the share of the variance of those means that a straight line explains, in an unsettled feature
#: A feature that keeps more than this share of its variance in the lasting mean has shown only a part of its range.
SLOW_SHARE = 0.4


class SlowChange(NamedTuple):
    batch: int
    pace: Doubles
    wandering: Ints
    unsettled: Ints
    caution: Doubles  # a factor for each feature's spread


def measure(deviations: Doubles, spread: Doubles, lasting_spread: Doubles, count: int) -> SlowChange:
    """The deviations are in time order, and stand for `count` frames."""
    means, wandering = _means(deviations), _wandering(deviations / spread)
    times = np.arange(len(means)) - (len(means) - 1) / 2
    is_one_way = (times @ means) ** 2 >= ONE_WAY * (times @ times) * len(means) * means.var(axis=0)
    batch = min(max(count // BATCH_COUNT, SHORTEST_BATCH), LONGEST_BATCH)
    pace = batch / count * (1 / STEADY_TIME + wandering / WANDERING_TIME)
    caution = np.maximum(np.minimum(lasting_spread / spread, 1) / np.sqrt(SLOW_SHARE), 1)
    [wanderers] = np.nonzero(wandering >= 1)
    return SlowChange(batch, pace, wanderers, wanderers[is_one_way[wanderers]], caution)


def is_settled(standard: Doubles) -> Bools:
    """For each feature, whether these frames have shown its whole range. They are in standard deviations."""
    return np.asarray(_wandering(standard) < REPEATING_SHARE)


def _means(deviations: Doubles) -> Doubles:
    return np.array([each.mean(axis=0) for each in np.array_split(deviations, min(PIECE_COUNT, len(deviations)))])


def _wandering(standard: Doubles) -> Doubles:
    """From 0 to 1. A feature that warms up and comes to rest does not wander."""
    means = _means(standard)
    is_restless = np.median(np.abs(np.diff(means, axis=0)), axis=0) >= RESTLESS_STEP * np.ptp(means, axis=0)
    return np.asarray(
        ((means.var(axis=0) - len(means) / len(standard)) / WANDERING_SHARE).clip(0, 1) ** 2 * is_restless
    )
