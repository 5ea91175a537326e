"""Turns readings that have gaps or uneven times into runs of evenly spaced samples, of which a spectrum can be made."""

from __future__ import annotations

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from edge_runtime.features.extractor import Doubles, Indices, Times
from edge_runtime.features.stacks import alike, first_cells, in_parts, rows_of
from edge_runtime.features.timing import FEWEST

LONGEST_FILLED = 16  # lost samples in a row. A longer gap ends a run.
FINE = 16  # the parts of a period to which uneven times are rounded
MOST_MOVED = 4096  # samples. In a longer run they are taken as evenly spaced, to bound the cost.
ROUNDS = 12  # of fitting the strongest frequencies that are left


class EvenRuns(NamedTuple):
    """The samples of those windows of a stack whose runs have the same lengths."""

    windows: Indices
    runs: list[Doubles]  # each by window, channel and sample, and less its mean


def even_runs(times: Times, series: Doubles, slots: Indices) -> list[EvenRuns]:
    """For a stack and its `Timing.slots`. Runs too short for a spectrum are left out, as are windows with no other."""
    series = series - series[..., :1]  # a constant is then exactly zero
    ends_run = slots[:, 1:] - slots[:, :-1] > LONGEST_FILLED + 1
    # Windows of one run are alike if it has the same length. Each of the others is a group of its own.
    groups = []
    for _, windows in alike(np.where(ends_run.any(axis=1), -1 - np.arange(len(slots)), slots[:, -1])):
        own_times, own_series, own_slots = rows_of(times, windows), rows_of(series, windows), rows_of(slots, windows)
        bounds = [0, *(ends_run[windows[0]].nonzero()[0] + 1).tolist(), times.shape[1]]
        spans = [slice(start, end) for start, end in pairwise(bounds) if end - start >= FEWEST]
        if runs := [_evenly(own_times[:, span], own_series[..., span], own_slots[:, span]) for span in spans]:
            groups.append(EvenRuns(windows, runs))
    return groups


def _evenly(times: Times, series: Doubles, slots: Indices) -> Doubles:
    """One run of each window, less its mean, with lost samples filled in and uneven ones moved."""
    windows, channels, readings = series.shape
    series, slots = series - series.sum(axis=2, keepdims=True) / readings, slots - slots[:, :1]
    count = slots.item(-1) + 1
    even, unmoved = series if count == readings else np.empty((windows, channels, count)), np.ones(windows, np.bool_)
    jittering, stated = _stated_places(times, slots, count)
    # The fine grids of a part hold four times the values of a stack. In smaller parts the calls cost too much.
    for part in in_parts(np.arange(len(jittering)), channels * count * FINE // 2):
        own = jittering[part]
        # Times of delivery jitter while the samples stay evenly spaced. The true times give the sharper peaks.
        own_series = series[own]
        sharper = _peaks(own_series, stated[part], count, FINE) > _peaks(own_series, slots[own], count, 1)
        if len(moved := own[sharper]):
            even[moved], unmoved[moved] = _fit(series[moved], slots[moved], stated[part[sharper]], count, FINE), False
    if count > readings:
        for part in in_parts(unmoved.nonzero()[0], channels * count):
            even[part] = _fit(series[part], slots[part], slots[part], count, 1)
    return even


def _stated_places(times: Times, slots: Indices, count: int) -> tuple[Indices, Indices]:
    """The windows whose times do not agree with their slots, and the places of their readings on the fine grid."""
    readings, steps = times.shape[1], times[:, 1:] - times[:, :-1]
    # Within a block the steps are equal, but for rounding.
    jitters = (np.abs(steps[:, 1:] - steps[:, :-1]) > 1).sum(axis=1) > (readings - 2) / 2
    if count > MOST_MOVED or not len(windows := jitters.nonzero()[0]):
        return slots[:0, 0], slots[:0]
    elapsed = times[windows] - times[windows, :1]
    stated = np.rint(elapsed * (FINE * (count - 1) / elapsed[:, -1:])).astype(np.int64)
    differs = np.abs(stated - FINE * slots[windows]).sum(axis=1) > readings / 2
    return windows[differs], stated[differs]


def _peaks(series: Doubles, places: Indices, count: int, fine: int) -> Doubles:
    """For each window, the sum of its channels' highest peaks, if the readings were taken at these places."""
    cells = _cells(series, places, count, fine)
    peaks: Doubles = np.abs(_transform(series, cells, count, fine)).max(axis=2).sum(axis=1)
    return peaks


def _fit(series: Doubles, slots: Indices, places: Indices, count: int, fine: int) -> Doubles:
    """`count` even samples of the strongest frequencies in the readings. Straight lines would add other frequencies."""
    even, rest = np.zeros((*series.shape[:2], count)), series.copy()
    cells = _cells(series, places, count, fine)
    for _ in range(ROUNDS):
        spectrum = _transform(rest, cells, count, fine)
        sizes = np.abs(spectrum)
        part = np.fft.irfft(spectrum * (sizes >= 0.7 * sizes.max(axis=2, keepdims=True)), 2 * count * fine)
        seen = part.take(cells)
        gain = (seen * rest).sum(axis=2, keepdims=True) / np.maximum(np.square(seen).sum(axis=2, keepdims=True), 1e-300)
        even += gain * part[..., : count * fine : fine]
        rest -= gain * seen
    even[np.arange(len(even))[:, None], :, slots] += rest.swapaxes(1, 2)
    return even


def _cells(series: Doubles, places: Indices, count: int, fine: int) -> Indices:
    """Where each value lies, if the grids of all windows and channels are laid end to end.

    A grid has `fine` places a sample. Its second half stays empty, which prevents wrapping.
    """
    windows, channels, _ = series.shape
    return first_cells(windows, channels, 2 * count * fine) + places[:, None]


def _transform(series: Doubles, cells: Indices, count: int, fine: int) -> NDArray[np.complex128]:
    """The spectrum up to half the rate, of values that lie in these cells."""
    windows, channels, _ = series.shape
    grids = np.bincount(cells.ravel(), series.ravel(), windows * channels * 2 * count * fine)
    return np.fft.rfft(grids.reshape(windows, channels, -1))[..., : count + 1]
