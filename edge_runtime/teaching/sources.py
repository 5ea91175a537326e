"""Reads the labelled frames of another machine from its log, its recording, its state directory or its backup."""

from __future__ import annotations

import tempfile
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from edge_runtime.backup import copy_state, is_backup
from edge_runtime.recording import is_recording
from edge_runtime.replay import open_input, replay
from edge_runtime.sensor_map import SensorMap
from edge_runtime.service.query import save_if_running
from edge_runtime.store.recovery import open_ledger
from edge_runtime.store.state import StateDir
from edge_runtime.store.state.runtime import RUNTIME, read_runtime
from edge_runtime.store.state.site import SiteDir
from edge_runtime.teaching.drafting import Say, healthy_classes
from edge_runtime.teaching.labelled import Labelled, read_labelled
from edge_runtime.teaching.pairing import Pairing
from sensor_adapters.errors import InputError
from sensor_adapters.logs.options import LogOptions
from sensor_adapters.rejects import Rejects
from trainer.interface import Features, Frame, Learner, Sensor, State


def read_source(
    path: Path, own_map: SensorMap, log_map: SensorMap, options: LogOptions, pairing: Pairing, say: Say
) -> tuple[str, Labelled]:
    """Its name, and its frames with this machine's names for their features. A log is read with `log_map`."""
    name = path.resolve().name
    if (site := SiteDir(StateDir(path))).exists():
        raise InputError(f"it holds several tasks. Give one of its folders: {', '.join(site.listed())}")
    with tempfile.TemporaryDirectory(prefix="edge-runtime-") as temporary:
        copy, is_state = StateDir(Path(temporary) / "state"), (path / f"{RUNTIME}.state").exists()
        if is_state:
            save_if_running(StateDir(path))
        if is_state or is_backup(path):
            task = read_runtime(copy_state(path, copy.path)).meta["map"]["task"]
            name, window, found = f"{task['name']} in {name}", task.get("window"), _frames_of(copy)
        else:
            at_once, pairing = pairing.split(log_map)
            _make_frames(path, copy, log_map, options, at_once, say)
            window, found = log_map.task.window, _frames_of(copy)
            if found.presumed.any() and not healthy_classes(found.rows(~found.presumed).classes):
                say("It has no healthy labels, so its first stretch counts as healthy, as the map's baseline says.")
    if window != (ours := own_map.task.window):
        if window is None or ours is None:
            raise InputError("only one of the two maps has a task.window, so their frames differ. Teach from a log.")
        say(f"Its window is {window:g} s, and this machine's is {ours:g} s. A log or a recording would fit better.")
    return name, found._replace(features=pairing.features(found.features))


def _frames_of(state_dir: StateDir) -> Labelled:
    with closing(open_ledger(state_dir)) as ledger:
        return read_labelled(ledger)


def _make_frames(
    path: Path, state_dir: StateDir, sensor_map: SensorMap, options: LogOptions, pairing: Pairing, say: Say
) -> None:
    """A replay of its own, in which a label may name any class and nothing is learned."""
    task = sensor_map.task.model_copy(update={"classes": (), "renamed": {}})
    service, rejects = sensor_map.service.model_copy(update={"history": 0}), Rejects()
    options = options.model_copy(update={"columns": {**options.columns, **pairing.columns(sensor_map)}})
    with open_input([path], sensor_map, rejects, options) as (log, _):
        readings = pairing.entries(log) if is_recording(path) else log
        open_map = sensor_map.model_copy(update={"task": task, "service": service})
        try:
            replay(readings, open_map, rejects=rejects, state_dir=state_dir, learner=_Idle())
        except InputError as error:
            if "log.columns" in str(error) or "no reading of any sensor" in str(error):
                raise InputError(f"{error}\nTo pair other names with this machine's: --pair THEIRS=OURS") from None
            raise
    for origin, causes in rejects.counts().items():
        say(f"Skipped from {origin}: {', '.join(f'{cause} ({count})' for cause, count in causes.items())}.")


class _Idle(Learner):
    def declare(self, classes: Sequence[str], sensors: Sequence[Sensor]) -> None: ...

    def predict(self, features: Features) -> None: ...

    def observe(self, frame: Frame) -> None: ...

    def label(self, name: str | None, first: float, last: float) -> int:
        return 0

    def learn(self, steps: int | None = None) -> bool:
        return False

    def state(self) -> State:
        return State({}, {})

    def restore(self, state: State) -> None: ...
