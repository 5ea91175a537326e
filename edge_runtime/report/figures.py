"""The numbers behind the report's figures, cut down to what a page can draw."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from edge_runtime.report.answers import NO_ANSWER, Integers, Scored
from trainer.interface import LatentPoints

MOST_POINTS = 1000  # of a line or a lane
MOST_DOTS = 400
SHORTEST_WINDOW, WINDOWS = 30, 30  # labelled frames in a running mean, and how many such fit into a long replay
BREAK = 0.02  # the share of the time axis without a point at which a line is broken


def _spread(count: int, most: int) -> Integers:
    return np.linspace(0, count - 1, min(count, most)).round().astype(np.int64)


def generation_rows(scored: Scored) -> list[dict[str, Any]]:
    """Mean recall gives each class the same weight, so that always guessing the commonest does not look good."""
    rows = []
    for generation in np.unique(scored.generation).tolist():
        part = scored.where(scored.generation == generation)
        recalls = [part.where(part.label == label).accuracy for label in np.unique(part.label)]
        if known := [recall for recall in recalls if recall is not None]:
            scores = {"frames": part.total, "accuracy": part.accuracy, "mean_recall": sum(known) / len(known)}
            rows.append({"generation": generation, **scores})
    return rows


def confusion(scored: Scored, names: Sequence[str]) -> list[tuple[str, str | None, int]]:
    """Each label, prediction and number of frames. None is no prediction."""
    counts: Counter[tuple[int, int]] = Counter()
    for label, prediction, frames in zip(
        *(c.tolist() for c in (scored.label, scored.prediction, scored.frames)), strict=True
    ):
        counts[label, prediction] += frames
    return [
        (names[label], None if prediction == NO_ANSWER else names[prediction], frames)
        for (label, prediction), frames in sorted((+counts).items())
    ]


def window_for(scored: Scored) -> int:
    return max(SHORTEST_WINDOW, len(scored.time) // WINDOWS)


def accuracy_line(scored: Scored, span: int) -> list[list[float | None]]:
    """Times and the running mean up to each. It starts afresh after a break, so that no point mixes the two sides."""
    right = np.r_[0, (scored.frames * (scored.label == scored.prediction)).cumsum()]
    total = np.r_[0, scored.frames.cumsum()]
    gaps = np.diff(scored.time)
    longest = max(BREAK * span, 10 * float(np.median(gaps))) if len(gaps) else 0
    starts = np.r_[0, np.flatnonzero(gaps > longest) + 1]
    times: list[float | None] = []
    shares: list[float | None] = []
    for start, end in zip(starts, [*starts[1:], len(scored.time)], strict=True):
        first = min(start + SHORTEST_WINDOW // 3, end) - 1  # A mean of fewer frames would be mostly noise.
        at = first + _spread(end - first, max(MOST_POINTS * (end - start) // max(len(scored.time), 1), 2))
        since = np.maximum(at + 1 - window_for(scored), start)
        if end > start:
            means = (right[at + 1] - right[since]) / np.maximum(total[at + 1] - total[since], 1)
            times += [*(scored.time[at] / 1e6).tolist(), scored.time[end - 1].item() / 1e6 + 1e-3]
            shares += [*means.clip(0, 1).round(4).tolist(), None]
    return [times, shares]


def class_lane(times: Integers, classes: Integers, names: Sequence[str]) -> list[list[Any]]:
    """Spans of a start, an end and a class, from a sample of the frames where they are many."""
    at = _spread(len(times), MOST_POINTS)
    moments = times[at] / 1e6
    usual = float(np.median(np.diff(moments))) if len(at) > 1 else 0.0
    spans: list[list[Any]] = []
    for moment, number in zip(moments.tolist(), classes[at].tolist(), strict=True):
        if spans and moment - spans[-1][1] <= 2 * usual:
            if spans[-1][2] == names[number]:
                spans[-1][1] = moment + usual
                continue
            spans[-1][1] = moment
        spans.append([moment, moment + usual, names[number]])
    return spans


def latent_plane(points: LatentPoints) -> dict[str, Any] | None:
    """Both sets on the same two principal axes and the same scale, so that they can be compared by eye."""
    finite = np.flatnonzero(np.isfinite(points.old).all(axis=1) & np.isfinite(points.new).all(axis=1))
    at = finite[_spread(len(finite), MOST_DOTS)]
    if len(at) < 2:
        return None
    both = np.concatenate([points.old[at], points.new[at]]).astype(np.float64)
    both = np.pad(both - both.mean(axis=0), ((0, 0), (0, max(2 - both.shape[1], 0))))
    _, sizes, axes = np.linalg.svd(both, full_matrices=False)
    plane = both @ axes[:2].T
    low, high = plane.min(axis=0), plane.max(axis=0)
    old, new = np.split(((plane - (low + high) / 2) / max((high - low).max(), 1e-12) + 0.5).round(3), 2)
    shown = float((sizes[:2] ** 2).sum() / max((sizes**2).sum(), 1e-12))
    return {"old": old.tolist(), "new": new.tolist(), "classes": [points.classes[i] for i in at], "variance": shown}
