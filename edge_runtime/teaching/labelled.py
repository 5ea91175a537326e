"""One machine's labelled frames, as a table."""

from __future__ import annotations

import hashlib
import itertools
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
    parts = [_stretch(features, np.zeros((0, len(features)), np.float32), [], "", False), *stretches]
    parts = [each._replace(values=rearranged(each.values, each.features, features, np.nan)) for each in parts]
    return Labelled(features, *(np.concatenate(arrays) for arrays in zip(*(each[1:] for each in parts), strict=True)))


def _stretches(ledger: Ledger) -> Iterator[Labelled]:
    for first, last, entry in ledger.runs(LONG_AGO, NEVER):
        if entry is None or entry.name is None:
            continue
        pairs = ledger.frames(ledger.times(first, last))
        for (sensors, present), alike in itertools.groupby(pairs, lambda x: (x[0].sensors, tuple(x[1].features))):
            if present:
                frames, named = [frame for _, frame in alike], {sensor.name: sensor.features for sensor in sensors}
                features = [feature for name in present for feature in named[name]]
                values = np.array([np.concatenate([*frame.features.values()]) for frame in frames])
                yield _stretch(features, values, [x.stamp for x in frames], entry.name, entry.origin == BASELINE)


def _stretch(features: list[str], values: Floats, times: list[float], name: str, presumed: bool) -> Labelled:
    values[np.isinf(values)] = np.nan
    # Sorted, since another map may have the sensors in another order.
    readings = (np.sort(row[~np.isnan(row)]).tobytes() + name.encode() for row in values)
    keys = np.frombuffer(b"".join(hashlib.blake2b(each, digest_size=8).digest() for each in readings), np.uint64)
    return Labelled(features, values, np.full(len(times), name), np.array(times), np.full(len(times), presumed), keys)
