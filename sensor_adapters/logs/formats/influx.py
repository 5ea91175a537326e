"""InfluxDB line protocol."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator
from functools import lru_cache

from sensor_adapters.logs.cells import to_cell
from sensor_adapters.logs.context import PARTS, FileContext
from sensor_adapters.logs.rows import RowBuffer
from sensor_adapters.readings import Batch

_NAME = r"(?:[^\s,=\\]|\\.)+"
_VALUE = r'"(?:[^"\\]|\\.)*"|[^\s,"]+'
_FIELD = re.compile(rf"({_NAME})=({_VALUE})")
_TAG = re.compile(rf",({_NAME})=({_NAME})")
_ESCAPE = re.compile(r'\\([ ,="\\])')
_TRUTH = {"t": 1.0, "f": 0.0}

LINE = re.compile(rf"({_NAME}(?:,{_NAME}={_NAME})*) +((?:{_NAME}=(?:{_VALUE}),)*{_NAME}=(?:{_VALUE}))(?: +(-?\d+))?")


def _plain(text: str) -> str:
    return _ESCAPE.sub(r"\1", text) if "\\" in text else text


@lru_cache(maxsize=4096)
def _origin(series: str) -> tuple[str, str | None]:
    """The measurement with its tags' values, and the tag `label`."""
    tags = {_plain(key): _plain(value) for key, value in _TAG.findall(series)}
    label = tags.pop("label", None)
    return PARTS.join([_plain(_TAG.sub("", series)), *(tags[key] for key in sorted(tags))]), label


def _value(text: str) -> float | str:
    if text[-1].isdecimal() and "_" not in text:
        with contextlib.suppress(ValueError):
            return to_cell(float(text))
    if text.startswith('"'):
        return _plain(text[1:-1])
    return _TRUTH.get(text.lower(), text.rstrip("iu") if text[-2:-1].isdecimal() else text)


def read_influx(context: FileContext) -> Iterator[Batch]:
    rows, timed = RowBuffer(context), False
    context.findings.formats["InfluxDB line protocol"] = None
    for number, line in context.file.lines():
        if line.startswith(("#", "```", "CREATE DATABASE")):
            continue
        match = LINE.fullmatch(line.removeprefix("> "))  # as `telegraf --test` prints it
        if match is None or (match[3] is None and (timed or not context.options.rate)):
            context.skip(number, "no time (see --rate)" if match else "not line protocol", line)
            continue
        timed |= match[3] is not None
        origin, label = _origin(match[1])
        rows.begin(number, match[3] or rows.next_time(number, [(origin, "")]))
        for key, text in _FIELD.findall(match[2]):
            rows.add((origin, _plain(key)), _value(text))
        if label:
            rows.add((origin, "label"), label)
        if rows.full:
            yield from rows.flush()
    yield from rows.flush()
