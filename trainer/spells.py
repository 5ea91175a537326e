"""Machines stay in a condition. How long is learned from the labels, and steadies the answers."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from trainer.interface import Floats
from trainer.layout import Ints

Beliefs = NDArray[np.float64]

PERSISTENCES = 1 - np.geomspace(1, 0.02, 40)  # a larger one would only delay the notice of a change
SIGNIFICANT_LIKELIHOOD = 10.0  # log likelihood, beyond that of shuffled classes
NEWEST_LABELS = 4096
#: The power of a frame's own probabilities. Neighbours share their errors, so they count for less than it does.
EVIDENCE_POWER = 2.5
SUPPORTED_ANSWER = 0.65  # the mean answer for a spell. Below it the teacher only guesses, and must not become sure.
BRIEF_FRAMES = 3  # frames, that the labelled spells of a brief class do not reach on average
SHORTEST_SHARE = 0.2  # of a usual spell. In hindsight, less is a false alarm.


def persistences(serials: Ints, labels: Ints, classes: int) -> Beliefs:
    """For each class, the chance that a frame keeps the last one's class. Otherwise its class is drawn afresh.

    It is the same for all, except that it is 0 for a class that is brief, such as a knock. Labels may have any gaps.

    >>> labels = np.where(np.arange(900) % 100 == 7, 2, np.arange(900) // 60 % 2)
    >>> persistences(np.arange(900), labels, 3).round(1).tolist(), persistences(np.arange(900), np.arange(900) % 2, 2)
    ([0.9, 0.9, 0.0], array([0., 0.]))
    """
    order = np.argsort(serials)[-NEWEST_LABELS:]
    gaps, labels = np.diff(serials[order]), labels[order]
    if not len(gaps):
        return np.zeros(classes)
    drawn = (np.bincount(labels) / len(labels))[labels[1:]]
    stays = PERSISTENCES[:, None] ** gaps
    likelihoods = np.log(stays * (labels[1:] == labels[:-1]) + (1 - stays) * drawn).sum(axis=1)
    stay = PERSISTENCES[likelihoods.argmax()] if likelihoods.max() > likelihoods[0] + SIGNIFICANT_LIKELIHOOD else 0.0
    followed, same = gaps == 1, labels[1:] == labels[:-1]
    ended, went_on = (np.bincount(labels[:-1][followed & each], minlength=classes) for each in (~same, same))
    return np.where(went_on < (BRIEF_FRAMES - 1) * ended, 0.0, stay)


def believed(before: Sequence[float], probabilities: Sequence[float], stay: float) -> list[float]:
    """How much each class is believed of a frame, given its own probabilities and the belief about the frame before.

    It is `_next` without numpy, which costs more than the arithmetic on so few numbers. Only the ratios count.

    >>> [int(np.argmax(believed([1, 0], own, 0.98))) for own in ([0.3, 0.7], [0.05, 0.95])]
    [0, 1]
    """
    kept, fresh = stay / (sum(before) or 1), (1 - stay) / len(before)
    return [(kept * before[at] + fresh) * (own + 1e-9) ** EVIDENCE_POWER for at, own in enumerate(probabilities)]


def smoothed(probabilities: Floats, stays: Beliefs) -> Floats:
    """Of consecutive frames: each one's class, given those before and after it. A row of zeros says nothing."""
    lasting, stay, classes = stays[probabilities.argmax(axis=1)] > 0, stays.max(), len(stays)
    evidence = _evidence(probabilities[lasting])
    weakest = ((1 - stay) / classes) ** (
        2 / max(SHORTEST_SHARE / (1 - stay), 1)
    )  # it takes several frames to make a spell
    evidence = np.maximum(evidence / evidence.max(axis=1, keepdims=True), weakest)

    def follow(rows: Beliefs) -> Beliefs:
        return np.array([*accumulate(rows, partial(_next, stay=stay), initial=np.full(classes, 1 / classes))])[1:]

    both = follow(evidence) * follow(evidence[::-1])[::-1] / evidence
    both, likeliest, result = both / both.sum(axis=1, keepdims=True), both.argmax(axis=1), probabilities.copy()
    spells = np.cumsum(np.diff(likeliest, prepend=likeliest[:1]) != 0)
    support = np.bincount(spells, probabilities[lasting, likeliest]) / np.maximum(np.bincount(spells), 1)
    result[lasting] = np.where(support[spells, None] >= SUPPORTED_ANSWER, both, probabilities[lasting])
    return result


def _next(before: Beliefs, evidence: Beliefs, stay: float) -> Beliefs:
    belief = (stay * before + (1 - stay) / len(before)) * evidence
    return np.asarray(belief / belief.sum())


def _evidence(probabilities: Floats) -> Beliefs:
    return np.asarray((probabilities.astype(np.float64) + 1e-9) ** EVIDENCE_POWER)
