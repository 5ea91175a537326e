"""Chooses the frames whose labels would help most, within a budget."""

from __future__ import annotations

import numpy as np

from trainer.interface import Floats, State

DAY = 86400.0
COMPARED = 2048  # recent frames


class LabelRequests:
    """Cuts each UTC day into `per_day` equal slots, and asks once in each, at about its most doubtful frame.

    Doubt is a small margin between the two likeliest classes. Someone has to be asked while the frame is current, so
    this is a stopping problem: with m frames left in the slot, take one that is among the most doubtful 2/(m+2) of
    recent frames.
    """

    def __init__(self, per_day: int) -> None:
        self.per_day = per_day
        self._margins = np.zeros(COMPARED, np.float32)
        self._frames = 0
        self._last = 0.0
        self._period = 0.0  # between frames, as a running mean
        self._free_from = -np.inf  # the end of the slot of the last request

    def wants(self, time: float, probabilities: Floats) -> bool:
        """Call it for every predicted frame, in time order."""
        if not self.per_day or len(probabilities) < 2:
            return False
        slot = DAY / self.per_day
        if self._frames:
            self._period += (min(time - self._last, slot) - self._period) / min(self._frames, 64)
        second, first = np.sort(probabilities)[-2:]
        recent = self._margins[: self._frames]
        wanted = False
        if time >= self._free_from and self._period > 0:
            end = (time // slot + 1) * slot
            frames_left = np.ceil((end - time) / self._period) - 1
            rank = (np.count_nonzero(recent <= first - second) + 0.5) / (len(recent) + 1)
            if wanted := bool(rank <= 2 / (frames_left + 2)):
                self._free_from = end
        self._margins[self._frames % COMPARED] = first - second
        self._frames, self._last = self._frames + 1, time
        return wanted

    def state(self) -> State:
        times = np.array([self._last, self._period, self._free_from])
        return State({"margins": self._margins[: self._frames].copy(), "times": times}, {"frames": self._frames})

    def restore(self, state: State) -> None:
        self._frames = state.meta["frames"]
        self._margins[: self._frames] = state.arrays["margins"]
        self._last, self._period, self._free_from = state.arrays["times"].tolist()
