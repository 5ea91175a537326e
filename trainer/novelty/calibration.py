"""Fits a metric to the deviations of learned frames, and sets its levels on frames that it was not fitted to."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from trainer.layout import Bools, Ints
from trainer.novelty.metric import Doubles, Metric
from trainer.numerics.arrays import spread_out

MOST_LOADINGS = 4096  # numbers in a metric. Up to 64 features have all their relations in it.
FEWEST_DIRECTIONS = 4
LOADING_DECIMALS = 4  # of the loadings, which travel as text
#: The shares of each feature's variance that may be taken as its own noise. The held-out frames choose one.
SHRINKAGES = np.array([0.003, 0.03, 0.1, 0.3, 0.9])
OUTLIER_DISTANCE = 3.0  # times the upper quartile of the distances. Such frames are faults or stops, and set no level.
QUANTILE, NORMAL_QUANTILE = 0.99, 2.58  # and that quantile of the size of one normal variable
LEVEL_MARGIN = 0.5  # The level lies beyond that quantile by so many times the way from the median to it.
OWN_MARGIN = 1.75  # The level of a single feature is this multiple of that quantile.
FEW_FRAMES = 36  # at which the levels are doubled. What is added falls with the square root of the frames.


class Calibrated(NamedTuple):
    metric: Metric
    spread: Doubles  # of each feature
    typical: Bools  # for each frame
    own: Doubles  # for each typical frame and feature, the part that the others do not explain, in standard deviations
    caution: float  # the factor for having few frames


class _Shape(NamedTuple):
    """The main directions of a correlation matrix."""

    directions: Doubles
    variances: Doubles  # along them
    rest: float  # the variance along every other direction

    @classmethod
    def of(cls, standard: Doubles, lacking: Doubles) -> _Shape:
        """`lacking` is added to each feature's variance."""
        count, width = max(len(standard), 1), standard.shape[1]
        most = max(MOST_LOADINGS // width, FEWEST_DIRECTIONS)

        def times(vectors: Doubles) -> Doubles:
            return np.asarray(standard.T @ (standard @ vectors) / count + lacking[:, None] * vectors)

        basis = np.eye(width) if width <= most else np.linalg.qr(times(standard[spread_out(len(standard), most)].T))[0]
        variances, turn = np.linalg.eigh(basis.T @ times(basis))
        variances, others = variances.clip(0), width - len(variances)
        rest = max(width - variances.sum(), 0) / others if others else variances.min()
        return cls(basis @ turn, np.maximum(variances, rest), float(rest))

    def costs(self, standard: Doubles) -> Doubles:
        """Twice the negative log likelihood of all these frames, for each of the shrinkages."""
        along = np.square(standard @ self.directions).sum(axis=0)
        squares = np.append(along, np.square(standard).sum() - along.sum())
        counts = np.append(np.ones_like(along), standard.shape[1] - len(along)) * len(standard)
        variances = np.outer(1 - SHRINKAGES, np.append(self.variances, self.rest)) + SHRINKAGES[:, None]
        return np.asarray((squares / variances + counts * np.log(variances)).sum(axis=1))

    def metric(self, spread: Doubles, shrinkage: float) -> Metric:
        noise = (1 - shrinkage) * self.rest + shrinkage
        loadings = self.directions * np.sqrt((1 - shrinkage) * (self.variances - self.rest) / noise)
        return Metric(1 / (spread * np.sqrt(noise)), loadings.round(LOADING_DECIMALS), 1.0, np.ones((2, len(spread))))


def calibrate(deviations: Doubles, given: Bools, stretches: Ints, least: Doubles, ambiguity: Doubles) -> Calibrated:
    """A deviation is 0 where it is not `given`. Each stretch is left out in turn. No spread is under `least`."""
    rough = np.maximum(np.quantile(np.abs(deviations), 0.75, axis=0), least)
    typical = _typical(
        np.linalg.norm(deviations / np.maximum(rough, _spread(deviations, given) / OUTLIER_DISTANCE), axis=1)
    )
    metric, spread, distances, own = _fit(deviations, given, stretches, least, typical)
    if np.any((better := _typical(distances)) != typical):
        typical = better
        metric, spread, distances, own = _fit(deviations, given, stretches, least, typical)
    distances, own = (distances * ambiguity)[typical], own[typical]
    caution = 1 + np.sqrt(FEW_FRAMES / len(deviations))
    middle, high = np.quantile(distances, [0.5, QUANTILE])
    level = max(high + LEVEL_MARGIN * (high - middle), OWN_MARGIN * NORMAL_QUANTILE * np.median(ambiguity))
    largest = np.quantile(np.abs(own).max(axis=1) * ambiguity[typical], QUANTILE)
    own_level = OWN_MARGIN * max(largest, NORMAL_QUANTILE * np.median(ambiguity))
    metric = metric._replace(level=float(level * caution), own_levels=np.full((2, len(spread)), own_level * caution))
    return Calibrated(metric, spread, typical, own, caution)


def _typical(distances: Doubles) -> Bools:
    return np.asarray(distances <= OUTLIER_DISTANCE * max(float(np.quantile(distances, 0.75)), 1))


def _spread(deviations: Doubles, given: Bools) -> Doubles:
    return np.asarray(np.sqrt(np.square(deviations).sum(axis=0) / np.maximum(given.sum(axis=0), 1)))


def _fit(
    deviations: Doubles, given: Bools, stretches: Ints, least: Doubles, typical: Bools
) -> tuple[Metric, Doubles, Doubles, Doubles]:
    """The metric and the spreads. Then each frame's held-out distance, and each feature's own part."""
    spread = np.maximum(_spread(deviations[typical], given[typical]), least)
    standard, everything = deviations / spread, np.ones(len(spread), bool)
    parts = [stretches == each for each in np.unique(stretches)]

    def shape(frames: Bools) -> _Shape:
        own = standard[frames if frames.any() else typical]
        return _Shape.of(own, (1 - np.square(own).mean(axis=0)).clip(0))

    shapes = [shape(typical & ~part) for part in parts]
    costs = sum(each.costs(standard[typical & part]) for each, part in zip(shapes, parts, strict=True))
    shrinkage = float(SHRINKAGES[np.argmin(costs)])
    distances, own = np.zeros(len(deviations)), np.zeros_like(deviations)
    for each, part in zip(shapes, parts, strict=True):
        gauge = each.metric(spread, shrinkage).over(everything)
        distances[part] = np.sqrt(np.abs(gauge.products(deviations[part], deviations[part])))
        own[part] = gauge.unexplained(deviations[part]) / gauge.own
    return shape(typical).metric(spread, shrinkage), spread, distances, own
