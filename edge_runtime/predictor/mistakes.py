"""How often one class is taken for another among a predictor's examples, with some features hidden."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Sequence

import numpy as np

from edge_runtime.predictor.predictors import Predictor
from edge_runtime.predictor.session import Outputs
from trainer.interface import Floats
from trainer.layout import Bools, Ints
from trainer.novelty.following import Follower
from trainer.novelty.reference import Compared

#: For a true class and an answer: how often that class gets the answer, against how often the answer's own class does.
#: That is near 0 where the two are told apart, and 1 where the answer says nothing. A class needs examples to be here.
Mistakes = dict[tuple[str, str], float]

TOLD_APART = 0.5  # the most of them between two classes that count as told apart
EVEN = 0.03  # added to both shares, so that a class which is never answered counts as not told from any
STRETCHES = 4  # of each class's examples, left out whole, since neighbouring frames are alike
LEAST_VARIANCE = 0.01  # of a feature within a class, as a share of its variance over all


class Trial:
    """Tries a predictor on its examples. `names` are the map's for its classes, of which several may have become one.

    `refused` examples are those that would not be published as the healthy class that they get.
    """

    def __init__(self, predictor: Predictor, names: Sequence[str]) -> None:
        assert predictor.exported.examples is not None
        self.predictor, self.names, self._examples = predictor, names, predictor.exported.examples
        self.counts = Counter(names[number] for number in self._examples.classes.tolist())  # of the examples
        self._outputs: dict[bytes, Outputs] = {}

    def estimated(self, name: str) -> Bools:
        """For each feature, whether its sensor has not been seen on this class."""
        frames, flags = self._examples.frames, self._examples.estimated
        if flags is None:
            return np.zeros(frames.shape[1], bool)
        return np.asarray(flags[np.array(self.names) == name].all(axis=0) & ~np.isnan(frames).all(axis=0))

    def _run(self, hidden: Bools) -> Outputs:
        if (key := hidden.tobytes()) not in self._outputs:
            self._outputs[key] = self.predictor.session.run(np.where(hidden, np.float32("nan"), self._examples.frames))
        return self._outputs[key]

    def unfamiliar(self, hidden: Bools, healthy: Collection[str], sensitivity: float) -> Bools:
        """For each example and class: whether that class is healthy, and a spell of such frames would be unlike it."""
        outputs, classes = self._run(hidden), self._examples.classes
        kind, novel = self.predictor.healthy_reference, np.zeros(len(classes), bool)
        is_healthy = np.isin(self.names, list(healthy))
        if kind is not None:
            view = self.predictor.view(kind, hidden)
            for own in (np.flatnonzero(classes == each) for each in np.unique(classes) if not is_healthy[each]):
                twice = Compared(*(outputs[kind + name][np.tile(own, 2)] for name in Compared._fields))
                followed = Follower.of(len(view.given)).follow(twice, view, sensitivity)
                novel[own] = np.array(followed.novelties[len(own) :]) >= 1  # The spell is then under way.
        return novel[:, None] & is_healthy

    def by_the_model(self, hidden: Bools, refused: Bools | None = None) -> Mistakes:
        """The model's own mistakes. They are too few if it has learned its examples by heart."""
        answers = self._run(hidden)["probabilities"].argmax(axis=1)
        return self._count(np.arange(len(answers)), answers, refused)

    def by_a_plain_rule(self, hidden: Bools, refused: Bools | None = None) -> Mistakes:
        """The mistakes of naive Bayes, on examples that it was not fitted to. It misses subtle signs."""
        frames, classes = self._examples.frames, self._examples.classes
        enough = np.flatnonzero(np.bincount(classes)[classes] >= 2 * STRETCHES)
        if not len(enough):
            return {}
        return self._count(enough, _naive_bayes(frames[enough][:, ~hidden], classes[enough]), refused)

    def _count(self, examples: Ints, answers: Ints, refused: Bools | None) -> Mistakes:
        classes = list(dict.fromkeys(self.names))
        place = np.array([classes.index(name) for name in self.names])
        said = place[answers] if refused is None else np.where(refused[examples, answers], -1, place[answers])
        counts = np.zeros((len(classes), len(classes) + 1))  # The last column is for those that are refused.
        np.add.at(counts, (place[self._examples.classes[examples]], said), 1)
        shown = np.flatnonzero(counts.any(axis=1)).tolist()
        shares = counts[:, :-1] / np.maximum(counts.sum(axis=1, keepdims=True), 1) + EVEN
        ratios = np.minimum(shares / shares.diagonal(), 1).tolist()
        return {(classes[true], classes[said]): ratios[true][said] for true in shown for said in shown if true != said}


def _naive_bayes(frames: Floats, classes: Ints) -> Ints:
    """Each frame's class, from the frames outside its stretch."""
    values = frames.astype(np.float64)
    values = np.nan_to_num(values.clip(*np.quantile(values, [0.01, 0.99], axis=0)))
    values = (values - values.mean(axis=0)) / np.maximum(values.std(axis=0), 1e-60)
    numbers, sizes = np.unique(classes, return_counts=True)
    answers, stretch = np.zeros_like(classes), np.zeros_like(classes)
    for number, size in zip(numbers, sizes, strict=True):
        stretch[classes == number] = np.arange(size) * STRETCHES // size
    for left_out in (stretch == each for each in range(STRETCHES)):
        fitted = [values[~left_out & (classes == number)] for number in numbers]
        means = np.array([each.mean(axis=0) for each in fitted])
        precisions = 1 / np.array([each.var(axis=0) + LEAST_VARIANCE for each in fitted])
        costs = values[left_out] ** 2 @ precisions.T - 2 * values[left_out] @ (means * precisions).T
        costs += (means**2 * precisions - np.log(precisions)).sum(axis=1)
        answers[left_out] = numbers[costs.argmin(axis=1)]
    return answers
