"""Named arrays over named features: the one form in which the reference methods hold, reshape and save weights."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from trainer.interface import Floats
from trainer.layout import Ints, Layout, rearranged


class Model:
    #: The arrays whose first axis runs over the features, and those whose last runs over the classes.
    #: An array named `weights:something` goes with `weights`.
    by_feature: ClassVar[tuple[str, ...]] = ()
    by_class: ClassVar[tuple[str, ...]] = ()

    def __init__(self, features: Sequence[str], arrays: dict[str, NDArray[Any]]) -> None:
        self.features, self.arrays = list(features), arrays
        self._layout: Layout | None = None
        self._columns: Ints = np.zeros(0, dtype=np.int64)

    def inputs(self, scores: Floats, layout: Layout) -> Floats:
        """Its own features among the standard scores of `layout`."""
        if layout is not self._layout:
            position = {name: index for index, name in enumerate(layout.features)}
            self._layout = layout
            self._columns = np.array([position.get(name, -1) for name in self.features], dtype=np.int64)
        return scores.take(self._columns, axis=-1)

    def reshaped(self, features: Sequence[str], classes: int) -> dict[str, NDArray[Any]]:
        """Its arrays for other features and more classes, with 0 for whatever is new."""
        arrays = {}
        for name, array in self.arrays.items():
            kind = name.partition(":")[0]
            if kind in self.by_feature:
                array = rearranged(array.T, self.features, features, 0).T
            if kind in self.by_class:
                array = np.pad(array, [(0, 0)] * (array.ndim - 1) + [(0, classes - array.shape[-1])])
            arrays[name] = np.ascontiguousarray(array)
        return arrays


def softmax(logits: Floats) -> Floats:
    odds = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return np.asarray(odds / odds.sum(axis=-1, keepdims=True))


def random_layer(random: np.random.Generator, *shape: int) -> Floats:
    """He's initial weights, for a layer whose inputs run along the last axis but one."""
    return np.asarray(random.standard_normal(shape) * np.sqrt(2 / max(shape[-2], 1)), dtype=np.float32)
