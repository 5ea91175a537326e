"""Where each sensor's features lie in a row."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from trainer.interface import Features, Floats, Sensor

Bools = NDArray[np.bool_]
Ints = NDArray[np.int64]
Kind = Literal["binned", "plain", "array"]

WIDEST_BINNED = 128  # bins multiply the first layer's size, and wide inputs seldom hinge on one threshold
KINDS: tuple[Kind, ...] = ("binned", "plain", "array")


def kind_of(sensor: Sensor) -> Kind:
    if sensor.shape is not None:
        return "array"
    return "binned" if len(sensor.features) <= WIDEST_BINNED else "plain"


class Layout:
    """Sensors side by side, ordered by kind and name, so that each kind is one run of columns."""

    def __init__(self, sensors: Iterable[Sensor] = ()) -> None:
        ordered = sorted(sensors, key=lambda sensor: (KINDS.index(kind_of(sensor)), sensor.name))
        self.sensors = {sensor.name: sensor for sensor in ordered}
        self.features = [feature for sensor in ordered for feature in sensor.features]
        self.sizes = np.array([len(sensor.features) for sensor in ordered], dtype=np.int64)
        ends = np.cumsum(self.sizes).tolist()
        self.slices = {s.name: slice(end - len(s.features), end) for s, end in zip(ordered, ends, strict=True)}
        self.owner = np.repeat(np.arange(len(ordered)), self.sizes)  # of each column, its sensor's position
        self.names = frozenset(self.sensors)
        self.width = len(self.features)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Layout) and self.sensors == other.sensors

    def only(self, names: Iterable[str]) -> Layout:
        chosen = self.names.intersection(names)
        return self if chosen == self.names else Layout(self.sensors[name] for name in chosen)

    def width_of(self, kind: Kind) -> int:
        return sum(len(sensor.features) for sensor in self.sensors.values() if kind_of(sensor) == kind)

    def flags(self, names: Iterable[str]) -> Bools:
        """For each sensor, whether it is among `names`."""
        wanted = set(names)
        return np.array([name in wanted for name in self.sensors], dtype=bool)

    def mask(self, names: Iterable[str]) -> Bools:
        """For each column, whether its sensor is among `names`."""
        return self.flags(names)[self.owner]

    def row(self, features: Features) -> Floats:
        row = np.full(self.width, np.nan, dtype=np.float32)
        for name in self.names.intersection(features):
            row[self.slices[name]] = features[name]
        return row

    def present(self, values: Floats) -> Bools:
        """For each row and sensor, whether any of its features is there."""
        if not self.sensors:
            return np.zeros((len(values), 0), dtype=bool)
        return np.logical_or.reduceat(~np.isnan(values), np.cumsum(self.sizes) - self.sizes, axis=1)

    def take(self, values: Floats, source: Layout) -> Floats:
        """A copy of rows of the layout `source` in this one, with NaN for what they lack."""
        return rearranged(values, source.features, self.features, np.nan)

    def as_json(self) -> list[Any]:
        return [[s.name, list(s.features), s.shape and list(s.shape), s.replaces] for s in self.sensors.values()]

    @classmethod
    def from_json(cls, sensors: list[Any]) -> Layout:
        return cls(Sensor(name, tuple(f), shape and tuple(shape), old) for name, f, shape, old in sensors)


def shared(source: Iterable[Hashable], target: Iterable[Hashable]) -> tuple[list[int], list[int]]:
    """The positions in `source` and in `target` of the names that both have."""
    position = {name: index for index, name in enumerate(source)}
    pairs = [(position[name], index) for index, name in enumerate(target) if name in position]
    return [pair[0] for pair in pairs], [pair[1] for pair in pairs]


def rearranged(
    values: NDArray[Any], source: Iterable[Hashable], target: Iterable[Hashable], fill: float
) -> NDArray[Any]:
    """`values`, whose last axis is named by `source`, with that axis named by `target`."""
    source, target = list(source), list(target)
    if source == target:
        return values.copy()
    origin, place = shared(source, target)
    result = np.full((*values.shape[:-1], len(target)), fill, dtype=values.dtype)
    result[..., place] = values[..., origin]
    return result
