"""What each feature of a frame should read, given its context and the likeliest of the learned states."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from trainer.interface import Floats
from trainer.layout import Bools, Ints
from trainer.novelty.metric import Doubles
from trainer.novelty.rules import Rules

LARGEST_SCALED = 1e4  # scaled values are cut off here, so that their squares fit a float32
SOFT_LIMIT = 30.0  # spreads from a state, beyond which the distance grows slowly. That keeps float32 exact enough.
LEAST_AMBIGUITY = 0.2  # so that a frame far from every class is unfamiliar, however clearly one of them is nearest
LARGEST = float(np.finfo(np.float32).max)

# A predictor can have three references. Each has its own outputs and metadata, whose names begin with these.
LEARNED = ""  # all learned frames
HEALTHY = "healthy_"  # the healthy ones. It is left out where that is all of them.
OVERLAP = "overlap_"  # the healthy frames of an overlap, with the newcomers too
#: The novelty from which a newcomer raises an alarm beside the old sensors. It has not shown its whole range yet.
NEWCOMERS_LEVEL = 3.0


class Compared(NamedTuple):
    """Of some frames. These are the names of a predictor's outputs too."""

    novelty: Floats  # the size of the deviation, times the ambiguity
    #: For each feature, in units of its spread, and 0 where it is missing. That of the context is from its middle.
    deviation: Floats
    ambiguity: Floats  # 1 for a frame that is as near to a second class as to the nearest, and with one class
    usual: Floats  # what was expected, unscaled
    spread: Floats  # the usual standard deviation around that


class ContextPath(NamedTuple):
    """A straight line, which holds in a new season, and bumps for what is curved among the learned frames."""

    low: Doubles  # The bumps keep the values that they have at these edges of the context.
    high: Doubles
    centres: Doubles
    reach: float  # the squared distance at which a bump has fallen to 1/e
    coefficients: Doubles  # a row for each feature of the context, and then one for each bump
    variances: Doubles  # a row for each centre, with the variance that is left near it, against the usual one
    nearby: float  # the squared distance at which a centre's variance counts for 1/e

    def squares(self, context: Doubles) -> Doubles:
        return np.asarray(np.square(context.clip(self.low, self.high)[:, None] - self.centres).sum(axis=2))

    def basis(self, context: Doubles) -> Doubles:
        return np.hstack([context, np.exp(-self.squares(context) / self.reach)])

    def shares(self, context: Doubles) -> Doubles:
        return softmax(-self.squares(context) / self.nearby)

    def __call__(self, context: Doubles) -> tuple[Doubles, Doubles]:
        """The mean of each feature, and a factor for its spread."""
        return self.basis(context) @ self.coefficients, np.sqrt(self.shares(context) @ self.variances)


class States(NamedTuple):
    """The conditions in which the machine has been: its classes, and within them its distinct ways of running."""

    means: Doubles  # a row for each state, of what the context leaves
    spreads: Doubles
    noise: Doubles  # the spread of each feature that the states have in common
    of_classes: Ints  # a row for each class with its states, of which some are repeated to fill it

    @property
    def widening(self) -> Doubles:
        """What a wide state costs, so that a frame takes a narrow one where it fits both."""
        return np.asarray(2 * np.log(self.spreads / self.noise))

    @property
    def precedence(self) -> Doubles:
        """A factor for each state's cost. Where two are as likely, rounding must not choose between them."""
        return np.asarray(1 + 1e-4 * np.arange(len(self.means)))


class Reference(NamedTuple):
    """`trainer.export.novelty` writes the same computation as ONNX."""

    features: tuple[str, ...]
    centre: Floats
    scale: Floats
    path: ContextPath | None
    states: States
    rules: Rules
    wandering: tuple[str, ...]  # the features that moved slowly all the time in the learned frames

    def compare(self, values: Floats) -> Compared:
        given, states, context = ~np.isnan(values), self.states, self.rules.context.columns
        own = np.nan_to_num(scaled(values, self.centre, self.scale))
        mean, width = self.path(own[:, context]) if self.path else (np.zeros(1), np.ones(1))
        left, is_complete = own - mean, np.asarray(given.all(axis=1, keepdims=True))
        differences = (
            softened((left - x) * given / (y * width)) for x, y in zip(states.means, states.spreads, strict=True)
        )
        squares = np.stack([self.squares(each, is_complete) for each in differences], axis=1)
        chosen = ((squares + given @ states.widening.T + 1) * states.precedence).argmin(axis=1)
        state, spread = states.means[chosen], states.spreads[chosen] * width
        deviation = (left - state) / spread * given
        ambiguity = ambiguities(squares, states.of_classes)[:, None]
        whole, apart = (each.sizes(deviation)[:, None] for each in self.rules.complete_and_not)
        usual, spread = (mean + state) * self.scale + self.centre, spread * self.scale
        outputs = np.where(is_complete, whole, apart) * ambiguity, deviation, ambiguity, usual, spread
        return Compared(*(each.clip(-LARGEST, LARGEST).astype(np.float32) for each in outputs))

    def squares(self, differences: Doubles, is_complete: Bools) -> Doubles:
        """The squared distances of frames from one state."""
        whole, apart = (each.products(differences, differences) for each in self.rules.complete_and_not)
        return np.where(is_complete[:, 0], whole, apart).clip(0)


def scaled(values: Floats, centre: Floats, scale: Floats) -> Doubles:
    with np.errstate(over="ignore"):
        return np.asarray(((values - centre) / scale).clip(-LARGEST_SCALED, LARGEST_SCALED), np.float64)


def softened(differences: Doubles) -> Doubles:
    return np.asarray(SOFT_LIMIT * np.arcsinh(differences / SOFT_LIMIT))


def softmax(logits: Doubles) -> Doubles:
    shares = np.exp(logits - logits.max(axis=1, keepdims=True))
    return np.asarray(shares / shares.sum(axis=1, keepdims=True))


def ambiguities(squares: Doubles, of_classes: Ints) -> Doubles:
    """A frame that is hardly nearer to one class than to the next is likely to be of neither."""
    if len(of_classes) < 2:
        return np.ones(len(squares))
    nearest = np.sort(squares[:, of_classes].min(axis=2)) + 1
    return np.asarray(np.maximum(nearest[:, 0] / nearest[:, 1], LEAST_AMBIGUITY))
