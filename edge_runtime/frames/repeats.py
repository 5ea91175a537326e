"""For how long each of a sensor's channels has had one value. Times are microseconds."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from edge_runtime.common.micros import LONG_AGO, micros
from edge_runtime.features.extractor import Doubles
from trainer.layout import Bools

FRAMES, SHORTEST = 3, micros(2)  # with new readings, all of one value
JUMP = 0.02  # of that value. A channel that creeps up to its limit is still measuring.
MOVED = 30  # frames in which a channel has changed, before anything is known of how it moves
OFTEN = 0.02  # runs for each change, from which a channel's steps are coarse
NOISY_TURNS = 0.15  # for each change. With fewer, a coarse channel moves only while what it measures does.
LONG_VISITS = 3  # to different values, that show a habit
VISITED = 8  # values of a channel whose visits are remembered: those of the longest


@dataclass
class Run:
    """The newest frames, in which a channel has had one value."""

    value: float
    since: int
    frames: int | None  # None once it has been judged
    jumped: bool = True  # to that value
    is_visit: bool = True  # It is not, once the channel has been found frozen: that says nothing of how it works.


def repeated(last: tuple[Doubles, Doubles], low: Doubles, high: Doubles) -> Bools:
    """For each frame and channel: whether it has only the value of the frame before."""
    before_low, before_high = np.concatenate([last[0][None], low[:-1]]), np.concatenate([last[1][None], high[:-1]])
    return np.asarray((high == before_low) & (low == before_high))


class Repeats:
    """The runs of one sensor's channels, and what is remembered of the earlier ones."""

    def __init__(self, channels: list[str]) -> None:
        self.channels, self.time = channels, LONG_AGO
        unknown = np.full(len(channels), np.nan)
        self.last = self.earlier = (unknown, unknown)  # the lowest and highest readings of the last two frames
        self.runs: dict[int, Run] = {}  # by position
        self.visits: dict[int, dict[float, int]] = {}  # by position and value: the longest run that has ended
        self.changes = np.zeros(len(channels), np.int64)  # frames in which each channel had a new value
        self.turns = self.changes.copy()  # those in which it rose just after a fall, as noise does in one of three
        self.ended = self.changes.copy()  # its runs

    def follow(self, time: int, low: Doubles, high: Doubles) -> list[int]:
        """Returns the channels that have repeated themselves for long enough to be judged. NaN is no new reading."""
        same, absent, due = (high == self.last[0]) & (low == self.last[1]), np.isnan(low), []
        self.changes = self.changes + ~(same | absent)
        self.turns = self.turns + ((low > self.last[0]) & (self.last[0] < self.earlier[0]))
        if self.runs or np.count_nonzero(same):
            for position in [each for each in self.runs if not (same[each] or absent[each])]:
                self._visited(position, self.runs.pop(position), time)
            for position in np.flatnonzero(same).tolist():
                if position not in self.runs:
                    value = float(low[position])
                    crept = all(abs(float(side[position]) - value) <= JUMP * abs(value) for side in self.earlier)
                    self.runs[position] = Run(value, self.time, 1, jumped=not crept)
                if (run := self.runs[position]).frames is not None:
                    run.frames += 1
                    if run.frames >= FRAMES and time - run.since >= SHORTEST:
                        due.append(position)
        last, earlier = (low, high), self.last
        if np.count_nonzero(absent):
            last, earlier = (
                (np.where(absent, old[0], new[0]), np.where(absent, old[1], new[1]))
                for old, new in ((self.last, last), (self.earlier, earlier))
            )
        self.last, self.earlier, self.time = last, earlier, time
        return due

    def follow_all(self, times: Sequence[int], low: Doubles, high: Doubles, judge: Callable[[int], bool]) -> int:
        """Like `follow` for frames that have every channel, with a row for each.

        It stops within the first frame in which `judge` finds a position stuck, and returns the frames before that.
        """
        running = np.zeros((1, len(self.channels)), bool)
        running[0, list(self.runs)] = True
        same = repeated(self.last, low, high)
        changes, taken, watchful = (same != np.concatenate([running, same[:-1]])).any(axis=1).tolist(), 0, True
        for row, time in enumerate(times):
            if watchful or changes[row]:
                self.skip(times, low, high, taken, row)
                if any(map(judge, self.follow(time, low[row], high[row]))):
                    return row
                taken, watchful = row + 1, any(run.frames is not None for run in self.runs.values())
        self.skip(times, low, high, taken, len(times))
        return len(times)

    def skip(self, times: Sequence[int], low: Doubles, high: Doubles, start: int, end: int) -> None:
        """Pass over these rows, in which no run begins, ends or counts."""
        if end > start:
            series = np.concatenate([[self.earlier[0], self.last[0]], low[start:end]])
            self.turns = self.turns + ((series[2:] > series[1:-1]) & (series[1:-1] < series[:-2])).sum(axis=0)
            self.earlier = (low[end - 2], high[end - 2]) if end - start > 1 else self.last
            self.last, self.time = (low[end - 1], high[end - 1]), times[end - 1]
            self.changes = self.changes + (end - start)
            self.changes[list(self.runs)] -= end - start

    def may_sit_still(self, position: int, long_visits: int) -> bool:
        """Whether it is a switch, a set point or a coarse sensor. One long visit alone may have been a failure."""
        changes = self.changes[position]
        is_coarse = self.ended[position] > OFTEN * changes
        is_smooth = self.turns[position] < NOISY_TURNS * changes
        return bool(changes < MOVED or long_visits >= LONG_VISITS or (is_coarse and (long_visits or is_smooth)))

    def copy(self) -> Repeats:
        twin = copy.copy(self)
        twin.ended = self.ended.copy()
        twin.runs = {position: copy.copy(run) for position, run in self.runs.items()}
        twin.visits = {position: dict(visits) for position, visits in self.visits.items()}
        return twin

    def _visited(self, position: int, run: Run, time: int) -> None:
        if run.is_visit:
            self.ended[position] += 1
            visits = self.visits.setdefault(position, {})
            visits[run.value] = max(time - run.since, visits.get(run.value, 0))
            if len(visits) > VISITED:
                del visits[min(visits, key=visits.__getitem__)]
