"""Where the ledger's labels came from. The runtime's state keeps a copy, for a ledger that has to be made again."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

from edge_runtime.common.micros import LONG_AGO, NEVER
from edge_runtime.store.ledger.entries import BASELINE, EPISODE, RECOVERED, STREAMS, LabelEntry

MOST_COPIED = 500  # of the newest entries, beside the answers to episodes. The state is written whole at each save.


class Origins(NamedTuple):
    """Times are the pipeline's microseconds."""

    entries: tuple[LabelEntry, ...] = ()  # oldest first, and none of those that come frame by frame
    baseline: tuple[str, int, int] | None = None  # its class and its span

    @classmethod
    def of(cls, entries: list[LabelEntry], learning: bool) -> Origins:
        """A baseline that it is still `learning` has no end yet."""
        standing = [each for each in entries if not each.undone]
        single = [each for each in standing if each.origin != RECOVERED and not _streamed(each)]
        answers = (each for each in entries if each.origin == EPISODE)  # Even one that is undone has named a class.
        copied = tuple(sorted({*single[-MOST_COPIED:], *answers}, key=lambda each: each.id))
        if not (own := [each for each in standing if each.origin == BASELINE]):
            return cls(copied)
        last = NEVER if learning else max(each.last for each in own)
        return cls(copied, (str(own[-1].name), min(each.first for each in own), last))

    @classmethod
    def parsed(cls, saved: Iterable[Any]) -> Origins:
        """From JSON."""
        entries, baseline = cls(*saved)
        return cls(tuple(map(LabelEntry._make, entries)), baseline)

    def attribute(self, entry: LabelEntry) -> list[LabelEntry]:
        """A recovered label, cut where the baseline begins and ends."""
        if self.baseline is None or entry.name != self.baseline[0]:
            return [entry]
        _, first, last = self.baseline
        parts = (LONG_AGO, first - 1, RECOVERED), (first, last, BASELINE), (last + 1, NEVER, RECOVERED)
        cut = (entry._replace(first=max(entry.first, a), last=min(entry.last, b), origin=x) for a, b, x in parts)
        return [each for each in cut if each.first <= each.last]


def _streamed(entry: LabelEntry) -> bool:
    return entry.instant and entry.origin in STREAMS
