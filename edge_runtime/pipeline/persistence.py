"""Brings a pipeline up from a state directory."""

from __future__ import annotations

import logging

from edge_runtime.pipeline.core import Pipeline
from edge_runtime.pipeline.map_changes import refuse_merging, with_earlier_features
from edge_runtime.sensor_map import SensorMap
from edge_runtime.status.text import copy_text
from edge_runtime.store.state import StateDir
from edge_runtime.store.state.copies import for_task
from edge_runtime.store.state.runtime import RUNTIME
from edge_runtime.store.state.shelf import Shelf

log = logging.getLogger(__name__)


def map_for(state_dir: StateDir, sensor_map: SensorMap) -> SensorMap:
    """The map to make the pipeline with, before it is restored."""
    state = state_dir.load(RUNTIME)
    if not (state and state.meta["predictor"]):
        return sensor_map
    refuse_merging(state.meta["status"]["classes"], sensor_map)
    return with_earlier_features(state.meta["map"], sensor_map)


def restore_runtime(pipeline: Pipeline, state_dir: StateDir) -> bool:
    """Continue from what the directory holds, and return whether that was more than a predictor."""
    shelf, predictors = Shelf(state_dir), pipeline.predictors
    if state := state_dir.load(RUNTIME):
        pipeline.restore(own := for_task(state, pipeline.task.name))
        if own is not state and pipeline.labels.copied:
            log.warning("%s", copy_text(state.meta["map"]["task"]["name"]))
    if predictors.newest is None and (kept := shelf.newest()):
        log.warning("serving predictor %d, the newest good one in %s", kept.meta["version"], state_dir.path)
        predictors.restore(kept)
    # After a fall back to an earlier copy, no version number may come to mean two predictors.
    predictors.last_version = max([predictors.last_version, *shelf.versions()])
    follow_pin(pipeline, state_dir)
    return state is not None


def follow_pin(pipeline: Pipeline, state_dir: StateDir) -> None:
    """Do what the `models` commands have asked for."""
    shelf = Shelf(state_dir)
    if newest := pipeline.predictors.newest:
        pipeline.accept(shelf.accepted(newest._asdict()))
    pipeline.predictors.pin(shelf.pinned())
    if version := pipeline.predictors.pinned:
        log.warning("predictor %d is pinned: nothing newer is served until `edge-runtime models unpin`", version)
