"""Single values in payloads: text, numbers, states and timestamps."""

from __future__ import annotations

import functools
import math
import re
import unicodedata
from datetime import datetime, timezone, tzinfo
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import TypeAdapter

from sensor_adapters.decoders.units import UNIT, UNIT_WORD
from sensor_adapters.errors import BadPayload
from sensor_adapters.samples import as_numbers

STATES = {
    **dict.fromkeys(("true", "on", "yes", "open", "opened", "high", "detected", "occupied", "active", "wet"), 1.0),
    **dict.fromkeys(("false", "off", "no", "closed", "close", "low", "clear", "unoccupied", "inactive", "dry"), 0.0),
}
# Scales pad between the sign and the digits.
_WITH_UNIT = re.compile(
    rf"([-+\u2212]?) *((?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?)(?: *({UNIT})|({UNIT_WORD}))?", re.ASCII
)
_PADDING = " \t\r\n\0\x02\x03\ufeff"  # NUL from C strings, and STX and ETX from instruments
_LAST_TIME = 2.5e11  # the year 9892


def to_text(payload: bytes) -> str:
    """Without padding. Bytes that are not UTF-8, such as a display's degree sign, spoil only their own field."""
    return payload.decode(errors="replace").strip(_PADDING)


def to_number(value: object, decimal: str = ".") -> float | None:
    """The number or state that a field holds, or None. It may be NaN or infinite."""
    if isinstance(value, str):
        text = value.strip()
        if decimal == ",":
            text = text.replace(",", ".")
        try:
            return None if "_" in text else float(text)
        except ValueError:
            match = _WITH_UNIT.fullmatch(text)
            return float(match[1].replace("\u2212", "-") + match[2]) if match else STATES.get(text.lower())
    if isinstance(value, int | float):
        try:
            return float(value)
        except OverflowError:
            return math.inf
    return None


def tidy_name(text: str) -> str:
    """A name in plain characters, without spare spaces or a full stop."""
    return " ".join(unicodedata.normalize("NFKC", text).split()).rstrip(".")


def name_key(text: str) -> str:
    """What the spellings of one name share. `Env` is `env`, but `t` and `T` may well be two things."""
    return name.casefold() if len(name := tidy_name(text)) > 2 else name


def same_name(value: object, wanted: str) -> bool:
    """Whether a field holds this name or id."""
    if isinstance(value, str):
        return value == wanted or name_key(value) == name_key(wanted)
    return isinstance(value, int | float) and (str(value) == wanted or to_number(wanted) == value)


def unit_of(text: str) -> str | None:
    """The unit that follows a number."""
    match = _WITH_UNIT.fullmatch(text.strip().replace(",", "."))
    return match[3] or match[4] if match else None


@functools.cache
def _datetimes() -> TypeAdapter[datetime]:
    # Python 3.10's own parser refuses `Z` and most fractions of a second.
    return TypeAdapter(datetime)


def to_time(value: object, zone: tzinfo = timezone.utc) -> float:
    """Unix seconds, from ISO 8601 or from Unix time in s, ms, µs or ns."""
    try:
        if isinstance(value, bool) or not isinstance(value, str | int | float):
            raise ValueError
        try:
            seconds = float(value)
        except ValueError:
            moment = _datetimes().validate_python(value)
            seconds = (moment if moment.tzinfo else moment.replace(tzinfo=zone)).timestamp()
        for _ in range(3):
            seconds = seconds / 1000 if seconds >= _LAST_TIME else seconds
        if not 0 <= seconds < _LAST_TIME:
            raise ValueError
    except (ValueError, OverflowError):
        raise BadPayload("not a time") from None
    return seconds


def to_times(values: list[Any] | NDArray[Any], zone: tzinfo = timezone.utc) -> NDArray[np.float64]:
    """Like `to_time` for many."""
    if (seconds := as_numbers(values)) is None:
        return np.array([to_time(value, zone) for value in values])
    for _ in range(3):
        seconds = np.where(seconds >= _LAST_TIME, seconds / 1000, seconds)
    if not 0 <= seconds.min() <= seconds.max() < _LAST_TIME:
        raise BadPayload("not a time")
    return seconds
