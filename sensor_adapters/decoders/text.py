"""Lines of text: delimited values and regular expressions."""

from __future__ import annotations

import csv
import re
from typing import Any

from sensor_adapters.errors import BadPayload

# Scales pad the sign of their one number. Among several numbers, a lone minus stands for a missing one.
_PADDED_SIGN = re.compile(r"((?:^ *|[^\W\d] +)[-+]) +(?=[\d.]+(?: ?[^\W\d]+)?\s*$)")


def with_signs_joined(text: str) -> str:
    return _PADDED_SIGN.sub(r"\1", text) if "- " in text or "+ " in text else text


def without_brackets(text: str) -> str:
    return text[1:-1] if text[:1] == "[" and text[-1] == "]" else text


def decode_delimited(text: str, separator: str | None = None, decimal: str = ".") -> list[str]:
    text = without_brackets(text)
    if separator is None:
        marks = ";," if text.replace(" ", "").count(",\t") == text.count("\t") else ";\t,"
        separator = next((mark for mark in marks if mark in text and mark != decimal), " ")
    if separator == " ":
        return with_signs_joined(text).split()
    if '"' not in text or len(separator) > 1:
        return text.split(separator)
    try:
        return next(csv.reader([text], delimiter=separator, skipinitialspace=True))
    except (csv.Error, ValueError):
        raise BadPayload("bad quoting") from None


def decode_pattern(text: str, pattern: re.Pattern[str]) -> dict[str, Any] | list[Any]:
    match = pattern.search(text)
    if match is None:
        raise BadPayload("does not match the pattern")
    return match.groupdict() or list(match.groups())
