"""Tries a lesson on a copy of the learner, and checks the result on this machine's own labels."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from edge_runtime.link import Declaration, deliver
from edge_runtime.predictor.session import Session
from edge_runtime.store.ledger.lessons import Content, Lesson
from edge_runtime.teaching.labelled import Labelled
from trainer.interface import ExportedPredictor, Floats, Learner
from trainer.layout import Bools, rearranged

STRETCHES, LEFT_OUT = 8, (2, 6)  # of each class's frames, since neighbours are alike; and those not trained on
FEWEST = 16  # frames of a class, below which none is left out
MOST_CHECKED = 1024  # frames of a class
#: How many more of a class's frames may come out wrong: a fault as healthy, a healthy frame as a fault, and any other.
TO_HEALTHY, FROM_HEALTHY, OTHERWISE = 0.02, 0.05, 0.1
MISTAKEN = 0.5  # of a taught class's frames. With more taken for one of this machine's classes, it cannot be told.

Names = NDArray[np.str_]


class Checked(NamedTuple):
    """One of this machine's classes. The shares are of its frames that come out right."""

    name: str
    frames: int
    before: float
    after: float


class TrialResult(NamedTuple):
    checked: list[Checked]
    harmful: dict[str, str]  # the lesson's classes that must not be served, each with the reason


class _Own(NamedTuple):
    name: str
    values: Floats
    unseen: Bools  # not trained on in the trial
    before: Names


class Trial:
    """`copy` makes the learner as it is now. A learner knows its own frames by heart, so some lose their labels."""

    def __init__(self, copy: Callable[[], Learner], declaration: Declaration, own: Labelled, healthy: Sequence[str]):
        self._copy, self._declaration, self._features, self._healthy = copy, declaration, own.features, healthy
        unseen = np.zeros(len(own.names), bool)
        for places in (np.flatnonzero(own.names == name) for name in own.classes):
            for number in LEFT_OUT if len(places) >= FEWEST else ():
                unseen[np.array_split(places, STRETCHES)[number]] = True
        edges = np.flatnonzero(np.diff(unseen, prepend=False, append=False)).reshape(-1, 2)
        self._spans = [(float(own.times[first]), float(own.times[end - 1])) for first, end in edges]
        before = _trained(self._learner(declaration))
        frames = {name: (own.of(name), unseen[own.names == name]) for name in own.classes}
        frames = {name: (each, np.zeros(len(each), bool)) for name, each in self._examples(before)} | frames
        self._own = []
        for name, (values, flags) in frames.items():
            step = math.ceil(len(values) / MOST_CHECKED)
            self._own.append(_Own(name, values[::step], flags[::step], self._said(before, values[::step])))

    def _examples(self, exported: ExportedPredictor | None) -> Iterator[tuple[str, Floats]]:
        """They stand for the classes that were labelled only with earlier sensors."""
        if exported and exported.examples:
            session, (frames, classes, *_) = Session(exported.model, "cpu", ()), exported.examples
            values = rearranged(frames, session.metadata("features"), self._features, np.nan)
            for number, name in enumerate(session.metadata("classes")):
                rows = values[(classes == number) & ~np.isnan(values).all(axis=1)]
                if len(rows) and name in self._declaration.classes and name not in exported.borrowed:
                    yield name, rows

    def _learner(self, declaration: Declaration) -> Learner:
        learner = self._copy()
        deliver(declaration, learner)
        for span in self._spans:
            learner.label(None, *span)
        return learner

    def _said(self, exported: ExportedPredictor | None, values: Floats) -> Names:
        if exported is None:
            return np.full(len(values), "")
        session = Session(exported.model, "cpu", ["probabilities"])
        answers = session.run(rearranged(values, self._features, session.metadata("features"), np.nan))
        return np.asarray(np.array(session.metadata("classes"))[answers["probabilities"].argmax(axis=1)])

    def run(self, lesson: Lesson, content: Content) -> TrialResult:
        """The content has the features of the frames that are checked."""
        classes = tuple(dict.fromkeys([*self._declaration.classes, *lesson.names]))
        learner = self._learner(declaration := self._declaration._replace(classes=classes))
        for labelling in lesson.labellings(classes):
            deliver(content.recall(lesson, labelling, declaration), learner)
        exported, outcome = _trained(learner), TrialResult([], {})
        for own in self._own:
            after = self._said(exported, own.values)
            right = (float(np.mean(each == own.name)) for each in (own.before, after))
            outcome.checked.append(Checked(own.name, len(after), *right))
            for rows in (np.ones(len(after), bool), own.unseen):
                outcome.harmful.update(self._harm(own.name, own.before[rows], after[rows], lesson.names))
        said = self._said(exported, content.values)
        names = np.array([name for name, count in lesson.classes for _ in range(count)])
        for name in lesson.names:
            if exported is None or name not in (exported.known or ()):
                outcome.harmful[name] = "the model cannot learn it with the sensors that it has now"
            for other in (own.name for own in self._own if own.name != name):
                if (share := np.mean(said[names == name] == other)) > MISTAKEN:
                    outcome.harmful.setdefault(name, f"{share:.0%} of its frames look like this machine's own {other}")
        return outcome

    def _harm(self, name: str, before: Names, after: Names, taught: Sequence[str]) -> dict[str, str]:
        is_healthy = name in self._healthy
        if not is_healthy and _worse(np.isin(before, self._healthy), np.isin(after, self._healthy), TO_HEALTHY):
            share = np.isin(after, self._healthy).mean()
            return dict.fromkeys(taught, f"{share:.0%} of this machine's own {name} frames would pass as healthy")
        if not _worse(before != name, after != name, FROM_HEALTHY if is_healthy else OTHERWISE):
            return {}
        gains = {each: np.sum(after == each) - np.sum(before == each) for each in set(after.tolist()) - {name}}
        taker = max(sorted(gains), key=gains.__getitem__)
        reason = f"{np.mean(after == taker):.0%} of this machine's own {name} frames would be called {taker}"
        return dict.fromkeys([taker] if taker in taught else taught, reason)


def _worse(before: Bools, after: Bools, allowed: float) -> bool:
    """Of the frames that are wrong. Their number also changes by chance, from one training to the next."""
    return bool(after.sum() - before.sum() > max(allowed * len(after), 2 * math.sqrt(before.sum())))


def _trained(learner: Learner) -> ExportedPredictor | None:
    while learner.learn():
        pass
    return learner.latest()
