"""A small deviation that lasts is as novel as a large one. This keeps the mean of the recent deviations."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

import numpy as np

from trainer.layout import Ints
from trainer.novelty.metric import Doubles, Gauge

LONGEST_BATCH = 1024  # frames, for whose growth a float64 has room


@dataclass
class Lasting:
    """The mean deviation of recent frames. An alarm ends with its cause.

    A run of novel frames leaves the mean again at the first frame that is nearer to normal than to the last of them.
    """

    mean: Doubles
    before: Doubles  # the mean without the run of novel frames that it ends in
    last: Doubles | None = None  # the deviation of the last frame, if that was novel

    @classmethod
    def of(cls, features: int) -> Lasting:
        return cls(np.zeros(features), np.zeros(features))

    def follow(self, deviations: Doubles, is_novel: list[bool], gauge: Gauge, rate: float) -> Doubles:
        """The mean up to each frame."""
        endings, parts = self._endings(deviations, is_novel, gauge), []
        for start, stop in pairwise([0, *sorted(endings - {0}), len(deviations)]):
            parts.append(
                own := running_means(deviations[start:stop], self.before if start in endings else self.mean, rate)
            )
            self.mean = own[-1]
            if False in is_novel[start:stop]:
                self.before = own[-1 - is_novel[start:stop][::-1].index(False)]
        self.last = deviations[-1] if is_novel[-1] else None
        return np.concatenate(parts) if endings else own

    def _endings(self, deviations: Doubles, is_novel: list[bool], gauge: Gauge) -> set[int]:
        """The frames that follow a novel one, and are nearer to normal than to that."""
        if self.last is None and not any(is_novel):
            return set()
        before = np.vstack([np.zeros_like(deviations[0]) if self.last is None else self.last, deviations[:-1]])
        is_nearer = gauge.products(2 * deviations - before, before) < 0
        return set(np.flatnonzero(is_nearer & [self.last is not None, *is_novel[:-1]]).tolist())


@lru_cache(maxsize=256)
def _factors(rate: float, frames: int) -> tuple[Doubles, Doubles]:
    decay = (1 - rate) ** np.arange(1.0, frames + 1)[:, None]
    return rate / decay, decay


def running_means(deviations: Doubles, mean: Doubles, rate: float) -> Doubles:
    """The recursion mean = (1 - rate) * mean + rate * deviation as one sum, for up to `LONGEST_BATCH` frames.

    >>> running_means(np.ones((3, 1)), np.zeros(1), 0.5).ravel().tolist()
    [0.5, 0.75, 0.875]
    """
    weights, decay = _factors(rate, len(deviations))
    return np.asarray((np.add.accumulate(deviations * weights) + mean) * decay)


def learned_means(deviations: Doubles, gaps: Ints, rate: float) -> Doubles:
    """The same for learned frames. Across a gap a deviation is taken to have lasted, which raises the level."""
    means, mean = np.empty_like(deviations), np.zeros(deviations.shape[1])
    for part in (slice(start, start + 128) for start in range(0, len(gaps), 128)):
        kept = (1 - rate) ** gaps[part, None].clip(1, 20)
        decay = np.cumprod(kept, axis=0)
        means[part] = (np.add.accumulate(deviations[part] * (1 - kept) / decay) + mean) * decay
        mean = means[part][-1]
    return means
