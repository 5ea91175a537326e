"""The newest frames, which are in memory until there are enough for a block. Times are microseconds."""

from __future__ import annotations

import math
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from edge_runtime.common.micros import LONG_AGO, NEVER
from edge_runtime.records import Prediction
from edge_runtime.store.frames.blocks import Block, Kind
from trainer.interface import Frames, Sensor

_BESIDE_VALUES = 20  # bytes of a frame
_EACH_BLOCK = 1000  # bytes that Python needs for one


class GrowingBlock:
    """Frames of the same sensors, in columns that are cheap to add to."""

    def __init__(self, declared: Iterable[Sensor], like: Frames, learnable: bool) -> None:
        self.shape = like.generation, like.newcomers, learnable, *like.features
        self.sensors = tuple(each for each in declared if each.name in like.features)
        self.frame_bytes = _BESIDE_VALUES + 4 * sum(len(each.features) for each in self.sensors)
        self.kinds: list[Kind] = []
        self.times, self.kind, self._scores = array("q"), array("i"), array("f")
        self._values = {name: bytearray() for name in like.features}
        self._numbers: dict[Any, int] = {}
        self._common = Kind(None, like.generation, None, None, learnable, (*like.features,), (*sorted(like.newcomers),))

    def add(self, times: Sequence[int], frames: Frames, predictions: Sequence[Prediction | None]) -> None:
        self.times.extend(times)
        for name, values in frames.features.items():
            self._values[name] += np.asarray(values, np.float32).tobytes()
        numbers, kind = self._numbers, []
        scores: list[float] = []
        for said in predictions:
            if said is None:
                key: Any = None, None, None, None
                scores += math.nan, math.nan
            else:
                key = said.prediction, said.phase, said.model_version, said.reason
                scores += said.confidence, math.nan if said.novelty is None else said.novelty
            if key not in numbers:
                numbers[key] = len(numbers)
                self.kinds.append(
                    self._common._replace(prediction=key[0], phase=key[1], model_version=key[2], reason=key[3])
                )
            kind.append(numbers[key])
        self.kind.fromlist(kind)
        self._scores.fromlist(scores)

    def between(self, first: int, last: int) -> Block:
        """A copy."""
        start, end = bisect_left(self.times, first), bisect_right(self.times, last)
        count = max(end - start, 0)
        parts = [np.empty((count, 0), np.float32)]
        for sensor in self.sensors:
            width = len(sensor.features)
            own = self._values[sensor.name][4 * width * start : 4 * width * end]
            parts.append(np.frombuffer(own, np.float32).reshape(count, width))
        times, kind = np.array(self.times[start:end], np.int64), np.array(self.kind[start:end], np.int32)
        scores = np.array(self._scores[2 * start : 2 * end], np.float32).reshape(count, 2)
        return Block(self.sensors, list(self.kinds), times, kind, scores, np.hstack(parts))


class Tail:
    """It has no lock of its own."""

    def __init__(self, blocks: Iterable[Block] = ()) -> None:
        self._declared: Sequence[Sensor] = ()
        self._growing: GrowingBlock | None = None
        self._blocks = list(blocks)
        self.bytes = sum(map(_memory, self._blocks))
        self.last = self._blocks[-1].last if self._blocks else LONG_AGO

    @property
    def first(self) -> int:
        return self._blocks[0].first if self._blocks else self._growing.times[0] if self._growing else NEVER

    def declare(self, sensors: Sequence[Sensor]) -> None:
        """Say what the features of the frames from now on are."""
        self._close_block()
        self._declared = sensors

    def add(
        self, times: Sequence[int], frames: Frames, predictions: Sequence[Prediction | None], learnable: bool
    ) -> GrowingBlock:
        """Returns the block that they are now the end of."""
        growing = self._growing
        if growing is None or growing.shape != (frames.generation, frames.newcomers, learnable, *frames.features):
            self._close_block()
            growing = self._growing = GrowingBlock(self._declared, frames, learnable)
            self.bytes += _EACH_BLOCK
        growing.add(times, frames, predictions)
        self.bytes += growing.frame_bytes * len(times)
        self.last = times[-1]
        return growing

    def between(self, first: int, last: int) -> list[Block]:
        start = bisect_left(self._blocks, first, key=lambda each: each.last)
        end = bisect_right(self._blocks, last, key=lambda each: each.first)
        parts = [each.between(first, last) for each in self._blocks[start:end]]
        parts += [self._growing.between(first, last)] if self._growing else []
        return [each for each in parts if each.size]

    def keep(self, choose: Callable[[Block], Block]) -> None:
        """Keep of each block only what `choose` returns for it."""
        self._close_block()
        self._blocks = [each for each in map(choose, self._blocks) if each.size]
        self.bytes = sum(map(_memory, self._blocks))

    def _close_block(self) -> None:
        if self._growing:
            self._blocks.append(self._growing.between(LONG_AGO, NEVER))
        self._growing = None


def _memory(block: Block) -> int:
    return _EACH_BLOCK + block.values.nbytes + _BESIDE_VALUES * block.size
