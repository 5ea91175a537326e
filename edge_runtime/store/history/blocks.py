"""Consecutive frames with their predictions, as arrays and as bytes. Times are the pipeline's microseconds."""

from __future__ import annotations

import json
import math
import zlib
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from edge_runtime import wire
from edge_runtime.common.micros import seconds
from edge_runtime.link import Declaration
from edge_runtime.records import Prediction, Reason
from edge_runtime.store.history.tiers import FRAMES, Row
from trainer.interface import Floats, Frame, Sensor


class Moment(NamedTuple):
    time: int
    frame: Frame
    said: Prediction | None
    learnable: bool  # it is not while the machine is off or silenced
    sensors: Mapping[str, Sensor]


class Kind(NamedTuple):
    """What many frames in a row have in common."""

    prediction: str | None
    generation: int
    phase: str | None
    model_version: int | None
    learnable: bool
    present: Sequence[str]
    newcomers: Sequence[str]
    reason: Reason | None = None

    @classmethod
    def of(cls, moment: Moment) -> Kind:
        _, frame, said, learnable, _ = moment
        name, phase, version = (said.prediction, said.phase, said.model_version) if said else (None, None, None)
        sensors = (*frame.features,), (*sorted(frame.newcomers),)
        return cls(name, frame.generation, phase, version, learnable, *sensors, said.reason if said else None)


class Block(NamedTuple):
    sensors: tuple[Sensor, ...]
    kinds: list[Kind]
    times: NDArray[np.int64]
    kind: NDArray[np.int32]  # of each frame, as a place in `kinds`
    scores: Floats  # confidence and novelty
    values: Floats  # the sensors' features side by side

    @classmethod
    def of(cls, moments: Sequence[Moment]) -> Block:
        """They have the same `sensors`."""
        numbers: dict[Kind, int] = {}
        kind = np.array([numbers.setdefault(Kind.of(each), len(numbers)) for each in moments], np.int32)
        present = {name for each in numbers for name in each.present}
        sensors = tuple(sensor for name, sensor in moments[0].sensors.items() if name in present)
        parts = [np.empty((len(moments), 0), np.float32)]
        for sensor in sensors:
            absent = np.full(len(sensor.features), np.nan, np.float32)
            parts.append(np.array([each.frame.features.get(sensor.name, absent) for each in moments], np.float32))
        scores = [(x.said.confidence, x.said.novelty) if x.said else (None, None) for x in moments]
        times = np.array([each.time for each in moments], np.int64)
        return cls(sensors, list(numbers), times, kind, np.array(scores, np.float32), np.hstack(parts))

    @property
    def features(self) -> list[str]:
        return [name for sensor in self.sensors for name in sensor.features]

    def only(self, rows: slice | NDArray[np.bool_]) -> Block:
        return Block(self.sensors, self.kinds, self.times[rows], self.kind[rows], self.scores[rows], self.values[rows])

    def between(self, first: int, last: int) -> Block:
        return self.only(slice(self.times.searchsorted(first), self.times.searchsorted(last, "right")))

    def frames(self) -> Iterator[Frame]:
        """Those that may be learned."""
        ends = np.cumsum([len(sensor.features) for sensor in self.sensors])
        for time, number, row in zip(self.times.tolist(), self.kind.tolist(), self.values, strict=True):
            if (kind := self.kinds[number]).learnable:
                parts = {each.name: part for each, part in zip(self.sensors, np.split(row, ends), strict=False)}
                features = {name: parts[name] for name in kind.present}
                yield Frame(seconds(time), features, kind.generation, frozenset(kind.newcomers))

    def row(self) -> Row:
        """Each byte of a column lies beside the same byte of its other values, which compresses best."""
        gaps = np.diff(self.times, prepend=self.times[0])[:, None]
        table = np.hstack([each.view(np.uint8) for each in (gaps, self.kind[:, None], self.scores, self.values)])
        data = zlib.compress(json.dumps(self.kinds).encode() + b"\n" + table.T.tobytes())
        layout = wire.encode(Declaration((), self.sensors))
        return Row(FRAMES, int(self.times[0]), int(self.times[-1]), len(self.times), layout, data)

    @classmethod
    def from_row(cls, row: Row) -> Block:
        """Raises ValueError or zlib.error where it is damaged."""
        line, _, body = zlib.decompress(row.data).partition(b"\n")
        table = np.frombuffer(body, np.uint8).reshape(-1, row.frames).T
        gaps, kind, scores, values = map(np.ascontiguousarray, np.hsplit(table, [8, 12, 20]))
        times, kinds = row.first + gaps.view(np.int64)[:, 0].cumsum(), [Kind(*each) for each in json.loads(line)]
        numbers = kind.view(np.int32)[:, 0], scores.view(np.float32), values.view(np.float32)
        return cls(sensors_of(row.layout), kinds, times, *numbers)


@lru_cache(maxsize=16)
def sensors_of(layout: bytes) -> tuple[Sensor, ...]:
    return wire.decode_as(Declaration, layout).sensors


def rounded(value: float) -> float | None:
    """For JSON, with as many digits as a float32 is sure of."""
    return float(f"{value:.6g}") if math.isfinite(value) else None
