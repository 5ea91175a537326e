"""How the deviations from a reference are judged over time. It travels in a predictor's metadata."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from trainer.layout import Bools, Ints
from trainer.novelty.metric import Doubles, Gauge, Metric

BIN_WIDTH, BIN_COUNT = 0.25, 1024  # of a context's values: the width of one in standard deviations, and their number


class Context(NamedTuple):
    """The features that are causes."""

    columns: Ints
    slopes: Doubles  # a row for each: how far each feature may move, unscaled, for one standard deviation of it
    seen: list[list[int]]  # for each, the bins in which frames were learned


class Rules(NamedTuple):
    at_once: Metric  # of one frame's deviation
    lasting: Metric  # of the mean deviation of the last few frames
    rate: float  # the newest frame's share of that mean
    context: Context
    batch: int  # frames, after which the slow level moves
    pace: Doubles  # for each feature, the share of the way that its slow level then goes
    caution: Doubles  # for each feature, the factor by which the metrics are wider than its learned spread
    unsettled: Ints  # the features that moved one way when they were learned, so that their usual level is unknown
    peers: list[list[int]]  # groups of at least three features that read the same quantity

    @property
    def watched(self) -> Bools:
        return np.isin(np.arange(len(self.pace)), self.context.columns, invert=True)

    @property
    def complete_and_not(self) -> tuple[Gauge, Gauge]:
        """The gauges that ONNX has. That for a frame with a missing feature knows no relations."""
        metric = self.at_once
        weight = metric.weight / np.sqrt(1 + np.square(metric.loadings).sum(axis=1))
        widest = np.full_like(metric.own_levels, metric.own_levels.max())
        apart = metric._replace(weight=weight, loadings=metric.loadings[:, :0], own_levels=widest)
        return metric.over(self.watched), apart.over(self.watched)

    def as_json(self) -> list[Any]:
        return list(map(_plain, self))

    @classmethod
    def from_json(cls, saved: list[Any]) -> Rules:
        at_once, lasting, rate, (columns, slopes, seen), batch, pace, caution, unsettled, peers = saved
        first, second = (Metric(np.array(a), np.array(b), c, np.array(d)) for a, b, c, d in (at_once, lasting))
        context = Context(np.array(columns, np.int64), np.reshape(slopes, (len(columns), len(pace))), seen)
        return cls(
            first, second, rate, context, batch, np.array(pace), np.array(caution), np.array(unsettled, np.int64), peers
        )


def bins(context: Doubles) -> Ints:
    """Of scaled values."""
    return np.asarray(np.rint(context / BIN_WIDTH + BIN_COUNT // 2).clip(0, BIN_COUNT - 1), np.int64)


def _plain(value: Any) -> Any:
    if isinstance(value, tuple):
        return list(map(_plain, value))
    return value.tolist() if isinstance(value, np.ndarray) else value
