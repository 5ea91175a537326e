"""From a payload to one sensor's readings."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sensor_adapters import limits
from sensor_adapters.decoders.registry import fit, make_decoder
from sensor_adapters.decoders.text import decode_delimited
from sensor_adapters.decoders.values import same_name, to_text, to_time, to_times
from sensor_adapters.errors import BadPayload
from sensor_adapters.readings import Block, Reading
from sensor_adapters.rejects import Rejects
from sensor_adapters.routing.channels import Channel, Field, fields_of
from sensor_adapters.routing.copies import Copies
from sensor_adapters.samples import adjusted, ages_at, as_numbers, without
from sensor_adapters.sensors import SensorSettings
from sensor_adapters.value_types import find_zone

_PADDING = b" \t\r\n\0"
FEWEST_IN_BLOCK = 8  # samples. Fewer cost less as single readings.

Readings = Sequence[Reading | Block]
_ARRAYS = (list, np.ndarray)
_Table = dict[int, list[Any]]  # a list of samples for each position


class SensorReader:
    """A bad field is counted here and costs only itself. A bad payload raises, since it may be another sensor's."""

    def __init__(self, name: str, sensor: SensorSettings, rejects: Rejects) -> None:
        self.name = name
        self.sensor = sensor
        self._rejects = rejects
        self._decode = make_decoder(sensor)
        self._copies = Copies()
        self._prefix = (sensor.prefix or "").encode()
        self._match = [(Field(key), wanted) for key, wanted in sensor.match.items()]
        self._time = Field(sensor.time.field) if sensor.time else None
        self._zone = find_zone(sensor.time.timezone if sensor.time else "UTC")
        self._cells = sensor.channel_names if sensor.shape and len(sensor.channels) == 1 else ()
        self._latest: dict[str, float] = {}
        self._channels = [
            Channel(channel, field, sensor.channels[channel], sensor.decimal) for channel, field in fields_of(sensor)
        ]
        others = [self._time, *(field for field, _ in self._match)]
        self._width = max(field.position for field in [*others, *(each.field for each in self._channels)] if field)
        self._scaling = {name: (each.scale, each.offset) for name, each in sensor.channels.items()}
        self._picks = any(settings.field for settings in sensor.channels.values())

    def read(self, time: float, payload: bytes, name: str, key: str = "") -> Readings | None:
        """The readings, as sensor `name`, or None for a payload that is not this sensor's.

        `key` names a payload that is a single value, as the levels of a topic do.
        """
        if (own := self._own(payload, key)) is None:
            return None
        payload, fields = own
        return [] if self._is_copy(time, payload, fields, name) else self.read_fields(time, fields, name)

    def closeness(self, payload: bytes, key: str) -> tuple[int, ...]:
        """How closely the sensor's settings describe a payload, for comparing. It is empty for one not its own."""
        try:
            own = self._own(payload, key)
        except BadPayload:
            return ()
        return (len(self._prefix), len(self._match), fit(self.sensor.format, to_text(own[0]))) if own else ()

    def _own(self, payload: bytes, key: str) -> tuple[bytes, dict[str, Any] | list[Any]] | None:
        """The payload after its prefix, and its fields, if it is this sensor's."""
        if self._prefix:
            payload = payload.lstrip(_PADDING)
            if not payload.startswith(self._prefix):
                return None
            payload = payload[len(self._prefix) :]
            if payload[:1] in b",;" and self._prefix[-1:] not in b",;":
                payload = payload[1:]
        fields = self._decode(payload)
        if fields is None:
            return None
        if not isinstance(fields, dict):
            fields = fields if isinstance(fields, list) else [fields]
            if key and len(fields) == 1 and len(self._channels) > 1:
                known = any(channel.field.key == key for channel in self._channels)
                return (payload, {key: fields[0]}) if known else None
        for field, wanted in self._match:
            if not same_name(field.find(fields), wanted):
                return None
        return payload, fields

    def _is_copy(self, now: float, payload: bytes, fields: Any, name: str) -> bool:
        if not (self._time and self.sensor.time):
            return False
        raw = self._time.find(fields)
        try:
            stated = to_time(_only(raw[-1:]) if isinstance(raw, _ARRAYS) else raw, self._zone)
        except BadPayload:
            return False  # it is counted when the payload is read
        if copy := abs(stated - now) <= self.sensor.time.tolerance and self._copies.has(name, stated, payload):
            self._rejects.add(self.name, "a message that came twice")
        return copy

    def read_fields(self, time: float, fields: dict[str, Any] | list[Any], name: str) -> Readings:
        table = self._as_table(fields) if isinstance(fields, list) and not self._cells else None
        values: dict[str, float] = {}
        samples: dict[str, NDArray[np.float64]] = {}
        found = False
        for channel in self._channels:
            if table and not channel.field.key.startswith("["):
                raw: Any = table.get(channel.field.position)
            else:
                raw = fields if self._cells and isinstance(fields, list) else channel.field.find(fields)
            if raw is None:
                continue
            found = True
            if self._cells:
                values = self._read_cells(channel, raw)
            elif type(raw) is float and channel.plain and math.isfinite(raw):
                values[channel.name] = raw
            elif (many := isinstance(raw, _ARRAYS)) and len(raw) > 1:
                samples[channel.name] = self._convert_samples(channel, raw)
            elif (value := self._convert(channel, _only(raw) if many else raw)) is not None:
                values[channel.name] = value
        if not found:
            raise BadPayload("none of its channels")
        if samples:
            return self._block(time, fields, name, values, samples)
        if self._time:
            stated = float(self._stated_times(time, fields)[-1])
            if values:
                time = self._latest[name] = min(max(stated, self._latest.get(name, stated)), time)
        return [Reading(time, name, values)] if values else []

    def _as_table(self, fields: list[Any]) -> _Table | None:
        """The columns of a list that holds samples by position, and None for any other list.

        With too few or too many fields there is no telling which is which, so the line is a fragment or two.
        """
        if fields and isinstance(fields[0], dict | list):
            even = set(map(type, fields)) == {list} and len(set(map(len, fields))) == 1
            if not even or not fields[0] or isinstance(fields[0][0], dict | list):
                return None
            return {position: list(column) for position, column in enumerate(zip(*fields, strict=True), 1)}
        if self.sensor.sample_rate and self._width == 1:
            return {1: fields} if fields else None
        surplus = not self._picks and any(field != "" for field in fields[self._width :])
        if surplus or (len(fields) < self._width and not self._channels[0].field.key.startswith("[")):
            raise BadPayload(f"not {self._width} fields" if self._width > 1 else "not one value")
        return None

    def _convert(self, channel: Channel, raw: Any) -> float | None:
        try:
            return channel.convert(raw)
        except BadPayload as error:
            self._rejects.add(self.name, str(error), f"{channel.name}={raw}")
            return None

    def _convert_all(self, channel: Channel, raws: list[Any]) -> list[float | None]:
        if len(raws) > limits.SAMPLES:
            raise BadPayload("too many samples")
        return [self._convert(channel, raw) for raw in raws]

    def _convert_samples(self, channel: Channel, raws: list[Any] | NDArray[Any]) -> NDArray[np.float64]:
        """With NaN for each that is no reading."""
        if isinstance(raws, list) and len(raws) > limits.SAMPLES:
            raise BadPayload("too many samples")
        settings = self.sensor.channels[channel.name]
        if settings.states or (numbers := as_numbers(raws)) is None:
            return np.array(self._convert_all(channel, raws if isinstance(raws, list) else raws.tolist()), np.float64)

        def refuse(cause: str, raw: float, count: int) -> None:
            self._rejects.add(self.name, cause, f"{channel.name}={raw:g}", count=count)

        if np.count_nonzero(finite := np.isfinite(numbers)) < len(numbers):
            numbers = without(numbers, ~finite, "not finite", numbers, refuse)
        return numbers if channel.plain else adjusted(numbers, settings, refuse)

    def _read_cells(self, channel: Channel, raw: Any) -> dict[str, float]:
        cells = decode_delimited(raw, decimal=self.sensor.decimal) if isinstance(raw, str) else raw
        if not isinstance(cells, list):
            cells = [cells]
        while cells and all(isinstance(row, list) for row in cells):
            cells = [cell for row in cells for cell in row]
        if cells[len(self._cells) :] == [""]:  # a separator after the last cell
            cells = cells[:-1]
        if len(cells) != len(self._cells):
            raise BadPayload(f"not {len(self._cells)} cells")
        values = zip(self._cells, self._convert_all(channel, cells), strict=True)
        return {cell: value for cell, value in values if value is not None}

    def _block(
        self, now: float, fields: Any, name: str, values: dict[str, float], samples: dict[str, NDArray[np.float64]]
    ) -> Readings:
        """Arrays end together, and single values go with the last sample."""
        count, channels = max(map(len, samples.values())), (*samples, *values)
        series = [*samples.values(), *(np.array([value]) for value in values.values())]
        columns = np.array([each if len(each) == count else _padded(each, count) for each in series])
        stated = self._stated_times(now, fields)
        if len(stated) == count:
            times = np.rint(np.multiply(stated, 1e6)).astype(np.int64)
        else:
            times = round(float(stated[-1]) * 1e6) - ages_at(self.sensor.sample_rate, count)
        if np.count_nonzero(absent := np.isnan(columns)):
            used = ~absent.all(axis=0)
            if not used.any():
                return []
            times, columns = times[used], columns[:, used]
        # Messages jitter and device clocks step, but a sensor's readings must stay in order.
        if len(stated) == count:
            times = np.maximum.accumulate(times)
        if name in self._latest and times[0] < (latest := round(self._latest[name] * 1e6)):
            times = np.maximum(times, latest)
        if times[-1] > (arrival := round(now * 1e6)):
            times = np.minimum(times, arrival)
        time = self._latest[name] = int(times[-1]) / 1e6
        block = Block(
            time, name, channels, times[-1] - times, columns.T, tuple(map(self._scaling.__getitem__, channels))
        )
        return [block] if len(times) >= FEWEST_IN_BLOCK else list(block.readings())

    def _stated_times(self, now: float, fields: Any) -> list[float] | NDArray[np.float64]:
        """The payload's own timestamps, or else just the time of its arrival."""
        if not (self._time and self.sensor.time):
            return [now]
        raw = self._time.find(fields)
        try:
            if isinstance(raw, _ARRAYS) and len(raw):
                stamps = to_times(raw, self._zone)
                _check_clock(now, stamps.min(), stamps[-1], self.sensor.time.tolerance)
                return stamps
            stamp = to_time(raw, self._zone)
            _check_clock(now, stamp, stamp, self.sensor.time.tolerance)
        except BadPayload as error:
            self._rejects.add(self.name, f"{error}, so the time of arrival is used", str(raw))
            return [now]
        return [stamp]


def _padded(series: NDArray[np.float64] | list[float], count: int) -> NDArray[np.float64]:
    padded = np.full(count, np.nan)
    padded[count - len(series) :] = series
    return padded


def _only(array: list[Any] | NDArray[Any]) -> Any:
    """The element of an array that has one at most."""
    return next(iter(array if isinstance(array, list) else array.tolist()), None)


def _check_clock(now: float, earliest: float, last: float, tolerance: float) -> None:
    if abs(last - now) > tolerance or last - earliest > limits.BATCH_SPAN:
        raise BadPayload("its clock is off")
