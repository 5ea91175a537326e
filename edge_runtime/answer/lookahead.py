"""The predictor's answers to frames that are still to come, from one run of the model."""

from __future__ import annotations

from bisect import bisect_right

import numpy as np

from edge_runtime.predictor import Answer, Predictor, Predictors
from edge_runtime.predictor.session import ABSENT
from trainer.interface import Features

#: Frames that are answered at once, at least. That costs far less for each, but a new predictor wastes the rest.
FRAMES = 256


class Lookahead:
    """Answers ahead of the frame that is asked for, and keeps that while the predictor and the features stay."""

    def __init__(self, predictors: Predictors) -> None:
        self._predictors = predictors
        self._features: Features | None = None
        self._serving: Predictor | None = None
        self._answer: Answer | None = None
        self._start = 0  # the place of the first frame that is answered
        self._ends = [0]  # of the runs of frames that lack the same inputs, as places
        self._is_usable: list[bool] = []  # for each frame that is answered

    def answer(self, features: Features, start: int, stop: int) -> tuple[Answer | None, int]:
        """For the first of these frames of a block, and those after it that lack the same inputs, with their end.

        The answer is None where there is no model, or the frames have nothing that it can use.
        """
        if features is not self._features or self._predictors.serving is not self._serving or start >= self._ends[-1]:
            self._run(features, start, max(stop, start + FRAMES))
        stop = min(stop, self._ends[bisect_right(self._ends, start)])
        if self._answer is None or not self._is_usable[start - self._start]:
            return None, stop
        return self._answer.only(slice(start - self._start, stop - self._start)), stop

    def _run(self, features: Features, start: int, stop: int) -> None:
        stop = min(stop, len(next(iter(features.values()))))
        self._answer = answer = self._predictors.answer({name: each[start:stop] for name, each in features.items()})
        self._features, self._serving, self._start, self._ends = features, self._predictors.serving, start, [stop]
        if answer is not None:
            absent = answer.outputs[ABSENT]
            is_usable = np.isfinite(np.add.reduce(answer.probabilities, axis=1))
            if np.count_nonzero(absent):
                is_usable &= ~absent.all(axis=1)
            self._is_usable = is_usable.tolist()
            if stop > start + 1:
                changes = (absent[1:] != absent[:-1]).any(axis=1) | (is_usable[1:] != is_usable[:-1])
                self._ends[:0] = (np.flatnonzero(changes) + start + 1).tolist()
