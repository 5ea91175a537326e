"""The status of a state directory, whether a service is running on it or not."""

from __future__ import annotations

import logging
from typing import Any

from edge_runtime.service.control import ask
from edge_runtime.state.directory import StateDir
from edge_runtime.state.runtime import read_runtime
from edge_runtime.state.shelf import Shelf

log = logging.getLogger(__name__)


def read_status(state_dir: StateDir) -> dict[str, Any]:
    if answer := ask(state_dir.path, {"command": "status"}):
        return answer
    state, pinned = read_runtime(state_dir), Shelf(state_dir).pinned()
    # The pin may have changed since the state was saved.
    served = pinned.meta if pinned else state.meta["predictor"]
    versions = {"model_version": served.get("version", 0), "pinned": served["version"] if pinned else None}
    return {"running": False, **state.meta["status"], **versions}


def save_if_running(state_dir: StateDir) -> None:
    """Bring the files up to date before they are read."""
    try:
        ask(state_dir.path, {"command": "save"})
    except OSError as error:
        log.warning("using what was last saved: %s", error)
