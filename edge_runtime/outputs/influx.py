"""Records in InfluxDB's line protocol."""

from __future__ import annotations

import math
import re
import socket
from collections.abc import Iterator, Mapping

from edge_runtime.common.micros import micros
from edge_runtime.outputs import Context
from edge_runtime.outputs.posting import Posting
from edge_runtime.records import Event, Prediction, Record
from edge_runtime.sensor_map.outputs import InfluxSettings
from edge_runtime.status.event_text import event_text

# Servers disagree on a backslash before a separator or at the end, and no spelling suits them all.
_AMBIGUOUS = re.compile(r"\\(?=[\\,= ]|$)")
_SEPARATORS = re.compile(r"[,= ]")


def _tag(text: str) -> str:
    return _SEPARATORS.sub(r"\\\g<0>", _AMBIGUOUS.sub("/", re.sub(r"\s", " ", text)))


def _field(value: str | float) -> str:
    if isinstance(value, str):
        return '"' + re.sub(r"\s", " ", value).replace("\\", "\\\\").replace('"', '\\"') + '"'
    if isinstance(value, bool):
        return "true" if value else "false"
    return f"{value}i" if isinstance(value, int) else repr(float(value))


def _line(kind: str, tags: Mapping[str, str | None], fields: Mapping[str, str | float], time: float) -> str:
    series = "".join(f",{_tag(key)}={_tag(value)}" for key, value in sorted(tags.items()) if value)
    values = ",".join(f"{key}={_field(value)}" for key, value in fields.items())
    return f"edge_runtime_{kind}{series} {values} {micros(time) * 1000}\n"


def lines(record: Record, tags: Mapping[str, str]) -> Iterator[str]:
    """
    >>> print(*lines(Event(1.5, "sensor_dead", "vib a"), {"task": "pump"}), end="")
    edge_runtime_event,event=sensor_dead,sensor=vib\\ a,task=pump text="vib a went silent." 1500000000
    """
    if isinstance(record, Prediction):
        fields = {key: value for key, value in record._asdict().items() if key != "time" and value is not None}
        fields["confidence"] = round(float(record.confidence), 4)
        if record.novelty is not None:
            fields["unfamiliar"] = record.unfamiliar
        yield _line("prediction", tags, fields, record.time)
    elif isinstance(record, Event):
        own = {"event": record.event, "sensor": record.sensor}
        yield _line("event", {**tags, **own}, {"text": event_text(record)}, record.time)
    else:
        for feature, value in record.values.items():
            numbers = {"value": value, "error": record.errors.get(feature, math.nan)}
            if finite := {key: float(number) for key, number in numbers.items() if math.isfinite(number)}:
                yield _line("estimate", {**tags, "sensor": record.sensor, "feature": feature}, finite, record.time)


class InfluxOutput(Posting):
    """A point that is sent twice replaces itself, so trying again is safe."""

    content_type = "text/plain; charset=utf-8"
    token_scheme = "Token"
    most_waiting = 20_000
    batch_size = 200  # Writing a batch shares the interpreter with the pipeline, so it is kept to a few milliseconds.

    def __init__(self, settings: InfluxSettings, context: Context) -> None:
        self._tags = {"task": context.sensor_map.task.name, "host": socket.gethostname(), **settings.tags}
        super().__init__(settings, context, pause=settings.every)

    def pieces(self, record: Record) -> list[bytes]:
        return [line.encode() for line in lines(record, self._tags)]
