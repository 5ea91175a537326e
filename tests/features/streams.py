"""Readings of three axes as sensors really deliver them, and the windows of their frames."""

import numpy as np

from edge_runtime.features import Windows
from edge_runtime.features.extractor import Basis

KINDS = [
    *("regular", "slight jitter", "jitter", "late", "random", "bursts", "blocks", "blocks sent twice", "copies"),
    *("losses", "jitter and losses", "gaps", "missing values", "channels in turn", "coarse values", "changing rate"),
]


def stream(kind, rate, seconds, seed=0):
    """The times in microseconds, and a row for each axis."""
    random = np.random.default_rng(seed)
    numbers = np.arange(count := round(rate * seconds))
    periods = numbers + 1.0  # when each sample was taken
    if kind == "random":
        periods = np.sort(random.uniform(0, count, count))
    elif kind == "changing rate":
        periods = np.array([1, 4, 0.4])[3 * numbers // count].cumsum()
    series = np.sin(np.outer([0.4, 1.1, 2.3], periods)) + random.normal([[0], [0], [9.8]], 0.3, (3, count))
    kept = numbers
    if kind in ("slight jitter", "jitter", "jitter and losses", "coarse values"):
        periods = periods + random.normal(0, 0.02 if kind == "slight jitter" else 0.1, count)
    elif kind == "late":
        periods = np.maximum.accumulate(periods + random.exponential(0.6, count))
    elif kind in ("bursts", "blocks", "blocks sent twice"):
        periods = numbers // 10 * 10 + 10 + numbers % 10 * (0.01 if kind == "bursts" else 0)
    if kind in ("losses", "jitter and losses"):
        kept = numbers[random.random(count) > 0.03]
    elif kind in ("gaps", "bursts"):
        kept = numbers[(random.random(count) > 0.15)[numbers // 20]]
    elif kind == "copies":
        kept = numbers.repeat(1 + (random.random(count) < 0.1))
    elif kind == "blocks sent twice":
        blocks = numbers[: count // 10 * 10].reshape(-1, 10)
        kept = blocks.repeat(1 + (random.random(len(blocks)) < 0.2), axis=0).ravel()
    return np.sort(np.rint(periods[kept] * 1e6 / rate).astype(np.int64)), spoiled(kind, series, random).take(
        kept, axis=1
    )


def spoiled(kind, series, random):
    count = series.shape[1]
    if kind == "missing values":
        series[random.random(series.shape) < 0.02] = np.nan
        series[2, count // 3 : count // 2] = np.nan
    elif kind == "channels in turn":
        series[np.arange(count) % 2 != np.array([[0], [1], [1]])] = np.nan
    elif kind == "coarse values":
        series = np.round(series * [[0.5], [0.5], [0]])
    return series


def frames(kind, rate, window, count, every=1, seed=0):
    """The times of so many frames, and their windows."""
    times, series = stream(kind, rate, count * every, seed)
    ends = np.rint(np.linspace(0, times[-1] if kind == "changing rate" else count * every * 1e6, count + 1)[1:])
    ends = ends.astype(np.int64)
    bounds = times.searchsorted([ends - round(window * 1e6), ends], "right")
    return ends, Windows(times, series, *bounds, 1000, Basis(rate, window))
