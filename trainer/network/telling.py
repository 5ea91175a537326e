"""Features that are almost the only sign of a class. Training must not take them all from other frames."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from trainer.interface import Floats
from trainer.layout import Ints
from trainer.numerics.arrays import spread_out

FEWEST_FRAMES, MOST_FRAMES = 5, 128  # frames of a class
#: Spreads between a class and the commonest one, from which a feature is a clear or a faint sign of it.
CLEAR_GAP, FAINT_GAP = 3.0, 1.0
CHANCE_ERRORS = 3.0  # standard errors, within which it is none
ALL_SIGNS_LOST = 1e-3  # the share of a class's frames that may lose all their signs


class _Moments(NamedTuple):
    frames: int
    mean: NDArray[np.float64]  # NaN for a feature that has no value
    variance: NDArray[np.float64]


def most_noise(values: Floats, classes: Ints) -> Floats:
    """For each feature, the highest share of frames in which it may be taken from another frame.

    Faint signs count as stand-ins for a clear one. If that were spared, the network would ignore them.

    >>> values, classes = np.random.default_rng(0).normal(size=(200, 5)), np.repeat([0, 1, 2], [100, 50, 50])
    >>> values[classes == 1, :1] += 9
    >>> values[classes == 2, 1:4] += [9, 2, 2]
    >>> [f"{each:.3f}" for each in most_noise(values, classes)]
    ['0.001', '0.100', '1.000', '1.000', '1.000']
    """
    counts, most = np.bincount(classes), np.ones(values.shape[1], np.float32)
    members = (np.flatnonzero(classes == each) for each in np.argsort(-counts) if counts[each] >= FEWEST_FRAMES)
    moments = [_moments(values[places[spread_out(len(places), MOST_FRAMES)]]) for places in members]
    for own in moments[1:]:
        usual = moments[0]
        gap, spread = np.abs(own.mean - usual.mean), np.sqrt((own.variance + usual.variance) / 2)
        signs = gap > spread * max(FAINT_GAP, CHANCE_ERRORS * np.sqrt(1 / own.frames + 1 / usual.frames))
        clear = gap > spread * CLEAR_GAP
        most[clear] = np.minimum(most[clear], ALL_SIGNS_LOST ** (1 / max(signs.sum(), 1)))
    return most


def _moments(values: Floats) -> _Moments:
    wide, count = values.astype(np.float64), np.isfinite(values).sum(axis=0)
    mean = np.nansum(wide, axis=0) / np.where(count, count, np.nan)
    return _Moments(len(values), mean, np.nansum((wide - mean) ** 2, axis=0) / np.maximum(count, 1))
