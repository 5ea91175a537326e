"""Batches from logs that give a few values at a time."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Collection, Iterable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from sensor_adapters.logs.cells import Cells, label_name
from sensor_adapters.logs.context import MOST_COLUMNS, PARTS, Column, FileContext
from sensor_adapters.logs.order import CELLS, EMPTY
from sensor_adapters.logs.timestamps import Times
from sensor_adapters.readings import Batch, Block, Label


def scatter(
    times: NDArray[np.float64],
    ids: NDArray[np.intp],
    values: NDArray[np.float64],
    columns: Sequence[Column],
    labels: Iterable[Label],
) -> Iterator[Batch]:
    """Batches from single values, each with its time and the index of its column."""
    waiting = sorted(dict.fromkeys(labels), key=lambda label: label.time)
    keep = np.flatnonzero(np.isfinite(times) & np.isfinite(values))
    if (np.diff(times[keep]) <= 0).all() and len(keep) and times[keep[0]] > times[keep[-1]]:
        keep = keep[::-1]
    keep = keep[np.lexsort((ids[keep], times[keep]))]
    # A series' second value at one time goes in a second row.
    places = np.arange(len(keep))
    fresh = (np.diff(times[keep], prepend=-np.inf) != 0) | (np.diff(ids[keep], prepend=-1) != 0)
    repeat = places - np.maximum.accumulate(np.where(fresh, places, 0))
    order = np.lexsort((repeat, times[keep]))
    keep, repeat = keep[order], repeat[order]
    times, ids, values = times[keep], ids[keep], values[keep]
    starts = (np.diff(times, prepend=-np.inf) != 0) | (np.diff(repeat, prepend=-1) != 0)
    rows = np.cumsum(starts) - 1
    step = max(CELLS // max(len(np.unique(ids)), 1), 1)
    for first in range(0, int(starts.sum()), step):
        part = slice(*np.searchsorted(rows, [first, first + step]))
        used, place = np.unique(ids[part], return_inverse=True)
        block = np.full((rows[part][-1] - first + 1, len(used)), np.nan)
        block[rows[part] - first, place] = values[part]
        due = bisect_right(waiting, times[part][-1], key=lambda label: label.time)
        yield Batch(times[part][starts[part]], tuple(columns[index] for index in used), block, tuple(waiting[:due]))
        del waiting[:due]
    yield EMPTY._replace(labels=tuple(waiting))


class Series:
    """Numbers the series of a file as they appear, and knows which of them holds labels."""

    def __init__(self, context: FileContext) -> None:
        self._context = context
        self._ids: dict[Column, int] = {}
        self.columns: list[Column] = []
        self.labels: set[int] = set()

    def id(self, column: Column) -> int:
        if (known := self._ids.get(column)) is not None:
            return known
        if len(self.columns) >= MOST_COLUMNS:
            raise self._context.error(
                f"has over {MOST_COLUMNS} series, such as {' '.join(column).replace(PARTS, ' ').strip()!r}; "
                "remove the column or key that gives each row a name of its own"
            )
        self._ids[column] = len(self.columns)
        origin, name = column
        whole = origin if name == "value" else origin + name
        if any(map(self._context.is_label, (name, whole, name.rpartition(".")[2]))):
            self.labels.add(len(self.columns))
        self.columns.append(column)
        return len(self.columns) - 1


class RowBuffer:
    """Collects records one by one, and reads their times many at once."""

    def __init__(self, context: FileContext) -> None:
        self._context = context
        self.series, self._cells = Series(context), Cells(context)
        self._times: Times | None = None
        self._counter = Times(context)
        self._clear()

    def _clear(self) -> None:
        self._stamps: list[str] = []
        self._lines: list[int] = []
        self._keys: list[int | None] = []
        self._known: dict[int, float] = {}
        self._rows: list[int] = []
        self._ids: list[int] = []
        self._values: list[float] = []
        self._labels: list[tuple[int, str]] = []
        self._whole_labels: list[Label] = []
        self._blocks: list[tuple[NDArray[np.float64], NDArray[np.intp], NDArray[np.float64]]] = []
        self._samples = 0

    @property
    def full(self) -> bool:
        return len(self._values) + len(self._stamps) + self._samples > CELLS // 4

    def next_time(self, line: int, columns: Collection[Column]) -> float:
        """For a log with no times."""
        return self._counter.count(line, columns)

    def add_labels(self, labels: Iterable[Label]) -> None:
        self._whole_labels += labels

    def begin(self, line: int, time: str | float, key: str = "") -> None:
        """Start a record, with its time in Unix seconds, or as written under `key`."""
        if isinstance(time, str):
            self._times = self._times or Times(self._context, key)
        else:
            self._known[len(self._stamps)] = time
        self._stamps.append(time if isinstance(time, str) else "")
        self._lines.append(line)
        self._keys.append(None)

    def add(self, column: Column, value: float | str) -> None:
        index, row = self.series.id(column), len(self._stamps) - 1
        if self._keys[row] is None:
            self._keys[row] = index
        if index in self.series.labels:
            self._labels.append((row, str(value)))
            return
        self._rows.append(row)
        self._ids.append(index)
        self._values.append(self._cells.read_one(value, self._lines[row], column) if isinstance(value, str) else value)

    def holds_labels(self, column: Column) -> bool:
        return self.series.id(column) in self.series.labels

    def add_numbers(self, ids: Sequence[int], values: Iterable[float]) -> None:
        """Values of the record, each for the series with that id, which holds no labels."""
        row = len(self._stamps) - 1
        if self._keys[row] is None:
            self._keys[row] = ids[0]
        self._rows += [row] * len(ids)
        self._ids += ids
        self._values += values

    def add_samples(self, column: Column, samples: NDArray[np.float64]) -> None:
        """Many values of one series, all at the time of the record."""
        self._rows += [len(self._stamps) - 1] * len(samples)
        self._ids += [self.series.id(column)] * len(samples)
        self._values += samples.tolist()

    def add_block(self, block: Block) -> None:
        times = block.micros / 1e6
        for channel, values in zip(block.channels, block.values.T, strict=True):
            self._blocks.append((times, np.full(len(times), self.series.id((block.sensor, channel))), values))
        self._samples += block.values.size

    def flush(self) -> Iterator[Batch]:
        written = [row for row in range(len(self._stamps)) if row not in self._known]
        times = np.empty(len(self._stamps))
        times[list(self._known)] = np.round(list(self._known.values()), 6)
        times[written] = (self._times or self._counter).read(
            [self._stamps[row] for row in written],
            [self._lines[row] for row in written],
            [self._keys[row] for row in written],
        )
        for row in np.flatnonzero(np.isnan(times)).tolist():
            self._context.skip(self._lines[row], "unreadable time", self._stamps[row])
        named = ((float(times[row]), label_name(text)) for row, text in self._labels)
        labels = [*(Label(time, name) for time, name in named if name and not np.isnan(time)), *self._whole_labels]
        ids, values = np.array(self._ids, dtype=np.intp), np.array(self._values, dtype=np.float64)
        times, ids, values = map(np.concatenate, zip((times[self._rows], ids, values), *self._blocks, strict=True))
        yield from scatter(times, ids, values, self.series.columns, labels)
        self._clear()
