"""Takes batches apart: by sensor, by time, or into the items that they stand for."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sensor_adapters.readings import Batch, Item, Reading


class Columns(NamedTuple):
    sensor: str
    channels: tuple[str, ...]
    indices: slice | NDArray[np.intp]


@lru_cache(maxsize=2)
def _by_sensor(columns: tuple[tuple[str, str], ...]) -> list[Columns]:
    groups: dict[str, dict[str, int]] = {}
    for index, (sensor, channel) in enumerate(columns):
        groups.setdefault(sensor, {})[channel] = index
    return [Columns(sensor, tuple(group), _index([*group.values()])) for sensor, group in groups.items()]


def _index(places: list[int]) -> slice | NDArray[np.intp]:
    return slice(places[0], places[-1] + 1) if places[-1] - places[0] == len(places) - 1 else np.array(places)


def reporting(batch: Batch) -> list[Columns]:
    """The columns of each sensor that has a reading in the batch."""
    used = ~np.isnan(batch.values).all(axis=0)
    if used.all():
        return _by_sensor(batch.columns)
    names = {batch.columns[index][0] for index in np.flatnonzero(used).tolist()}
    return [columns for columns in _by_sensor(batch.columns) if columns.sensor in names]


def items(batch: Batch) -> Iterator[Item]:
    """In time order. Where rows share a time, each is followed by one of that time's labels."""
    labels = deque(batch.labels)
    places = np.arange(len(batch.columns))
    groups = [(sensor, list(zip(names, places[at].tolist(), strict=True))) for sensor, names, at in reporting(batch)]
    for time, cells in zip(batch.times.tolist(), batch.values, strict=True):
        while labels and labels[0].time < time:
            yield labels.popleft()
        row = cells.tolist()
        for sensor, channels in groups:
            if values := {channel: row[index] for channel, index in channels if not math.isnan(row[index])}:
                yield Reading(time, sensor, values)
        if labels and labels[0].time == time:
            yield labels.popleft()
    yield from labels
