"""Reads logs or recordings through, for inspect and init."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from typing import NamedTuple

from rich.console import Console
from rich.progress import Progress

from edge_runtime.map_drafting.survey import Survey
from edge_runtime.recording import is_recording, recording_batches
from edge_runtime.sensor_map import SensorMap
from sensor_adapters.errors import InputError
from sensor_adapters.logs import Log, open_logs
from sensor_adapters.logs.options import LogOptions
from sensor_adapters.rejects import Rejects


class Surveyed(NamedTuple):
    found: Survey
    log: Log | None  # None for recordings
    rejects: Rejects


def survey_logs(paths: Sequence[str], options: LogOptions, sensor_map: SensorMap | None = None) -> Surveyed:
    found, rejects, log = Survey(), Rejects(), None
    recordings = [path for path in paths if is_recording(path)]
    if recordings and len(recordings) < len(paths):
        raise InputError(f"{recordings[0]}: is a recording, and cannot be read together with other logs")
    if not recordings:
        sensors, labels = (sensor_map.sensors, sensor_map.labels) if sensor_map else (None, None)
        log = open_logs(paths, options, sensors, rejects, labels)
    batches = log or recording_batches(paths, rejects)
    console = Console(stderr=True)
    logging.disable(logging.WARNING)  # the commands show what was skipped in their own way
    try:
        with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
            task = progress.add_task("Reading", total=1)
            for batch in batches:
                found.add(batch)
                progress.update(task, completed=batches.progress)
    finally:
        logging.disable(logging.NOTSET)
        if log:
            log.close()
    if not found.channels:
        raise InputError("\n  ".join([f"{paths[0]}: has no readings", *rejects.examples[:3]]))
    return Surveyed(found, log, rejects)
