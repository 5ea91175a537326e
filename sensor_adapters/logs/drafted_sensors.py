"""Reads the payloads that no map describes, as a gateway would with the settings that were guessed for them."""

from __future__ import annotations

from collections.abc import Hashable, Mapping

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

_CACHED_READERS = 4096
_DECODING_KEYS = ("format", "prefix", "sentence", "separator", "decimal")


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


class DraftedSensors:
    """The live readers of one file's drafts."""

    def __init__(self, context: FileContext, rows: RowBuffer) -> None:
        self._context, self._rows, self._refused = context, rows, _RefusedFields(context)
        self._readers: dict[Hashable, SensorReader] = {}

    def read(self, draft: Draft, payload: str, line: int) -> None:
        """Add the readings and the label of a payload to the row that was begun for it."""
        columns = self._fields_to_read(draft, line)
        self._refused.line, self._refused.columns, self._refused.fields = line, columns, set()
        if not columns:
            return
        try:
            readings = self._reader(draft, tuple(columns)).read(0.0, payload.encode(errors="replace"), "")
            if readings is None:
                raise BadPayload("no sensor of a map could read it")
        except BadPayload as error:
            self._context.skip(line, str(error), payload)
            return
        for field in columns.keys() - self._add(readings, columns) - self._refused.fields:
            if isinstance(value := draft.record[field], int | float) or (isinstance(value, str) and value.strip()):
                self._context.skip(line, "a key that no `field` of a map can name", field)

    def _fields_to_read(self, draft: Draft, line: int) -> dict[str, Column]:
        """Each with its series. A label is no reading, and is added here."""
        columns = {}
        for column, field in draft.channels:
            value = draft.record[field]
            if self._rows.holds_labels(column):
                self._rows.add(column, to_cell(value))
            elif isinstance(value, str) and self._has_another_unit(column, value):
                self._context.not_a_number(column, line, value, "another unit")
            elif value is not None:
                columns[field] = column
        return columns

    def _add(self, readings: Readings, columns: Mapping[str, Column]) -> set[str]:
        """Returns the fields that had a reading."""
        fields: set[str] = set()
        for reading in readings:
            fields.update(reading.channels if isinstance(reading, Block) else reading.values)
            if isinstance(reading, Block):
                for field, samples in zip(reading.channels, reading.values.T, strict=True):
                    self._rows.add_samples(columns[field], samples)
            else:
                for field, number in reading.values.items():
                    self._rows.add(columns[field], number)
        return fields

    def _has_another_unit(self, column: Column, text: str) -> bool:
        """A series keeps its first unit in payloads of every shape, so that 900 W and 1.2 kW are not mixed."""
        unit = unit_of(text)
        return unit is not None and self._context.findings.units.setdefault(column, unit) != unit

    def _reader(self, draft: Draft, fields: tuple[str, ...]) -> SensorReader:
        key = (fields, *draft.match.items(), *map(draft.settings.get, _DECODING_KEYS))
        if (reader := self._readers.get(key)) is None:
            if len(self._readers) >= _CACHED_READERS:
                self._readers.clear()
            # Unchecked, since a log may have names that a map may not.
            channels = {
                field: ChannelSettings.model_construct(field=field, states=self._context.states) for field in fields
            }
            settings = {name: value for name in _DECODING_KEYS if (value := draft.settings.get(name))}
            sensor = SensorSettings.model_construct(channels=channels, match=dict(draft.match), **settings)
            reader = self._readers[key] = SensorReader("", sensor, self._refused)
        return reader
