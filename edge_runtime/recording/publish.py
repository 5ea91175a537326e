"""Plays a log's readings and labels to a broker as the map's sensors would send them, to test a deployment."""

from __future__ import annotations

import json
import threading
import time
from typing import Any

from edge_runtime.sensor_map import SensorMap
from sensor_adapters.decoders.json import Path, conditions, follow, parse_path
from sensor_adapters.errors import BadPayload, InputError
from sensor_adapters.readings import Availability, Item, Label, Reading
from sensor_adapters.rejects import Rejects
from sensor_adapters.routing.channels import Field, fields_of
from sensor_adapters.routing.sensor_reader import SensorReader
from sensor_adapters.sensors import ENROLLED_MARK, SensorSettings
from sensor_adapters.sources.mqtt import MqttConnection
from sensor_adapters.sources.settings import mqtt_from_url
from sensor_adapters.topics import unshared

PATIENCE = 10.0  # seconds to wait for the broker
IN_FLIGHT = 200


def payload_for(sensor: SensorSettings, reading: Reading) -> str:
    """The reading in the sensor's own format, with scale and offset undone."""
    raw: list[tuple[Field, Any]] = [(Field(key), value) for key, value in sensor.match.items()]
    raw += [(Field(sensor.time.field), time.time())] if sensor.time else []
    by_position = any(field.key.isdecimal() for field, _ in raw)
    for name, field in fields_of(sensor):
        channel, is_array = sensor.channels[name], sensor.shape and len(sensor.channels) == 1
        names = sensor.channel_names if is_array else (name,)
        cells = [(reading.values[n] - channel.offset) / channel.scale if n in reading.values else None for n in names]
        raw.append((field, cells if is_array else cells[0]))
        by_position |= field.key.isdecimal()
    if sensor.format in ("csv", "number") or (by_position and sensor.format != "kv"):
        return (sensor.prefix or "") + _row(sensor, raw)
    present = {field.key: value for field, value in raw if value is not None}
    if sensor.format == "kv":
        return (sensor.prefix or "") + (sensor.separator or " ").join(f"{k}={v}" for k, v in present.items())
    words = "sent: " * (sensor.format == "json-in-text")
    message: Any = {} if words else None
    for key, value in present.items():
        message = _with(message, parse_path(key), value)
    return (sensor.prefix or "") + words + json.dumps(message or {})


def _with(level: Any, path: Path, value: Any) -> Any:
    """`level`, with `value` at the end of `path`. What is picked by its name is an element of a list, if it may be."""
    if not path:
        return value
    step = path[0]
    if step[0] != "[":
        members = {str(place): each for place, each in enumerate(level)} if isinstance(level, list) else level or {}
        return members | {step: _with(members.get(step), path[1:], value)}
    if (element := follow(level, (step,))) is None:
        element = conditions(step)
        level = level | {str(len(level)): element} if isinstance(level, dict) else [*(level or ()), element]
    element |= _with(element, path[1:], value)
    return level


def _row(sensor: SensorSettings, raw: list[tuple[Field, Any]]) -> str:
    cells = {
        field.position + index: cell
        for field, value in raw
        for index, cell in enumerate(value if isinstance(value, list) else [value])
    }
    row = [cells.get(position) for position in range(1, max(cells) + 1)]
    if sensor.format == "json":
        return json.dumps(row)
    texts = (str(cell).replace(".", sensor.decimal) if isinstance(cell, float) else str(cell or "") for cell in row)
    separator = sensor.separator or (";" if sensor.decimal == "," else ",")
    return separator.join(f'"{text}"' if separator == sensor.decimal else text for text in texts)


def _can_imitate(name: str, sensor: SensorSettings) -> bool:
    """Whether the sensor's own decoder reads back what is written for it."""
    limits = [channel.range for channel in sensor.channels.values()]
    middles = [sum(pair) / 2 if pair else 1.25 + index for index, pair in enumerate(limits)]
    values = dict(zip(sensor.channel_names, middles * len(sensor.channel_names), strict=False))
    try:
        payload = payload_for(sensor, Reading(0, name, values)).encode()
        readings = SensorReader(name, sensor, Rejects()).read(time.time(), payload, name)
    except (BadPayload, ValueError, TypeError, ZeroDivisionError):
        return False
    read = readings[0].values if readings and isinstance(readings[0], Reading) else {}
    return all(
        channel in read and abs(read[channel] - value) <= 1e-6 * abs(value) + 1e-9 for channel, value in values.items()
    )


class Publisher:
    """A sensor with no topic in the map is published as JSON under the URL's topic, or else under the task's name."""

    def __init__(self, sensor_map: SensorMap, url: str, speed: float = 1.0) -> None:
        settings, topic = mqtt_from_url(url)
        self._map, self._speed = sensor_map, speed
        self._base = topic.rstrip("#/") or sensor_map.task.name
        for name, sensor in sensor_map.sensors.items():
            if sensor.topic and not _can_imitate(name, sensor):
                raise InputError(f"cannot publish {name}: only plain json, csv, kv and number payloads can be written")
        self._window = threading.Semaphore(IN_FLIGHT)
        self._connection = MqttConnection("broker", settings, Rejects())
        connected = threading.Event()
        self._connection.on_connect(connected.set)
        self._connection.start()
        if not connected.wait(PATIENCE / 2):
            self._connection.stop()
            raise InputError(f"cannot reach the broker: {self._connection.error or 'it does not answer'}")

    def send(self, item: Item) -> None:
        """Waits where the broker is behind. Raises OSError when it has gone."""
        if (message := self._message(item)) is None:
            return
        if not (
            self._window.acquire(timeout=PATIENCE)
            and self._connection.publish(*message, qos=1, on_ack=self._window.release)
        ):
            raise OSError("the broker no longer takes messages")

    def close(self) -> None:
        for _ in range(IN_FLIGHT):
            if not (self._connection.connected and self._window.acquire(timeout=PATIENCE)):
                break
        self._connection.stop()

    def _message(self, item: Item) -> tuple[str, str] | None:
        if isinstance(item, Label):
            return self._label(item)
        sensor = self._map.sensor(item.sensor)
        if sensor is None:
            return None
        if isinstance(item, Reading):
            if sensor.topic is None:
                return _filled(f"{self._base}/{item.sensor}", item.sensor), json.dumps(dict(item.values))
            return _filled(sensor.topic, item.sensor), payload_for(sensor, item)
        if isinstance(item, Availability) and (words := sensor.availability):
            return _filled(words.topic, item.sensor), words.online if item.online else words.offline
        return None

    def _label(self, label: Label) -> tuple[str, str]:
        settings = self._map.labels
        topic = _filled(settings.topic if settings and settings.topic else f"{self._base}/label", "label")
        prefix = (settings.prefix or "") if settings and settings.topic else ""
        if label.name is not None and label.start is None:
            # Only JSON can name a new class.
            return topic, prefix + (label.name if self._map.task.classes else json.dumps({"label": label.name}))
        now = time.time()
        span = {"time": label.start} if label.end is None else {"from": label.start, "to": label.end}
        times = {key: now + (moment - label.time) / self._speed for key, moment in span.items() if moment is not None}
        return topic, prefix + json.dumps({"label": label.name, **times})


def _filled(pattern: str, sensor: str) -> str:
    """A topic that matches `pattern`, with the levels that gave an enrolled sensor its name."""
    levels = iter(sensor.rpartition(ENROLLED_MARK)[2].replace("#", "_").split("+"))
    return "/".join(next(levels, "replay") if level in ("+", "#") else level for level in unshared(pattern).split("/"))
