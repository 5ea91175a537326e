"""Recognises the kind of a file from its first lines."""

from __future__ import annotations

import re
from collections.abc import Iterator

from sensor_adapters.logs.context import FileContext
from sensor_adapters.logs.formats import arrays, influx
from sensor_adapters.logs.formats.captures import is_column_names, read_mqtt, read_serial, split_time, split_topic
from sensor_adapters.logs.formats.json import read_json
from sensor_adapters.logs.guessing.lines import Row, has_values, read_line
from sensor_adapters.logs.tables.header import COMMENTS, find_header
from sensor_adapters.logs.tables.label_file import has_intervals, read_label_file
from sensor_adapters.logs.tables.reader import read_table, read_typed_table
from sensor_adapters.logs.tables.typed import TypedTable
from sensor_adapters.logs.vocabulary import time_rank
from sensor_adapters.readings import Batch

_JSON_START = re.compile(r'\x1e?(?:\[\s*)*(?:\{\s*(?:"|$)|\[$)')
_JSON_MEMBER = re.compile(r'"[^"]*"\s*:')
_CLOCK = re.compile(r"\d\d?:\d\d(?::\d\d)?")


def _is_message(line: str, time: str | None, rest: str) -> bool:
    topic, payload = split_topic(rest) or ("", "")
    if time and payload.startswith("{") and not rest.startswith("{"):
        return True
    if line.endswith((f",{payload}", f";{payload}")) and re.fullmatch(r"[-\d.]+(?:,\d+|[,;]\D+)", payload):
        return False  # a long table, with a decimal comma or a unit
    has_levels = re.search(r"[^\W\d].*/|/.*[^\W\d]", topic) and not re.search(r"[:(]|\d/\w+/\d", topic)
    return bool(payload and has_levels)


def _is_stamped_by_monitor(line: str, time: str, rest: str) -> bool:
    """Whether the time is set off from the rest otherwise than the rest's cells are from each other."""
    joint = line.removesuffix(rest).partition(time)[2]
    spaced = joint == " " and " " not in rest and rest.count(",") > 1
    return line.startswith("[") or joint.strip() in ("->", ">", ":", "-") or spaced


def _kind_of_line(line: str) -> str:
    if _JSON_START.match(line):
        return "json"
    time, rest = split_time(line)
    point = influx.LINE.fullmatch(line.removeprefix("> ")) if time is None else None
    if point and (point[3] or "=" in point[1]):
        return "influx"
    if _is_message(line, time, rest):
        return "mqtt"
    if (time and _is_stamped_by_monitor(line, time, rest)) or rest.startswith(("{", "$", "!")):
        return "serial"
    starts_as_row = re.match(r'[-+"\d]', rest) and ("=" not in rest or isinstance(read_line(rest, spaced=False), Row))
    return "serial" if not starts_as_row and has_values(_CLOCK.sub("", rest)) else "table"


def recognise(head: list[str]) -> str:
    lines = [line.strip()[:2000] for line in head if line.strip() and not line.startswith(COMMENTS)]
    lines = lines or [line.strip()[:2000] for line in head if line.strip()]  # a device may begin each line with #
    if not lines or _JSON_START.match(lines[0]):
        return "json" if lines else "table"
    if is_column_names(lines[0]):
        return "mqtt"
    names = re.split(r"[,;\t]", lines[0])
    is_data = _CLOCK.search(lines[0]) or re.search("[={]", lines[0]) or has_values(lines[0]) or lines[-1][0] == "$"
    if len(names) > 1 and not is_data and any(time_rank(name) is not None for name in names):
        return "table"
    # Titles and start-up messages come first, so the later half says more. Some lines say nothing.
    lines = [line for line in lines if re.search(r"\d", line) and not _JSON_MEMBER.match(line)]
    kinds = [_kind_of_line(line) for line in lines[len(lines) // 2 :][:100]]
    return max(
        ("table", "json", "influx", "mqtt", "serial"), key=lambda k: kinds.count(k) * (0.5 if k == "table" else 1)
    )


def _is_from_port(context: FileContext) -> bool:
    """Whether the map says how to pick values from the lines of a port, and the log has nothing but such lines."""
    picks = any(
        sensor.source
        and not sensor.topic
        and (sensor.prefix or sensor.match or any(c.field for c in sensor.channels.values()))
        for sensor in (context.sensors or {}).values()
    )
    return picks and bool(context.options.rate) and not (context.options.label or context.options.columns)


def read_file(context: FileContext) -> Iterator[Batch]:
    if isinstance(context.file, TypedTable):
        return read_typed_table(context, context.file)
    start = context.file.first_bytes()
    if arrays.is_wav(start):
        return arrays.read_wav(context)
    if arrays.is_npy(start):
        return arrays.read_npy(context)
    head = context.file.head()
    kind = recognise(head) if context.options.format == "auto" else context.options.format
    if kind == "json":
        return read_json(context, head)
    if kind == "influx":
        return influx.read_influx(context)
    if kind == "mqtt":
        return read_mqtt(context)
    if kind == "serial":
        return read_serial(context, head)
    header = find_header(context, head)
    if context.options.format == "auto" and not header.named and _is_from_port(context):
        return read_serial(context, head)
    return read_label_file(context, header) if has_intervals(context, header) else read_table(context, header)
