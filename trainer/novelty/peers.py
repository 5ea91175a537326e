"""Finds the channels that read the same quantity, so that one of them can be held against the others."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from trainer.interface import Floats
from trainer.numerics.arrays import spread_out

PEER_CORRELATION = 0.9
SAME_GAIN = 1.25  # the ratio of two spreads, up to which two channels with different names have the same unit
FEWEST_PEERS = 3  # With two, nothing says which of them is wrong.
MOST_FRAMES, MOST_CHANNELS = 512, 512


def peers(features: Sequence[str], values: Floats) -> list[list[int]]:
    """Groups of columns. All channels of a machine may follow its load, so they also need the same name or unit."""
    names = [each.removesuffix(".mean") for each in features]
    windowed = {name for name, feature in zip(names, features, strict=True) if name != feature}
    columns = np.flatnonzero([name.rpartition(".")[0] not in windowed for name in names])[:MOST_CHANNELS]
    own = values[spread_out(len(values), MOST_FRAMES)][:, columns].astype(np.float64)
    counts = np.maximum(np.count_nonzero(~np.isnan(own), axis=0), 1)
    level = np.nansum(own, axis=0) / counts
    centred = np.nan_to_num(own - level)
    spread = np.sqrt(np.square(centred).sum(axis=0) / counts) + 1e-150
    correlated = (centred / spread).T @ (centred / spread) >= PEER_CORRELATION * np.sqrt(np.outer(counts, counts))
    channels = np.array([names[each].rpartition(".")[2] for each in columns])
    same_unit = (spread[:, None] <= SAME_GAIN * spread) & (
        np.abs(level[:, None] - level) <= 0.25 * np.abs(level) + spread
    )
    alike = correlated & ((channels[:, None] == channels) | (same_unit & same_unit.T))
    groups = {tuple(columns[row].tolist()) for row in alike if row.sum() >= FEWEST_PEERS}
    return sorted(map(list, groups))
