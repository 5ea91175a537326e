"""Features that are almost the only sign of a class. Training must not take them all from other frames."""

from __future__ import annotations

import numpy as np

from trainer.interface import Floats
from trainer.layout import Ints
from trainer.numerics.arrays import spread_out

FEWEST, MOST = 5, 128  # frames of a class
GAP = 3.0  # spreads between a class and the commonest one, from which a feature tells them apart
ALL_LOST = 1e-4  # the share of a class's frames that may lose all such features


def most_noise(values: Floats, classes: Ints) -> Floats:
    """For each feature, the highest share of frames in which it may be taken from another frame.

    >>> values, classes = np.random.default_rng(0).normal(size=(100, 5)), np.repeat([0, 1, 2], [60, 20, 20])
    >>> values[classes == 1, :1] += 9
    >>> values[classes == 2, 1:3] += 9
    >>> [f"{each:.0e}" for each in most_noise(values, classes)]
    ['1e-04', '1e-02', '1e-02', '1e+00', '1e+00']
    """
    counts, most = np.bincount(classes), np.ones(values.shape[1], np.float32)
    members = (np.flatnonzero(classes == each) for each in np.argsort(-counts) if counts[each] >= FEWEST)
    moments = [_moments(values[places[spread_out(len(places), MOST)]]) for places in members]
    for mean, variance in moments[1:]:
        telling = (mean - moments[0][0]) ** 2 > GAP**2 * (variance + moments[0][1]) / 2
        most[telling] = np.minimum(most[telling], ALL_LOST ** (1 / max(telling.sum(), 1)))
    return most


def _moments(values: Floats) -> tuple[np.ndarray, np.ndarray]:
    """NaN for a feature that has no value."""
    wide, count = values.astype(np.float64), np.isfinite(values).sum(axis=0)
    mean = np.nansum(wide, axis=0) / np.where(count, count, np.nan)
    return mean, np.nansum((wide - mean) ** 2, axis=0) / np.maximum(count, 1)
