"""The intakes of all the sensors that have reported."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from edge_runtime.features.extractor import Times
from edge_runtime.readings.batches import reporting
from edge_runtime.readings.derived import EARLY
from edge_runtime.readings.intake import Intake, Rows
from edge_runtime.readings.magnitudes import LARGE
from edge_runtime.sensor_map import SensorMap
from sensor_adapters.readings import Batch, Block
from sensor_adapters.rejects import Rejects
from trainer.interface import State


class Intakes(dict[str, Intake]):
    def __init__(self, sensor_map: SensorMap, rejects: Rejects) -> None:
        super().__init__()
        self._map, self._rejects = sensor_map, rejects
        self._rates: dict[str, list[Any]] = {}  # as saved, so that a sensor that returns to the map keeps its bands
        self._counters: dict[str, list[Any]] = {}  # likewise, its frames so far and the counters that were found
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
            self[name] = Intake(name, settings, self._map.task.window, self._rejects)
            if name in self._rates:
                self[name].rate.restore(self._rates[name])
            self[name].derived.frames, found = self._counters.get(name, (0, ()))
            self[name].derived.adopt(found)
        return self[name]

    def counters(self, name: str) -> list[str]:
        """The sensor's channels that were found to be counters, in time to gain a rate."""
        return [*self._counters.get(name, (0, ()))[1], *(self[name].derived.found if name in self else ())]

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
        arrays, _ = State.join({str(n): State(intake.state(now), {}) for n, intake in enumerate(self.values())})
        sensors = {name: [intake.layout, intake.readings] for name, intake in self.items()}
        rates = self._rates | {name: intake.rate.state() for name, intake in self.items()}
        counters = {name: [each.derived.frames, sorted({*self.counters(name)})] for name, each in self.items()}
        kept = {"rates": rates, "counters": self._counters | counters}
        return State(arrays, {"sensors": sensors, "readings": self.readings, **kept})

    def restore(self, state: State) -> None:
        """A sensor whose channels or window have changed starts with an empty buffer."""
        self._rates = state.meta.get("rates", {})
        self._counters = state.meta.get("counters", {name: [EARLY, []] for name in state.meta["sensors"]})
        for index, (name, (layout, readings)) in enumerate(state.meta["sensors"].items()):
            if self._map.sensor(name) and (intake := self.find(name)):
                intake.readings = readings
                if intake.layout == layout:
                    intake.restore(state.arrays_of(str(index)))
        self._of_removed += state.meta["readings"] - self.readings
