"""A state that was copied from one machine to another keeps the model, but has not earned the scores."""

from __future__ import annotations

from typing import Any

import numpy as np

from trainer.interface import State

UNNAMED = "task"  # a task that gets its first name is the same machine


def for_task(state: State, name: str) -> State:
    """A pipeline's state, for the task of this name. Back under its first name, a copy has its scores again."""
    saved, copied = state.meta["map"]["task"]["name"], state.meta["labels"]["copied"]
    if name == saved or saved == UNNAMED:
        return state
    if copied and copied["task"] == name:
        return _with_scores(state, copied["scores"], copied["labels"], None)
    return for_another_machine(state)


def for_another_machine(state: State) -> State:
    meta = state.meta
    own = {"task": meta["map"]["task"]["name"], "scores": meta["own"]["scores"], "labels": meta["labels"]["count"]}
    return _with_scores(state, {}, 0, own)


def _with_scores(state: State, scores: dict[str, Any], labels: int, copied: dict[str, Any] | None) -> State:
    arrays, meta = state
    changes: dict[str, dict[str, Any]] = {
        "own": {"scores": scores, "last": None},
        "labels": {"count": labels, "copied": copied},
        "status": {
            "accuracy": [],
            "labels": labels,
            "labels_undone": 0,
            "prediction": None,
            "copied_from": copied and copied["task"],
        },
    }
    generations = "labels/recent/generation"
    unscored = {generations: np.zeros_like(arrays[generations])}  # a late label must not score those frames
    return State(arrays | unscored, meta | {part: meta[part] | own for part, own in changes.items()})
