"""The extractor for a sensor's `features`: those that the map names, side by side."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from edge_runtime.features import measures
from edge_runtime.features.copies import without_copies
from edge_runtime.features.extractor import BatchExtractor, Doubles, Extractor, OneByOne, Windows
from edge_runtime.features.measures import Measure
from edge_runtime.features.signal import Signal
from edge_runtime.features.stacks import Stack, stacks
from edge_runtime.features.statistics import Statistics
from sensor_adapters.errors import InputError
from sensor_adapters.feature_settings import ACCELERATIONS, VELOCITIES, parse_entry
from sensor_adapters.plugins import load_plugin
from sensor_adapters.sensors import SensorSettings
from trainer.interface import Floats

_LARGEST = float(np.finfo(np.float32).max)


class Measured:
    """Applies measures to some channels, or with `magnitude` to the length of the vector that they make."""

    def __init__(
        self,
        chosen: Sequence[Measure],
        rows: Sequence[int],
        window: float,
        sample_rate: float | None,
        magnitude: bool = False,
    ) -> None:
        self._measures, self._rows, self._magnitude = chosen, list(rows), magnitude
        self._window, self._sample_rate = window, sample_rate
        self._ends = np.cumsum([0, *(len(measure.names) for measure in chosen)]).tolist()
        self._needs_first_rate = [measure.needs_first_rate for measure in chosen for _ in measure.names]

    def names(self, channels: Sequence[str]) -> list[str]:
        own = [channels[row] for row in self._rows]
        if self._magnitude:  # it belongs to its first axis, as every feature belongs to a channel
            return [f"{own[0]}.magnitude_{own[1]}_{own[2]}_{name}" for each in self._measures for name in each.names]
        return [f"{channel}.{name}" for channel in own for measure in self._measures for name in measure.names]

    def extract_all(self, windows: Windows) -> Floats:
        channels = 1 if self._magnitude else len(self._rows)
        features = np.full((len(windows), channels, self._ends[-1]), np.nan, np.float32)
        for stack in map(self._own_channels, stacks(windows)):
            for rows, complete in stack.complete_parts():
                share = complete.times.shape[1] / stack.times.shape[1]
                for part in without_copies(complete):
                    signal = Signal(part, share, windows.basis, self._window, self._sample_rate)
                    features[part.places[:, None], rows] = self._measure(signal)
        return features.reshape(len(windows), channels * self._ends[-1])

    def _own_channels(self, stack: Stack) -> Stack:
        series = stack.series
        if self._rows != list(range(series.shape[1])):
            series = series.take(self._rows, axis=1)
        if self._magnitude:
            series = np.sqrt(np.square(series[:, :1]) + np.square(series[:, 1:2]) + np.square(series[:, 2:]))
        return Stack(stack.places, stack.times, series)

    def _measure(self, signal: Signal) -> Doubles:
        shape = signal.series.shape[:2]
        features = np.full((*shape, self._ends[-1]), np.nan)
        for measure, start, end in zip(self._measures, self._ends, self._ends[1:], strict=False):
            if (result := measure.of(signal)) is not None:
                features[..., start:end] = result.reshape(*shape, -1)
        if any(self._needs_first_rate) and np.count_nonzero(signal.lowered):
            np.copyto(features, np.nan, where=signal.lowered[:, None, None] & np.array(self._needs_first_rate))
        return np.minimum(np.maximum(features, -_LARGEST), _LARGEST)


class Chosen:
    """The extractors that a map names, side by side. A feature that two make, as `auto` and `mean` do, is kept once."""

    def __init__(self, settings: SensorSettings, window: float) -> None:
        self._settings, self._window = settings, window
        self._parts = list(self._make_parts())
        names = [name for part in self._parts for name in part.names(settings.channel_names)]
        self._kept = np.sort(np.unique(names, return_index=True)[1])

    def _make_parts(self) -> Iterator[BatchExtractor]:
        channels, entries = self._settings.channels, self._settings.features
        of_all: list[Measure] = []
        for name, given in map(parse_entry, [entries] if isinstance(entries, str) else entries or ()):
            if name == "auto":
                of_all += measures.auto(len(channels))
            elif name in measures.SIMPLE:
                of_all.append(Measure([name], measures.SIMPLE[name]))
            elif name in measures.WITH_PARAMETERS:
                of_all.append(measures.WITH_PARAMETERS[name](given))
            elif name == "statistics":
                yield Statistics()
            elif name == "velocity":
                yield from self._velocities()
            elif name == "magnitude":
                summary = [Measure([each], measures.SIMPLE[each]) for each in ("mean", "spread", "min", "max")]
                axes = [list(channels).index(axis) for axis in given or channels]
                yield Measured(summary, axes, self._window, self._settings.sample_rate, magnitude=True)
            else:
                yield self._plugin(name, given)
        if of_all:
            yield Measured(of_all, range(len(channels)), self._window, self._settings.sample_rate)

    def _velocities(self) -> Iterator[BatchExtractor]:
        for unit, in_metres in (ACCELERATIONS | VELOCITIES).items():
            if rows := [row for row, each in enumerate(self._settings.channels.values()) if each.unit == unit]:
                yield Measured(
                    [measures.velocity(in_metres, unit in ACCELERATIONS)],
                    rows,
                    self._window,
                    self._settings.sample_rate,
                )

    def _plugin(self, name: str, given: object) -> BatchExtractor:
        try:
            extractor: Extractor = load_plugin("edge_runtime.extractors", name)(self._settings, self._window, given)
        except ValueError as error:
            raise InputError(f"the extractor {name}: {error}") from error
        return OneByOne(extractor, len(extractor.names(self._settings.channel_names)))

    def names(self, channels: Sequence[str]) -> list[str]:
        names = [name for part in self._parts for name in part.names(channels)]
        return [names[index] for index in self._kept]

    def extract_all(self, windows: Windows) -> Floats:
        return np.concatenate([part.extract_all(windows) for part in self._parts], axis=1).take(self._kept, axis=1)
