"""The serving side's part of a state directory. Nothing here needs torch."""

from __future__ import annotations

from typing import TYPE_CHECKING

from edge_runtime.store.state.directory import StateDir
from edge_runtime.store.state.shelf import Shelf
from sensor_adapters.errors import InputError
from trainer.interface import State

if TYPE_CHECKING:
    from edge_runtime.sensor_map import SensorMap

RUNTIME = "runtime"


def save_runtime(state_dir: StateDir, state: State) -> None:
    """Write what `Pipeline.state` returned, and keep its predictor for a rollback."""
    state_dir.save(RUNTIME, state)
    if state.meta["predictor"]:
        Shelf(state_dir).put(state.part("predictor"))


def read_runtime(state_dir: StateDir) -> State:
    """For commands that only look."""
    if state := state_dir.load(RUNTIME, repair=False):
        return state
    raise InputError(f"{state_dir.path} holds no state. Give the --state-dir that `run` or `replay` was given.")


def served_predictor(state_dir: StateDir) -> State | None:
    """The saved predictor that a service would start with."""
    shelf, state = Shelf(state_dir), state_dir.load(RUNTIME, repair=False)
    return shelf.pinned() or (state.part("predictor") if state and state.meta["predictor"] else shelf.newest())


def saved_map(state_dir: StateDir) -> SensorMap | None:
    """The task and sensors that the state was saved with. It has no sources or outputs."""
    from edge_runtime.sensor_map import SensorMap

    state = state_dir.load(RUNTIME, repair=False)
    return SensorMap.model_validate(state.meta["map"]) if state else None
