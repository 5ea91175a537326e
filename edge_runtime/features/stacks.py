"""Stacks: windows with the same number of readings, as one array, so that numpy works on all of them in one call.

A window's result must not depend on the others in its stack, to the last bit, or a replay would differ from the
service. So a stack is contiguous with the readings on its last axis, and sums run along that axis only. Matrix products
and `einsum` are not used, as they choose their order of adding by the shape of the whole.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from edge_runtime.features.extractor import Doubles, Indices, Times, Windows

Mask = NDArray[np.bool_]

MOST_VALUES = 1 << 15  # in a stack of several windows. This bounds the memory, and the work stays in the cache.


def alike(keys: Indices) -> list[tuple[int, Indices]]:
    """Each different key, with the places that have it."""
    groups: dict[int, list[int]] = {}
    for place, key in enumerate(keys.tolist()):
        groups.setdefault(key, []).append(place)
    return [(key, np.array(places)) for key, places in groups.items()]


def in_parts(places: Indices, values_each: int) -> list[Indices]:
    """Splits windows that have so many values each into parts that are small enough for a stack."""
    most = max(MOST_VALUES // values_each, 1)
    return [places[start : start + most] for start in range(0, len(places), most)]


def by_count(counts: Indices, channels: int) -> list[tuple[int, Indices | slice]]:
    """The count of readings, and the places of the windows, for each stack. Empty windows are left out."""
    if len(counts) == 1:  # as in the service, where every microsecond delays an answer
        return [(count, slice(None))] if (count := counts.item()) else []
    return [(count, part) for count, places in alike(counts) if count for part in in_parts(places, count * channels)]


def cut(array: NDArray[Any], starts: Indices, count: int) -> NDArray[Any]:
    """The `count` items of the last axis from each start on, along a new first axis. It must not be changed."""
    if len(starts) == 1:
        return np.ascontiguousarray(array[None, ..., (start := starts.item()) : start + count])
    *rows, length = array.shape
    every_span = as_strided(array, (length - count + 1, *rows, count), (array.strides[-1], *array.strides))
    return np.ascontiguousarray(every_span[starts])


def rows_of(array: NDArray[Any], places: Indices) -> NDArray[Any]:
    """The rows at these rising places, with no copy if they are all."""
    return array if len(places) == len(array) else array[places]


def first_cells(windows: int, channels: int, length: int) -> Indices:
    """Where each row of an array of this shape begins when it is flat. The result's last axis has one item."""
    return np.arange(0, windows * channels * length, length).reshape(windows, channels, 1)


class Stack(NamedTuple):
    """Windows of one sensor that have the same number of readings, which is not zero."""

    places: Indices  # of the windows in their batch
    times: Times  # by window and reading
    series: Doubles  # by window, channel and reading

    def only(self, windows: Indices) -> Stack:
        return Stack(rows_of(self.places, windows), rows_of(self.times, windows), rows_of(self.series, windows))

    def keeping(self, kept: Mask) -> Iterator[Stack]:
        """The stacks that are left of this one if only some readings of each window are kept."""
        for count, windows in alike(kept.sum(axis=1)):
            places, times, series = stack = self.only(windows)
            if count == kept.shape[1]:
                yield stack
            elif count:
                own = rows_of(kept, windows)
                values = series.swapaxes(0, 1)[:, own].reshape(-1, len(places), count).swapaxes(0, 1)
                yield Stack(places, times[own].reshape(-1, count), np.ascontiguousarray(values))

    def complete_parts(self) -> Iterator[tuple[Indices, Stack]]:
        """Each group of channels that came in the same readings, and a stack of just those, which has no NaN."""
        absent = np.isnan(self.series)
        if not np.count_nonzero(absent):
            yield np.arange(absent.shape[1]), self
            return
        windows_of: dict[tuple[int, ...], list[int]] = {}
        for window, patterns in enumerate(absent):
            together: dict[bytes, list[int]] = {}
            for channel, pattern in enumerate(patterns):
                together.setdefault(pattern.tobytes(), []).append(channel)
            for group in together.values():
                windows_of.setdefault(tuple(group), []).append(window)
        for channels, windows in windows_of.items():
            places, times, series = self.only(np.array(windows))
            for part in Stack(places, times, series.take(channels, axis=1)).keeping(~absent[windows, channels[0]]):
                yield np.array(channels), part


def stacks(windows: Windows) -> Iterator[Stack]:
    """All the windows that are not empty."""
    for count, places in by_count(windows.ends - windows.starts, len(windows.series)):
        starts = windows.starts[places]
        yield Stack(
            np.arange(len(windows))[places], cut(windows.times, starts, count), cut(windows.series, starts, count)
        )
