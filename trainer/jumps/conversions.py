"""Finds for each channel the gain and offset that bring its readings after a jump back to what they were."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from trainer import series
from trainer.channels import Affine, Channel, Conversion, by_feature, in_decibels
from trainer.interface import Floats
from trainer.numerics.scaling import KNOTS, SPREAD
from trainer.series import Series

# Powers of ten, g and m/s², degrees and radians, inches, feet, psi and bar or kPa, km/h and m/s, minutes, Fahrenheit
FACTORS = (10, 100, 1e3, 1e5, 1e6, 9.80665, 180 / math.pi, 25.4, 3.28084, 14.5038, 6.89476, 3.6, 60, 1.8)
KNOWN = [Conversion(factor, 0.0) for factor in FACTORS] + [Conversion(1.8, 32.0), Conversion(1.0, 273.15)]
KNOWN += [Conversion(1 / gain, -offset / gain + 0.0) for gain, offset in KNOWN]
KNOWN_PREFERENCE = 1.15  # a known conversion is preferred to a fitted one that matches this much better
REFINEMENTS = 4  # times that a conversion is fitted again, to the kept frames that its result is nearest to
RANGE_MARGIN = 0.05  # of a feature's usual range, by which a reading may pass it and still be inside
STRAY_SHARE = 0.15  # of a feature's readings are outside, if its channel needs converting
CONVERTED_STRAY_SHARE = 0.1  # and at most this share once they are converted
PLAIN_PREFERENCE = 0.7  # a channel that stayed inside is converted only if that cuts its misfit to this share
SAME_NOISE, LIKE_NOISE = 1.3, 3.0  # ratios. The first is less than halfway to the smallest of the factors.


class Match(NamedTuple):
    """Converted frames beside the nearest kept ones."""

    distance: float
    twins: np.ndarray
    values: Floats  # the twins' readings of this sensor


class Fit(NamedTuple):
    conversions: dict[str, Conversion]  # by channel
    known: bool
    noise: float  # how many times larger or smaller than before the noise is, once converted


def outside(values: np.ndarray, low: Floats, high: Floats) -> np.ndarray:
    slack = RANGE_MARGIN * np.subtract(high, low, dtype=np.float64)
    return np.asarray((values < low - slack) | (values > high + slack))


def is_known(gain: float, offset: float) -> bool:
    """Of one feature, which takes a conversion's offset, or only its gain, or that in decibels."""
    options = (option for each in KNOWN for option in (each, (each.gain, 0), (1, in_decibels(each.gain))))
    return any(np.allclose((gain, offset), option, rtol=1e-5) for option in options)


def fit(
    channels: list[Channel],
    before: np.ndarray,
    after: np.ndarray,
    table: Floats,
    match: Callable[[Affine], Match],
    any_gain: bool,
) -> Fit | None:
    """The known conversion that fits best, of those that leave the noise as it was. None if no conversion does.

    `table` has the sensor's scaling statistics.
    """
    before, after = (np.where(np.isnan(side), np.nan_to_num(series.typical(side)), side) for side in (before, after))
    out = outside(after, table[KNOTS], table[-1]).mean(axis=0) > STRAY_SHARE
    strays = [channel for channel in channels if out[channel.columns].any()]
    options = [(conversions, 1.0) for conversions in _known(channels, strays, before, after, table)]
    for scaled in {False, any_gain}:
        conversions = _fitted(strays, after, before, scaled)  # it most likely went on where it had left off
        for _ in range(REFINEMENTS):
            gain, offset = by_feature(channels, conversions)
            twins = match((gain, offset)).values
            conversions = _fitted(strays, after, np.where(np.isnan(twins), after * gain + offset, twins), scaled)
        options.append((conversions, KNOWN_PREFERENCE ** (1 + scaled)))
    ranked = []
    for conversions, handicap in options:
        columns = [column for channel in channels if channel.name in conversions for column in channel.columns]
        gain, offset = by_feature(channels, conversions)
        if (noise := _noise_ratio(before[:, columns], (after * gain)[:, columns])) < LIKE_NOISE:
            rank = noise > SAME_NOISE, handicap * match((gain, offset)).distance
            ranked.append((rank, Fit(conversions, handicap == 1, noise)))
    return min(ranked, key=lambda each: each[0])[1] if ranked else None


def _noise_ratio(before: np.ndarray, after: np.ndarray) -> float:
    """At least 1, and infinite where there is too little noise to say."""
    old, new = (np.array([series.noise(column) for column in side.T]) for side in (before, after))
    measured = (old > 0) & (new > 0)
    return math.exp(abs(np.median(np.log(new[measured] / old[measured])))) if measured.any() else math.inf


def _fitted(channels: list[Channel], source: np.ndarray, target: np.ndarray, scaled: bool) -> dict[str, Conversion]:
    gain = None if scaled else 1.0
    return {each.name: series.fit(Series.of(each, source), Series.of(each, target), gain) for each in channels}


def _known(
    channels: list[Channel], strays: list[Channel], before: np.ndarray, after: np.ndarray, table: Floats
) -> Iterator[dict[str, Conversion]]:
    """Each known conversion that brings the readings back into their range, for the channels that it suits."""
    old, new = (np.quantile(side, [0.1, 0.5, 0.9], axis=0) for side in (before, after))

    def misfit(gain: np.ndarray | float, offset: np.ndarray | float) -> np.ndarray:
        return np.asarray(np.abs(new * gain + offset - old).mean(axis=0) / np.maximum(table[SPREAD], 1e-30))

    for conversion in KNOWN:
        everywhere = by_feature(channels, {channel.name: conversion for channel in channels})
        gained = PLAIN_PREFERENCE * misfit(1, 0) - misfit(*everywhere)
        suited = {each.name: conversion for each in channels if each in strays or gained[each.columns].sum() > 0}
        gain, offset = by_feature(channels, suited)
        if outside(after * gain + offset, table[KNOTS], table[-1]).mean() < CONVERTED_STRAY_SHARE:
            yield suited
