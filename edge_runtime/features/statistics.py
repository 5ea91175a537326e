"""The default extractor: eight statistics of each channel, from summaries of runs of readings that can be merged."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from edge_runtime.features.extractor import Doubles, Indices, Samples, Windows
from edge_runtime.features.stacks import alike, by_count, cut
from trainer.interface import Floats

#: A channel's features. A band is the root mean square of the signal in that part of the spectrum.
STATISTICS = ("mean", "spread", "min", "max", "band1", "band2", "band3", "band4")
#: Where the bands meet, as shares of the highest frequency that the sensor's rate can show.
BAND_EDGES = (1 / 8, 1 / 4, 1 / 2)

BLOCK = 256  # readings. A long window is merged from blocks, each summarised once, and its two ragged ends.
LONG = 4 * BLOCK

# A summary's first axis is like `STATISTICS`. The count stands where the spread will, and each band holds its variance.
_MEAN, _COUNT, _MIN, _MAX, _BANDS = 0, 1, 2, 3, slice(4, None)
_EMPTY = np.array([0, 0, np.inf, -np.inf, 0, 0, 0, 0])


class Statistics:
    """Makes `STATISTICS` of each channel."""

    def __init__(self) -> None:
        self._blocks: Doubles | None = None  # the summaries of those in the last long window
        self._first_block = 0

    def names(self, channels: Sequence[str]) -> list[str]:
        return [f"{channel}.{statistic}" for channel in channels for statistic in STATISTICS]

    def extract_all(self, windows: Windows) -> Floats:
        channels, counts = len(windows.series), windows.ends - windows.starts
        features = np.empty((len(counts), channels, len(STATISTICS)), np.float32)
        features.fill(np.nan)
        for count, places in by_count(counts, channels):
            if count <= LONG:
                rows = cut(windows.series, windows.starts[places], count).reshape(-1, count)
                features[places] = _as_features(summarise(rows)).reshape(-1, channels, len(STATISTICS))
        for place, count in enumerate(counts.tolist()):
            if count > LONG:
                features[place] = _as_features(self._summarise_long(windows.samples(place)))
        return features.reshape(len(counts), channels * len(STATISTICS))

    def _summarise_long(self, samples: Samples) -> Doubles:
        """Blocks are numbered from the sensor's first reading, so those of the last long window can be used again."""
        series, start = samples.series, samples.first
        shape = len(STATISTICS), len(series), -1
        first, last = -(-start // BLOCK), (start + series.shape[1]) // BLOCK
        if self._blocks is None or first < self._first_block:
            blocks = np.empty((*shape[:2], 0))
        else:
            blocks = self._blocks[..., first - self._first_block : last - self._first_block]
        left, new, right = (block * BLOCK - start for block in (first, first + blocks.shape[2], last))
        if new < right:
            blocks = np.concatenate([blocks, summarise(series[:, new:right].reshape(-1, BLOCK)).reshape(shape)], axis=2)
        self._blocks, self._first_block = blocks, first
        runs = np.empty((*shape[:2], last - first + 2))
        runs[..., 0], runs[..., 1:-1], runs[..., -1] = summarise(series[:, :left]), blocks, summarise(series[:, right:])
        return _merge(runs)


def summarise(rows: Doubles) -> Doubles:
    """By statistic and row. A row is one channel in one span, with NaN where a reading lacked it."""
    absent = np.isnan(rows)
    if rows.size and not np.count_nonzero(absent):
        return _summarise_complete(np.ascontiguousarray(rows))
    summaries, present = _EMPTY[:, None].repeat(len(rows), axis=1), ~absent
    for count, places in alike(present.sum(axis=1)):
        if count:
            summaries[:, places] = _summarise_complete(rows[places][present[places]].reshape(-1, count))
    return summaries


def _summarise_complete(rows: Doubles) -> Doubles:
    count = rows.shape[1]
    summaries = np.zeros((len(STATISTICS), len(rows)))
    # Measured from its first value, a constant channel has a spread of exactly zero, and no rounding noise to scale up.
    parts = np.fft.rfft(rows - rows[:, :1]).view(np.float64)
    np.add(rows[:, 0], parts[:, 0] / count, out=summaries[_MEAN])
    summaries[_COUNT] = count
    values, row_starts = rows.ravel(), np.arange(0, rows.size, count)
    np.minimum.reduceat(values, row_starts, out=summaries[_MIN])  # much quicker than `min` for many short rows
    np.maximum.reduceat(values, row_starts, out=summaries[_MAX])
    band_starts, weights = _bands(count)
    parts *= parts
    parts *= weights
    np.add.reduceat(parts, band_starts, axis=1, out=summaries[len(STATISTICS) - len(band_starts) :].T)
    return summaries


@lru_cache(maxsize=BLOCK)
def _bands(count: int) -> tuple[Indices, Doubles]:
    """Where each band starts among the real and imaginary parts of a spectrum, and the weights of their squares.

    The weighted squares add up to the variance (Parseval's theorem). Of few readings, the lowest bands are left out.
    """
    bins = np.arange(count // 2 + 1)
    first_bins = np.unique(np.searchsorted(BAND_EDGES, 2 * bins[1:] / count), return_index=True)[1] + 1
    return 2 * first_bins, np.repeat(np.where(2 * bins == count, 1, 2) / count**2, 2)


def _merge(runs: Doubles) -> Doubles:
    """One summary from those of the runs on the last axis. All is exact but how the bands share the variance."""
    counts, means = runs[_COUNT], runs[_MEAN]
    merged = np.empty(runs.shape[:-1])
    merged[_COUNT] = counts.sum(axis=-1)
    merged[_MIN] = runs[_MIN].min(axis=-1)
    merged[_MAX] = runs[_MAX].max(axis=-1)
    shares = counts / np.maximum(merged[_COUNT], 1)[..., None]
    merged[_MEAN] = np.where(merged[_MIN] == merged[_MAX], merged[_MIN], (shares * means).sum(axis=-1))
    merged[_BANDS] = (shares * runs[_BANDS]).sum(axis=-1)
    # What differs between the runs is slower than any of them, so it belongs to the lowest band.
    merged[_BANDS.start] += (shares * np.square(means - merged[_MEAN, ..., None])).sum(axis=-1)
    return merged


def _as_features(summaries: Doubles) -> Doubles:
    """Overwrites the summaries with `STATISTICS`, and returns them by row. A row that had no reading has NaN."""
    counts, bands = summaries[_COUNT], summaries[_BANDS]
    if np.count_nonzero(counts) < len(counts):
        summaries[:, counts == 0] = np.nan
    np.sqrt(bands[0] + bands[1] + bands[2] + bands[3], out=summaries[_COUNT])
    np.sqrt(bands, out=bands)
    return summaries.T
