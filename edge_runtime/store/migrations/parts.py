"""Chooses the migration for a file of a state directory."""

from __future__ import annotations

from edge_runtime.store.migrations.learner import migrate_learner
from edge_runtime.store.migrations.predictor import migrate_predictor
from edge_runtime.store.migrations.runtime import migrate_runtime
from trainer.interface import State


def migrate(part: str, state: State) -> State:
    """A part that was saved in format 1 or 2, as it would be saved today."""
    if part == "runtime":
        return migrate_runtime(state)
    if part == "learner":
        return migrate_learner(state)
    if part == "pinned" or part.startswith("predictors/v"):
        return migrate_predictor(state)
    return state
