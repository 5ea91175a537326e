"""Chooses the frames whose labels would help most, within a budget."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from trainer.interface import Floats
from trainer.saving import Unsaved

DAY = 86400.0
COMPARED = 2048  # recent frames


@dataclass
class LabelRequests:
    """Cuts each UTC day into `per_day` equal slots, and asks once in each, at about its most doubtful frame.

    Doubt is a small margin between the two likeliest classes. Someone has to be asked while the frame is current, so
    this is a stopping problem: with m frames left in the slot, take one that is among the most doubtful 2/(m+2) of
    recent frames.
    """

    per_day: Unsaved[int] = 0
    _margins: Floats = field(default_factory=lambda: np.zeros(0, np.float32))  # of the recent frames, as a ring
    _frames: int = 0
    _last: float = 0.0
    _period: float = 0.0  # between frames, as a running mean
    _free_from: float = -np.inf  # the end of the slot of the last request

    def wants(self, time: float, probabilities: Floats) -> bool:
        """Call it for every predicted frame, in time order."""
        if not self.per_day or len(probabilities) < 2:
            return False
        slot = DAY / self.per_day
        if self._frames:
            self._period += (min(time - self._last, slot) - self._period) / min(self._frames, 64)
        second, first = np.sort(probabilities)[-2:]
        wanted = False
        if time >= self._free_from and self._period > 0:
            end = (time // slot + 1) * slot
            frames_left = np.ceil((end - time) / self._period) - 1
            rank = (np.count_nonzero(self._margins <= first - second) + 0.5) / (len(self._margins) + 1)
            if wanted := bool(rank <= 2 / (frames_left + 2)):
                self._free_from = end
        if self._frames < COMPARED:
            self._margins = np.append(self._margins, np.float32(first - second))
        else:
            self._margins[self._frames % COMPARED] = first - second
        self._frames, self._last = self._frames + 1, time
        return wanted
