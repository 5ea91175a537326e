"""Divides the frames of each class into states: distinct ways of running, such as two speeds."""

from __future__ import annotations

import numpy as np

from trainer.layout import Bools, Ints
from trainer.novelty.metric import Doubles
from trainer.numerics.arrays import spread_out

APART_DEVIATIONS = 6.0  # standard deviations between two states. The halves of an even spread are 3.5 apart.
FEWEST_FRAMES = 5  # of a state
MOST_OF_A_CLASS = 8
MOST_FEATURES = 3  # that part so many. With more, as where many pumps go on and off, the class is better taken as one.
MOST_ADDED = 16  # states for labelled frames that would be unfamiliar without
SEARCHED_FRAMES = 512  # frames of a state, in which a split is looked for
#: A state that nobody has vouched for may be a fault. It needs this share of its class,
USUAL_SHARE = 0.08
RETURNING_PIECES = 8  # or to come back in each of so many pieces of the class's frames.
LABELLED_SHARE = 0.02  # of a class, from which single labelled frames that are unlike the rest are no glitches


def divide(values: Doubles, classes: Ints, vouched: Bools, least: Doubles, apart: float = APART_DEVIATIONS) -> Ints:
    """Each frame's state, or -1 for a rare one. The frames are in time order, and no spread is under `least`."""
    states = np.full(len(classes), -1)
    for number in np.unique(classes):
        members = np.flatnonzero(classes == number)
        waiting, done, features = [members], list[Ints](), set[int]()
        while waiting and len(waiting) + len(done) <= MOST_OF_A_CLASS:
            own = waiting.pop(0)
            if (split := _split(values[own], least, apart)) is None:
                done.append(own)
            else:
                features.add(split[0])
                waiting += [each for each in (own[split[1]], own[~split[1]]) if _is_usual(each, members, vouched)]
        is_divided = len(features) <= MOST_FEATURES if waiting else bool(done)
        for own in done + waiting if is_divided else [members]:
            states[own] = states.max() + 1
    return states


def with_unexplained(states: Ints, novel: Bools, classes: Ints, vouched: Bools) -> Ints | None:
    """With more states for the novel frames that have to be familiar, or None if there are none.

    Those are each run of labelled ones, and the ones that come back all the time, such as changes of the load.
    """
    places = np.flatnonzero(novel & vouched)
    runs = np.split(places, np.flatnonzero((np.diff(places) > FEWEST_FRAMES) | (np.diff(classes[places]) != 0)) + 1)
    added = sorted((each for each in runs if len(each) >= FEWEST_FRAMES), key=len)[-MOST_ADDED:]
    for members in (np.flatnonzero(classes == each) for each in np.unique(classes)):
        own = members[novel[members]]
        labelled = np.setdiff1d(own[vouched[own]], np.concatenate([own[:0], *added]))
        if _recurs(own, members):
            added.insert(0, own)
        elif len(labelled) >= max(FEWEST_FRAMES, LABELLED_SHARE * len(members)):
            added.insert(0, labelled)
    states = states.copy()
    for own in added:
        states[own] = states.max() + 1
    return np.unique(np.append(states, -1), return_inverse=True)[1][:-1] - 1 if added else None


def _recurs(own: Ints, members: Ints) -> bool:
    pieces = np.bincount(np.searchsorted(members, own) * RETURNING_PIECES // len(members), minlength=RETURNING_PIECES)
    return bool(pieces.min() >= max(FEWEST_FRAMES, pieces.mean() / 4))


def _is_usual(own: Ints, members: Ints, vouched: Bools) -> bool:
    is_common = len(own) >= USUAL_SHARE * len(members) or _recurs(own, members)
    return bool(is_common or np.count_nonzero(vouched[own]) >= FEWEST_FRAMES)


def _split(values: Doubles, least: Doubles, least_apart: float) -> tuple[int, Bools] | None:
    """The feature that parts the frames best and those above its cut, if that leaves two distinct groups."""
    ordered = np.sort(values[spread_out(len(values), SEARCHED_FRAMES)], axis=0)
    count = len(ordered)
    if count < 4 * FEWEST_FRAMES:
        return None
    ordered = ordered.clip(ordered[FEWEST_FRAMES - 1], ordered[-FEWEST_FRAMES])  # Fewer wild values make no state.
    centred, below = ordered - ordered.mean(axis=0), np.arange(1, count)[:, None]
    gaps = -np.cumsum(centred, axis=0)[:-1] * count / (below * (count - below))
    between = gaps**2 * below * (count - below) / count**2
    cuts = between[FEWEST_FRAMES - 1 : 1 - FEWEST_FRAMES].argmax(axis=0) + FEWEST_FRAMES - 1
    columns = np.arange(values.shape[1])
    # The spread of the larger group counts, so that a machine's warming up is parted from its settled running.
    larger = (np.arange(count)[:, None] <= cuts) == (2 * cuts >= count)
    within = centred.std(axis=0, where=larger)
    # Among many features and few frames, one would seem to part them by chance.
    apart = gaps[cuts, columns] / np.maximum(within, least) / (1 + np.log(values.shape[1]) / np.sqrt(count))
    column = int(apart.argmax())
    is_upper = values[:, column] > ordered[cuts[column] : cuts[column] + 2, column].mean()
    return (column, is_upper) if apart[column] >= least_apart and is_upper.any() and not is_upper.all() else None
