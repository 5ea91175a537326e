"""For how long each of a sensor's channels has had one value. Times are microseconds."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from edge_runtime.common.micros import LONG_AGO, micros
from edge_runtime.features.extractor import Doubles
from trainer.layout import Bools

FRAMES, SHORTEST = 3, micros(2)  # with new readings, all of one value
JUMP = 0.02  # of that value. A channel that creeps up to its limit is still measuring.
VISITED = 8  # values of a channel whose visits are remembered: the lowest and the highest


def repeated(last: tuple[Doubles, Doubles], low: Doubles, high: Doubles) -> Bools:
    """For each frame and channel: whether it has only the value of the frame before, and that is not zero."""
    before_low, before_high = np.concatenate([last[0][None], low[:-1]]), np.concatenate([last[1][None], high[:-1]])
    return np.asarray((high == before_low) & (low == before_high) & (low != 0))


class Repeats:
    """Of one sensor's channels. Zero counts only in a signal, since that is what a machine at rest reads."""

    def __init__(self, channels: list[str]) -> None:
        self.channels, self.time = channels, LONG_AGO
        unknown = np.full(len(channels), np.nan)
        self.last = self.earlier = (unknown, unknown)  # the lowest and highest readings of the last two frames
        self.runs: dict[int, list[Any]] = {}  # by position: the value, since when, and its frames. None once judged.
        self.visits: dict[int, dict[float, int]] = {}  # by position and value: the longest run that has ended

    def follow(self, time: int, low: Doubles, high: Doubles, is_signal: Callable[[str], bool] | None) -> list[int]:
        """Returns the channels that have repeated themselves for long enough to be judged. NaN is no new reading."""
        same, absent, due = high == self.last[0], np.isnan(low), []
        if self.runs or np.count_nonzero(same):
            same &= low == self.last[1]
            for position in [each for each in self.runs if not (same[each] or absent[each])]:
                value, since, _ = self.runs.pop(position)
                self._visited(position, value, time - since)
            for position in np.flatnonzero(same if is_signal else same & (low != 0)).tolist():
                if position not in self.runs:
                    value = float(low[position])
                    crept = all(abs(float(side[position]) - value) <= JUMP * abs(value) for side in self.earlier)
                    harmless = (crept or not value) and not (is_signal and is_signal(self.channels[position]))
                    self.runs[position] = [value, self.time, None if harmless else 1]
                if (run := self.runs[position])[2] is not None:
                    run[2] += 1
                    if run[2] >= FRAMES and time - run[1] >= SHORTEST:
                        due.append(position)
        last, earlier = (low, high), self.last
        if np.count_nonzero(absent):
            last, earlier = (
                (np.where(absent, old[0], new[0]), np.where(absent, old[1], new[1]))
                for old, new in ((self.last, last), (self.earlier, earlier))
            )
        self.last, self.earlier, self.time = last, earlier, time
        return due

    def follow_all(
        self, times: Sequence[int], low: Doubles, high: Doubles, passes: Callable[[int, float], bool]
    ) -> int:
        """Like `follow` for frames that have every channel and no signal, with a row for each.

        It stops within the first frame in which a run is judged and its position and value do not pass, and returns
        the number of frames before that.
        """
        running = np.zeros((1, len(self.channels)), bool)
        running[0, list(self.runs)] = True
        same = repeated(self.last, low, high)
        changes, taken, watchful = (same != np.concatenate([running, same[:-1]])).any(axis=1).tolist(), 0, True
        for row, time in enumerate(times):
            if watchful or changes[row]:
                self.skip(times, low, high, taken, row)
                for position in self.follow(time, low[row], high[row], None):
                    if not passes(position, self.runs[position][0]):
                        return row
                    self.runs[position][2] = None
                taken, watchful = row + 1, any(run[2] is not None or not run[0] for run in self.runs.values())
        self.skip(times, low, high, taken, len(times))
        return len(times)

    def skip(self, times: Sequence[int], low: Doubles, high: Doubles, start: int, end: int) -> None:
        """Pass over these rows, in which no run begins, ends or counts."""
        if end > start:
            self.earlier = (low[end - 2], high[end - 2]) if end - start > 1 else self.last
            self.last, self.time = (low[end - 1], high[end - 1]), times[end - 1]

    def copy(self) -> Repeats:
        twin = copy.copy(self)
        twin.runs = {position: list(run) for position, run in self.runs.items()}
        twin.visits = {position: dict(visits) for position, visits in self.visits.items()}
        return twin

    def _visited(self, position: int, value: float, length: int) -> None:
        visits = self.visits.setdefault(position, {})
        visits[value] = max(length, visits.get(value, 0))
        if len(visits) > VISITED:
            del visits[sorted(visits)[VISITED // 2]]
