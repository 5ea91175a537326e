"""Captured payloads, read by the live decoders with the map's settings, or else with drafted ones."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from sensor_adapters.decoders.labels import decode_label
from sensor_adapters.errors import BadPayload
from sensor_adapters.logs.cells import to_cell
from sensor_adapters.logs.context import FileContext
from sensor_adapters.logs.drafted_sensors import DraftedSensors
from sensor_adapters.logs.guessing.draft import Draft
from sensor_adapters.logs.guessing.payloads import Payloads
from sensor_adapters.logs.guessing.senml import SENML_TIME
from sensor_adapters.logs.rows import RowBuffer
from sensor_adapters.logs.timestamps import Times
from sensor_adapters.readings import Batch, Block, Item, Label, Reading
from sensor_adapters.rejects import Rejects
from sensor_adapters.routing import Router
from sensor_adapters.sensors import SensorSettings
from sensor_adapters.topics import wildcard_levels

_HELD = 2000  # messages whose times are read at once
# What brokers, bridges and devices say about themselves.
_HOUSEKEEPING = re.compile(
    r"^(?:\$|cmnd/|tasmota/discovery/|esphome/discover)|^homeassistant/.*/config$|/bridge/|/\$"
    r"|/(?:set|get|availability|debug|LWT|INFO\d|STATE|RESULT)$"
)


@lru_cache(maxsize=4096)
def _is_housekeeping(topic: str) -> bool:
    return bool(_HOUSEKEEPING.search(topic))


class LoggedMessage(NamedTuple):
    line: int
    time: str | None
    topic: str | None
    payload: str
    retained: bool = False


class _Skips(Rejects):
    """Takes what the decoders refuse for skipped input of the log, at the line in hand."""

    def __init__(self, context: FileContext) -> None:
        super().__init__()
        self._context = context
        self.line = 0

    def add(self, origin: str, cause: str, text: str = "", *, count: int = 1, line: int | None = None) -> None:
        self._context.skip(self.line, f"{origin}: {cause}", text)
        self._context.findings.skipped[self._context.file.name, f"{origin}: {cause}"] += count - 1


def _on_the_port(context: FileContext, sample: Sequence[str]) -> Mapping[str, SensorSettings]:
    """The sensors of the source that can read most of a serial capture."""
    sensors = {
        name: sensor
        for name, sensor in (context.sensors or {}).items()
        if not sensor.topic and (sensor.source or sensor.format or sensor.prefix or sensor.match or sensor.defers)
    }
    sources = {sensor.source or name: sensor.source for name, sensor in sensors.items()}
    if len(set(sources.values())) < 2:
        return sensors
    scores: Counter[str | None] = Counter()
    for source in dict.fromkeys(sources.values()):
        items: list[Item] = []
        own = {name: sensor for name, sensor in sensors.items() if sensor.source == source}
        router = Router(own, None, items.append, _Skips(context.aside()))
        for text in sample:
            router.feed(0.0, text.encode())
        scores[source] = sum(len(item.values) for item in items if isinstance(item, Reading | Block))
    (best, most), (second, rival) = scores.most_common(2)
    if most and most == rival:
        raise context.error(
            f"may be from the source {best} or {second}; replay it with a map that has only one of them"
        )
    return {name: sensor for name, sensor in sensors.items() if sensor.source == best}


class Messages:
    """Turns a capture's messages into batches. `sample` is the first payloads of a serial one, and None for MQTT."""

    def __init__(self, context: FileContext, sample: Sequence[str] | None = None) -> None:
        self._context, self._name = context, "MQTT capture" if sample is None else "serial capture"
        self._rows, self._times = RowBuffer(context), Times(context)
        self._payloads: Payloads | None = None
        self._drafted = DraftedSensors(context, self._rows)
        self._held: list[LoggedMessage] = []
        self._items: list[Item] = []
        self._skips, self._timed = _Skips(context), False
        sensors = {name: sensor for name, sensor in (context.sensors or {}).items() if sensor.topic}
        if sample is not None:
            sensors = dict(_on_the_port(context, sample))
        labels = context.labels if context.labels and (context.labels.topic or context.labels.prefix) else None
        self._router = Router(sensors, labels, self._items.append, self._skips)
        self._is_for_labels = lru_cache(maxsize=4096)(
            lambda topic: context.is_label(topic) or context.is_label(topic.rpartition("/")[2])
        )
        self._filters = list(self._router.filters())
        self._label_prefix = labels.prefix if labels and not labels.topic else None

    def add(self, message: LoggedMessage) -> Iterator[Batch]:
        self._held.append(message)
        if len(self._held) >= _HELD:
            yield from self.flush()

    def flush(self) -> Iterator[Batch]:
        held, self._held = self._held, []
        timed = [message for message in held if message.time is not None]
        self._timed |= bool(timed)
        times = iter(self._times.read([message.time or "" for message in timed], [m.line for m in timed]).tolist())
        for message in held:
            self._context.findings.formats[self._name] = None
            time = None if message.time is None else next(times)
            if time is not None and math.isnan(time):
                self._context.skip(message.line, "unreadable time", message.time or "")
            elif message.retained:
                self._context.skip(message.line, "retained, and so of unknown age", message.topic or "")
            elif time is None and self._timed:
                self._context.skip(message.line, "no time", message.payload)
            elif message.payload and message.payload != "(null)":
                self._read(message, time, held)
            if self._rows.full:
                yield from self._rows.flush()
        if self._payloads:
            self._payloads.objects.finish()
        yield from self._rows.flush()

    def _read(self, message: LoggedMessage, time: float | None, held: list[LoggedMessage]) -> None:
        context, topic, mapped = self._context, message.topic, self._is_mapped(message)
        if topic and not mapped:
            if self._is_for_labels(topic):
                self._read_label(message, self._rows.next_time(message.line, ()) if time is None else time)
                return
            if _is_housekeeping(topic) or message.payload.lower() in ("online", "offline"):
                context.note(
                    "topics on which bridges and devices report on themselves are left out; a map can name them"
                )
                return
        drafts: list[Draft] = []
        # The map's decoders know nothing of a time or a label inside the payload.
        if not mapped or time is None or (context.options.label or "label").lower() in message.payload.lower():
            self._payloads = self._payloads or Payloads(
                context, [(each.topic, each.payload) for each in held if each.payload]
            )
            try:
                drafts = self._payloads.drafts(topic, message.payload, time)
            except BadPayload as error:
                if not mapped or (time is None and not context.options.rate):
                    context.skip(message.line, str(error), message.payload)
                    return
        (self._read_mapped if mapped else self._read_drafted)(message, time, drafts)

    def _is_mapped(self, message: LoggedMessage) -> bool:
        if message.topic is not None:
            return any(wildcard_levels(pattern, message.topic) is not None for pattern in self._filters)
        if self._label_prefix and message.payload.startswith(self._label_prefix):
            return True
        return bool(self._router.sensors)

    def _read_mapped(self, message: LoggedMessage, time: float | None, drafts: list[Draft]) -> None:
        context, line = self._context, message.line
        if time is None and (own := next((draft.time for draft in drafts if draft.time), None)):
            time = float(self._times.read([own], [line])[0])
        if math.isnan(time or 0) or (time is None and not context.options.rate):
            context.skip(line, "no time (see --rate)", message.payload)
            return
        self._skips.line, now = line, self._rows.next_time(line, ()) if time is None else time
        self._router.feed(now, message.payload.encode(), message.topic)
        readings = [item for item in self._items if isinstance(item, Reading)]
        columns = [(reading.sensor, channel) for reading in readings for channel in reading.values]
        blocks = [item for item in self._items if isinstance(item, Block)]
        columns += [(block.sensor, channel) for block in blocks for channel in block.channels]
        later = self._rows.next_time(line, columns) - now if time is None else 0.0
        context.findings.decoded.update(columns)
        for reading in readings:
            self._rows.begin(line, reading.time + later)
            for channel, value in reading.values.items():
                self._rows.add((reading.sensor, channel), value)
        for block in blocks:
            self._rows.add_block(block._replace(time=block.time + later))
        self._rows.add_labels(item for item in self._items if isinstance(item, Label))
        self._items.clear()
        for draft in drafts:
            for column, field in draft.channels:
                if context.is_label(column[1]):
                    self._rows.begin(line, now + later)
                    self._rows.add(column, to_cell(draft.record[field]))

    def _read_drafted(self, message: LoggedMessage, time: float | None, drafts: list[Draft]) -> None:
        if not any(draft.channels for draft in drafts):
            self._context.skip(message.line, "no reading", message.payload)
            return
        for draft in drafts:
            # A SenML record is meant for its own time. Otherwise the capture's clock is the one that all devices share.
            own = draft.time if time is None or draft.time_key == SENML_TIME else None
            when = own or time
            if when is None:
                when = self._rows.next_time(message.line, [column for column, _ in draft.channels])
            self._rows.begin(message.line, when, draft.time_key)
            self._drafted.read(draft, draft.payload or message.payload, message.line)

    def _read_label(self, message: LoggedMessage, time: float) -> None:
        try:
            self._rows.add_labels([decode_label(time, message.payload.encode())])
            self._context.findings.label_topic = message.topic
        except BadPayload as error:
            self._context.skip(message.line, str(error), message.payload)
