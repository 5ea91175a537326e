"""For how long each of a sensor's channels has had one value. Times are microseconds."""

from __future__ import annotations

from bisect import bisect_left
from dataclasses import dataclass, field
from itertools import compress

import numpy as np

from edge_runtime.common.micros import LONG_AGO, micros
from edge_runtime.features.extractor import Doubles
from edge_runtime.readings.filling import last_present
from edge_runtime.readings.sensor_frames import SensorFrames
from trainer.layout import Bools, Ints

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


@dataclass
class Repeats:
    """The runs of one sensor's channels, and what is remembered of the earlier ones."""

    channels: list[str]
    lows: Doubles  # two rows: each channel's lowest reading in the last frame but one, and in the last
    highs: Doubles
    changes: Ints  # frames in which each channel had a new value
    turns: Ints  # those in which it rose just after a fall, as noise does in one of three
    ended: Ints  # its runs
    time: int = LONG_AGO  # of the last frame that had new readings
    runs: dict[int, Run] = field(default_factory=dict)  # by position
    visits: dict[int, dict[float, int]] = field(default_factory=dict)  # by position and value: the longest ended run

    @classmethod
    def of(cls, channels: list[str]) -> Repeats:
        unknown, counts = np.full((2, len(channels)), np.nan), np.zeros(len(channels), np.int64)
        return cls(channels, unknown, unknown, counts, counts, counts.copy())

    def end_run(self, position: int, time: int) -> None:
        if (run := self.runs.pop(position)).is_visit:
            self.ended[position] += 1
            visits = self.visits.setdefault(position, {})
            visits[run.value] = max(time - run.since, visits.get(run.value, 0))
            if len(visits) > VISITED:
                del visits[min(visits, key=visits.__getitem__)]


def _at(rows: Ints, lows: Doubles, highs: Doubles) -> tuple[Doubles, Doubles]:
    """`rows` has a column for each channel."""
    return np.take_along_axis(lows, rows, axis=0), np.take_along_axis(highs, rows, axis=0)


class Scan:
    """One sensor's repeats in a block. It counts all the frames at once, and then steps through those with runs.

    It goes by the sensor's fresh frames, which it calls rows. `row` is that of the last step.
    """

    def __init__(self, repeats: Repeats, times: list[int], frames: SensorFrames) -> None:
        self.repeats, self.frames, self.row = repeats, frames, -1
        self._times, self._time_before = times, repeats.time
        lows, highs = np.concatenate([repeats.lows, frames.low]), np.concatenate([repeats.highs, frames.high])
        # Before each row, and after the last: each channel's extremes in its last frame, and in the one before that.
        last_low, last_high, self._earlier = lows[1:-1], highs[1:-1], (lows[:-1], highs[:-1])
        repeats.lows, repeats.highs = lows[-2:], highs[-2:]
        if frames.incomplete:
            absent = np.isnan(lows)
            absent[:2] = False
            newest = last_present(absent)
            before = np.take_along_axis(newest, newest[1:] - 1, axis=0)
            last_low, last_high = _at(newest[1:-1], lows, highs)
            self._earlier = _at(before, lows, highs)
            repeats.lows, repeats.highs = _at(np.array([before[-1], newest[-1]]), lows, highs)
        self._same = (frames.high == last_low) & (frames.low == last_high)
        self._moved = ~(self._same | np.isnan(frames.low)) if frames.incomplete else ~self._same
        self._changes_before, self._turns_before = repeats.changes, repeats.turns
        self._turned = (frames.low > last_low) & (last_low < self._earlier[0][:-1])
        repeats.changes = repeats.changes + np.add.reduce(self._moved)
        repeats.turns = repeats.turns + np.add.reduce(self._turned)
        repeats.time = times[frames.fresh[-1]]
        self._next = len(frames.fresh)  # the row of the next step
        self._stops: list[int] = []  # the rows that get a step whatever the runs are
        if repeats.runs or np.count_nonzero(self._same):
            changes = (self._same[1:] != self._same[:-1]) | (self._moved[1:] != self._moved[:-1])
            self.step_at(np.concatenate([[True], changes.any(axis=1)]))

    @property
    def next_place(self) -> int:
        """In the block, of the frame of the next step. It is past the block's end if there is none."""
        return self.frames.fresh[self._next] if self._next < len(self.frames.fresh) else len(self._times)

    def step_at(self, rows: Bools) -> None:
        """Before the first step: ask for one at each of these rows."""
        self._stops = sorted({*self._stops, *np.flatnonzero(rows).tolist()})
        self._next = min([self._next, *self._stops[:1]])

    def step_from(self, place: int) -> None:
        """Ask for a step at the first row that has had none, from this place in the block on."""
        self._next = min(self._next, max(bisect_left(self.frames.fresh, place), self.row + 1))

    def step(self) -> list[int]:
        """Follow the runs into the next row. Returns the channels that have repeated themselves enough to be judged."""
        repeats, fresh, row, due = self.repeats, self.frames.fresh, self._next, []
        self.row, self.time = row, self._times[fresh[row]]
        following = bisect_left(self._stops, row + 1)
        self._next = self._stops[following] if following < len(self._stops) else len(fresh)
        moved = self._moved[row].tolist()
        for position in [each for each in repeats.runs if moved[each]]:
            repeats.end_run(position, self.time)
        for position in compress(range(len(moved)), self._same[row].tolist()):
            if (run := repeats.runs.get(position)) is None:
                value, (lows, highs) = self.frames.low.item(row, position), self._earlier
                near = JUMP * abs(value)
                crept = abs(lows.item(row, position) - value) <= near and abs(highs.item(row, position) - value) <= near
                since = self._times[fresh[row - 1]] if row else self._time_before
                run = repeats.runs[position] = Run(value, since, 1, jumped=not crept)
            if run.frames is not None:
                run.frames += 1
                if run.frames >= FRAMES and self.time - run.since >= SHORTEST:
                    due.append(position)
        return due

    def was_flat(self, position: int, value: float) -> bool:
        """Whether the channel had only this value in its frame before the last step's."""
        return all(side.item(self.row + 1, position) == value for side in self._earlier)

    def may_sit_still(self, position: int, long_visits: int) -> bool:
        """Whether it is a switch, a set point or a coarse sensor. One long visit alone may have been a failure."""
        changes = self._changes_before.item(position) + np.count_nonzero(self._moved[: self.row + 1, position])
        turns = self._turns_before.item(position) + np.count_nonzero(self._turned[: self.row + 1, position])
        is_coarse, is_smooth = self.repeats.ended.item(position) > OFTEN * changes, turns < NOISY_TURNS * changes
        return bool(changes < MOVED or long_visits >= LONG_VISITS or (is_coarse and (long_visits or is_smooth)))
