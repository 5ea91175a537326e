"""Scaling from quantiles, which a spike cannot move, and the bounded encoding of features that networks read."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from trainer.interface import Floats

TAIL_SHARE = 0.005  # the share of values on each side that the outer knots ignore
SOFT_LIMIT = 6.0  # scaled values approach this and never pass it
HUGE = 1e18  # features are clipped here, so that no product of scaling overflows
ORDINARY_MAGNITUDES = (
    1e-9,
    1e15,
)  # magnitudes. A column of any other is first brought near 1 by a power of two, which is exact.
LARGEST = float(np.finfo(np.float32).max)
CENTRE, SPREAD, KNOTS = 0, 1, 2  # rows of a table of statistics


def statistics(values: Floats, bins: int, few: int = 1) -> Floats:
    """For each column its centre, its spread and `bins` + 1 knots. A column that never varies has no spread.

    Among less than `few` values the knots lie ever more evenly. Narrow bins would blow up the noise of a class, until
    it outweighs the gap to the next.
    """
    if not len(values):
        values = np.full((1, values.shape[1]), np.nan, dtype=np.float32)
    ordered = np.sort(values.astype(np.float64).clip(-LARGEST, LARGEST), axis=0)  # NaN sorts last
    count = (~np.isnan(ordered)).sum(axis=0)
    last = np.maximum(count - 1, 0)
    levels = np.r_[0.5, np.linspace(TAIL_SHARE, 1 - TAIL_SHARE, max(bins, 1) + 1)]
    places = np.rint(levels[:, None] * last).astype(np.int64)
    # Among few values the tail is less than one of them, and a lone spike would become a knot.
    places = places.clip(np.where(count > 8, 1, 0), np.where(count > 8, last - 1, last))
    quantiles = np.nan_to_num(np.take_along_axis(ordered, places, axis=0))
    centre, knots = quantiles[0], quantiles[1:]
    spread = _deviation(ordered.clip(knots[0], knots[-1]), centre, count)
    knots = knots + np.maximum(1 - count / few, 0) * (np.linspace(knots[0], knots[-1], len(knots)) - knots)
    # A switch that is on once in a thousand frames has all its knots at off, and still matters.
    spread = np.where(spread > 0, spread, _deviation(ordered, centre, count))
    return np.vstack([centre, spread.clip(max=LARGEST), knots]).astype(np.float32)


def _deviation(values: np.ndarray, centre: np.ndarray, count: np.ndarray) -> np.ndarray:
    return np.asarray(np.sqrt(np.nansum((values - centre) ** 2, axis=0) / np.maximum(count, 1)))


def _factors(table: Floats) -> Floats:
    size = np.nan_to_num(np.abs(table).max(axis=0))
    exponents = np.where((size < ORDINARY_MAGNITUDES[0]) | (size > ORDINARY_MAGNITUDES[1]), np.frexp(size)[1], 0)
    return np.asarray(np.ldexp(1.0, -exponents.clip(-126, 126)), np.float32)


def _reciprocal(values: Tensor) -> Tensor:
    return torch.where(values > 1 / HUGE, 1 / values, 0)


class Scaling:
    """Applies a table of `statistics`. Its centre, spread, starts and widths are of `reduced` values."""

    def __init__(self, table: Floats, device: torch.device | str = "cpu") -> None:
        self.table = table
        factors = _factors(table)
        self.factors = None if (factors == 1).all() else torch.tensor(factors, device=device)
        tensor = torch.tensor(table * factors, device=device)
        self.centre, self.spread = tensor[CENTRE], tensor[SPREAD]
        self.gain = _reciprocal(self.spread * SOFT_LIMIT)
        self.starts, self.widths = tensor[KNOTS:-1], tensor[KNOTS:].diff(dim=0)
        self.slopes = _reciprocal(self.widths)

    def reduced(self, values: Tensor) -> Tensor:
        """The leading columns, at magnitudes that float32 can calculate with."""
        return (values if self.factors is None else values * self.factors[: values.shape[-1]]).clamp(-HUGE, HUGE)

    def restored(self, reduced: Tensor) -> Tensor:
        return reduced if self.factors is None else (reduced / self.factors).clamp(-LARGEST, LARGEST)

    def scaled(self, values: Tensor) -> Tensor:
        """About the standard score near the centre, and bounded far from it. NaN stays NaN."""
        return SOFT_LIMIT * torch.nn.functional.softsign((self.reduced(values) - self.centre) * self.gain)

    def unscaled(self, scaled: Tensor) -> Tensor:
        share = (scaled / SOFT_LIMIT).clamp(-0.9, 0.9)
        return self.restored(self.centre + SOFT_LIMIT * self.spread * share / (1 - share.abs()))

    def bins(self, values: Tensor) -> Tensor:
        """How far each value has passed through each bin, from 0 to 1, as rows x bins x the leading columns."""
        columns = values.shape[1]
        return ((self.reduced(values)[:, None] - self.starts[:, :columns]) * self.slopes[:, :columns]).clamp_(0, 1)
