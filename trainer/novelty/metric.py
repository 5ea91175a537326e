"""The size of a deviation, given how the features usually deviate together. A size of 1 is the alarm level."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from trainer.layout import Bools

Doubles = NDArray[np.float64]


class Metric(NamedTuple):
    """A Mahalanobis distance. The covariance of `deviation * weight` is the identity plus `loadings @ loadings.T`."""

    weight: Doubles
    loadings: Doubles  # a row for each feature
    level: float  # of the distance
    #: Of the part of each feature that the others do not explain, in standard deviations: a row for each sign.
    own_levels: Doubles

    def over(self, given: Bools) -> Gauge:
        """For frames that have just these features. It is exact, so a missing feature breaks no relation."""
        loadings = self.loadings * given[:, None]
        variances, turn = np.linalg.eigh(loadings.T @ loadings)
        shared = loadings @ turn / np.sqrt(1 + variances)
        own = np.sqrt(np.maximum(1 - np.square(shared).sum(axis=1), 1e-12))
        return Gauge(self.weight * given, shared, self.level, own, *([[1], [-1]] / (own * self.own_levels)))


class Gauge(NamedTuple):
    """A metric for one set of given features. Each method takes a row for each frame.

    Two features that always move together may move far, but not apart:

    >>> gauge = Metric(np.ones(2), np.full((2, 1), 10.0), 5, np.full((2, 2), 5)).over(np.ones(2, bool))
    >>> gauge.sizes(np.array([[10, 10], [10, -10]])).round(1).tolist()
    [0.2, 2.8]
    """

    weight: Doubles
    shared: Doubles  # the directions in which the features move together
    level: float
    own: Doubles  # the standard deviation of each column of `unexplained`
    upward: Doubles  # the size for each unit of it, where it is positive
    downward: Doubles

    def unexplained(self, deviations: Doubles) -> Doubles:
        """For each feature, a multiple of what the other features do not explain."""
        weighted = deviations * self.weight
        return np.asarray(weighted - weighted.dot(self.shared).dot(self.shared.T))

    def products(self, first: Doubles, second: Doubles) -> Doubles:
        """The inner product of each pair of rows. That of a row with itself is its squared distance."""
        return np.asarray((first * self.unexplained(second)).dot(self.weight))

    def sizes(self, deviations: Doubles) -> Doubles:
        """Among many features the distance alone would miss one that is far out, so each also counts by itself."""
        unexplained = self.unexplained(deviations)
        squares = np.abs((deviations * unexplained).dot(self.weight)) / self.level**2
        own = np.maximum(unexplained * self.upward, unexplained * self.downward)
        sizes: Doubles = np.maximum(np.sqrt(squares), np.maximum.reduce(own, axis=1))
        return sizes

    def implied(self, deviation: Doubles, metric: Metric) -> Doubles:
        """What the given features imply for the others. `metric` is the one that this is of."""
        return np.asarray(self.unexplained(deviation) @ metric.loadings @ metric.loadings.T / metric.weight)
