"""Frames in time order with their predictions, as arrays and as bytes. Times are the pipeline's microseconds."""

from __future__ import annotations

import itertools
import json
import zlib
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import astuple
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from edge_runtime.common.micros import micros
from edge_runtime.features.extractor import Times
from edge_runtime.records import Reason
from edge_runtime.store.frames.rows import Row
from trainer.interface import Floats, Frames, Sensor
from trainer.layout import rearranged

BLOCK_FRAMES, BLOCK_SPAN = 256, micros(6 * 3600)  # the most of a stored block, which one bad sector can destroy
NO_OVERLAP = 0


class Kind(NamedTuple):
    """What many frames in a row have in common."""

    prediction: str | None  # None where there was no model
    generation: int
    phase: str | None
    model_version: int | None
    learnable: bool  # A frame is not while the machine is off or silenced.
    present: tuple[str, ...]
    newcomers: tuple[str, ...]
    reason: Reason | None = None

    @property
    def overlap_group(self) -> int:
        """The same for the frames of one overlap that had the same prediction."""
        return 1 + zlib.crc32(f"{self.generation} {self.prediction}".encode()) if self.newcomers else NO_OVERLAP


class Block(NamedTuple):
    """Each array has a row for each frame."""

    sensors: tuple[Sensor, ...]
    kinds: list[Kind]
    times: Times
    kind: NDArray[np.int32]  # a place in `kinds`
    scores: Floats  # confidence and novelty
    values: Floats  # the sensors' features side by side

    @classmethod
    def unanswered(cls, declared: Iterable[Sensor], frames: Frames) -> Block:
        """Of frames whose predictions are not known."""
        sensors, count = tuple(each for each in declared if each.name in frames.features), len(frames.stamps)
        kind = Kind(None, frames.generation, None, None, True, tuple(frames.features), tuple(sorted(frames.newcomers)))
        values = np.hstack([np.empty((count, 0), np.float32), *(frames.features[each.name] for each in sensors)])
        times, scores = np.round(frames.stamps * 1e6).astype(np.int64), np.full((count, 2), np.nan, np.float32)
        return cls(sensors, [kind], times, np.zeros(count, np.int32), scores, values)

    @property
    def size(self) -> int:
        return len(self.times)

    @property
    def first(self) -> int:
        return int(self.times[0])

    @property
    def last(self) -> int:
        return int(self.times[-1])

    @property
    def features(self) -> list[str]:
        return [name for sensor in self.sensors for name in sensor.features]

    def column(self, attribute: str) -> NDArray[Any]:
        """That of each frame's kind."""
        return np.array([getattr(each, attribute) for each in self.kinds])[self.kind]

    def only(self, rows: slice | NDArray[Any]) -> Block:
        return Block(self.sensors, self.kinds, self.times[rows], self.kind[rows], self.scores[rows], self.values[rows])

    def between(self, first: int, last: int) -> Block:
        return self.only(slice(self.times.searchsorted(first), self.times.searchsorted(last, "right")))

    def pieces(self, most: int) -> Iterator[Block]:
        return (self.only(slice(start, start + most)) for start in range(0, self.size, most))

    def cut_at_changes(self, *attributes: str) -> Iterator[Block]:
        """Parts within which these attributes of the frames' kinds stay the same."""
        numbers: dict[Hashable, int] = {}
        keys = [numbers.setdefault(tuple(getattr(x, name) for name in attributes), len(numbers)) for x in self.kinds]
        return map(self.only, _runs(np.array(keys)[self.kind]))

    def frames(self) -> Iterator[Frames]:
        """As a learner takes them."""
        ends = itertools.accumulate((len(sensor.features) for sensor in self.sensors), initial=0)
        columns = {each.name: slice(*span) for each, span in zip(self.sensors, itertools.pairwise(ends), strict=True)}
        for part in self.cut_at_changes("present", "generation", "newcomers"):
            kind = self.kinds[part.kind[0]]
            features = {name: part.values[:, columns[name]] for name in kind.present}
            yield Frames(part.times / 1e6, features, kind.generation, frozenset(kind.newcomers))

    def updated(self, newer: Block) -> list[Block] | None:
        """With the frames of `newer` in place of its own at the same times. None if that changes nothing.

        A frame with the same readings and no prediction does not replace one that has its prediction.
        """
        _, ours, theirs = np.intersect1d(self.times, newer.times, assume_unique=True, return_indices=True)
        before, after = rearranged(self.values[ours], self.features, newer.features, np.nan), newer.values[theirs]
        is_same = ((before == after) | (np.isnan(before) & np.isnan(after))).all(axis=1)
        is_same &= np.isnan(newer.scores[theirs, 0]) & self.column("learnable")[ours]
        newer = newer.only(np.delete(np.arange(newer.size), theirs[is_same]))
        return list(joined(in_order([self.only(~np.isin(self.times, newer.times)), newer]))) if newer.size else None

    def row(self, tier: int, compression: int = 6) -> Row:
        """Each byte of a column lies beside the same byte of its other values, which compresses best."""
        used, kind = np.unique(self.kind, return_inverse=True)
        columns = np.diff(self.times, prepend=self.first)[:, None], kind.astype(np.int32)[:, None], *self[4:]
        table = np.hstack([np.ascontiguousarray(each).view(np.uint8) for each in columns])
        kinds = json.dumps([self.kinds[number] for number in used], separators=(",", ":")).encode()
        data = zlib.compress(kinds + b"\n" + table.T.tobytes(), compression)
        return Row(tier, self.first, self.last, self.size, _layout_of(self.sensors, _conversions(self.sensors)), data)

    @classmethod
    def from_row(cls, row: Row) -> Block:
        """Raises ValueError where it is damaged."""
        try:
            line, _, body = zlib.decompress(row.data).partition(b"\n")
            table = np.frombuffer(body, np.uint8).reshape(-1, row.frames).T
            gaps, kind, scores, values = map(np.ascontiguousarray, np.hsplit(table, [8, 12, 20]))
            times, sensors = row.first + gaps.view(np.int64)[:, 0].cumsum(), sensors_of(row.layout)
        except (zlib.error, TypeError) as error:
            raise ValueError(str(error)) from error
        if times[-1] != row.last:
            raise ValueError("a block's times are wrong")
        kinds = [Kind._make(tuple(x) if isinstance(x, list) else x for x in Kind(*each)) for each in json.loads(line)]
        return cls(sensors, kinds, times, kind.view(np.int32)[:, 0], scores.view(np.float32), values.view(np.float32))


def _runs(keys: NDArray[Any]) -> Iterator[slice]:
    """The stretches of equal keys."""
    ends = [0, *(np.flatnonzero(keys[1:] != keys[:-1]) + 1).tolist(), len(keys)]
    return itertools.starmap(slice, itertools.pairwise(ends if len(keys) else ()))


def in_order(blocks: Sequence[Block]) -> Iterator[Block]:
    """The frames of blocks that may lie within each other, as parts that follow each other."""
    if not blocks:
        return
    source = np.repeat(np.arange(len(blocks)), [each.size for each in blocks])
    times = np.concatenate([each.times for each in blocks])
    order = np.argsort(times, kind="stable")
    source, times = source[order], times[order]
    for run in _runs(source):
        yield blocks[source[run.start]].between(times[run.start], times[run.stop - 1])


def joined(blocks: Iterable[Block], most: int = BLOCK_FRAMES) -> Iterator[Block]:
    """Blocks that follow each other, as blocks of up to `most` frames. A sensor that changes begins a new one."""
    waiting: list[Block] = []
    sensors: dict[str, Sensor] = {}
    count = 0
    for block in blocks:
        for run in _runs(block.times // BLOCK_SPAN):
            rest = block.only(run)
            while rest.size:
                known = [sensors.get(each.name, each) for each in rest.sensors]
                is_alike = (*known,) == rest.sensors and _conversions(known) == _conversions(rest.sensors)
                is_near = waiting and waiting[0].first // BLOCK_SPAN == rest.first // BLOCK_SPAN
                if waiting and not (is_alike and is_near and count < most):
                    yield _concatenated(waiting, tuple(sensors.values()))
                    waiting, sensors, count = [], {}, 0
                room = most - count
                waiting.append(rest.only(slice(room)))
                sensors |= {each.name: each for each in rest.sensors}
                rest, count = rest.only(slice(room, None)), count + waiting[-1].size
    if waiting:
        yield _concatenated(waiting, tuple(sensors.values()))


def _concatenated(blocks: Sequence[Block], sensors: tuple[Sensor, ...]) -> Block:
    if len(blocks) == 1:
        return blocks[0]
    numbers: dict[Kind, int] = {}
    features = [name for sensor in sensors for name in sensor.features]
    kind = [np.array([numbers.setdefault(each, len(numbers)) for each in x.kinds], np.int32)[x.kind] for x in blocks]
    values = [x.values if x.sensors == sensors else rearranged(x.values, x.features, features, np.nan) for x in blocks]
    times, scores = np.concatenate([x.times for x in blocks]), np.concatenate([x.scores for x in blocks])
    return Block(sensors, list(numbers), times, np.concatenate(kind), scores, np.concatenate(values))


def _conversions(sensors: Iterable[Sensor]) -> tuple[str, ...]:
    """Sensors that are equal may differ in these."""
    return tuple(each.conversion for each in sensors)


@lru_cache(maxsize=16)
def _layout_of(sensors: tuple[Sensor, ...], _conversions: tuple[str, ...]) -> bytes:
    return json.dumps(["declare", [], list(map(astuple, sensors))], separators=(",", ":")).encode() + b"\n"


@lru_cache(maxsize=16)
def sensors_of(layout: bytes) -> tuple[Sensor, ...]:
    """Raises ValueError where it is damaged."""
    _, _, sensors, *_ = json.loads(layout)
    return tuple(Sensor(name, tuple(names), shape and tuple(shape), *rest) for name, names, shape, *rest in sensors)
