"""Hands each payload of a port or a broker to the sensors that it is for."""

from __future__ import annotations

import logging
import math
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from itertools import chain
from typing import Any, NamedTuple

from sensor_adapters.decoders.json import decode_json
from sensor_adapters.decoders.labels import decode_label
from sensor_adapters.decoders.values import to_text
from sensor_adapters.errors import BadPayload
from sensor_adapters.readings import Availability, BareLabel, Block, Item, Label, Reading
from sensor_adapters.rejects import Rejects
from sensor_adapters.routing.sensor_reader import Readings, SensorReader
from sensor_adapters.sensors import ENROLLED_MARK, AvailabilitySettings, LabelSettings, SensorSettings
from sensor_adapters.topics import wildcard_levels
from sensor_adapters.value_types import LONGEST_NAME

log = logging.getLogger(__name__)

_CACHED_TOPICS = 4096


class _Route(NamedTuple):
    """Who listens to one topic. Readers come with the sensor's name, and the key of a payload that is one value."""

    labels: bool
    availability: list[tuple[str, str, AvailabilitySettings]]  # the entry in the map, the sensor, and its words
    readers: list[tuple[SensorReader, str, str]]

    def readers_of(self, payload: bytes) -> Iterator[tuple[SensorReader, str, str]]:
        """The readers, but for those that defer to one that describes this payload more closely."""
        closeness: dict[SensorReader, tuple[int, ...]] = {}
        for reader, name, key in self.readers:
            if reader.sensor.defers:
                closeness = closeness or {each: each.closeness(payload, its_key) for each, _, its_key in self.readers}
                if closeness[reader] < max(closeness.values()):
                    continue
            yield reader, name, key


class Delivery(NamedTuple):
    """What came of offering a payload to the sensors."""

    taken: bool = False
    failure: tuple[str, str] | None = None  # a sensor that could not read it, and why


class Router:
    """Used by one thread at a time. `enrolled` holds the names that wildcards have given out, and is added to.

    `refresh` takes the retained reading of a sensor that reports only on change: its value, but no proof of life.
    """

    def __init__(
        self,
        sensors: Mapping[str, SensorSettings],
        labels: LabelSettings | None,
        emit: Callable[[Item], None],
        rejects: Rejects,
        enrolled: set[str] | None = None,
        refresh: Callable[[Reading | Block], None] = lambda _: None,
    ) -> None:
        self.sensors = sensors
        self._labels = labels
        self._label_prefix = (labels.prefix or "").encode() if labels else b""
        self._emit = emit
        self._refresh = refresh
        self._retained: dict[str, dict[str | None, Readings]] = {}  # by sensor and topic, until it speaks itself
        self._rejects = rejects
        self._enrolled = set() if enrolled is None else enrolled
        self._readers = {name: SensorReader(name, sensor, rejects) for name, sensor in sensors.items()}
        self._routes: dict[str | None, _Route] = {}

    def filters(self) -> dict[str, int]:
        """The topic filters to subscribe to, each with its QoS."""
        sensors = self.sensors.values()
        filters = {sensor.topic: 0 for sensor in sensors if sensor.topic}
        filters.update({sensor.availability.topic: 1 for sensor in sensors if sensor.availability})
        if self._labels and self._labels.topic:
            filters[self._labels.topic] = 1
        return filters

    def names(self) -> dict[str, SensorSettings]:
        """Its listed and enrolled sensors. This may be called from any thread."""
        entries = {name: name.rpartition(ENROLLED_MARK)[0] for name in tuple(self._enrolled)}
        return {**{name: self.sensors[each] for name, each in entries.items() if each in self.sensors}, **self.sensors}

    def owners(self, topic: str) -> tuple[str, ...]:
        """The sensors that a message on this topic may be for."""
        route = self._routes.get(topic) or self._find_route(topic)
        return tuple(sorted({name for _, name, _ in (*route.readers, *route.availability)}))

    def feed(self, time: float, payload: bytes, topic: str | None = None, retained: bool = False) -> None:
        """Emit what a payload holds, and count it if it is bad."""
        self.count(self.offer(time, payload, topic, retained), payload)

    def count(self, delivery: Delivery, payload: bytes) -> None:
        # On a shared port or topic, one sensor's payload is bound to be unreadable to the others.
        if delivery.failure and not delivery.taken:
            self._rejects.add(*delivery.failure, to_text(payload))

    def hears(self, topic: str | None) -> bool:
        """Whether anything here listens to the topic. Only the topics that it hears are remembered."""
        if not (heard := any(self._routes.get(topic) or self._find_route(topic))):
            self._routes.pop(topic, None)
        return heard

    def offer(self, time: float, payload: bytes, topic: str | None, retained: bool) -> Delivery:
        """Like `feed`, but it leaves a payload that no sensor could read for `count`."""
        if not payload:
            return Delivery()
        route = self._routes.get(topic) or self._find_route(topic)
        if route.availability and self._feed_availability(route, time, payload, retained):
            return Delivery(taken=True)
        # A retained message may be months old: it is no proof of life, and its label was for another moment.
        if retained:
            self._feed_retained(route, time, payload, topic)
        elif route.labels and payload.startswith(self._label_prefix):
            try:
                label = decode_label(time, payload[len(self._label_prefix) :])
            except BadPayload as error:
                self._rejects.add("labels", str(error), to_text(payload))
            else:
                # The prefix shows that it is meant as a label.
                self._emit(Label(*label) if self._label_prefix and isinstance(label, BareLabel) else label)
        else:
            return self._feed_readers(route, time, payload, topic)
        return Delivery(taken=True)

    def feed_fields(self, time: float, sensor: str, fields: dict[str, Any]) -> None:
        """Emit a sensor's reading from fields that its source has decoded already."""
        try:
            readings = self._readers[sensor].read_fields(time, fields, sensor)
        except BadPayload as error:
            self._rejects.add(sensor, str(error), str(fields))
        else:
            for reading in readings:
                self._emit(reading)

    def _feed_retained(self, route: _Route, time: float, payload: bytes, topic: str | None) -> None:
        for reader, name, key in route.readers_of(payload):
            if math.isinf(reader.sensor.timeout) and (name == reader.name or name in self._enrolled):
                with suppress(BadPayload):  # It may be another sensor's.
                    readings = reader.read(time, payload, name, key) or []
                    self._retained.setdefault(name, {})[topic] = readings
                    for reading in readings:
                        self._refresh(reading)

    def _feed_readers(self, route: _Route, time: float, payload: bytes, topic: str | None) -> Delivery:
        taken = False
        failure: tuple[str, str] | None = None
        for reader, name, key in route.readers_of(payload):
            enrolling = name != reader.name
            if enrolling and (taken or not self._has_room(reader, name)):
                continue
            try:
                readings = reader.read(time, payload, name, key)
            except BadPayload as error:
                failure = failure or (reader.name, str(error))
                continue
            if readings is not None:
                taken = True
                self._retained.get(name, {}).pop(topic, None)
                self._deliver(readings, enrolling)
        return Delivery(taken, failure)

    def _deliver(self, readings: Readings, enrolling: bool) -> None:
        if enrolling and readings and readings[0].sensor not in self._enrolled:
            self._enrolled.add(readings[0].sensor)
            log.info("enrolled the sensor %s", readings[0].sensor)
        for reading in readings:
            self._emit(reading)

    def _has_room(self, reader: SensorReader, name: str) -> bool:
        if name in self._enrolled:
            return True
        family = sum(known.rpartition(ENROLLED_MARK)[0] == reader.name for known in tuple(self._enrolled))
        if family < reader.sensor.enrol and len(name) <= LONGEST_NAME:
            return True
        cause = "too long a name to enrol" if len(name) > LONGEST_NAME else "no room to enrol another sensor"
        self._rejects.add(reader.name, cause, name)
        return False

    def _feed_availability(self, route: _Route, time: float, payload: bytes, retained: bool) -> bool:
        """Return whether the payload is dealt with. It may be a reading, where both share a topic."""
        word, understood = _state_word(payload), False
        for entry, name, words in route.availability:
            online = word == words.online.lower()
            if online or word == words.offline.lower():
                understood = True
                if (name == entry or name in self._enrolled) and not (online and retained):
                    self._emit(Availability(time, name, online))
                    for reading in chain(*self._retained.pop(name, {}).values()) if online else ():
                        self._refresh(reading._replace(time=time))  # It may have been dead when this came.
            elif self.sensors[entry].topic != words.topic:
                understood = True
                self._rejects.add(entry, "neither online nor offline", to_text(payload))
        return understood

    def _find_route(self, topic: str | None) -> _Route:
        route = _Route(self._labels is not None and _levels(self._labels.topic, topic) is not None, [], [])
        # Listed sensors come first, so that a wildcard does not enrol them a second time.
        for entry, reader in sorted(self._readers.items(), key=lambda item: bool(item[1].sensor.enrol)):
            sensor = reader.sensor
            if (levels := _levels(sensor.topic, topic)) is not None:
                name, key = (_enrolled_name(entry, levels), "") if sensor.enrol else (entry, "/".join(levels))
                route.readers.append((reader, name, key))
            if sensor.availability and (levels := _levels(sensor.availability.topic, topic)) is not None:
                name = _enrolled_name(entry, levels) if sensor.enrol else entry
                route.availability.append((entry, name, sensor.availability))
        if len(self._routes) >= _CACHED_TOPICS:
            self._routes.clear()
        self._routes[topic] = route
        return route


def _levels(pattern: str | None, topic: str | None) -> tuple[str, ...] | None:
    if pattern is None or topic is None:
        return () if pattern == topic else None
    return wildcard_levels(pattern, topic)


def _enrolled_name(entry: str, levels: tuple[str, ...]) -> str:
    """Distinct topics get distinct names, with nothing in them that means something in a path or a feature's name."""
    escaped = (re.sub(r"[^\w-]", lambda match: "%" + match[0].encode().hex().upper(), level) for level in levels)
    return entry + ENROLLED_MARK + "+".join(escaped)


def _state_word(payload: bytes) -> str:
    text = to_text(payload)
    if text.startswith("{"):
        try:
            message = decode_json(text)
        except BadPayload:
            return ""
        text = str(message.get("state", message.get("status")))
    return text.strip('"').lower()
