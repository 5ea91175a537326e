"""How far a frame's context is from any in which the machine is known to read as expected."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from trainer.layout import Bools, Ints
from trainer.novelty.metric import Doubles
from trainer.novelty.rules import BIN_COUNT, BIN_WIDTH

PROOF_FRAMES = 16  # that read as expected, after which a new value of the context is known
DISPROVED_FRAMES = 4  # of those, which each other frame takes back
TOO_FAR = 12.0  # standard deviations from a known value, from which no frame is familiar


@dataclass
class KnownContext:
    """The known values of each feature of the context: those that were learned, and those that were proved since."""

    _learned: list[list[int]] = field(default_factory=list)
    _proof: Ints = field(default_factory=lambda: np.zeros((0, BIN_COUNT), np.int64))  # for each feature and bin
    _distances: Doubles = field(default_factory=lambda: np.zeros((0, BIN_COUNT)))  # from each bin to a known one
    _has_news: bool = False

    def begin(self, learned: list[list[int]]) -> None:
        """Nothing changes unless other bins were learned than before."""
        if learned != self._learned:
            self._learned, self._proof = learned, np.zeros((len(learned), BIN_COUNT), np.int64)
            for proof, own in zip(self._proof, learned, strict=True):
                proof[own] = PROOF_FRAMES
            self._has_news = True
            self.review()

    def distances(self, bins: Ints) -> Doubles:
        """In standard deviations, for each frame and feature."""
        return np.asarray(self._distances[np.arange(len(self._learned)), bins])

    def count(self, bins: Ints, distances: Doubles, is_as_expected: Bools) -> None:
        frames, features = np.nonzero((distances > 0) & (distances < TOO_FAR))
        np.add.at(
            self._proof, (features, bins[frames, features]), np.where(is_as_expected[frames], 1, -DISPROVED_FRAMES)
        )
        self._has_news = True

    def review(self) -> None:
        """Let what has been counted take effect."""
        if self._has_news:
            known, places = self._proof >= PROOF_FRAMES, np.arange(BIN_COUNT)
            below = np.maximum.accumulate(np.where(known, places, -BIN_COUNT), axis=1)
            above = np.minimum.accumulate(np.where(known, places, 2 * BIN_COUNT)[:, ::-1], axis=1)[:, ::-1]
            self._distances = np.minimum(places - below, above - places) * BIN_WIDTH
            self._proof, self._has_news = self._proof.clip(-DISPROVED_FRAMES * PROOF_FRAMES, PROOF_FRAMES), False
