"""Finds the readings and blocks of readings that were delivered twice."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from edge_runtime.features.extractor import Doubles, Times
from edge_runtime.features.stacks import Mask, Stack
from edge_runtime.features.timing import FEWEST

FEWEST_WITH_COPIES = 4  # readings in a window. Among fewer, a copy cannot be told from a value that repeats.


def without_copies(stack: Stack) -> Iterator[Stack]:
    """The same windows, less what was delivered again."""
    for part in _without(stack, _copied_blocks(stack)):
        yield from _without(part, _copied_readings(part))


def _without(stack: Stack, copies: Mask | None) -> Iterator[Stack]:
    return iter([stack]) if copies is None else stack.keeping(~copies)


def _copied_readings(stack: Stack) -> Mask | None:
    """The same values, before the next reading was due: well before, unless the readings otherwise differ."""
    _, times, series = stack
    count = times.shape[1]
    if count < FEWEST_WITH_COPIES or not np.count_nonzero(same := (series[..., 1:] == series[..., :-1]).all(axis=1)):
        return None
    steps, mean = times[:, 1:] - times[:, :-1], (times[:, -1:] - times[:, :1]) / (count - 1)
    if not np.count_nonzero(same & (steps < 0.9 * mean)):
        return None
    copies = np.zeros(times.shape, np.bool_)
    for share, fewest in ((0.5, 0), (0.9, 0.9 * same.sum(axis=1))):  # Where both hold, the second decides.
        early = steps < share * mean
        suspects = early & same
        found = suspects.sum(axis=1)
        # Where readings come in bursts, or faster than the mean as in a block, some are equal by chance.
        holds = (np.maximum(0.9 * early.sum(axis=1), fewest) <= found) & (found <= 0.8 * count)
        np.copyto(copies[:, 1:], suspects, where=holds[:, None])
    return copies


def _copied_blocks(stack: Stack) -> Mask | None:
    """Time never goes back, so all of a block's copy has the time of the last sample before it."""
    _, times, series = stack
    if not np.count_nonzero(sharing := times[:, FEWEST:] == times[:, :-FEWEST]):
        return None
    copies = np.zeros(times.shape, np.bool_)
    for window in np.flatnonzero(sharing.any(axis=1)).tolist():
        for copy in _blocks_that_repeat(times[window], series[window]):
            copies[window, copy] = True
    return copies


def _blocks_that_repeat(times: Times, series: Doubles) -> Iterator[slice]:
    """In one window."""
    bounds = np.concatenate([[0], np.flatnonzero(times[1:] != times[:-1]) + 1, [len(times)]])
    ends, sharing = bounds[1:], bounds[1:] - bounds[:-1]
    for end, count in zip(ends[sharing > FEWEST].tolist(), sharing[sharing > FEWEST].tolist(), strict=True):
        for size in (count - 1, count // 2):  # the first had times of its own, or this one too
            copy, first = series[:, end - size : end], series[:, max(end - 2 * size, 0) : end - size]
            if np.array_equal(copy, first) and np.count_nonzero(np.diff(copy)) >= FEWEST:
                yield slice(end - size, end)
