"""The lanes of classes under the report's chart. They hold every frame, so that zooming in shows what happened."""

from __future__ import annotations

from typing import Any

import numpy as np

from edge_runtime.report.answers import AnswerLog
from edge_runtime.report.scored import Integers, Scored


def class_lanes(answers: AnswerLog, scored: Scored, *, truth: bool) -> dict[str, Any]:
    """Each lane that has a frame, by its name. `scored` is against a truth file, or else against the labels."""
    times, classes, _ = answers.predictions()
    step = answers.every or (max(int(np.median(np.diff(times))), 1) if len(times) > 1 else 10**6)
    # Frames with no fixed times are a little early or late, which is no gap.
    slack = 0 if answers.every else step
    scored, given = _standing(scored), _standing(answers.against_labels())
    labelled = {"Truth": scored} if truth else {}
    labelled |= {"Wrong": scored.where(scored.label != scored.prediction), "Labels": given}
    lanes = {"Prediction": (times, times, classes)}
    lanes |= {name: (rows.time, rows.last, rows.label) for name, rows in labelled.items()}
    return {
        name: _runs(first, last + step, numbers, slack) for name, (first, last, numbers) in lanes.items() if len(first)
    }


def _standing(scored: Scored) -> Scored:
    """Without the labels that were taken back."""
    taken_back = np.r_[(np.diff(scored.time) == 0) & (scored.frames[1:] < 0), False][: len(scored.time)]
    return scored.where((scored.frames > 0) & ~taken_back)


def _runs(starts: Integers, ends: Integers, classes: Integers, slack: int) -> dict[str, Any]:
    """Three numbers for each run of one class: the gap before it, its length, and the class.

    Lengths are in the largest `unit` of seconds that fits them all, which keeps the file small.

    >>> _runs(np.array([0, 2, 4, 10]) * 10**6, np.array([2, 4, 6, 12]) * 10**6, np.array([7, 7, 8, 8]), slack=0)
    {'from': 0.0, 'unit': 2.0, 'runs': [0, 2, 7, 0, 1, 8, 2, 1, 8]}
    """
    ends = np.maximum.accumulate(ends)
    touches = starts[1:] - ends[:-1] <= slack
    ends[:-1][touches] = starts[1:][touches]
    first = np.r_[0, np.flatnonzero(~touches | (np.diff(classes) != 0)) + 1]
    edges = np.column_stack([starts[first], ends[np.r_[first[1:], len(ends)] - 1]]).ravel()
    lengths = np.diff(edges, prepend=edges[0]).reshape(-1, 2)
    unit = max(int(np.gcd.reduce(lengths, axis=None)), 1)
    runs = np.column_stack([lengths // unit, classes[first]])
    return {"from": int(edges[0]) / 1e6, "unit": unit / 1e6, "runs": runs.ravel().tolist()}
