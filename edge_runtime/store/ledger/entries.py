"""Labels as they were given, and which of them holds at each time. Times are the pipeline's microseconds."""

from __future__ import annotations

import heapq
from collections import Counter
from collections.abc import Iterable, Sequence
from operator import attrgetter
from typing import NamedTuple

from edge_runtime.common.micros import LONG_AGO, seconds
from edge_runtime.records import ShowTime
from edge_runtime.status.snapshot import ListedLabel

#: Origins whose labels may come one for each frame. Those of one class in a row make one entry.
#: A recovered label is from the learner's state, where there was no ledger.
STREAMS = LOG, SOURCE, RECOVERED, BASELINE = "log", "source", "recovered", "baseline"
EPISODE = "episode"  # the answer to one, which may name a new class
PAGE, NAMED = "dashboard", "named"  # a class that was chosen on the page, and one that was typed there and may be new


class LabelEntry(NamedTuple):
    given: int
    name: str | None  # None withdraws the labels of the span
    first: int
    last: int
    origin: str
    note: str | None = None
    instant: bool = False  # given for a moment, and not for a span
    until: int = LONG_AGO  # while it has no frame, it takes the first one up to this time
    id: int = 0  # the higher one wins
    frames: int = 0  # that it has labelled
    undone: bool = False
    changed: int = LONG_AGO  # the newest frame when it was given or undone

    @property
    def end(self) -> int:
        """After a frame at this time, it takes no more."""
        return self.last if self.frames else max(self.last, self.until)

    def listed(self, show: ShowTime) -> ListedLabel:
        return {
            "id": str(self.id),
            "label": self.name,
            "from": show(seconds(self.first)),
            "to": show(seconds(self.last)),
            "frames": self.frames,
            "given": show(seconds(self.given)),
            "origin": self.origin,
            "note": self.note,
        }


class Run(NamedTuple):
    """A stretch of time in which one entry holds, or none."""

    first: int
    last: int
    entry: LabelEntry | None

    @property
    def name(self) -> str | None:
        return self.entry.name if self.entry else None


def resolve(entries: Iterable[LabelEntry], first: int, last: int) -> list[Run]:
    """Runs that cover all from `first` to `last`. The newest entry that is not undone holds.

    >>> entries = [LabelEntry(0, "ok", 0, 9, "page", id=1), LabelEntry(0, "worn", 4, 5, "page", id=2)]
    >>> [(run.first, run.last, run.name) for run in resolve(entries, 2, 12)]
    [(2, 3, 'ok'), (4, 5, 'worn'), (6, 9, 'ok'), (10, 12, None)]
    """
    touching = (each for each in entries if each.last >= first and each.first <= last and not each.undone)
    to_come = sorted(touching, key=attrgetter("first"), reverse=True)
    begun: list[tuple[int, LabelEntry]] = []
    runs: list[Run] = []
    while first <= last:
        while to_come and to_come[-1].first <= first:
            heapq.heappush(begun, (-to_come[-1].id, to_come.pop()))
        while begun and begun[0][1].last < first:
            heapq.heappop(begun)
        newest = begun[0][1] if begun else None
        end = min(last, newest.last if newest else last, to_come[-1].first - 1 if to_come else last)
        runs.append(Run(runs.pop().first if runs and runs[-1].entry is newest else first, end, newest))
        first = end + 1
    return runs


def surplus_entries(entries: Sequence[LabelEntry], most: int) -> list[int]:
    """The ids to give up: the oldest of the commonest classes, and never one that a person gave for a span."""
    streamed = [each for each in entries if each.instant and each.origin in STREAMS]
    newer = Counter(each.name for each in streamed)
    ranks = {}
    for each in streamed:
        ranks[each.id] = newer[each.name]
        newer[each.name] -= 1
    return sorted(ranks, key=ranks.__getitem__, reverse=True)[: max(len(entries) - most, 0)]
