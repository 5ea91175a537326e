"""Far more errors than usual mean a new condition, which should not wait for the next regular round."""

from __future__ import annotations

import math
from dataclasses import dataclass

from trainer.saving import Unsaved


@dataclass
class SurpriseTest:
    """Tests whether the errors exceed the usual by `slack` frames and `deviations` standard deviations.

    >>> test = SurpriseTest()
    >>> test.update(0.5, frames=100), test.update(0.9, frames=100)
    (False, True)
    """

    slack: Unsaved[float] = 3
    deviations: Unsaved[float] = 4
    fading: Unsaved[int] = 200  # frames, over which the usual rate follows the errors
    error_rate: float = 0.5

    def update(self, error_rate: float, frames: int) -> bool:
        usual = self.error_rate
        self.error_rate += (error_rate - usual) * frames / (frames + self.fading)
        return (error_rate - usual) * frames > self.slack + self.deviations * math.sqrt(frames * usual * (1 - usual))
