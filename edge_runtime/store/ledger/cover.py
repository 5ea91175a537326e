"""Which entry holds at each time, kept up as entries are added. Times are the pipeline's microseconds."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Mapping

from edge_runtime.common.micros import LONG_AGO, NEVER
from edge_runtime.store.ledger.entries import LabelEntry, Run, resolve


class Cover:
    """Gives what `resolve` gives, and looks only at the span that is asked for."""

    def __init__(self, entries: Iterable[LabelEntry]) -> None:
        runs = resolve(entries, LONG_AGO, NEVER)
        self._starts = [run.first for run in runs]  # Each run ends where the next one starts.
        self._ids = [run.entry.id if run.entry else None for run in runs]

    def add(self, entry: LabelEntry) -> None:
        """It must be the newest entry. If it was added before, its span has not shrunk."""
        low, high = bisect_left(self._starts, entry.first), bisect_right(self._starts, entry.last + 1)
        self._ids[low:high] = entry.id, self._ids[high - 1]
        self._starts[low:high] = entry.first, entry.last + 1

    def runs(self, first: int, last: int, entries: Mapping[int, LabelEntry]) -> list[Run]:
        if first > last:
            return []
        low, high = max(bisect_right(self._starts, first), 1), max(bisect_right(self._starts, last), 1)
        starts = [first, *self._starts[low:high], last + 1]
        return [
            Run(start, following - 1, None if number is None else entries[number])
            for start, following, number in zip(starts, starts[1:], self._ids[low - 1 : high], strict=False)
        ]
