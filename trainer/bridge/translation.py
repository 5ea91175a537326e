"""Gives the frames from before a sensor was fitted the readings that it would plausibly have had.

An overlap is short, and the labelled history long. Translated, that history teaches the new sensor too.
"""

from __future__ import annotations

from collections.abc import Collection

import numpy as np
import torch
from torch import Tensor

from trainer.layout import Layout
from trainer.memory.store import FrameRows
from trainer.numerics.arrays import spread_out, tensor
from trainer.numerics.kernel_ridge import MOST_FITTED_FRAMES, Regression
from trainer.numerics.scaling import Scaling, statistics

RANK_BINS = 8
FEWEST_PAIRED = 16  # frames in which both sides reported
MOST_RANKED = 2048  # frames that the quantiles are taken from
MOST_FITS = 16  # more newcomers than this are translated in groups


def ranks(scaling: Scaling, values: Tensor) -> Tensor:
    """Each value's approximate quantile, from -0.5 to 0.5, and 0 where it is missing."""
    return torch.cat([scaling.bins(part).mean(1) for part in values.split(512)]).sub_(0.5).nan_to_num_(0)


def _from_ranks(scaling: Scaling, quantiles: Tensor) -> Tensor:
    place = ((quantiles + 0.5) * RANK_BINS).clamp(0, RANK_BINS)
    whole = place.long().clamp(max=RANK_BINS - 1)
    return scaling.restored(scaling.starts.gather(0, whole) + (place - whole) * scaling.widths.gather(0, whole))


def translate(
    rows: FrameRows, layout: Layout, sources: Collection[str], targets: Collection[str], random: np.random.Generator
) -> None:
    """Fill in the `targets` from the `sources`, in the rows where they did not report."""
    known = layout.mask(sources)
    readable = layout.present(rows.values)[:, layout.flags(sources)].any(axis=1)
    if not readable.any():
        return
    values = rows.values[:, known]
    inputs = ranks(Scaling(statistics(values[spread_out(len(values), MOST_RANKED)], RANK_BINS)), tensor(values))
    # One draw a row for all sensors, so that what they have in common beyond the sources stays together.
    draws = random.random(len(rows))
    for group in np.array_split(sorted(targets), min(len(targets), MOST_FITS)):
        real = rows.real[:, layout.flags(group)]
        paired = np.flatnonzero(real.all(axis=1) & rows.real[:, layout.flags(sources)].any(axis=1))
        lacking = np.flatnonzero(~real.any(axis=1) & readable)
        if len(paired) < FEWEST_PAIRED or not len(lacking):
            continue
        paired, columns = paired[spread_out(len(paired), MOST_FITTED_FRAMES)], layout.mask(group)
        outputs = rows.values[np.ix_(paired, columns)]
        scaling = Scaling(statistics(outputs, RANK_BINS))
        levels = _levels(scaling, tensor(outputs))
        regression = Regression(inputs[paired], levels)
        # The residuals keep the translated readings as noisy as real ones, and no more telling.
        guess = regression(inputs[lacking]) + regression.residuals[(draws[lacking] * len(paired)).astype(np.int64)]
        never = np.isnan(outputs).all(axis=0)  # such as a band above the sensor's rate
        rows.values[np.ix_(lacking, columns)] = np.where(never, np.nan, _from_ranks(scaling, guess).numpy())


def _levels(scaling: Scaling, values: Tensor) -> Tensor:
    """Ranks that `_from_ranks` inverts: a value on tied knots takes the middle of the empty bins between them."""
    empty, reduced = scaling.widths == 0, scaling.reduced(values)[:, None]
    tied = ((reduced > scaling.starts) & empty).sum(1) + 0.5 * ((reduced == scaling.starts) & empty).sum(1)
    return ranks(scaling, values) + tied / RANK_BINS
