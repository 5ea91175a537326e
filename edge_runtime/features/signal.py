"""Channels over a stack of windows, with the results that several features share."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from edge_runtime.features.extractor import Basis, Doubles
from edge_runtime.features.resampling import EvenRuns, even_runs
from edge_runtime.features.spectra import Spectrum, envelope_of, power_spectrum
from edge_runtime.features.stacks import Mask, Stack
from edge_runtime.features.timing import Timing, timing

#: How many times lower than the first a rate must be to count as lowered, with regular times and without.
LOWERED_IF_REGULAR, LOWERED_IF_IRREGULAR = 1.25, 3.0


class Signal:
    """A stack with no NaN and no copies, as the measures see it. Every result is by window, and then by channel."""

    def __init__(self, stack: Stack, share: float, basis: Basis | None, span: float, rate: float | None) -> None:
        """`share` is the part of the sensor's readings that had these channels. It may send some less often."""
        self.times, self.series, self.basis = stack.times, stack.series, basis
        self.count: int = stack.times.shape[1]
        self._share, self._span, self._sample_rate = share, span, rate

    def average(self, values: Doubles) -> Doubles:
        """Over each window's readings."""
        average: Doubles = values.sum(axis=-1) / self.count
        return average

    @cached_property
    def mean(self) -> Doubles:
        # Measured from its first value, a constant channel has a spread of exactly zero.
        return self.series[..., 0] + self.average(self.series - self.series[..., :1])

    @cached_property
    def centred(self) -> Doubles:
        return self.series - self.mean[..., None]

    @cached_property
    def spread(self) -> Doubles:
        return np.sqrt(self.average(np.square(self.centred)))

    @cached_property
    def standard(self) -> Doubles:
        """With a spread of 1, or all zero."""
        return self.centred / np.where(self.spread > 0, self.spread, 1)[..., None]

    @cached_property
    def _timing(self) -> Timing | None:
        return timing(self.times, self._span, self._sample_rate)

    @cached_property
    def lowered(self) -> Mask:
        """Whether each window may lack frequencies that the first rate showed."""
        first_rate = self._share * self.basis.rate if self.basis else 0.0
        if (found := self._timing) is None:
            return np.full(len(self.times), self.count / self._span * LOWERED_IF_IRREGULAR < first_rate)
        return found.rate * np.where(found.regular, LOWERED_IF_REGULAR, LOWERED_IF_IRREGULAR) < first_rate

    @cached_property
    def _even_runs(self) -> list[EvenRuns]:
        return even_runs(self.times, self.series, self._timing.slots) if self._timing else []

    @cached_property
    def spectrum(self) -> Spectrum | None:
        """None where every window has too few readings."""
        return power_spectrum(self._even_runs, self._timing.rate) if self._timing and self._even_runs else None

    def envelope(self, low: float, high: float) -> Spectrum | None:
        """Like `spectrum`. A window has none if its rate shows less than half of the carrier's band."""
        if not self._timing or not self._even_runs:
            return None
        rate = self._timing.rate
        if (too_slow := rate < low + high).all():
            return None
        envelopes = [
            EvenRuns(windows, [envelope_of(run, rate[windows], low, high) for run in runs])
            for windows, runs in self._even_runs
        ]
        spectrum = power_spectrum(envelopes, rate)
        spectrum.power[too_slow] = np.nan
        return spectrum
