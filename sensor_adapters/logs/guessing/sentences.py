"""Drafts for NMEA sentences, timed by those sentences that state the time."""

from __future__ import annotations

import re
from collections.abc import Iterable
from contextlib import suppress

from sensor_adapters.decoders.nmea import decode_nmea
from sensor_adapters.errors import BadPayload
from sensor_adapters.logs.context import FileContext
from sensor_adapters.logs.guessing.draft import Draft
from sensor_adapters.logs.guessing.lines import is_number
from sensor_adapters.logs.names.bookkeeping import BOOKKEEPING

SENTENCE = re.compile(r"[$!]([^,*]*).*\*")

#: The field with the time of day, and then those with the date and the zone.
_TIME_FIELDS = {"ZDA": ("1", "2", "3", "4", "5", "6"), "RMC": ("1", "9"), "GGA": ("1",), "GLL": ("5",)}
_SATELLITES = ("GSV", "GSA", "GRS")


def _stated_time(name: str, fields: dict[str, str]) -> str | None:
    """As ISO 8601, with the date if the sentence has one."""
    clock, *day = [fields.get(key, "") for key in _TIME_FIELDS.get(name[2:], ("",))]
    if len(clock) < 6:
        return None
    date = re.fullmatch(r"(\d\d)(\d\d)(?:20)?(\d\d)", "".join(day[:3]))
    return (date.expand(r"20\3-\2-\1T") if date else "") + f"{clock[:2]}:{clock[2:4]}:{clock[4:]}Z"


class Sentences:
    """The NMEA sentences of one file, and the time that they last stated."""

    def __init__(self, context: FileContext, sample: Iterable[str]) -> None:
        self._context, times = context, []
        for text in () if context.options.rate else sample:
            with suppress(BadPayload):
                if name := SENTENCE.match(text):
                    times.append(_stated_time(name[1], decode_nmea(text, name[1]) or {}))
        self._time = max(filter(None, times), key=lambda time: "T" in time, default=None)

    def draft(self, text: str, name: str) -> Draft:
        fields = decode_nmea(text, name) or {}
        if self._time and (time := _stated_time(name, fields)) and ("T" in time or "T" not in self._time):
            self._time = time
        by_name = name[2:] == "XDR"
        keys = [key for key in fields if is_number(fields[key]) and key.isdecimal() != by_name]
        for key in keys if name[2:] in _SATELLITES else _TIME_FIELDS.get(name[2:], ()):
            self._context.findings.aside[name, key] = BOOKKEEPING
        return Draft([((name, key), key) for key in keys], fields, time=self._time)
