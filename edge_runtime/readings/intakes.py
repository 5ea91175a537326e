"""The intakes of all the sensors that have reported."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from edge_runtime.features.extractor import Times
from edge_runtime.readings.batches import reporting
from edge_runtime.readings.intake import Intake, Rows
from edge_runtime.readings.magnitudes import LARGE
from edge_runtime.sensor_map import SensorMap
from sensor_adapters.readings import Batch, Block
from sensor_adapters.rejects import Rejects
from trainer.interface import State
from trainer.saving import rebuild, restore, snapshot


class _Counters(NamedTuple):
    frames: int = 0  # that the sensor has had
    channels: tuple[str, ...] = ()  # that were found to be counters


class _Buffer(NamedTuple):
    layout: list[Any]
    readings: int
    arrays: dict[str, NDArray[Any]]


@dataclass
class _Saved:
    """Each part is by sensor. Rates and counters stay for a sensor that has left the map, in case it returns."""

    readings: int
    buffers: dict[str, _Buffer]
    rates: dict[str, State]
    counters: dict[str, _Counters]


class Intakes(dict[str, Intake]):
    """The intake of each sensor that has reported, by its name."""

    def __init__(self, sensor_map: SensorMap, rejects: Rejects) -> None:
        super().__init__()
        self._map, self._rejects = sensor_map, rejects
        self._saved = _Saved(0, {}, {}, {})
        self._of_removed = 0  # readings of sensors that have left the map

    @property
    def readings(self) -> int:
        return self._of_removed + sum(intake.readings for intake in self.values())

    def find(self, name: str, readings: int = 1) -> Intake | None:
        """The sensor's intake, made at its first reading. Counts `readings` as rejected if it is not in the map."""
        if name not in self:
            settings = self._map.sensor(name)
            if settings is None:
                self._rejects.add("readings", "sensor not in the map", name, count=readings)
                return None
            self[name] = intake = Intake(name, settings, self._map.task.window, self._rejects)
            if name in self._saved.rates:
                given = intake.rate.basis  # by the map
                restore(intake.rate, self._saved.rates[name])
                intake.rate.basis = intake.rate.basis or given
            intake.derived.frames, found = self._saved.counters.get(name, _Counters())
            intake.derived.adopt(found)
        return self[name]

    def counters(self, name: str) -> list[str]:
        """The sensor's channels that were found to be counters, in time to gain a rate."""
        return [
            *self._saved.counters.get(name, _Counters()).channels,
            *(self[name].derived.found if name in self else ()),
        ]

    def of_batch(self, batch: Batch, times: Times) -> Iterator[tuple[str, Intake, Rows]]:
        """Each sensor's readings. `times` are those of the batch in microseconds."""
        places, absent = np.arange(len(times)), np.isnan(batch.values)
        gaps, ordinary = absent.any(), not (np.abs(batch.values) > LARGE).any()
        for name, channels, indices in reporting(batch):
            rows = Rows(times, batch.values[:, indices], places)
            rows = rows.only(~absent[:, indices].all(axis=1)) if gaps else rows
            if taken := self._arranged(name, channels, rows, ordinary):
                yield name, *taken

    def of_block(self, block: Block, times: Times) -> tuple[Intake, Rows] | None:
        """Like `of_batch`. None if it has no reading that can be used."""
        return self._arranged(block.sensor, block.channels, Rows(times, block.values, np.arange(len(times))), False)

    def _arranged(self, name: str, channels: tuple[str, ...], rows: Rows, ordinary: bool) -> tuple[Intake, Rows] | None:
        """`ordinary` values are known to be within range."""
        intake = self.find(name, len(rows.times))
        if intake is None:
            return None
        if channels != tuple(intake.positions):
            given, values = rows.values, np.full((len(rows.times), len(intake.positions)), np.nan)
            for column, channel in enumerate(channels):
                if channel in intake.positions:
                    values[:, intake.positions[channel]] = given[:, column]
                elif count := int(np.count_nonzero(~np.isnan(given[:, column]))):
                    self._rejects.add(name, "channel not in the map", channel, count=count)
            rows = rows._replace(values=values).only(~np.isnan(values).all(axis=1))
        rows = rows if ordinary else intake.checked(rows)
        return (intake, rows) if len(rows.times) else None

    def state(self, now: int) -> State:
        saved = _Saved(self.readings, {}, dict(self._saved.rates), dict(self._saved.counters))
        for name, intake in self.items():
            saved.buffers[name] = _Buffer(intake.layout, intake.readings, intake.state(now))
            saved.rates[name] = snapshot(intake.rate)
            saved.counters[name] = _Counters(intake.derived.frames, tuple(sorted({*self.counters(name)})))
        return snapshot(saved)

    def restore(self, state: State) -> None:
        """A sensor whose channels or window have changed starts with an empty buffer."""
        self._saved = rebuild(_Saved, state)
        buffers, self._saved.buffers = self._saved.buffers, {}
        for name, buffer in buffers.items():
            if self._map.sensor(name) and (intake := self.find(name)):
                intake.readings = buffer.readings
                if intake.layout == buffer.layout:
                    intake.restore(buffer.arrays)
        self._of_removed += self._saved.readings - self.readings
