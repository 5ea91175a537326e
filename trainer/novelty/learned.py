"""The frames that a reference is fitted to."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from trainer.interface import Floats
from trainer.layout import Bools, Ints

HELD_OUT_STRETCHES = 5  # of the frames, each left out whole in its turn, since neighbouring frames are alike
#: The newest frame's share of the lasting mean is this over the square root of the learned frames, within bounds.
RATE_FACTOR, LOWEST_RATE, HIGHEST_RATE = 6.0, 0.08, 0.18


class Learned(NamedTuple):
    """Frames in time order."""

    values: Floats  # NaN where missing
    classes: Ints
    measured: Bools  # The others have estimates for some sensor, and set no level.
    vouched: Bools  # Somebody has labelled them. The others are only taken to be normal, and a few may be faults.
    carried: Bools  # for each value, whether it was converted from an earlier twin's reading
    gaps: Ints  # how many frames each is after the one before it
    span: int  # the number of frames that these stand for

    @property
    def stretches(self) -> Ints:
        return stretches_of(2 * self.classes + self.vouched)

    @property
    def rate(self) -> float:
        """The more frames were learned, the longer is the mean whose usual size they show."""
        return round(float(np.clip(RATE_FACTOR / np.sqrt(len(self.values)), LOWEST_RATE, HIGHEST_RATE)), 2)


def stretches_of(groups: Ints) -> Ints:
    """Each frame's stretch within its group."""
    stretches = np.zeros(len(groups), np.int64)
    for own in (groups == each for each in np.unique(groups)):
        stretches[own] = np.arange(size := np.count_nonzero(own)) * HELD_OUT_STRETCHES // size
    return stretches
