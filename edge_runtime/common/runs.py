"""Runs of equal values."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import TypeVar

_T = TypeVar("_T")


def runs(values: Iterable[_T]) -> Iterator[tuple[_T, slice]]:
    """Each run's value and its places.

    >>> [(value, places.start, places.stop) for value, places in runs("aab")]
    [('a', 0, 2), ('b', 2, 3)]
    """
    stop = 0
    for value, run in groupby(values):
        start, stop = stop, stop + len(list(run))
        yield value, slice(start, stop)
