"""What was said of each overlap frame before it was trained on. A label can then be scored however late it comes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from trainer.layout import Ints

NONE = -1
#: Of each class the newest frames are kept, and a thin sample of older ones.
NEWEST_FRAMES, OLDER_FRAMES, OLDER_STRIDE = 2048, 4096, 32
STAMP, SERIAL, LABEL, TAUGHT, ANSWERED, UNAIDED = range(6)


class Said(NamedTuple):
    """What was said of some frames. The last four fields are classes by their numbers, or NONE."""

    stamp: NDArray[np.float64]
    serial: Ints
    label: Ints
    taught: Ints  # by the teacher, where it was sure
    answered: Ints  # by the sensors that will remain
    unaided: Ints  # by the newcomers, with no help from those that stay


class Tested(NamedTuple):
    """The frames of one class, oldest first."""

    frames: int  # with those that are no longer kept
    right: NDArray[np.bool_]
    unaided: Ints
    number: int
    labelled: int


@dataclass
class OverlapAnswers:
    """What was said of each overlap frame. Classes have the numbers that the learner's memory gives them."""

    table: NDArray[np.float64] = field(default_factory=lambda: np.zeros((0, len(Said._fields))))
    dropped: list[int] = field(default_factory=list)  # by class

    def add(self, said: Said) -> None:
        table = np.concatenate([self.table, np.column_stack(said)])
        self.table = table[np.argsort(table[:, SERIAL], kind="stable")]
        expected, gone = self._expected(), []
        self.dropped += [0] * (int(expected.max(initial=NONE)) + 1 - len(self.dropped))
        for number in np.unique(expected).tolist():
            older = np.flatnonzero(expected == number)[:-NEWEST_FRAMES]
            gone.append(np.setdiff1d(older, older[self.table[older, SERIAL] % OLDER_STRIDE == 0][-OLDER_FRAMES:]))
            if number != NONE:
                self.dropped[number] += len(gone[-1])
        self.table = np.delete(self.table, np.concatenate(gone), axis=0)

    def label(self, label: int, first: float, last: float) -> bool:
        """Label some frames, and return whether that changes any. With NONE, the teacher's answer counts again."""
        stamps = self.table[:, STAMP]
        labels = self.table[stamps.searchsorted(first) : stamps.searchsorted(last, "right"), LABEL]
        news = bool((labels != label).any())
        labels[:] = label
        return news

    def reconsider(self, serials: Ints, taught: Ints) -> None:
        """What the teacher says of these frames, now that it has seen those that followed."""
        _, new, places = np.intersect1d(serials, self.table[:, SERIAL], return_indices=True)
        self.table[places, TAUGHT] = taught[new]

    def renumber(self, numbers: Ints) -> None:
        """`numbers` has each class's new number, and NONE at its end."""
        self.table[:, LABEL:] = numbers[self.table[:, LABEL:].astype(np.int64)]
        self.dropped = np.bincount(numbers[: len(self.dropped)], self.dropped).astype(np.int64).tolist()

    def by_class(self, classes: Sequence[str], taught_until: float | None = None) -> dict[str, Tested]:
        expected, found = self._expected(taught_until), {}
        for number, name in enumerate(classes):
            if len(rows := self.table[expected == number]):
                frames = len(rows) + sum(self.dropped[number : number + 1])
                right, unaided = rows[:, ANSWERED] == number, rows[:, UNAIDED].astype(np.int64)
                found[name] = Tested(frames, right, unaided, number, int(np.sum(rows[:, LABEL] == number)))
        return found

    def _expected(self, taught_until: float | None = None) -> Ints:
        taught = self.table[:, TAUGHT]
        if taught_until is not None:
            taught = np.where(self.table[:, STAMP] <= taught_until, taught, NONE)
        return np.where(self.table[:, LABEL] != NONE, self.table[:, LABEL], taught).astype(np.int64)
