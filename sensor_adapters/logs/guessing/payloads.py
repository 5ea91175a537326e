"""Drafts for the payloads of a device that no map describes."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from sensor_adapters.decoders.json import decode_json, split_after_words
from sensor_adapters.decoders.pairs import Pair
from sensor_adapters.decoders.text import without_brackets
from sensor_adapters.errors import BadPayload
from sensor_adapters.logs.context import MOST_COLUMNS, PARTS, Column, FileContext
from sensor_adapters.logs.guessing.capture_format import CaptureFormat
from sensor_adapters.logs.guessing.draft import Draft
from sensor_adapters.logs.guessing.json_objects import JsonObjects
from sensor_adapters.logs.guessing.lines import Row, is_number, read_line
from sensor_adapters.logs.guessing.senml import SENML_TIME
from sensor_adapters.logs.guessing.sentences import SENTENCE, Sentences

_LAST_LEVELS = ("state", "value", "status")
_JSON = re.compile(r"\[?\s*\{")
_WHOLE = re.compile(r"[1-9][0-9]{0,18}|0")
_DECIMAL_COMMA = re.compile(r"\d,")
_BARE_NUMBER = re.compile(r"(?<![^\s,;|])[-+]?\d[\d.]*(?![\d.]*[:/-])")


@lru_cache(maxsize=4096)
def _value_topic(topic: str) -> tuple[str, str]:
    """A topic with one value: the filter that covers its siblings, and the level that names it."""
    levels = topic.split("/")
    at = len(levels) - (2 if levels[-1] in _LAST_LEVELS and len(levels) > 2 else 1)
    return ("/".join([*levels[:at], "+", *levels[at + 1 :]]), levels[at]) if at else (topic, "value")


def _has_bare_number(text: str, start: int, pairs: list[Pair]) -> bool:
    """Whether a number stands after `start` and outside the pairs."""
    for pair in pairs:
        first, end = pair.span
        if _BARE_NUMBER.search(text, start, first):
            return True
        start = end
    return bool(_BARE_NUMBER.search(text, start))


class Payloads:
    """Guesses how to read each payload of a capture, and keeps each series' settings in the findings, for a map."""

    def __init__(self, context: FileContext, sample: Sequence[tuple[str | None, str]]) -> None:
        """`sample` is the first topics and payloads."""
        texts = [text for _, text in sample]
        self._context, self._sentences = context, Sentences(context, texts)
        self.objects = JsonObjects(context, "\n".join(texts))
        plain = [(topic, text) for topic, text in sample if not (_JSON.match(text) or SENTENCE.match(text))]
        self._format = CaptureFormat(plain, len(sample))
        # No decoder reads both rows and named values, so the rarer of the two become a sensor of their own.
        apart = ("", "named") if self._format.mostly_rows else ("rows", "")
        self._of_rows, self._of_named = ("", "") if context.sensors else apart
        self._row_layout = lru_cache(maxsize=1024)(self._find_row_layout)

    def drafts(self, topic: str | None, text: str, now: float | None) -> list[Draft]:
        """None of them for text without readings. Raises BadPayload."""
        if _JSON.match(text):
            drafts = self.objects.drafts(decode_json(text), topic or self._of_named, now)
            return [self._completed(draft, topic=topic, format="json") for draft in drafts]
        if parts := split_after_words(text):
            lead = parts[0] if parts[0] in self._format.json_leads else ""
            origin = PARTS.join(filter(None, (topic, lead))) if lead else self._apart(topic, "in_text") or "json"
            drafts = self.objects.drafts(decode_json(parts[1]), origin, now)
            kind = "json" if lead else "json-in-text"
            return [self._completed(draft, topic=topic, format=kind, prefix=lead) for draft in drafts]
        if name := SENTENCE.match(text):
            return [self._completed(self._sentences.draft(text, name[1]), topic=topic, format="nmea", sentence=name[1])]
        if topic and is_number(text) and "," not in text:
            siblings, level = _value_topic(topic)
            draft = Draft([((siblings, level), "1")], {"1": text})
            return [self._completed(draft, topic=topic, format="number", siblings=siblings, field=level)]
        line = read_line(without_brackets(text), spaced=self._format.spaced)
        if isinstance(line, Row):
            return [self._row(topic, text, line)]
        return [self._pairs(topic, text, line)] if line else []

    def _apart(self, topic: str | None, kind: str) -> str:
        """The origin of a topic's payloads of one kind. The kind shows in a name only if the topic has others too."""
        return topic + (PARTS + kind) * (not self._context.sensors) if topic else ""

    def _completed(self, draft: Draft, **settings: Any) -> Draft:
        """The draft with these settings, and with its decimal mark."""
        if draft.time_key == SENML_TIME:  # No map can apply its base fields.
            draft.settings = {"format": "json"}
            return draft
        draft.settings = settings
        live = self._context.findings.live
        for column, field in draft.channels:
            if known := live.get(column):
                if known["format"] != settings["format"]:
                    known["format"] = None  # each payload is then taken as what it looks like
            elif len(live) < MOST_COLUMNS:
                live[column] = {"field": field, "match": draft.match, **settings}
            # A device groups no digits, so its comma is a decimal mark.
            if (
                isinstance(cell := draft.record[field], str)
                and "," in cell
                and _DECIMAL_COMMA.search(cell)
                and is_number(cell)
            ):
                settings["decimal"] = live.get(column, {})["decimal"] = ","
                if re.match(r"-?[1-9]\d{0,2},\d{3}(?!\d)", cell):
                    self._context.note(f"the comma in {column[1]} is read as a decimal mark, and not as thousands")
        return draft

    def _row(self, topic: str | None, text: str, row: Row) -> Draft:
        if self._format.widths.setdefault((topic, row.tags), len(row.cells)) != len(row.cells):
            raise BadPayload("not as many fields as the other rows")
        channels, places, match = self._row_layout(topic, row.tags)
        draft = Draft(channels, dict(zip(places, row.cells, strict=True)), match)
        separator = "," if '","' in text else None  # for decimal commas in quotes
        return self._completed(draft, topic=topic, format="csv", separator=separator, places=places)

    def _find_row_layout(
        self, topic: str | None, tags: tuple[str, ...]
    ) -> tuple[list[tuple[Column, str]], list[str], dict[str, str]]:
        """The channels of a kind of row, their positions, and its `match`."""
        origin = "/".join(filter(None, (topic, *tags))) if tags else self._apart(topic, "rows") or self._of_rows
        numbers = range(1, self._format.widths[topic, tags] + 1)
        names = self._format.headers.get((topic, tags)) or map(str, numbers)
        places = [str(len(tags) + number) for number in numbers]
        channels = [((origin, name), place) for name, place in zip(names, places, strict=True)]
        return channels, places, {str(place): tag for place, tag in enumerate(tags, 1)}

    def _pairs(self, topic: str | None, text: str, pairs: list[Pair]) -> Draft:
        lead = text[: pairs[0].start] if text[: pairs[0].start] in self._format.leads else ""
        if lead:
            pairs[0] = pairs[0]._replace(key=pairs[0].last_word)
        if _has_bare_number(text, len(lead), pairs):
            self._context.note("numbers with no name in front are not read; `format: regex` in a map can read them")
        origin = PARTS.join(filter(None, (topic, lead)))
        # As in JSON, `sensor=512` is a number, and `id=007` a name.
        single = {p.key: int(p.value) if _WHOLE.fullmatch(p.value) else p.value for p in pairs if not p.cells}
        draft = self.objects.draft(single, origin or self._of_named)
        channels, record = [], {}
        for column, key in draft.channels:
            channels.append((column, field := f"{key}#1" if key in self._format.endings and not lead else key))
            record[field] = single[key]
        for pair in pairs:
            for index, cell in enumerate(pair.cells):
                owner = "/".join(filter(None, (origin, *draft.match.values(), pair.key)))
                channels.append(((owner, str(index + 1)), field := f"{pair.key}[{index}]"))
                record[field] = cell
        draft.channels, draft.record = channels, record
        return self._completed(draft, topic=topic, format="kv", prefix=lead)
