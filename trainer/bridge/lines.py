"""A straight line from each of some old features to a newcomer's. Unlike a fitted curve, it holds far out."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from trainer.interface import Floats
from trainer.layout import Ints, Layout
from trainer.numerics.scaling import LARGEST


class Line(NamedTuple):
    """A straight line from a feature of an old sensor to one of its twin."""

    source: str  # the old sensor
    old: str  # its feature
    sensor: str
    new: str
    gain: float
    offset: float
    trusted: bool  # the history may stand in for what the newcomer has not seen
    proven: bool  # and a verdict may rest on that
    leads: bool = False  # no other old sensor fits nearly as well
    vouched: bool = False  # it is trusted because the two have moved together, or on the map's word


class Bridge(NamedTuple):
    """Lines between the columns of one layout."""

    start: Ints
    end: Ints
    gain: NDArray[np.float64]
    offset: NDArray[np.float64]

    @classmethod
    def of(cls, lines: Iterable[Line], layout: Layout) -> Bridge:
        places = {feature: place for place, feature in enumerate(layout.features)}
        known = [(places[x.old], places[x.new], x.gain, x.offset) for x in lines if {x.old, x.new} <= places.keys()]
        start, end, gain, offset = np.array(known).reshape(-1, 4).T
        return cls(start.astype(np.int64), end.astype(np.int64), gain, offset)

    def backwards(self) -> Bridge:
        return Bridge(self.end, self.start, 1 / self.gain, -self.offset / self.gain)

    def __call__(self, values: Floats) -> Floats:
        """The values of the columns `end`."""
        return np.asarray((values[:, self.start] * self.gain + self.offset).clip(-LARGEST, LARGEST), np.float32)
