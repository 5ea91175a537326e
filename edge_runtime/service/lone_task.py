"""A service with one map. Its state directory is the task's, and it ends if the task cannot go on."""

from __future__ import annotations

import logging
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from edge_runtime.sensor_map import SensorMap
from edge_runtime.sensor_map.advice import advise
from edge_runtime.sensor_map.site import load_live_map
from edge_runtime.service.runner import Shared, TaskRunner
from edge_runtime.service.systemd import Notifier, configure_logging
from edge_runtime.store.state import StateDir
from sensor_adapters.errors import InputError

log = logging.getLogger(__name__)

TRAINER_STOP = 3.0  # seconds


class Tasks(Protocol):
    """What a host runs. It is made before the state directory is locked, and raises InputError if it cannot run."""

    longest_stop: float  # seconds

    def start(self) -> None: ...

    def runners(self) -> Sequence[TaskRunner]: ...

    def tend(self) -> float:
        """Do what is due, and return the seconds until more is."""

    def reload(self) -> None: ...

    def stop(self) -> None: ...


class LoneTask:
    longest_stop = 4.2

    def __init__(self, map_path: Path, state_dir: StateDir, shared: Shared, notifier: Notifier) -> None:
        self._path, self._state_dir, self._shared, self._notifier = map_path, state_dir, shared, notifier
        self._first_map = self._load()
        self._runners: list[TaskRunner] = []
        configure_logging(self._first_map.service.log_level.upper())

    def start(self) -> None:
        self._runners = [TaskRunner(self._first_map, self._state_dir, self._shared, on_status=self._notifier.show)]
        self._runners[0].start()

    def runners(self) -> Sequence[TaskRunner]:
        return self._runners

    def tend(self) -> float:
        if failure := self._runners[0].failure:
            raise failure
        return math.inf

    def reload(self) -> None:
        [runner] = self._runners
        try:
            runner.reload(sensor_map := self._load())
        except InputError as error:
            runner.refuse(str(error))
        else:
            configure_logging(sensor_map.service.log_level.upper())
            log.info("reloaded %s", self._path)

    def stop(self) -> None:
        for runner in self._runners:
            runner.close(TRAINER_STOP)

    def _load(self) -> SensorMap:
        sensor_map = load_live_map(self._path)
        for advice in advise(sensor_map):
            log.warning("%s: %s", self._path, advice)
        return sensor_map
