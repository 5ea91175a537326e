"""Puts batches in time order in bounded memory, by an external merge sort."""

from __future__ import annotations

import heapq
import math
import pickle
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from sensor_adapters.readings import Batch, split

CELLS = 1 << 17  # in one batch
FAN_IN = 16  # runs merged at once

EMPTY = Batch(np.empty(0), (), np.empty((0, 0)))


def span(batch: Batch) -> tuple[float, float]:
    """The first and the last time of a sorted batch that is not empty."""
    times = [*batch.times[:1], *batch.times[-1:], *(label.time for label in (*batch.labels[:1], *batch.labels[-1:]))]
    return float(min(times)), float(max(times))


def is_empty(batch: Batch) -> bool:
    return not len(batch.times) and not batch.labels


def sort_batch(batch: Batch) -> Batch:
    """In time order, without empty rows or columns."""
    present = ~np.isnan(batch.values, order="F")
    rows, columns = np.flatnonzero(present.any(axis=1)), np.flatnonzero(present.any(axis=0))
    steps, labels = np.diff(batch.times[rows]), batch.labels
    if (steps < 0).any():
        if (steps <= 0).all():  # newest first, so rows of one time are the wrong way round too
            rows, labels = rows[::-1], labels[::-1]
        rows = rows[np.argsort(batch.times[rows], kind="stable")]
    names = tuple(batch.columns[column] for column in columns)
    values = batch.values if len(columns) == len(batch.columns) else batch.values[:, columns]
    return Batch(batch.times[rows], names, values[rows], tuple(sorted(labels, key=lambda label: label.time)))


def _stack(batches: Sequence[Batch]) -> Batch:
    if len(batches) == 1:
        return batches[0]
    place = {column: index for index, column in enumerate(dict.fromkeys(c for b in batches for c in b.columns))}
    times = np.concatenate([batch.times for batch in batches])
    values, row = np.full((len(times), len(place)), np.nan), 0
    for batch in batches:
        values[row : row + len(batch.times), [place[column] for column in batch.columns]] = batch.values
        row += len(batch.times)
    order = np.argsort(times, kind="stable")
    labels = sorted((label for batch in batches for label in batch.labels), key=lambda label: label.time)
    return Batch(times[order], tuple(place), values[order], tuple(labels))


def join_rows(batch: Batch) -> Batch:
    """Make rows of one time into one, so that a long table equals the wide one. A channel's repeats stay apart."""
    fresh = np.diff(batch.times, prepend=-math.inf) > 0
    if fresh.all():
        return batch
    present = ~np.isnan(batch.values)
    starts, group = np.flatnonzero(fresh), np.cumsum(fresh) - 1
    earlier = np.cumsum(present, axis=0) - present
    heights = np.add.reduceat(present, starts, axis=0, dtype=np.int64).max(axis=1, initial=0)
    rows, columns = np.nonzero(present)
    targets = (
        (np.cumsum(heights) - heights)[group[rows]] + earlier[rows, columns] - earlier[starts[group[rows]], columns]
    )
    values = np.full((int(heights.sum()), len(batch.columns)), np.nan)
    values[targets, columns] = batch.values[rows, columns]
    return Batch(np.repeat(batch.times[starts], heights), batch.columns, values, batch.labels)


def drop_repeats(batch: Batch) -> tuple[Batch, int]:
    """Without rows that only say again what the first of their time says, as where exports overlap; and their number.

    More than a few rows at one time, or rows that differ, are a fast sensor with a coarse clock.
    """
    fresh = np.diff(batch.times, prepend=-math.inf) > 0
    if fresh.all():
        return batch, 0
    starts, group = np.flatnonzero(fresh), np.cumsum(fresh) - 1
    same = (np.isnan(batch.values) | (batch.values == batch.values[starts[group]])).all(axis=1)
    repeated = np.logical_and.reduceat(same, starts) & (np.diff(starts, append=len(fresh)) <= 3)
    keep = fresh | ~repeated[group]
    labels = tuple(dict.fromkeys(reversed(batch.labels)))[::-1]
    return Batch(batch.times[keep], batch.columns, batch.values[keep], labels), int((~keep).sum())


def _combine(batches: list[Batch]) -> Iterator[Batch]:
    """Sorted batches as one sequence, in pieces of bounded size."""
    batches = [batch for batch in batches if not is_empty(batch)]
    width = len({column for batch in batches for column in batch.columns}) + 1
    times: NDArray[np.float64] = np.sort(np.concatenate([EMPTY.times, *(batch.times for batch in batches)]))
    step = max(CELLS // width, 1)
    for cut in [*np.unique(times[step::step]).tolist(), math.inf]:
        halves = [split(batch, cut) for batch in batches]
        batches = [rest for _, rest in halves]
        if parts := [part for part, _ in halves if not is_empty(part)]:
            yield join_rows(_stack(parts))


def merge(runs: Sequence[tuple[float, Iterator[Batch]]]) -> Iterator[Batch]:
    """Merge sequences of sorted batches, each with its first time. One is not read from until that time has come."""
    due = [(start, index) for index, (start, _) in enumerate(runs)]
    heapq.heapify(due)
    held: list[tuple[int, Batch]] = []
    while due:
        _, index = heapq.heappop(due)
        if (batch := next(runs[index][1], None)) is not None:
            held.append((index, batch))
            heapq.heappush(due, (span(batch)[1], index))
        # Rows of one time go out together, unless a stopped clock has made them too many to hold.
        horizon = due[0][0] if due else math.inf
        if len(held) > 4 * FAN_IN:
            horizon = math.nextafter(horizon, math.inf)
        halves = [(run, split(each, horizon)) for run, each in sorted(held, key=lambda pair: pair[0])]
        held = [(run, rest) for run, (_, rest) in halves if not is_empty(rest)]
        yield from _combine([part for _, (part, _) in halves])


@dataclass
class SortedRun:
    """Batches in a spool that follow each other in time."""

    start: float
    end: float
    offsets: list[int] = field(default_factory=list)


class SortSpool:
    """Sorted batches in a private temporary file, which has no name and so is safe to unpickle."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(max_size=1 << 20)  # noqa: SIM115
        self.size = 0

    def close(self) -> None:
        self._file.close()

    def write(self, batch: Batch, runs: list[SortedRun]) -> None:
        """Add a batch to the last of `runs`, or start another if it does not follow on."""
        start, end = span(batch)
        if not runs or start < runs[-1].end:
            runs.append(SortedRun(start, end))
        runs[-1].end = end
        runs[-1].offsets.append(self.size)
        self._file.seek(self.size)
        pickle.dump(batch, self._file, pickle.HIGHEST_PROTOCOL)
        self.size = self._file.tell()

    def read(self, run: SortedRun) -> Iterator[Batch]:
        for offset in run.offsets:
            self._file.seek(offset)
            yield pickle.load(self._file)

    def reduce(self, runs: list[SortedRun]) -> list[SortedRun]:
        """Merge runs until few enough of them overlap to be read at once."""
        while _deepest(runs) > FAN_IN:
            groups, runs = [runs[at : at + FAN_IN] for at in range(0, len(runs), FAN_IN)], []
            for group in groups:
                for batch in merge([(run.start, self.read(run)) for run in group]):
                    self.write(batch, runs)
        return runs


def _deepest(runs: Iterable[SortedRun]) -> int:
    changes = sorted(change for run in runs for change in ((run.start, 1), (run.end, -1)))
    return int(np.cumsum([0] + [step for _, step in changes]).max())
