"""A log as it would have been, had some sensors died."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import timezone
from typing import NamedTuple

import numpy as np

from edge_runtime.recording import Entry, Mark
from edge_runtime.replay import Replayable
from edge_runtime.report.wording import moment
from edge_runtime.sensor_map import SensorMap
from edge_runtime.status.name_lists import abridged
from edge_runtime.status.snapshot import PipelineStatus
from sensor_adapters.decoders.values import to_time
from sensor_adapters.errors import InputError, suggest
from sensor_adapters.readings import Batch, Block, Label
from sensor_adapters.value_types import find_zone, parse_duration


class Death(NamedTuple):
    sensor: str
    time: float
    relative: bool  # to the log's first reading


def parse_death(text: str, sensor_map: SensorMap, zone: str | None) -> Death:
    """From `SENSOR`, `SENSOR@+2h`, or `SENSOR@TIME` in ISO 8601 or Unix seconds."""
    sensor, _, when = (text, "@", "+0") if "@" not in text or text in sensor_map.sensors else text.rpartition("@")
    if sensor_map.sensor(sensor) is None:
        raise InputError(f"--without: {sensor!r} is not a sensor of the map; {suggest(sensor, sensor_map.sensors)}")
    with suppress(ValueError):
        if when.startswith("+"):
            return Death(sensor, parse_duration(when[1:]), relative=True)
        return Death(sensor, to_time(when, find_zone(zone) if zone else timezone.utc), relative=False)
    raise InputError(f"--without: write the time like {sensor}@2026-03-14T13:00, or {sensor}@+2h from the log's start")


def loss_lines(status: PipelineStatus, recorded: PipelineStatus) -> Iterator[str]:
    """What the deaths would have cost by the log's end. Nothing has really died, so there is nothing to advise."""
    if unread := [name for name in status["unread"] if name not in recorded["unread"]]:
        yield f"In the end, the machine would not be called healthy, for lack of {abridged(unread)}."
    if lost := [name for name in status["indistinguishable"] if name not in recorded["indistinguishable"]]:
        yield f"In the end, the sensors that are left could not tell these classes from others: {', '.join(lost)}."
    if unproven := [name for name in status["unproven"] if name not in recorded["unproven"]]:
        yield f"The new sensors would have taken over without being proved on: {', '.join(unproven)}."


class Without:
    """The log without each sensor's readings from its death on. The pipeline finds that out as it would live."""

    def __init__(self, log: Replayable, deaths: Sequence[Death]) -> None:
        self._log, self._deaths = log, deaths
        self._removed: set[str] = set()
        #: When each sensor died, once the first reading has been seen.
        self.times: dict[str, float] = {}

    @property
    def progress(self) -> float:
        return self._log.progress

    def __iter__(self) -> Iterator[Batch | Entry]:
        end = -math.inf
        for piece in self._log:
            if isinstance(piece, Batch) and len(piece.times):
                self._begin(float(piece.times[0]))
                end = float(piece.times[-1])
                yield self._silenced(piece)
            elif isinstance(piece, Block):
                self._begin(piece.start)
                end, alive = piece.time, piece.micros / 1e6 < self.times.get(piece.sensor, math.inf)
                if not alive.all():
                    self._removed.add(piece.sensor)
                if alive.any():
                    yield piece.rows(alive)
            elif isinstance(piece, Mark) and piece.kind == "hole":
                living = (name for name in piece.sensors if piece.time < self.times.get(name, math.inf))
                yield piece._replace(sensors=tuple(living))
            elif isinstance(piece, Batch | Label | Mark):
                yield piece
            else:
                self._begin(end := piece.time)
                if piece.time < self.times.get(piece.sensor, math.inf):
                    yield piece
                else:
                    self._removed.add(piece.sensor)
        if end > -math.inf:  # Time goes on to the log's end, though the last sensor may not.
            yield Mark(end, "tick")

    def describe(self) -> str:
        idle = " (it has no readings after that anyway)"
        when = {name: moment(time) for name, time in self.times.items()}
        deaths = (f"{name} had died at {when[name]}{idle * (name not in self._removed)}" for name in when)
        return f"What if {', and '.join(deaths)}?"

    def _begin(self, first: float) -> None:
        for sensor, time, relative in () if self.times else self._deaths:
            self.times[sensor] = min(time + first * relative, self.times.get(sensor, math.inf))

    def _silenced(self, batch: Batch) -> Batch:
        deaths = np.array([self.times.get(sensor, math.inf) for sensor, _ in batch.columns])
        lost = (batch.times[:, None] >= deaths) & ~np.isnan(batch.values)
        self._removed.update(batch.columns[column][0] for column in np.flatnonzero(lost.any(axis=0)))
        return batch._replace(values=np.where(lost, np.nan, batch.values))
