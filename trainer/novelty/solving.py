"""Given each frame's state: the states' means and spreads, and the metrics of what is left."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from trainer.layout import Bools, Ints
from trainer.novelty.calibration import Calibrated, calibrate
from trainer.novelty.lasting import learned_means
from trainer.novelty.learned import Learned, stretches_of
from trainer.novelty.metric import Doubles
from trainer.novelty.reference import States, ambiguities, softened

WILD_DISTANCE = 5.0  # times the upper quartile of the distances from a state's median, from which a value moves no mean
WIDER_SPREAD = 1.5  # A state keeps the common spread of a feature, unless its own is more than so many times that.


class Left(NamedTuple):
    """What the context leaves of the frames."""

    values: Doubles  # 0 where they are not given
    given: Bools  # The context itself is not.
    optimism: Doubles  # how much more would be left by a path that had not seen the frame
    width: Doubles  # the factor for the spread
    least: Doubles  # of each feature's spread in one frame
    least_lasting: Doubles  # and in a mean

    def means(self, groups: Ints, count: int, fallback: Doubles | float = 0.0) -> Doubles:
        members = (np.arange(count)[:, None] == groups).astype(np.float64)
        frames = members @ self.given
        return np.where(frames > 0, members @ (self.values * self.given) / np.maximum(frames, 1), fallback)

    def filled(self, classes: Ints) -> Doubles:
        """A gap gets the mean of its class."""
        return np.where(self.given, self.values, self.means(classes, classes.max() + 1)[classes])


class Solution(NamedTuple):
    states: States
    at_once: Calibrated
    lasting: Calibrated
    deviations: Doubles  # of each frame, without its own stretch
    novel: Bools


def solve(left: Left, membership: Ints, learned: Learned, has_faults: bool) -> Solution:
    """A frame whose `membership` is -1 is in no state. Among faults, a wide state would take in every new one."""
    classes, measured, count = learned.classes, learned.measured, int(membership.max()) + 1
    owners = np.zeros(count, np.int64)
    owners[membership[membership >= 0]] = classes[membership >= 0]
    most = int(np.bincount(owners).max())
    of_classes = np.array([np.resize(np.flatnonzero(owners == each), most) for each in range(classes.max() + 1)])
    tame = _without_wild_values(left, membership, classes)
    means = tame.means(membership, count, left.means(classes, len(of_classes))[owners])
    # Each frame is held against the mean of the other stretches of its state.
    states, own = np.where(membership >= 0, membership, of_classes[classes, 0]), stretches_of(membership)
    others = np.stack([tame.means(np.where(own == x, -1, membership), count, means) for x in range(own.max() + 1)])
    held, factors, stretches = left.values + left.optimism, left.given / left.width, learned.stretches[measured]
    deviations, spreads, ambiguity = (held - others[own, states]) * factors, np.ones_like(means), np.ones(len(classes))

    def calibrated(each: Doubles, least: Doubles) -> Calibrated:
        return calibrate(each[measured], left.given[measured], stretches, least, ambiguity[measured])

    everything = np.ones(len(left.least), bool)
    if count > 1:  # The frames go to the state that a predictor would take.
        if not has_faults:
            spreads = _wider_spreads(tame._replace(values=deviations**2), np.where(measured, membership, -1), count)
        first = calibrated(deviations / spreads[states], left.least)
        gauge, squares = first.metric._replace(weight=first.metric.weight * first.spread).over(everything), []
        for state, spread in enumerate(spreads * first.spread):
            differences = softened((held - others[own, state]) * factors / spread)
            squares.append(gauge.products(differences, differences))
        distances = np.stack(squares, axis=1).clip(0)
        costs = distances + 2 * left.given @ np.log(spreads).T
        states = np.where(owners == classes[:, None], costs, np.inf).argmin(axis=1)
        deviations = (held - others[own, states]) * factors / spreads[states]
        ambiguity = ambiguities(distances, of_classes)
    deviations = _as_noisy_as_the_twins(deviations, left.given, learned.carried)
    at_once, recent = calibrated(deviations, left.least), np.zeros_like(deviations)
    recent[measured] = learned_means(
        deviations[measured] * at_once.typical[:, None], learned.gaps[measured], learned.rate
    )
    lasting = calibrated(recent, left.least_lasting)
    sizes = np.maximum(at_once.metric.over(everything).sizes(deviations), lasting.metric.over(everything).sizes(recent))
    novel = measured & (sizes * ambiguity >= 1)
    return Solution(States(means, spreads, at_once.spread, of_classes), at_once, lasting, deviations, novel)


def _without_wild_values(left: Left, membership: Ints, classes: Ints) -> Left:
    filled, given = left.filled(classes), left.given.copy()
    for own in (membership == each for each in range(membership.max() + 1)):
        distances = np.abs(filled[own] - np.median(filled[own], axis=0))
        given[own] &= distances <= WILD_DISTANCE * np.maximum(np.quantile(distances, 0.75, axis=0), left.least)
    return left._replace(given=given)


def _wider_spreads(squares: Left, membership: Ints, count: int) -> Doubles:
    """For each state and feature, how many times the common spread it has."""
    spreads = np.sqrt(squares.means(membership, count))
    frames = np.bincount(membership[membership >= 0], minlength=count)
    common = np.maximum(np.median(np.repeat(spreads, frames, axis=0), axis=0), squares.least)
    return np.asarray(np.where(spreads > WIDER_SPREAD * common, spreads / common, 1))


def _as_noisy_as_the_twins(deviations: Doubles, given: Bools, carried: Bools) -> Doubles:
    """A history that was carried over has the old sensor's noise, and the new one may have more."""
    if not carried.any():
        return deviations
    old, new = (np.square(deviations * x).sum(axis=0) / x.sum(axis=0).clip(1) for x in (carried, given & ~carried))
    noise = np.random.default_rng(0).normal(size=deviations.shape) * np.sqrt(np.maximum(new - old, 0))
    return np.asarray(deviations + noise * (carried & given))
