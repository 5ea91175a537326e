"""One channel: where its value lies among the fields, and how that becomes a reading."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from typing import Any

from sensor_adapters.decoders.json import follow, parse_path
from sensor_adapters.decoders.values import to_number, unit_of
from sensor_adapters.errors import BadPayload
from sensor_adapters.sensors import ChannelSettings, SensorSettings


class Field:
    """A place in decoded payloads, by name and by position."""

    def __init__(self, key: str, position: int = 0) -> None:
        self.key = key
        self.position = int(key) if key.isdecimal() and not position else position
        self._path = parse_path(key)

    def find(self, fields: dict[str, Any] | list[Any]) -> Any:
        """The value, or None. Where `fields` is a list of rows, a list with the value in each."""
        if isinstance(fields, dict):
            if self.key in fields:
                return fields[self.key]
            return fields.get(str(self.position)) if self._path == (self.key,) else follow(fields, self._path)
        if self.key.startswith("["):
            return follow(fields, self._path)
        if fields and isinstance(fields[0], dict | list):
            return [self.find(row) if isinstance(row, dict | list) else None for row in fields]
        return fields[self.position - 1] if 0 < self.position <= len(fields) else None


def fields_of(sensor: SensorSettings) -> Iterator[tuple[str, Field]]:
    """Each channel's. One that names no position has the next that is free."""
    taken = {Field(key).position for key in (*sensor.match, *([sensor.time.field] if sensor.time else ()))}
    position = 0
    for channel, settings in sensor.channels.items():
        if settings.field and settings.field.isdecimal():
            position = int(settings.field)
        else:
            position = next(free for free in itertools.count(position + 1) if free not in taken)
        taken.add(position)
        yield channel, Field(settings.field or channel, position)


class Channel:
    def __init__(self, name: str, field: Field, settings: ChannelSettings, decimal: str) -> None:
        self.name = name
        self.field = field
        self._settings = settings
        self._decimal = decimal
        self._states = {word.lower(): number for word, number in settings.states.items()}
        self._states_its_unit = False
        #: Whether every finite number is a reading as it stands.
        self.plain = settings.scale == 1 and not (settings.offset or settings.range or settings.invalid or self._states)

    def convert(self, raw: Any) -> float | None:
        """The reading, or None for an empty field. Raises BadPayload."""
        if raw is None or (isinstance(raw, str) and not raw.strip()):
            return None
        settings = self._settings
        if settings.unit and isinstance(raw, str):
            raw = self._without_unit(raw.strip(), settings.unit)
        number = self._states.get(str(raw).strip().lower()) if self._states else None
        if number is None and (number := to_number(raw, self._decimal)) is None:
            raise BadPayload("not a number")
        if number in settings.invalid:
            raise BadPayload("invalid value")
        number = number * settings.scale + settings.offset
        if not math.isfinite(number):
            raise BadPayload("not finite")
        if settings.range and not settings.range[0] <= number <= settings.range[1]:
            raise BadPayload("out of range")
        return number

    def _without_unit(self, text: str, unit: str) -> str:
        """A scale that has sent kg may be switched to g. One that never sends the map's unit spells it otherwise."""
        stated = unit_of(text)
        self._states_its_unit |= stated == unit
        if self._states_its_unit and stated not in (None, unit):
            raise BadPayload("another unit")
        return text if stated else text.removesuffix(unit) or text
