"""Curves in steps of time. Each step keeps the lowest and the highest value, so that no peak is lost."""

from __future__ import annotations

import itertools
import json
import zlib
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from edge_runtime.store.frames.blocks import Block
from edge_runtime.store.frames.rows import Row
from trainer.channels import channels_of
from trainer.interface import Floats, Sensor
from trainer.layout import rearranged

LOW, HIGH, MEAN, COUNT = range(4)
CONFIDENCE, NOVELTY = ("score", "confidence"), ("score", "novelty")

#: `("class", NAME)` counts predictions. `("channel", SENSOR, CHANNEL)` may have a fourth part, `spread`.
Curve = tuple[str, ...]


@lru_cache(maxsize=16)
def curves_of(sensors: tuple[Sensor, ...]) -> dict[Curve, tuple[str, str, str]]:
    """Each with the features that give its lowest, highest and mean value."""
    curves: dict[Curve, tuple[str, str, str]] = {}
    for sensor in sensors:
        for channel in channels_of(sensor):
            level, stem = sensor.features[channel.level], f"{sensor.name}.{channel.name}"
            own = {sensor.features[column] for column in channel.columns}
            low, high = (name if name in own else level for name in (f"{stem}.min", f"{stem}.max"))
            curves["channel", sensor.name, channel.name] = low, high, level
            if channel.spread is not None:
                spread = sensor.features[channel.spread]
                curves["channel", sensor.name, channel.name, "spread"] = spread, spread, spread
    return curves


class Summary(NamedTuple):
    curves: tuple[Curve, ...]
    times: NDArray[np.int64]  # at which each step begins
    table: Floats  # steps x (LOW, HIGH, MEAN, COUNT) x curves. NaN where there is no value.

    @classmethod
    def of(cls, block: Block) -> Summary:
        """A step for each frame."""
        curves, places = curves_of(block.sensors), {name: place for place, name in enumerate(block.features)}
        names = sorted({each.prediction for each in block.kinds if each.prediction is not None})
        said = np.array([[1 if each.prediction == name else np.nan for name in names] for each in block.kinds])
        columns = np.array([[places[name] for name in own] for own in curves.values()], int).reshape(-1, 3).T
        common = np.hstack([block.scores, said[block.kind]])[:, None].repeat(3, axis=1)
        values = np.concatenate([block.values[:, columns], common], axis=2, dtype=np.float32)
        values[np.isinf(values)] = np.nan
        table = np.concatenate([values, ~np.isnan(values[:, [MEAN]])], axis=1, dtype=np.float32)
        return cls((*curves, CONFIDENCE, NOVELTY, *(("class", name) for name in names)), block.times, table)

    @classmethod
    def joined(cls, parts: Sequence[Summary]) -> Summary:
        curves = tuple(dict.fromkeys(curve for own in dict.fromkeys(part.curves for part in parts) for curve in own))
        times = np.concatenate([np.zeros(0, np.int64), *(part.times for part in parts)])
        tables = [rearranged(part.table, part.curves, curves, np.nan) for part in parts]
        order = np.argsort(times, kind="stable")
        return cls(curves, times[order], np.concatenate([np.zeros((0, 4, len(curves)), np.float32), *tables])[order])

    @property
    def columns(self) -> dict[Curve, Floats]:
        """Each curve's table, as (LOW, HIGH, MEAN, COUNT) x steps."""
        return dict(zip(self.curves, self.table.transpose(2, 1, 0), strict=True))

    def in_steps(self, step: int) -> Summary:
        times, starts = np.unique(self.times // step * step, return_index=True)
        low, high, mean, count = self.table.swapaxes(0, 1)
        count = np.nan_to_num(count.astype(np.float64))
        total, count = (np.add.reduceat(each, starts) for each in (np.nan_to_num(mean) * count, count))
        mean = np.divide(total, count, out=np.full_like(total, np.nan), where=count > 0)
        parts = np.fmin.reduceat(low, starts), np.fmax.reduceat(high, starts), mean, count
        return Summary(self.curves, times, np.stack(parts, axis=1).astype(np.float32))

    def rows(self, tier: int) -> Iterator[Row]:
        layout = json.dumps(self.curves).encode()
        for time, step in zip(self.times.tolist(), self.table, strict=True):
            yield Row(tier, time, time, zlib.crc32(data := step.tobytes()), layout, data)

    @classmethod
    def from_rows(cls, rows: Sequence[Row]) -> Iterator[Summary]:
        """Raises ValueError where they are damaged."""
        if any(row.frames not in (1, zlib.crc32(row.data)) for row in rows):
            raise ValueError("a summary's checksum is wrong")
        for layout, group in itertools.groupby(rows, lambda row: row.layout):
            curves, own = tuple(map(tuple, json.loads(layout))), list(group)
            table = np.frombuffer(b"".join(row.data for row in own), np.float32).reshape(len(own), 4, len(curves))
            yield cls(curves, np.array([row.first for row in own], np.int64), table)
