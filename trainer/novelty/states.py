"""Divides the frames of each class into states: distinct ways of running, such as two speeds."""

from __future__ import annotations

import numpy as np

from trainer.layout import Bools, Ints
from trainer.novelty.metric import Doubles
from trainer.numerics.arrays import spread_out

APART = 6.0  # standard deviations between two states. The halves of an even spread are 3.5 apart.
FEWEST_FRAMES = 5  # of a state
MOST_OF_A_CLASS = 8  # A class with more, such as a plant whose pumps each go on and off, is better taken as one.
SEARCHED = 512  # frames of a state, in which a split is looked for
#: A state that nobody has vouched for may be a fault. It needs this share of its class,
USUAL_SHARE = 0.08
PIECES = 8  # or to come back in each of so many pieces of the class's frames.


def divide(values: Doubles, classes: Ints, vouched: Bools, least: Doubles) -> Ints:
    """Each frame's state, or -1 for a rare one. The frames are in time order, and no spread is under `least`."""
    states = np.full(len(classes), -1)
    for number in np.unique(classes):
        members = np.flatnonzero(classes == number)
        waiting, done = [members], list[Ints]()
        while waiting and len(waiting) + len(done) <= MOST_OF_A_CLASS:
            own = waiting.pop(0)
            if (is_upper := _split(values[own], least)) is None:
                done.append(own)
            else:
                waiting += [each for each in (own[is_upper], own[~is_upper]) if _is_usual(each, members, vouched)]
        for own in done if done and not waiting else [members]:
            states[own] = states.max() + 1
    return states


def _is_usual(own: Ints, members: Ints, vouched: Bools) -> bool:
    pieces = np.bincount(np.searchsorted(members, own) * PIECES // len(members), minlength=PIECES)
    is_common = len(own) >= USUAL_SHARE * len(members) or pieces.min() >= FEWEST_FRAMES
    return bool(is_common or np.count_nonzero(vouched[own]) >= FEWEST_FRAMES)


def _split(values: Doubles, least: Doubles) -> Bools | None:
    """The frames above the cut in one feature that parts them best, if that leaves two distinct groups."""
    ordered = np.sort(values[spread_out(len(values), SEARCHED)], axis=0)
    count = len(ordered)
    if count < 4 * FEWEST_FRAMES:
        return None
    centred, below = ordered - ordered.mean(axis=0), np.arange(1, count)[:, None]
    gaps = -np.cumsum(centred, axis=0)[:-1] * count / (below * (count - below))
    between = gaps**2 * below * (count - below) / count**2
    cuts = between[FEWEST_FRAMES - 1 : 1 - FEWEST_FRAMES].argmax(axis=0) + FEWEST_FRAMES - 1
    columns = np.arange(values.shape[1])
    # The spread of the larger group counts, so that a machine's warming up is parted from its settled running.
    larger = (np.arange(count)[:, None] <= cuts) == (2 * cuts >= count)
    within = np.maximum(centred.var(axis=0, where=larger), least**2)
    # Among many features and few frames, one would seem to part them by chance.
    apart = gaps[cuts, columns] / np.sqrt(within) / (1 + np.log(values.shape[1]) / np.sqrt(count))
    column = int(apart.argmax())
    is_upper = values[:, column] > ordered[cuts[column] : cuts[column] + 2, column].mean()
    return is_upper if apart[column] >= APART and is_upper.any() and not is_upper.all() else None
