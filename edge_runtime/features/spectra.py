"""Power spectra in hertz of runs of even samples, and the power in bands."""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from edge_runtime.features.extractor import Doubles, Indices
from edge_runtime.features.resampling import EvenRuns
from edge_runtime.features.stacks import first_cells


class Spectrum(NamedTuple):
    """The power spectra of a stack. The rates and sizes have a row for each window, and one column."""

    #: By window, channel and bin. A channel's adds up to its variance, and is NaN where the window has no spectrum.
    #: Zeros follow the last bin of a window that has fewer than the others.
    power: Doubles
    rate: Doubles  # samples a second
    size: Indices  # the samples that were transformed

    @property
    def step(self) -> Doubles:
        """Hertz from one bin to the next."""
        return self.rate / self.size

    def within(self, edges: Doubles) -> Doubles:
        """The variance between each two edges. NaN for a band of which the rate shows less than half."""
        shown = np.minimum(edges, self.rate / 2)
        # A bin's power is spread evenly over its width, so that no level jumps as a bin crosses an edge.
        # The bins at zero and at half the rate are half as wide as the others.
        position = shown / self.step
        bins = np.minimum((position + 0.5).astype(np.int64), self.size // 2)
        bottom, top = np.maximum(bins - 0.5, 0), np.minimum(bins + 0.5, self.size / 2)
        share_above = ((top - position) / (top - bottom))[:, None]
        cells = first_cells(*self.power.shape) + bins[:, None]
        below = self.power.cumsum(axis=2).take(cells) - share_above * self.power.take(cells)
        hidden = shown[:, 1:] - shown[:, :-1] < (edges[1:] - edges[:-1]) / 2
        return np.where(hidden[:, None], np.nan, np.maximum(below[..., 1:] - below[..., :-1], 0))

    def strongest(self, highest: float) -> Doubles:
        """The frequency of the strongest peak up to `highest` hertz, between bins: the centre of its power."""
        windows, channels, bins = self.power.shape
        padded, step = np.zeros((windows, channels, bins + 4)), self.step
        np.copyto(padded[..., 2:-2], self.power, where=(np.arange(bins) <= highest / step)[:, None])
        around = np.maximum(padded.argmax(axis=2, keepdims=True), 2) + np.arange(-2, 3)
        peak = padded.take(first_cells(*padded.shape) + around)
        centre: Doubles = (peak * (around - 2)).sum(axis=2) / np.maximum(peak.sum(axis=2), 1e-300)
        return centre * step


def power_spectrum(groups: list[EvenRuns], rate: Doubles) -> Spectrum:
    """For a stack whose windows have these rates. Those that are in none of the groups have no spectrum."""
    sizes = [max(run.shape[2] for run in group.runs) for group in groups]
    power = np.full((len(rate), groups[0].runs[0].shape[1], max(sizes) // 2 + 1), np.nan)
    size_of_each = np.full((len(rate), 1), sizes[0])
    for (windows, runs), size in zip(groups, sizes, strict=True):
        power[windows, :, : size // 2 + 1], power[windows, :, size // 2 + 1 :] = _mean_power(runs, size), 0
        size_of_each[windows] = size
    return Spectrum(power, rate[:, None], size_of_each)


def _mean_power(runs: list[Doubles], size: int) -> Doubles:
    """The mean over the runs. Longer ones weigh much more, as they tell frequencies apart better."""
    power, total = np.zeros((*runs[0].shape[:2], size // 2 + 1)), sum(run.shape[2] ** 3 for run in runs)
    for run in runs:
        if (weight := run.shape[2] ** 3) >= size**3 / 1000:
            taper, energy = _taper(run.shape[2])
            spectrum = np.fft.rfft(run * taper, size)
            power += (np.square(spectrum.real) + np.square(spectrum.imag)) * (weight / total / (size * energy))
    power[..., 1 : (size + 1) // 2] *= 2
    return power


@lru_cache(maxsize=16)
def _taper(count: int) -> tuple[Doubles, float]:
    """Tukey's, flat in the middle half, and the sum of its squares.

    It wastes fewer readings than Hann's, so a band's level is steadier.
    """
    from_end = np.minimum(np.arange(count), count - np.arange(count)) / count
    taper = np.square(np.sin(2 * np.pi * np.minimum(from_end, 0.25)))
    return taper, float(np.square(taper).sum())


def envelope_of(run: Doubles, rate: Doubles, low: float, high: float) -> Doubles:
    """The amplitude of what a run has between two frequencies, less the mean of that. Each window has its rate."""
    count = run.shape[2]
    hertz = np.arange(count // 2 + 1) * (1 / (count * (1 / rate[:, None, None])))
    amplitude: Doubles = np.abs(np.fft.ifft(np.fft.rfft(run) * (2.0 * ((low <= hertz) & (hertz < high))), count))
    amplitude -= amplitude.sum(axis=2, keepdims=True) / count
    return amplitude


@lru_cache(maxsize=64)
def log_edges(low: float, high: float, bands: int, narrowest: float) -> Doubles:
    """Each band is wider than the last by one factor. The first is `narrowest`, unless equal bands are narrower."""
    factors = np.geomspace(1 + 1e-9, 16, 4096)
    first_widths = (high - low) * (factors - 1) / np.expm1(np.minimum(bands * np.log(factors), 700))
    factor = np.interp(-narrowest, -first_widths, factors)
    rising = np.expm1(np.arange(bands + 1) * np.log(factor))
    edges: Doubles = low + (high - low) * rising / rising[-1]
    return edges
