"""Exponential weights that keep moving on an endless stream."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

WORST_LOSS = 3.0


class Hedge:
    """Weighs experts by exp(-rate x risk): the old and new classifier (Eq. 6), or the depths (Eq. 7, rate = -ln beta).

    The paper's risks are plain sums, under which one weight reaches 1 and stays. Here each loss is bounded, old losses
    fade over `memory` frames, and a share `floor` of the weight is spread evenly.

    >>> hedge = Hedge([0.5, 0.5], rate=1.0, floor=0.0)
    >>> hedge.update([0.0, np.log(3)])
    >>> hedge.weights.round(2).tolist()
    [0.75, 0.25]
    """

    def __init__(self, start: Sequence[float], rate: float, floor: float, memory: float = 500.0) -> None:
        self.rate, self.floor, self.memory = rate, floor, memory
        self.risks: NDArray[np.float64] = -np.log(np.maximum(start, 1e-6)) / rate

    def update(self, losses: ArrayLike, frames: int = 1) -> None:
        """Add each expert's mean loss over `frames` frames."""
        kept = 1 - 1 / self.memory
        bounded = np.nan_to_num(np.asarray(losses, dtype=np.float64), nan=WORST_LOSS).clip(0, WORST_LOSS)
        self.risks = self.risks * kept**frames + bounded * (1 - kept**frames) * self.memory

    @property
    def weights(self) -> NDArray[np.float64]:
        return self.weights_after(0)

    def weights_after(self, losses: ArrayLike) -> NDArray[np.float64]:
        """As they would be with these further losses."""
        risks = self.risks + np.asarray(losses)
        raw = np.exp(-self.rate * (risks - risks.min()))
        return np.asarray((1 - self.floor) * raw / raw.sum() + self.floor / len(raw))
