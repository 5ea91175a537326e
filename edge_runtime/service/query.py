"""The status of a state directory, whether a service is running on it or not."""

from __future__ import annotations

import logging
import time
from typing import cast

from edge_runtime.service.control import ask
from edge_runtime.status.attention import blind
from edge_runtime.status.handover import refused, under_verdict
from edge_runtime.status.site import SiteStatus
from edge_runtime.status.snapshot import PipelineStatus, SavedStatus, Status, Verdict
from edge_runtime.store.state.directory import StateDir
from edge_runtime.store.state.runtime import read_runtime
from edge_runtime.store.state.shelf import Shelf
from edge_runtime.store.state.site import SiteDir
from sensor_adapters.errors import InputError

log = logging.getLogger(__name__)

STARTING = 5.0  # seconds to wait for a service that has the directory but no socket yet


def running_status(state_dir: StateDir) -> Status | None:
    """None where no service answers."""
    return cast("Status | None", ask(state_dir.path, {"command": "status"}))


def read_status(state_dir: StateDir) -> Status | SavedStatus:
    deadline = time.monotonic() + STARTING
    while (answer := running_status(state_dir)) is None and (running := state_dir.in_use()):
        if time.monotonic() >= deadline:  # a replay, or a service that could not make its socket
            log.warning("the process that is using %s does not answer, so this is what it last saved", state_dir.path)
            break
        time.sleep(0.1)
    if answer is not None:
        return answer
    state, pinned = read_runtime(state_dir), Shelf(state_dir).pinned()
    # The pin may have changed since the state was saved.
    served = pinned.meta if pinned else state.meta["predictor"]
    saved: PipelineStatus = state.meta["status"]
    saved["handover"] = _saved_verdict(saved, served.get("version", 0))
    saved["learner"] = under_verdict(saved["learner"], saved["handover"])
    saved["model_version"], saved["pinned"] = served.get("version", 0), served["version"] if pinned else None
    accepted = Shelf(state_dir).accepted(state.meta["predictor"])
    saved["lost_classes"] = [name for name in saved["lost_classes"] if name not in accepted]
    condition = blind("it does not answer" if running else "stopped")
    return {"running": running, "condition": condition, **saved, "current": None, "behind": []}


def read_site(folder: SiteDir) -> SiteStatus:
    if (answer := ask(folder.root.path, {"command": "status"})) is not None:
        return cast("SiteStatus", answer)
    site: SiteStatus = {"running": folder.root.in_use(), "tasks": {}, "failed": {}, "problems": {}}
    for name in folder.listed():
        try:
            site["tasks"][name] = read_status(folder.task(name))
        except (InputError, OSError) as error:
            site["failed"][name] = str(error)
    return site


def why_not_running(folder: SiteDir, task: str) -> str | None:
    """Where the service runs without it."""
    return None if folder.task(task).in_use() or not folder.root.in_use() else read_site(folder)["failed"].get(task)


def _saved_verdict(saved: PipelineStatus, version: int) -> Verdict | None:
    """It holds only for the predictor that was served then."""
    verdict = saved["handover"]
    if verdict and verdict["ready"] and version != saved["model_version"]:
        return refused(verdict, "predictor")
    return verdict


def save_if_running(state_dir: StateDir) -> None:
    """Bring the files up to date before they are read."""
    try:
        ask(state_dir.path, {"command": "save"})
    except OSError as error:
        log.warning("using what was last saved: %s", error)
