"""Which frames have which label, as runs. They are drawn on the timeline, and let a label be undone."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from typing import NamedTuple

MOST_RUNS = 1000
_TICK = 1e-6


class Run(NamedTuple):
    first: float
    last: float
    name: str


class LabelRuns:
    """Neighbours of one class that are at most `gap` apart become one run. The earliest runs give way."""

    def __init__(self, gap: float) -> None:
        self._gap = gap
        self._runs: list[Run] = []

    def assign(self, first: float, last: float, name: str | None) -> None:
        """Replace whatever lies from `first` to `last`. None leaves it empty."""
        start, end = self._touching(first - self._gap, last + self._gap)
        near = self._runs[start:end]
        pieces = [
            *(run._replace(last=min(run.last, first - _TICK)) for run in near if run.first < first),
            *([] if name is None else [Run(first, last, name)]),
            *(run._replace(first=max(run.first, last + _TICK)) for run in near if run.last > last),
        ]
        joined: list[Run] = []
        for run in pieces:
            if name is not None and joined and joined[-1].name == run.name == name:
                joined[-1] = joined[-1]._replace(last=run.last)
            else:
                joined.append(run)
        self._runs[start:end] = joined
        del self._runs[:-MOST_RUNS]

    def within(self, first: float, last: float) -> list[Run]:
        start, end = self._touching(first, last)
        return [Run(max(run.first, first), min(run.last, last), run.name) for run in self._runs[start:end]]

    def _touching(self, first: float, last: float) -> tuple[int, int]:
        runs = self._runs
        return bisect_left(runs, first, key=lambda run: run.last), bisect_right(runs, last, key=lambda run: run.first)
