"""Follows a reference's deviations in time order, and tells fast change from slow."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from trainer.interface import Floats
from trainer.layout import Bools
from trainer.novelty.known_context import TOO_FAR, KnownContext
from trainer.novelty.lasting import Lasting, running_means
from trainer.novelty.metric import Doubles, Gauge
from trainer.novelty.reference import Compared
from trainer.novelty.rules import Rules, bins
from trainer.saving import Unsaved

SLOW_CHANGE_LIMIT = 2.5  # Slow change is unfamiliar from so many times the change that would be so if it came at once.
MOST_UNFAMILIAR = 0.3  # of a batch. With more, the slow level stands still, so that it never follows a fault.
RELEASE_NOVELTY = 0.8  # Until it moves again, a frame counts as unfamiliar for that from this novelty on.
HOMEWARD_SPEED = 3.0  # The slow level goes back towards 0 so many times as fast as it goes away.
#: So many standard deviations beyond the known, a missing feature of the context is taken to be.
MISSING_CONTEXT_DEVIATIONS = 2.0
PROOF_NOVELTY = 0.7  # A frame with less shows that the machine reads as expected in its context.

JUDGED, OUTSIDE, DRIFTED = range(3)  # whether a frame that is not unfamiliar is familiar, or why that cannot be told


class View(NamedTuple):
    """The rules for frames that have just some of the features."""

    rules: Rules
    given: Bools  # without the context
    unknown: Bools  # for each feature of the context, whether it is missing
    at_once: Gauge
    lasting: Gauge
    settled: Gauge  # the same, without the features that had not settled in the learned frames

    @classmethod
    def of(cls, rules: Rules, given: Bools) -> View:
        watched = given & rules.watched
        lasting, unknown = rules.lasting.over(watched), ~given[rules.context.columns]
        is_settled = np.isin(np.arange(len(given)), rules.unsettled, invert=True)
        settled = rules.lasting.over(watched & is_settled) if len(rules.unsettled) else lasting
        return cls(rules, watched, unknown, rules.at_once.over(watched), lasting, settled)

    def slow(self, level: Doubles) -> tuple[float, float]:
        """How far a slow level has gone in the settled features, and in all. 1 is too far."""
        own = level[None] * self.rules.caution / SLOW_CHANGE_LIMIT
        return float(self.settled.sizes(own)[0]), float(self.lasting.sizes(own)[0])

    def sizes(self, deviations: Doubles, means: Doubles) -> Doubles:
        return np.maximum(self.at_once.sizes(deviations), self.lasting.sizes(means))


class Batch(NamedTuple):
    """The end of a batch of frames."""

    frame: int  # the place of its last
    level: Doubles  # the slow level after it
    deviation: Doubles  # its mean, with 0 for a frame that lacks the feature
    given: Doubles  # the share of its frames that have each feature


class Followed(NamedTuple):
    """The first four have an item for each frame."""

    novelties: list[float]
    doubts: list[int]  # `JUDGED`, `OUTSIDE` or `DRIFTED`
    means: list[Doubles]  # the lasting deviation from the slow level
    levels: list[Doubles]
    batches: list[Batch]


class _Slow(NamedTuple):
    """What follows from a slow level. It is worked out once for each batch."""

    view: View
    source: Doubles
    level: Doubles  # in the given features
    settled: float  # how far it has gone in the settled features. 1 is too far.
    whole: float  # the same in all features


class _Fast(NamedTuple):
    """Some frames, held against the slow level."""

    novelties: Doubles  # with what a new context may account for taken away
    means: Doubles
    strict: Doubles  # the novelties without that allowance, and at least 1 where the context is too far out
    strict_means: Doubles
    is_too_far: Bools | bool = False


@dataclass
class Follower:
    """Gives each frame its novelty.

    Each feature has a slow level, which follows its deviation while the frames are familiar. A frame is unfamiliar if
    it is far from that level, at once or for some frames, or if the level itself has gone far.
    """

    lasting: Lasting
    level: Doubles
    _deviations: Doubles  # the sum of this batch's
    _given: Doubles  # how many of its frames have each feature
    _left: Doubles  # the sum of what its familiar frames leave of the level
    _excused: Doubles  # the lasting mean of what has been put down to a new context
    _frames: int = 0  # of this batch,
    _unfamiliar: int = 0  # and those of them that are far from the level
    _is_held: bool = False  # whether the level stands still
    _known: KnownContext = field(default_factory=KnownContext)
    _slow: Unsaved[_Slow | None] = None

    @classmethod
    def of(cls, features: int) -> Follower:
        return cls(Lasting.of(features), *np.zeros((5, features)))

    def rearrange(self, move: Callable[[Doubles], Doubles]) -> None:
        """For a reference with other features. All goes on, or each new predictor would interrupt an alarm."""
        mean, before, last = self.lasting.mean, self.lasting.before, self.lasting.last
        self.lasting = Lasting(move(mean), move(before), None if last is None else move(last))
        self.level, self._excused = move(self.level), move(self._excused)
        self._deviations, self._left = move(self._deviations), move(self._left)
        self._given = np.abs(move(self._given))

    def interrupt(self) -> None:
        """Some frames were not judged. Slow change outlasts that."""
        self.lasting, self._excused = Lasting.of(len(self.level)), np.zeros_like(self.level)

    def follow(self, compared: Compared, view: View, sensitivity: float = 1.0) -> Followed:
        """For frames that all have the features of the view. It gives the same for a block as one by one."""
        deviations, factors = compared.deviation.astype(np.float64), compared.ambiguity[:, 0] * np.float64(sensitivity)
        followed, start = Followed([], [], [], [], []), 0
        self._known.begin(view.rules.context.seen)
        while start < len(deviations):
            part = slice(start, start := min(len(deviations), start + max(view.rules.batch - self._frames, 1)))
            self._judge(deviations[part], compared.spread[part], factors[part], view, followed)
            if self._frames >= view.rules.batch:
                followed.batches.append(self._end_batch(start - 1, view.rules))
        return followed

    def _judge(self, deviations: Doubles, spreads: Floats, factors: Doubles, view: View, into: Followed) -> None:
        """For frames of one batch."""
        slow = self._slow
        if slow is None or slow.view is not view or slow.source is not self.level:
            slow = self._slow = _Slow(view, self.level, self.level * view.given, *view.slow(self.level))
        left = deviations * view.given - slow.level
        fast = self._fast(deviations, left, spreads, factors, view)
        novelties, doubts, followed = np.maximum(fast.novelties, slow.settled * factors), [JUDGED] * len(left), left
        if self._is_held or max(slow.whole, *fast.strict.tolist(), *novelties.tolist()) >= 1:
            is_odd = (novelties >= 1) | (fast.strict >= 1) | (slow.whole >= 1)
            # After a repair, or once the level has been labelled normal, the frames read as the learned ones again.
            plain = view.sizes(left + slow.level, fast.strict_means + slow.level) * factors
            is_back = is_odd & (plain < 1) & np.logical_not(fast.is_too_far)
            is_doubtful = is_odd & ~is_back & (novelties < 1)
            doubts = np.where(is_doubtful, np.where(fast.strict >= 1, OUTSIDE, DRIFTED), JUDGED).tolist()
            novelties, followed = np.where(is_back, plain, novelties), left[is_back | (fast.strict < 1)]
            self._unfamiliar += int(
                np.count_nonzero((fast.novelties >= (RELEASE_NOVELTY if self._is_held else 1)) & ~is_back)
            )
        self._frames += len(left)
        self._deviations += np.add.reduce(deviations)
        self._given += len(left) * view.given
        self._left += np.add.reduce(followed)
        into.novelties.extend(novelties.tolist())
        into.doubts.extend(doubts)
        into.means.extend(fast.means)
        into.levels.extend([self.level] * len(left))

    def _fast(self, deviations: Doubles, left: Doubles, spreads: Floats, factors: Doubles, view: View) -> _Fast:
        """Beyond the known context, the slope of a feature may be wrong by as much as its size."""
        context, rate = view.rules.context, view.rules.rate
        if len(context.columns):
            places = bins(deviations.take(context.columns, axis=1))
            distances = np.where(view.unknown, MISSING_CONTEXT_DEVIATIONS, self._known.distances(places))
        if not len(context.columns) or not np.count_nonzero(distances):
            self._excused = self._excused * (1 - rate) ** len(left)
            novelties, means = self._novelties(left, factors, view)
            return _Fast(novelties, means, novelties, means)
        is_too_far = distances.max(axis=1) >= TOO_FAR
        own = left / np.hypot(1, distances @ context.slopes / spreads)
        novelties, means = self._novelties(own, factors, view)
        at_once = view.at_once.sizes(left) * factors
        # A frame that is far out by itself would leave those after it in doubt for a long time.
        excused = running_means((left - own) * (at_once < 1)[:, None], self._excused, rate)
        strict_means, self._excused = means + excused * distances.any(axis=1, keepdims=True), excused[-1]
        strict = np.maximum.reduce([novelties, at_once, view.lasting.sizes(strict_means) * factors, is_too_far])
        self._known.count(places, distances * ~view.unknown, strict < PROOF_NOVELTY)
        return _Fast(novelties, means, strict, strict_means, is_too_far)

    def _novelties(self, deviations: Doubles, factors: Doubles, view: View) -> tuple[Doubles, Doubles]:
        """With the lasting means."""
        at_once = view.at_once.sizes(deviations) * factors
        means = self.lasting.follow(deviations, (at_once >= 1).tolist(), view.at_once, view.rules.rate)
        return np.maximum(at_once, view.lasting.sizes(means) * factors), means

    def _end_batch(self, frame: int, rules: Rules) -> Batch:
        deviation, given, left = (each / self._frames for each in (self._deviations, self._given, self._left))
        self._is_held = self._unfamiliar > MOST_UNFAMILIAR * self._frames
        if not self._is_held:
            pace = rules.pace * np.where(left * self.level < 0, HOMEWARD_SPEED, 1)
            self.level = self.level + np.minimum(pace, 0.5) * left
        self._known.review()
        self._deviations, self._given, self._left = np.zeros((3, len(left)))
        self._frames = self._unfamiliar = 0
        return Batch(frame, self.level, deviation, given)
