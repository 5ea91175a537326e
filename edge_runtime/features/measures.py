"""The built-in extractors that measure each channel by itself, and which of them `auto` stands for."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from edge_runtime.features.extractor import Basis, Doubles
from edge_runtime.features.signal import Signal
from edge_runtime.features.spectra import Spectrum, log_edges
from sensor_adapters.feature_settings import EnvelopeSettings, SpectrumSettings
from trainer.layout import WIDEST_BINNED

FLOOR = 1e-5  # of a channel's variance. Below it a band holds what leaks from others, which changes with every gap.
SILENCE = 1e-4  # of a constant's value: its level in each band. With none, it would count as missing.
VELOCITY_BAND = (10.0, 1000.0)


class Measure(NamedTuple):
    """Some features of a channel, and the function that makes them."""

    names: Sequence[str]
    #: By window and channel, and then by name if it has several. NaN where a window cannot tell, or None if none can.
    of: Callable[[Signal], Doubles | None]
    #: Whether it is left out at a lowered rate, where it would hide that a fault no longer shows. A band does not.
    needs_first_rate: bool = False


def _slope(signal: Signal) -> Doubles | None:
    if signal.count < 2:
        return None
    seconds = (signal.times - signal.times[:, :1])[:, None] / 1e6
    seconds -= signal.average(seconds)[..., None]
    variance = signal.average(np.square(seconds))
    return signal.average(signal.centred * seconds) / np.where(variance > 0, variance, np.nan)


def _frequency(signal: Signal) -> Doubles | None:
    return signal.spectrum.strongest(signal.basis.rate / 2) if signal.basis and signal.spectrum else None


SIMPLE: dict[str, Callable[[Signal], Doubles | None]] = {
    "mean": lambda signal: signal.mean,
    "spread": lambda signal: signal.spread,
    "min": lambda signal: signal.series.min(axis=2),
    "max": lambda signal: signal.series.max(axis=2),
    "peak_to_peak": lambda signal: np.ptp(signal.series, axis=2),
    "slope": _slope,
    "skewness": lambda signal: signal.average(np.square(signal.standard) * signal.standard),
    "kurtosis": lambda signal: signal.average(np.square(np.square(signal.standard))),
    "crest": lambda signal: np.abs(signal.standard).max(axis=2),
    "frequency": _frequency,
}


def _in_hertz(edges: Sequence[float]) -> list[str]:
    # A dot would read as the end of the channel's name.
    return [f"{low:.7g}-{high:.7g}Hz".replace(".", "_") for low, high in itertools.pairwise(edges)]


def bands(edges: Sequence[float]) -> Measure:
    def root_mean_squares(signal: Signal) -> Doubles | None:
        return None if signal.spectrum is None else np.sqrt(signal.spectrum.within(np.array(edges)))

    return Measure([f"band_{name}" for name in _in_hertz(edges)], root_mean_squares)


def band_edges(count: int, given: Sequence[float] | None, share: float, basis: Basis | None) -> Doubles | None:
    """In hertz. With no range `given` they reach to `share` of the first rate, and may be fewer."""
    if given:
        low, high = given
        return np.geomspace(low, high, count + 1) if low else np.linspace(low, high, count + 1)
    if basis is None:
        return None
    high, narrowest = share * basis.rate, max(2 / basis.span, share * basis.rate / 256)
    return log_edges(0.0, high, min(count, max(round(high / narrowest), 1)), narrowest)


def _levels(
    name: str, settings: SpectrumSettings, share: float, spectrum_of: Callable[[Signal], Spectrum | None]
) -> Measure:
    """Decibels in bands that widen with frequency."""
    count, given = settings.bands, settings.range

    def levels(signal: Signal) -> Doubles | None:
        edges = band_edges(count, given, share, signal.basis)
        if edges is None or (spectrum := spectrum_of(signal)) is None:
            return None
        power = spectrum.within(edges) + FLOOR * np.square(signal.spread)[..., None]
        silence = np.square(SILENCE * np.where(signal.mean == 0, 1, signal.mean))[..., None]
        result = np.full((*power.shape[:2], count), np.nan)
        result[..., : len(edges) - 1] = 10 * np.log10(np.where(power == 0, silence, power))
        return result

    where = f"_{_in_hertz(given)[0]}" if given else ""
    return Measure([f"{name}{where}_{band + 1}of{count}_dB" for band in range(count)], levels)


def spectrum(settings: SpectrumSettings) -> Measure:
    return _levels("spectrum", settings, 1 / 2, lambda signal: signal.spectrum)


def envelope(settings: EnvelopeSettings) -> Measure:
    def of_carrier(signal: Signal) -> Spectrum | None:
        carrier = settings.carrier or (signal.basis and (signal.basis.rate / 8, signal.basis.rate / 2))
        return signal.envelope(*carrier) if carrier else None

    name = f"envelope_of_{_in_hertz(settings.carrier)[0]}" if settings.carrier else "envelope"
    return _levels(name, settings, 1 / 16, of_carrier)


def velocity(in_metres: float, accelerates: bool) -> Measure:
    """In mm/s, for channels of one unit. A rate that does not show the whole band gives none, and not a low one."""

    def root_mean_square(signal: Signal) -> Doubles | None:
        if (found := signal.spectrum) is None:
            return None
        if accelerates:
            hertz = np.maximum(np.arange(found.power.shape[2]), 1) * found.step
            found = found._replace(power=found.power / np.square(2 * np.pi * hertz)[:, None])
        shows_band = (found.rate / 2 >= 0.99 * VELOCITY_BAND[1]) & (found.step <= 5)
        return np.where(shows_band, 1000 * in_metres * np.sqrt(found.within(np.array(VELOCITY_BAND))[..., 0]), np.nan)

    return Measure(["velocity"], root_mean_square)


WITH_PARAMETERS: dict[str, Callable[[Any], Measure]] = {"bands": bands, "spectrum": spectrum, "envelope": envelope}


def auto(channels: int) -> list[Measure]:
    """As many bands as leave the sensor narrow enough for the learner's bins, where a useful number does."""
    simple = ("mean", "spread", "min", "max", "slope", "skewness", "kurtosis", "frequency")
    room = WIDEST_BINNED // channels - len(simple)
    in_spectrum = next((count for count in (96, 48, 32, 24, 12, 6) if count <= room), 24)
    own = [Measure([name], SIMPLE[name], needs_first_rate=name not in ("mean", "slope")) for name in simple]
    return [*own, spectrum(SpectrumSettings(bands=in_spectrum))]
