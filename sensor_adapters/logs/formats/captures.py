"""Lines captured from a broker or a serial monitor, with or without the time in front."""

from __future__ import annotations

import re
from collections.abc import Iterator

from sensor_adapters.decoders.values import to_number
from sensor_adapters.logs.context import FileContext
from sensor_adapters.logs.messages import LoggedMessage, Messages
from sensor_adapters.readings import Batch

_DATE = r"\d{1,4}[-/.]\d\d?[-/.]\d{1,4}[T ,_]+|(?:[A-Z][a-z]{2},? +){1,2}\d\d?,? (?:\d{4} )?"
_CLOCK = (
    r"\d\d?:\d\d:\d\d(?:[.:]\d+|,\d{3}(?= ))?(?: ?[AP]M)?(?:Z| ?(?:UTC|GMT|[A-Z]{1,2}[SDE]T))?(?: ?[+-]\d\d:?\d\d)?"
)
_TIME = re.compile(
    rf'(?:\[\s*([^\]]*\d:\d\d[^\]]*|\d+\.?\d*)\](?!$)|"?((?:{_DATE})?{_CLOCK}|\d{{9,19}}(?:\.\d+)?(?![\d.]))"?)'
    r"(?:\s*(?:->|-(?= (?! +\d))|[,;|:>])\s*|\s+|$|(?<=\]))"
)
_JSON_AFTER_TOPIC = re.compile(r'"?([^\s"{\[,;|=][^"{\[\t,;|=]*?)"?[ \t,;|:]+("?(?:\{|\[\s*\{).*)')
#: A device's console says what it is doing before the topic, and may add a remark after the payload.
_CONSOLE = re.compile(r"[A-Z]{3}: ([^\s=]+/[^\s=]+) = (.*?)(?: \(retained\))?")
_TOPIC = re.compile(r'"?([^\s",;|=]+?)"?(?:\s*[,;|]\s*|\s*:\s+|\s+|$)(.*)')
_LONGEST_PAYLOAD = 2000  # lines


def split_time(line: str) -> tuple[str | None, str]:
    match = _TIME.match(line)
    return (match[1] or match[2], line[match.end() :]) if match else (None, line)


def split_topic(text: str) -> tuple[str, str] | None:
    match = _CONSOLE.fullmatch(text) or _JSON_AFTER_TOPIC.fullmatch(text) or _TOPIC.fullmatch(text)
    if match is None:
        return None
    topic, payload = match.groups()
    if payload.startswith('"') and payload.endswith('"'):
        payload = payload[1:-1].replace('""', '"')
    rest, _, last = payload.rpartition(" ")
    if "/" in rest and not re.search(r'[{\[":=]', rest) and to_number(last) is not None:  # a topic with spaces
        return f"{topic} {rest}", last
    return topic, payload


def is_column_names(line: str) -> bool:
    return bool(re.fullmatch(r"\W*\w+\W+topic\W+(?:payload|message)\W*", line, re.IGNORECASE))


def _whole_messages(context: FileContext) -> Iterator[tuple[int, str]]:
    """With JSON that was printed over several lines put back on one."""
    first, held, depth = 0, list[str](), 0
    for number, line in context.file.lines():
        if (
            held
            and depth > 0
            and line.startswith(tuple('"{}[]'))
            and not _TIME.match(line)
            and len(held) < _LONGEST_PAYLOAD
        ):
            held.append(line)
        else:
            if held:
                yield first, "".join(held)
            first, held, depth = number, [line], 0
        depth += line.count("{") - line.count("}")
    if held:
        yield first, "".join(held)


def read_mqtt(context: FileContext) -> Iterator[Batch]:
    messages = Messages(context)
    for number, line in _whole_messages(context):
        if line.startswith(("#", "```")) or is_column_names(line):
            continue
        time, rest = split_time(line)
        if parts := split_topic(rest):
            yield from messages.add(LoggedMessage(number, time, *parts))
        else:
            context.skip(number, "no topic", line)
    yield from messages.flush()


def read_serial(context: FileContext, head: list[str]) -> Iterator[Batch]:
    messages = Messages(context, [rest for line in head if (rest := split_time(line.strip())[1])])
    for number, line in context.file.lines():
        if not line.startswith("```"):
            time, rest = split_time(line)
            yield from messages.add(LoggedMessage(number, time, None, rest))
    yield from messages.flush()
