"""Reads tables, wide or long, a chunk and then a column at a time."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import repeat

import numpy as np
from numpy.typing import NDArray

from sensor_adapters.logs.cells import Cells, Kind, kind_of, label_name
from sensor_adapters.logs.context import PARTS, FileContext
from sensor_adapters.logs.files import cleaned
from sensor_adapters.logs.messages import LoggedMessage, Messages
from sensor_adapters.logs.order import CELLS
from sensor_adapters.logs.rows import Series, scatter
from sensor_adapters.logs.tables.columns import find_layout
from sensor_adapters.logs.tables.fast_path import Grid, read_grid
from sensor_adapters.logs.tables.header import Header, distinct, is_header, split_line, trimmed
from sensor_adapters.logs.tables.splitting import Columns, Splitter
from sensor_adapters.logs.tables.typed import TypedTable
from sensor_adapters.logs.time.dates import with_colons
from sensor_adapters.logs.timestamps import Times
from sensor_adapters.logs.vocabulary import Spellings
from sensor_adapters.readings import Batch, Label

_CAMPBELL, _CAMPBELL_MISSING = ("TOA5", "TOACI1"), -7999
_ELAPSED = "elapsed [s]"  # the column that a table with no times is given
_SAMPLED_ROWS = 300  # of a typed table, from which the roles of its columns are found


class _Table:
    """The rows under one header."""

    def __init__(self, context: FileContext, header: Header) -> None:
        self._context, self.header = context, header
        self.layout = layout = find_layout(context, header)
        self._splitter, self._series = Splitter(context, header), Series(context)
        sample = [row[index] for row in header.sample[:50] for index in layout.values[:100]]
        self._cells = Cells(context, header.separator, sample)
        units = [*header.units, *[""] * len(header.names)]
        self._times = Times(context, " ".join(f"{header.names[index]} {units[index]}" for index in layout.time))
        self._names = {index: header.title(index) for index in layout.values}
        self._messages: Messages | None = None
        self._spellings = Spellings()
        self._keys: dict[tuple[str, ...], tuple[str, ...]] = {}
        self._origin = _logger_name(header)
        context.findings.titles.add(self._origin)
        for index, name in self._names.items():
            if unit := units[index].strip("()[]"):
                context.findings.units[self._origin, name] = unit
        kind = (
            "MQTT capture" if layout.payload is not None else "wide table" if layout.channel is None else "long table"
        )
        context.findings.formats[kind] = None

    def read(self, first: int, text: list[str]) -> Iterator[Batch]:
        if batch := self._read_clean(first, text):
            yield batch
            return
        lines, columns = self._splitter.split(first, text)
        if lines:
            yield from self._read_cells(lines, columns)

    def read_typed(self, table: TypedTable, rows: slice) -> Iterator[Batch]:
        layout, names, lines = self.layout, list(table.columns), range(rows.start + 1, rows.stop + 1)
        is_wide = not layout.origin and layout.channel is None
        given = ((index, table.numbers(names[index], rows)) for index in layout.values if is_wide)
        numbers = {index: values for index, values in given if values is not None}
        texts = [[""] * len(lines) if index in numbers else table.texts(name, rows) for index, name in enumerate(names)]
        yield from self._read_cells(lines, texts, numbers)

    def _read_cells(
        self, lines: Sequence[int], columns: Columns, numbers: Mapping[int, NDArray[np.float64]] | None = None
    ) -> Iterator[Batch]:
        """`numbers` has the columns that need no reading, each under its index."""
        layout, numbers = self.layout, numbers or {}
        if layout.payload is not None:
            yield from self._read_messages(lines, columns, layout.payload)
            return
        keyed = [*layout.origin, *([] if layout.channel is None else [layout.channel])]
        keys = list(map(self._key, zip(*(columns[index] for index in keyed), strict=True))) if keyed else None
        times = self._read_times(lines, columns, keys)
        if len(good := np.flatnonzero(~np.isnan(times)).tolist()) < len(times):
            for row in np.flatnonzero(np.isnan(times)).tolist():
                self._splitter.refuse(lines[row], "unreadable time", [column[row] for column in columns])
            times, lines, keys = times[good], [lines[row] for row in good], keys and [keys[row] for row in good]
            columns = [[column[row] for row in good] for column in columns]
            numbers = {index: values[good] for index, values in numbers.items()}
        labels = () if layout.label is None else _labels(times, columns[layout.label])
        if keys is not None:
            yield from self._read_keyed(times, lines, columns, keys, list(labels))
            return
        used = [i for i in layout.values if (not np.isnan(numbers[i]).all() if i in numbers else any(columns[i]))]
        names = tuple((self._origin, self._names[index]) for index in used)
        values = np.empty((len(used), len(times)))
        for place, (index, name) in enumerate(zip(used, names, strict=True)):
            if index in numbers:
                values[place] = numbers[index]
            else:
                values[place] = self._cells.read(columns[index], lines, lambda _, name=name: name)  # type: ignore[misc]
        yield Batch(times, names, values.T, labels)

    def _read_clean(self, first: int, text: list[str]) -> Batch | None:
        layout, separator = self.layout, self.header.separator
        keyed = layout.origin or layout.channel is not None
        if keyed or not layout.time or not text or self._cells.may_have_commas:
            return None
        clock = list(layout.time) if self._times.are_unix and len(layout.time) == 1 and layout.millis is None else []
        texts = [index for index in (*layout.time, layout.label, layout.millis) if index is not None]
        grid = read_grid(text, separator, len(self.header.names), [*clock, *layout.values], texts[len(clock) :])
        if grid is None or grid.used[: len(clock)] != clock:
            return None
        if clock:
            times, grid = (
                self._times.read_unix(grid.values[:, 0]),
                Grid(grid.columns, grid.used[1:], grid.values[:, 1:]),
            )
        else:
            times = self._read_times(range(first, first + len(text)), grid.columns, None)
        good = ~np.isnan(times)
        for row in np.flatnonzero(~good).tolist():
            self._splitter.refuse(first + row, "unreadable time", split_line(text[row], separator))
        labels = () if layout.label is None else _labels(times, grid.columns[layout.label])
        names = tuple((self._origin, self._names[index]) for index in grid.used)
        return Batch(times[good], names, grid.values[good], tuple(each for each in labels if not math.isnan(each.time)))

    def _read_messages(self, lines: Sequence[int], columns: Columns, payload: int) -> Iterator[Batch]:
        self._messages = self._messages or Messages(self._context)
        for line, row in zip(lines, zip(*columns, strict=True), strict=True):
            time = " ".join(row[index] for index in self.layout.time) or None
            yield from self._messages.add(
                LoggedMessage(line, time, row[self.layout.origin[0]].strip(), row[payload].strip())
            )
        yield from self._messages.flush()

    def _key(self, cells: tuple[str, ...]) -> tuple[str, ...]:
        return self._keys.get(cells) or self._keys.setdefault(cells, tuple(map(self._spellings.usual, cells)))

    def _read_times(
        self, lines: Sequence[int], columns: Columns, keys: list[tuple[str, ...]] | None
    ) -> NDArray[np.float64]:
        parts = [columns[index] for index in self.layout.time]
        if not parts:
            # A row without numbers is no sample, and takes no time.
            rows = zip(lines, keys or repeat(None), zip(*columns, strict=True), strict=False)
            count = self._times.count
            return np.array(
                [count(line, [key]) if Kind.NUMBER in map(kind_of, row) else np.nan for line, key, row in rows]
            )
        if self.layout.bare_clock:
            parts[-1] = list(map(with_colons, parts[-1]))
        cells: Sequence[str] = parts[0]
        if len(parts) == 2:  # a spreadsheet may give the date a midnight
            dates = (date.strip().removesuffix(" 00:00:00") for date in parts[0])
            cells = [f"{d} {c.strip()}" if d and c.strip() else "" for d, c in zip(dates, parts[1], strict=True)]
        elif len(parts) > 2:
            padded = ([cell.strip().zfill(2) for cell in (*row, "0", "0", "0")] for row in zip(*parts, strict=True))
            cells = ["{}-{}-{} {}:{}:{}".format(*row) for row in padded]
        times = self._times.read(cells, lines, keys)
        if self.layout.millis is not None:
            times += [
                int(cell) / 1000 if cell.strip().isdecimal() and len(cell) < 6 else 0
                for cell in columns[self.layout.millis]
            ]
        return np.round(times, 6)

    def _read_keyed(
        self,
        times: NDArray[np.float64],
        lines: Sequence[int],
        columns: Columns,
        keys: list[tuple[str, ...]],
        labels: list[Label],
    ) -> Iterator[Batch]:
        layout, series = self.layout, self._series
        found: list[tuple[NDArray[np.intp], NDArray[np.float64]]] = []
        for index in layout.values:
            whole = {key: (*key, self._names[index]) if layout.channel is None else key for key in dict.fromkeys(keys)}
            known = {key: series.id((PARTS.join(filter(None, full[:-1])), full[-1])) for key, full in whole.items()}
            ids, cells = [known[key] for key in keys], columns[index]
            if series.labels:
                labels += _labels(times, [cell * (i in series.labels) for cell, i in zip(cells, ids, strict=True)])
                cells = [cell * (each not in series.labels) for cell, each in zip(cells, ids, strict=True)]
            if layout.unit is not None:
                units = dict(zip(ids, columns[layout.unit], strict=True))
                self._context.findings.units |= {series.columns[i]: u.strip() for i, u in units.items() if u.strip()}
            values = self._cells.read(cells, lines, lambda row, ids=ids: series.columns[ids[row]])  # type: ignore[misc]
            found.append((np.array(ids, dtype=np.intp), values))
        if found:
            all_ids, all_values = (np.stack(part, axis=1).ravel() for part in zip(*found, strict=True))
            yield from scatter(np.repeat(times, len(found)), all_ids, all_values, series.columns, labels)


def _labels(times: NDArray[np.float64], cells: Sequence[str]) -> tuple[Label, ...]:
    names = {cell: label_name(cell) for cell in set(cells)}
    if not any(names.values()):
        return ()
    return tuple(Label(time, name) for time, cell in zip(times.tolist(), cells, strict=True) if (name := names[cell]))


def _logger_name(header: Header) -> str:
    """A Campbell station's name, or a HOBO plot's title."""
    for row in filter(None, header.above):
        if len(row) > 1 and row[0] in _CAMPBELL:
            return row[1]
        if row[0].startswith("Plot Title:"):
            return row[0].removeprefix("Plot Title:").strip()
    return ""


def _later_headers(table: _Table, text: str, lines: list[str]) -> Iterator[int]:
    """The lines that have the name of the time column as a cell, as where exports were put end to end."""
    header = table.header
    name = header.names[table.layout.time[0]].lower() if table.layout.time and header.named else ""
    if name and name in text.lower():
        for index, line in enumerate(lines):
            if name in line.lower():
                row = trimmed(split_line(line, header.separator))
                if name in map(str.lower, row) and len(row) > 1 and is_header(row):
                    yield index


def read_table(context: FileContext, header: Header) -> Iterator[Batch]:
    campbell = any(row and row[0] in _CAMPBELL for row in header.above)
    for batch in _read_tables(context, header):
        if campbell and (missing := batch.values == _CAMPBELL_MISSING).any():
            context.findings.skipped[context.file.name, "the logger's mark for no reading"] += int(missing.sum())
            batch.values[missing] = np.nan
        yield batch


def read_typed_table(context: FileContext, table: TypedTable) -> Iterator[Batch]:
    """With no column of times, and no rate, its rows are a second apart."""
    if not table.size:
        raise context.error("has no rows")
    options, header = context.options, _header_of(table)
    time = [list(table.columns)[index] for index in find_layout(context.aside(), header).time]
    if not time:
        if not options.rate:
            context.note("no column holds the time, so the rows are taken to be a second apart; --rate says otherwise")
        table = TypedTable(table.name, {_ELAPSED: np.arange(table.size) / (options.rate or 1), **table.columns})
        options, header = options.model_copy(update={"time": _ELAPSED}), _header_of(table)
    if not time or all(map(table.is_duration, time)):
        options = options.model_copy(update={"time_format": "s"})
    reader = _Table(replace(context, options=options), header)
    step = max(CELLS // len(table.columns), 1)
    for start in range(0, table.size, step):
        context.file.position = min(start + step, table.size)
        yield from reader.read_typed(table, slice(start, context.file.position))


def _header_of(table: TypedTable) -> Header:
    sample = zip(*(table.texts(name, slice(_SAMPLED_ROWS)) for name in table.columns), strict=True)
    return Header(",", distinct([cleaned(name) for name in table.columns]), 1, [*map(list, sample)])


def _read_tables(context: FileContext, header: Header) -> Iterator[Batch]:
    table = _Table(context, header)
    for first, text in context.file.chunks():
        lines = text.split("\n")[max(header.start - first, 0) : -1]
        first, done = max(first, header.start), 0
        for index in list(_later_headers(table, text, lines)):
            names = distinct(trimmed(split_line(lines[index], header.separator)))
            if names == table.header.names and table.layout.time:
                continue  # refused in silence, like the rows above it
            yield from table.read(first + done, lines[done:index])
            rows = (trimmed(split_line(line, header.separator)) for line in lines[index + 1 : index + 101])
            sample = [row + [""] * (len(names) - len(row)) for row in _until_blank(rows) if len(row) <= len(names)]
            again = Header(header.separator, names, 0, sample, [], [*header.above, names], ragged=header.ragged)
            table, done = _Table(context, again), index + 1
        yield from table.read(first + done, lines[done:])


def _until_blank(rows: Iterator[list[str]]) -> Iterator[list[str]]:
    for row in rows:
        if not row:
            return
        yield row
