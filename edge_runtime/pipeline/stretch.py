"""Frames in a row that are predicted in one run of the model. They give just what they would give one by one."""

from __future__ import annotations

from bisect import bisect_right
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np

from edge_runtime.frames.sheet import Sheet
from trainer.interface import Frames

if TYPE_CHECKING:
    from edge_runtime.answer.answers import Ahead
    from edge_runtime.pipeline.flow import Flow


class Stretch:
    """Times are microseconds. It ends early at a new predictor, which then gets the frames that are left."""

    def __init__(self, flow: Flow, sheet: Sheet, answers: Ahead) -> None:
        self.done = 0
        self._flow, self._sheet, self._length, self._answers = flow, sheet, answers.length, answers
        self._generation, self._newcomers = flow.liveness.generation, flow.liveness.live_newcomers

    @property
    def is_over(self) -> bool:
        return self.done == self._length

    def make(self, until: int) -> int | None:
        """The next frame, and those up to `until` that nobody has to hear of singly. Returns the last one's time.

        None where the answers no longer hold, which ends the stretch.
        """
        if not self._answers.hold():
            return None
        flow, times, start = self._flow, self._sheet.times, self.done
        count = bisect_right(times, until, start, self._length) - start
        if count > 1:
            count = min(count, flow.room(self._frames(start, start + 1)))
        self.done = end = start + count
        said = list(islice(self._answers.said, count))
        flow.pass_on(times[start:end], self._frames(start, end), self._sheet.frame(end - 1), said)
        return times[end - 1]

    def _frames(self, start: int, end: int) -> Frames:
        features = {name: values[start:end] for name, values in self._sheet.features.items()}
        return Frames(np.array(self._sheet.times[start:end]) / 1e6, features, self._generation, self._newcomers)

    def close(self) -> None:
        if self.done:
            self._flow.follow_sheet(self._sheet, self.done)
