"""Opens what `replay` is given: logs or recordings, with a map or without."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Protocol

from edge_runtime.recording import Entry, is_recording, read_recordings, recording_batches
from edge_runtime.sensor_map import SensorMap
from sensor_adapters.errors import InputError
from sensor_adapters.logs import open_logs
from sensor_adapters.logs.options import LogOptions
from sensor_adapters.readings import Batch
from sensor_adapters.rejects import Rejects

log = logging.getLogger(__name__)


class Log(Protocol):
    @property
    def progress(self) -> float: ...

    def __iter__(self) -> Iterator[Batch | Entry]: ...


@contextmanager
def open_input(
    paths: Sequence[str | Path], sensor_map: SensorMap | None, rejects: Rejects, options: LogOptions | None = None
) -> Iterator[tuple[Log, SensorMap]]:
    """The log, which can be read more than once, and the given map or else one inferred from the log."""
    recordings = [path for path in paths if is_recording(path)]
    if recordings:
        if len(recordings) < len(paths):
            raise InputError(f"{recordings[0]} is a recording, and cannot be replayed together with other logs")
        yield read_recordings(paths, rejects), sensor_map or _inferred(recording_batches(paths))
        return
    options = options or (sensor_map.log if sensor_map else LogOptions())
    if sensor_map:
        with open_logs(paths, options, sensor_map.sensors, rejects, sensor_map.labels) as opened:
            yield opened, sensor_map
    else:
        with open_logs(paths, options) as opened:
            sensor_map = _inferred(opened)
            yield opened.with_map(sensor_map.sensors, rejects), sensor_map


def _inferred(batches: Any) -> SensorMap:
    from edge_runtime.inference import infer_map

    sensor_map, _ = infer_map(batches)
    log.warning(
        "no --config was given, so the map is inferred from the log: %d sensors, %d classes. "
        "`edge-runtime init --from LOG` writes it out for editing.",
        len(sensor_map.sensors),
        len(sensor_map.task.classes),
    )
    return sensor_map
