"""Recent frames of a temporary ledger, as the arrays that they came in. Most are dropped before anyone asks."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from edge_runtime import wire
from edge_runtime.features.extractor import Times
from edge_runtime.store.ledger.database import FrameRow
from trainer.interface import Frames


class _Block(NamedTuple):
    times: Times
    declaration: bytes
    frames: Frames

    def rows(self, wanted: Times) -> Iterator[FrameRow]:
        """`wanted` is in order."""
        among = wanted[wanted.searchsorted(self.times[0]) : wanted.searchsorted(self.times[-1], "right")]
        if len(among):
            data = wire.encode_all(self.frames)
            for place in np.flatnonzero(np.isin(self.times, among)).tolist():
                yield FrameRow(int(self.times[place]), 0, self.declaration, data[place])


class Held:
    def __init__(self) -> None:
        self._blocks: list[_Block] = []  # oldest first

    def add(self, times: Sequence[int], declaration: bytes, frames: Frames) -> None:
        own = {name: values.copy() for name, values in frames.features.items()}  # Views would keep much more alive.
        self._blocks.append(_Block(np.array(times), declaration, frames._replace(features=own)))

    def rows(self, times: Sequence[int]) -> list[FrameRow]:
        """Those of these that it has."""
        near = (each for each in self._blocks if each.times[0] <= times[-1] and each.times[-1] >= times[0])
        return [row for block in near for row in block.rows(np.array(times))]

    def release(self, times: Times, keep: NDArray[np.bool_], recent: int) -> tuple[list[FrameRow], Times]:
        """Give up the blocks that begin before the `recent` newest of all the `times`.

        Returns the rows that are to be kept elsewhere from now on, and the times that are to be deleted there.
        """
        leaving = [each for each in self._blocks if each.times[0] < times[-recent]]
        del self._blocks[: len(leaving)]
        kept, here = times[keep], np.concatenate([times[:0], *(each.times for each in leaving)])
        return [row for block in leaving for row in block.rows(kept)], np.setdiff1d(times[~keep], here, True)
