"""The default extractor: eight statistics of each channel, from summaries of runs of readings that can be merged."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from edge_runtime.features.extractor import Doubles, Samples, Times
from trainer.interface import Floats

#: A channel's features. A band is the root mean square of the signal in that part of the spectrum.
STATISTICS = ("mean", "spread", "min", "max", "band1", "band2", "band3", "band4")
#: Where the bands meet, as shares of the highest frequency that the sensor's rate can show.
BAND_EDGES = (1 / 8, 1 / 4, 1 / 2)

BLOCK = 256  # readings. A long window is merged from blocks, each summarised once, and its two ragged ends.
LONG = 4 * BLOCK
AT_ONCE = 1 << 16  # values that are summarised together, and still fit a processor's cache

# A summary has a row for each channel. The count stands where the spread will, and each band holds its variance.
_MEAN, _COUNT, _MIN, _MAX, _BANDS = 0, 1, 2, 3, slice(4, None)
_EMPTY = np.array([0, 0, np.inf, -np.inf, 0, 0, 0, 0])


class Statistics:
    def __init__(self) -> None:
        self._blocks: Doubles | None = None  # the summaries of those in the last long window
        self._first_block = 0

    def names(self, channels: Sequence[str]) -> list[str]:
        return [f"{channel}.{statistic}" for channel in channels for statistic in STATISTICS]

    def extract(self, samples: Samples) -> Floats:
        times, series, first = samples.times, samples.series, samples.first
        return as_features(summarise(series) if len(times) <= LONG else self._summarise_long(series, first))

    def _summarise_long(self, series: Doubles, start: int) -> Doubles:
        channels, count = series.shape
        first, last = -(-start // BLOCK), (start + count) // BLOCK
        known = np.empty((0, channels, len(STATISTICS))) if self._blocks is None else self._blocks
        blocks = known[first - self._first_block :]
        left, new, right = (block * BLOCK - start for block in (first, first + len(blocks), last))
        if new < right:
            fresh = summarise(series[:, new:right].reshape(-1, BLOCK)).reshape(channels, -1, len(STATISTICS))
            blocks = np.concatenate([blocks, fresh.swapaxes(0, 1)])
        self._blocks, self._first_block = blocks, first
        return merge(np.concatenate([blocks, [summarise(series[:, :left]), summarise(series[:, right:])]]))


def of_windows(readings: Doubles, starts: Times, ends: Times) -> Floats:
    """The features of many short windows that lack no value. There is a row for each reading, and each window."""
    channels, counts = readings.shape[1], ends - starts
    features = np.empty((len(starts), channels * len(STATISTICS)), np.float32)
    for count in set(counts.tolist()):
        alike, step = np.flatnonzero(counts == count), AT_ONCE // (channels * count) + 1
        for chosen in (alike[at : at + step] for at in range(0, len(alike), step)):
            windows = readings[starts[chosen] + np.arange(count)[:, None]].reshape(count, -1).T
            features[chosen] = as_features(_summarise_whole(windows)).reshape(len(chosen), -1)
    return features


def summarise(series: Doubles) -> Doubles:
    """`series` has a row for each channel, with NaN where a reading lacked it."""
    if series.size and not np.isnan(series.sum()):
        return _summarise_whole(series)
    summary = np.tile(_EMPTY, (len(series), 1))
    present = ~np.isnan(series)
    counts = present.sum(axis=1)
    for count in set(counts.tolist()) - {0}:
        alike = counts == count
        summary[alike] = _summarise_whole(series[alike][present[alike]].reshape(-1, count))
    return summary


def _summarise_whole(series: Doubles) -> Doubles:
    count = series.shape[1]
    summary = np.empty((len(series), len(STATISTICS)))
    # Measured from its first value, a constant channel has a spread of exactly zero, and no rounding noise to scale up.
    spectrum = np.ascontiguousarray(np.fft.rfft(series - series[:, :1]))
    summary[:, _MEAN] = series[:, 0] + spectrum[:, 0].real / count
    summary[:, _COUNT] = count
    summary[:, _MIN] = series.min(axis=1)
    summary[:, _MAX] = series.max(axis=1)
    summary[:, _BANDS] = np.einsum("cf,bf->cb", np.square(spectrum.view(np.float64)), _band_weights(count))
    return summary


@lru_cache(maxsize=64)
def _band_weights(count: int) -> Doubles:
    """Takes the squared real and imaginary parts of a spectrum to variances (Parseval's theorem)."""
    bins = np.arange(count // 2 + 1)
    weights = np.zeros((len(BAND_EDGES) + 1, len(bins)))
    weights[np.searchsorted(BAND_EDGES, 2 * bins / count), bins] = np.where(2 * bins == count, 1, 2) / count**2
    weights[:, 0] = 0
    return np.repeat(weights, 2, axis=1)


def merge(summaries: Doubles) -> Doubles:
    """One summary from those of consecutive runs. All is exact but how the variance is shared among the bands."""
    counts, means = summaries[..., _COUNT], summaries[..., _MEAN]
    merged = np.empty(summaries.shape[1:])
    merged[:, _COUNT] = counts.sum(axis=0)
    merged[:, _MIN] = summaries[..., _MIN].min(axis=0)
    merged[:, _MAX] = summaries[..., _MAX].max(axis=0)
    shares = counts / np.maximum(merged[:, _COUNT], 1)
    merged[:, _MEAN] = np.where(merged[:, _MIN] == merged[:, _MAX], merged[:, _MIN], (shares * means).sum(axis=0))
    merged[:, _BANDS] = np.einsum("rc,rcb->cb", shares, summaries[..., _BANDS])
    # What differs between the runs is slower than any of them, so it belongs to the lowest band.
    merged[:, _BANDS.start] += (shares * np.square(means - merged[:, _MEAN])).sum(axis=0)
    return merged


def as_features(summary: Doubles) -> Floats:
    """`STATISTICS` for each channel in turn, with NaN for a channel that had no reading."""
    features = summary.copy()
    features[:, _COUNT] = np.sqrt(summary[:, _BANDS].sum(axis=1))
    features[:, _BANDS] = np.sqrt(summary[:, _BANDS])
    if not summary[:, _COUNT].all():
        features[summary[:, _COUNT] == 0] = np.nan
    return features.astype(np.float32).ravel()
