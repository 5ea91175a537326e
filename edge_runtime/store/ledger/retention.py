"""What the ledger keeps once it is full. A rare class loses nothing while a common one has more."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from edge_runtime.features.extractor import Times
from edge_runtime.store.ledger.entries import STREAMS, LabelEntry

MOST_IN_A_LESSON = 1024  # frames of one overlap with the same prediction


def worth_keeping(
    times: Times, lessons: NDArray[np.int64], entries: Sequence[LabelEntry], recent: int, most: int
) -> NDArray[np.bool_]:
    """The `recent` newest frames, and at most `most` of the older ones that were labelled or were in an overlap."""
    older = times[: max(len(times) - recent, 0)]
    groups = -lessons[: len(older)]
    numbers: dict[str, int] = {}
    for entry in entries:  # also those that a later one covers, since that may be undone
        if entry.name is not None and not entry.undone:
            inside = slice(older.searchsorted(entry.first), older.searchsorted(entry.last, "right"))
            groups[inside] = numbers.setdefault(entry.name, len(numbers) + 1)
    members = {group: np.flatnonzero(groups == group) for group in np.unique(groups).tolist() if group}
    wanted = {group: len(at) if group > 0 else min(len(at), MOST_IN_A_LESSON) for group, at in members.items()}
    keep = np.repeat([False, True], [len(older), len(times) - len(older)])
    for place, group in enumerate(sorted(wanted, key=wanted.__getitem__)):
        count = min(wanted[group], most // (len(wanted) - place))
        keep[members[group][np.linspace(0, len(members[group]) - 1, count).round().astype(int)]] = True
        most -= count
    return keep


def surplus_entries(entries: Sequence[LabelEntry], most: int) -> list[int]:
    """The ids to give up: the oldest of the commonest classes, and never one that a person gave for a span."""
    streamed = [each for each in entries if each.instant and each.origin in STREAMS]
    newer = Counter(each.name for each in streamed)
    ranks = {}
    for each in streamed:
        ranks[each.id] = newer[each.name]
        newer[each.name] -= 1
    return sorted(ranks, key=ranks.__getitem__, reverse=True)[: max(len(entries) - most, 0)]
