"""JSON Lines, and JSON documents of any length."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from sensor_adapters.decoders.json import decode_json
from sensor_adapters.errors import BadPayload
from sensor_adapters.logs.cells import to_cell
from sensor_adapters.logs.context import FileContext
from sensor_adapters.logs.formats.json_records import JsonRecords
from sensor_adapters.logs.guessing.draft import Draft
from sensor_adapters.logs.messages import LoggedMessage, Messages
from sensor_adapters.logs.rows import RowBuffer
from sensor_adapters.logs.tables.header import COMMENTS
from sensor_adapters.logs.vocabulary import time_rank
from sensor_adapters.readings import Batch
from sensor_adapters.samples import as_numbers

LARGEST_OBJECT = 1 << 26

_TOKEN = re.compile(r'"(?:[^"\\\n]|\\.)*"|["{}\[]')


def _decode(text: str) -> Any:
    """None for what is not JSON."""
    try:
        return decode_json(text)
    except BadPayload:
        return None


def _line_values(context: FileContext) -> Iterator[tuple[int, str]]:
    for number, line in context.file.lines():
        if line.strip("[], ") and not line.startswith(COMMENTS):
            yield number, line.removesuffix(",").lstrip("\x1e")


def _document_values(context: FileContext) -> Iterator[tuple[int, str]]:
    """The outermost objects, however deep in arrays. An array between them gives `[]`, as it starts a SenML pack."""
    text, line, depth, start, at = "", 1, 0, 0, 0
    for piece in context.file.pieces():
        text += piece
        counted = 0
        for token in _TOKEN.finditer(text, at):
            if token[0] == '"' and "\n" not in text[token.end() :]:
                break  # a string that goes on in the next piece
            at = token.end()
            if token[0] == "{":
                start, depth = start if depth else token.start(), depth + 1
            elif token[0] == "[" and not depth:
                yield line, "[]"
            elif token[0] == "}" and depth and not (depth := depth - 1):
                line, counted = line + text.count("\n", counted, start), start
                yield line, text[start:at]
        done = start if depth else at
        line += text.count("\n", counted, done)
        text, at, start = text[done:], at - done, 0
        if len(text) > LARGEST_OBJECT:
            raise context.error(
                "has too large a JSON object; put a record on each line, as `jq -c '.data[]'` does", line
            )
    if depth:
        yield line, text


def _is_line_by_line(head: list[str]) -> bool:
    lines = [line for line in head[:200] if line.strip("[], \t") and not line.startswith(COMMENTS)]
    whole = [
        line
        for line in lines
        if len(line) < 1 << 20 and isinstance(_decode(line.strip().removesuffix(",")), dict | list)
    ]
    wrapped = len(lines) > 1 and lines[0].rstrip().endswith(("{", "[", "},")) and lines[0] not in whole
    return len(whole) >= len(lines) / 2 and not wrapped


def _as_message(value: Any, line: int) -> LoggedMessage | None:
    """As `mosquitto_sub -F %j` and Node-RED write them."""
    if not (isinstance(value, dict) and isinstance(value.get("topic"), str) and "payload" in value):
        return None
    payload = value["payload"]
    time = next((str(value[key]) for key in value if time_rank(key) is not None), None)
    text = payload if isinstance(payload, str) else "" if payload is None else json.dumps(payload)
    # Mosquitto 2.0 writes local time, a Z, and then the true offset.
    return LoggedMessage(
        line, time and re.sub(r"Z(?=[+-]\d)", "", time), value["topic"], text, bool(value.get("retain"))
    )


def _add_cells(rows: RowBuffer, draft: Draft) -> None:
    """A record of a file is a row of a table, whose numbers may be spelled as a spreadsheet does."""
    for column, field in draft.channels:
        value = draft.record[field]
        if not isinstance(value, list):
            rows.add(column, to_cell(value))
        elif (samples := as_numbers(value)) is None or np.isinf(samples).any() or rows.holds_labels(column):
            for sample in value:
                rows.add(column, to_cell(sample))
        else:
            rows.add_samples(column, samples)


def read_json(context: FileContext, head: list[str]) -> Iterator[Batch]:
    rows, objects, messages = RowBuffer(context), JsonRecords(context, "\n".join(head)), Messages(context)
    timed = False
    for line, text in _line_values(context) if _is_line_by_line(head) else _document_values(context):
        value = _decode(text)
        if not isinstance(value, dict | list):
            context.skip(line, "not JSON", text)
        elif message := _as_message(value, line):
            yield from messages.add(message)
        else:
            context.findings.formats["JSON"] = None
            for draft in objects.drafts(value):
                if draft.time is None and (timed or not context.options.rate):
                    context.skip(line, "no time (see --time and --rate)", text)
                    continue
                timed |= draft.time is not None
                rows.begin(line, draft.time or rows.next_time(line, dict(draft.channels)), draft.time_key)
                _add_cells(rows, draft)
            if rows.full:
                yield from rows.flush()
    objects.finish()
    yield from rows.flush()
    yield from messages.flush()
