"""One machine's labelled frames, as a table."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from edge_runtime.common.micros import LONG_AGO, NEVER
from edge_runtime.store.ledger import Ledger
from edge_runtime.store.ledger.entries import BASELINE
from edge_runtime.store.ledger.lessons import Keys
from trainer.interface import Floats
from trainer.layout import Bools, Ints, rearranged


class Labelled(NamedTuple):
    """Each array has a row for each frame, oldest first."""

    features: list[str]
    values: Floats  # NaN where a frame lacks the feature
    names: NDArray[np.str_]
    times: NDArray[np.float64]
    presumed: Bools  # part of a baseline, and labelled by nobody
    keys: Keys  # the same for the same readings and class, whatever their time and their names

    def rows(self, chosen: Bools | Ints) -> Labelled:
        arrays: list[Any] = [each[chosen] for each in self[1:]]
        return Labelled(self.features, *arrays)

    def columns(self, features: Sequence[str]) -> Labelled:
        """Without the frames that have none of them."""
        values = rearranged(self.values, self.features, features, np.nan)
        return self._replace(features=list(features), values=values).rows(~np.isnan(values).all(axis=1))

    def of(self, name: str) -> Floats:
        values: Floats = self.values[self.names == name]
        return values

    @property
    def classes(self) -> list[str]:
        return list(dict.fromkeys(self.names.tolist()))


def read_labelled(ledger: Ledger) -> Labelled:
    """What the machine was itself taught is not among them."""
    stretches = list(_stretches(ledger))
    features = list(dict.fromkeys(feature for each in stretches for feature in each.features))
    empty = np.zeros((0, len(features)), np.float32), np.zeros(0), np.zeros(0, np.str_), np.zeros(0, bool)
    parts = [_stretch(features, *empty), *stretches]
    parts = [each._replace(values=rearranged(each.values, each.features, features, np.nan)) for each in parts]
    return Labelled(features, *(np.concatenate(arrays) for arrays in zip(*(each[1:] for each in parts), strict=True)))


def _stretches(ledger: Ledger) -> Iterator[Labelled]:
    """All the frames are read in one pass, since a log may have a label for each."""
    runs = [run for run in ledger.runs(LONG_AGO, NEVER) if run.name is not None]
    starts, names = np.array([run.first for run in runs], np.int64), np.array([run.name for run in runs], np.str_)
    presumed = np.array([run.entry is not None and run.entry.origin == BASELINE for run in runs], bool)
    times = [time for run in runs for time in ledger.kept.times(run.first, run.last)]
    for block in (part for whole in ledger.frames.read(times) for part in whole.cut_at_changes("present")):
        if present := block.kinds[block.kind[0]].present:
            features = [name for sensor in block.sensors if sensor.name in present for name in sensor.features]
            values, run = (
                rearranged(block.values, block.features, features, np.nan),
                starts.searchsorted(block.times, "right") - 1,
            )
            yield _stretch(
                features, np.where(np.isinf(values), np.nan, values), block.times / 1e6, names[run], presumed[run]
            )


def _stretch(
    features: list[str], values: Floats, times: NDArray[np.float64], names: NDArray[np.str_], presumed: Bools
) -> Labelled:
    # Sorted, since another map may have the sensors in another order. That puts NaN last.
    rows = zip(np.sort(values, axis=1), (~np.isnan(values)).sum(axis=1).tolist(), names.tolist(), strict=True)
    readings = (row[:count].tobytes() + name.encode() for row, count, name in rows)
    keys = np.frombuffer(b"".join(hashlib.blake2b(each, digest_size=8).digest() for each in readings), np.uint64)
    return Labelled(features, values, names, times, presumed, keys)
