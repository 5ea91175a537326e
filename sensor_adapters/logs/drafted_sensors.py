"""Reads the payloads that no map describes, as a gateway would with the settings that were guessed for them."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from functools import lru_cache
from typing import NamedTuple

from sensor_adapters.decoders.values import unit_of
from sensor_adapters.errors import BadPayload
from sensor_adapters.logs.cells import Kind, kind_of, to_cell
from sensor_adapters.logs.context import Column, FileContext
from sensor_adapters.logs.guessing.draft import Draft
from sensor_adapters.logs.rows import RowBuffer
from sensor_adapters.readings import Block
from sensor_adapters.rejects import Rejects
from sensor_adapters.routing.sensor_reader import Readings, SensorReader
from sensor_adapters.sensors import ChannelSettings, SensorSettings

_CACHED_SHAPES = 4096
_DECODING_KEYS = ("format", "prefix", "sentence", "separator", "decimal")
_unit_of = lru_cache(maxsize=4096)(unit_of)


class _RefusedFields(Rejects):
    """Takes a field that is no number for text, which is bad input only if its series has numbers too."""

    def __init__(self, context: FileContext) -> None:
        super().__init__()
        self._context = context
        self.line = 0
        self.columns: dict[str, Column] = {}  # by field
        self.fields: set[str] = set()  # those of the line that were refused

    def add(self, origin: str, cause: str, text: str = "", *, count: int = 1, line: int | None = None) -> None:
        field = max((field for field in self.columns if text.startswith(f"{field}=")), key=len)
        self.fields.add(field)
        if kind_of(value := text[len(field) + 1 :].strip()) != Kind.EMPTY:
            self._context.not_a_number(self.columns[field], self.line, value, cause)


class _Shape(NamedTuple):
    """What the drafts with the same series and settings share."""

    labels: list[tuple[Column, str]]  # each with its field
    columns: dict[str, Column]  # of the readings, by field
    ids: dict[str, int]  # of those series
    reader: SensorReader | None


class DraftedSensors:
    """The live readers of one file's drafts."""

    def __init__(self, context: FileContext, rows: RowBuffer) -> None:
        self._context, self._rows, self._refused = context, rows, _RefusedFields(context)
        self._shapes: dict[Hashable, _Shape] = {}

    def read(self, draft: Draft, payload: str, line: int) -> None:
        """Add the readings and the label of a payload to the row that was begun for it."""
        shape = self._shape(draft, line)
        for column, field in shape.labels:
            self._rows.add(column, to_cell(draft.record[field]))
        if shape.reader is None:
            return
        self._refused.line, self._refused.columns, self._refused.fields = line, shape.columns, set()
        try:
            readings = shape.reader.read(0.0, payload.encode(errors="replace"), "")
            if readings is None:
                raise BadPayload("no sensor of a map could read it")
        except BadPayload as error:
            self._context.skip(line, str(error), payload)
            return
        for field in self._add(readings, shape) - self._refused.fields:
            if isinstance(value := draft.record[field], int | float) or (isinstance(value, str) and value.strip()):
                self._context.skip(line, "a key that no `field` of a map can name", field)

    def _add(self, readings: Readings, shape: _Shape) -> set[str]:
        """Returns the fields that had no reading."""
        fields = set(shape.ids)
        for reading in readings:
            if isinstance(reading, Block):
                fields.difference_update(reading.channels)
                for field, samples in zip(reading.channels, reading.values.T, strict=True):
                    self._rows.add_samples(shape.columns[field], samples)
            else:
                fields.difference_update(reading.values)
                self._rows.add_numbers([shape.ids[field] for field in reading.values], reading.values.values())
        return fields

    def _shape(self, draft: Draft, line: int) -> _Shape:
        """It leaves out the fields that are null in this record, or have another unit than their series."""
        unread = []
        for column, field in draft.channels:
            value = draft.record[field]
            if value is None or (isinstance(value, str) and self._has_another_unit(column, value, line)):
                unread.append(field)
        key = (*draft.channels, *unread, *draft.match.items(), *map(draft.settings.get, _DECODING_KEYS))
        if (shape := self._shapes.get(key)) is None:
            if len(self._shapes) >= _CACHED_SHAPES:
                self._shapes.clear()
            labels = [(column, field) for column, field in draft.channels if self._rows.holds_labels(column)]
            left_out = {*unread, *(field for _, field in labels)}
            columns = {field: column for column, field in draft.channels if field not in left_out}
            ids = {field: self._rows.series.id(column) for field, column in columns.items()}
            shape = self._shapes[key] = _Shape(labels, columns, ids, self._reader(draft, columns) if columns else None)
        return shape

    def _has_another_unit(self, column: Column, text: str, line: int) -> bool:
        """A series keeps its first unit in payloads of every shape, so that 900 W and 1.2 kW are not mixed."""
        if (unit := _unit_of(text)) is None or self._rows.holds_labels(column):
            return False
        if another := self._context.findings.units.setdefault(column, unit) != unit:
            self._context.not_a_number(column, line, text, "another unit")
        return another

    def _reader(self, draft: Draft, fields: Iterable[str]) -> SensorReader:
        # Unchecked, since a log may have names that a map may not.
        states = self._context.states
        channels = {field: ChannelSettings.model_construct(field=field, states=states) for field in fields}
        settings = {name: value for name in _DECODING_KEYS if (value := draft.settings.get(name))}
        sensor = SensorSettings.model_construct(channels=channels, match=dict(draft.match), **settings)
        return SensorReader("", sensor, self._refused)
