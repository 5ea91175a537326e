"""JSON as devices write it, and paths into it."""

from __future__ import annotations

import itertools
import json
import re
from typing import Any
from urllib.parse import unquote

from pydantic_core import from_json

from sensor_adapters import limits
from sensor_adapters.decoders.values import same_name
from sensor_adapters.errors import BadPayload

Path = tuple[str, ...]

_STRING = r'"(?:[^"\\]|\\.)*"?'
_STRING_OR_BRACKET = re.compile(rf"{_STRING}|([\[\]{{}}])", re.DOTALL)
_STRING_OR_FAULT = re.compile(rf'{_STRING}|(?P<word>[^\s"\[\]{{}}:,]+)|(?P<last_comma>,)(?=\s*[}}\]])', re.DOTALL)
_LITERAL = re.compile(r"true|false|null|-?(?:0|[1-9]\d{0,300})(?:\.\d+)?(?:[eE][-+]?\d+)?", re.ASCII)
_STEP = re.compile(r"\[[^\[\]=]+=[^\[\]]*\]|[^.\[\]]+")
_AFTER_WORDS = re.compile(r'([^{"]*[^{"\[\s][^\S\n]*)(\{\s*".*\})')
_decode = json.JSONDecoder(strict=False).decode


def decode_json(text: str) -> Any:
    """A bare word such as `nan` or `ovf` becomes a string, so that it costs its own field and not the message.

    A comma may follow the last element.
    """
    if _opens_many(text) and _depth(text) > limits.NESTING:
        raise BadPayload("nested too deeply")
    try:
        return from_json(text)  # twice as fast as the standard library, but it allows no control characters
    except (ValueError, TypeError):
        try:
            return _decode(_STRING_OR_FAULT.sub(_repaired, text))
        except ValueError:
            raise BadPayload("not JSON") from None


def split_after_words(text: str) -> tuple[str, str] | None:
    """The words and the object of a line such as `sent: {"t": 1}`. A fragment of an object has a quote in front."""
    match = _AFTER_WORDS.match(text) if "{" in text else None
    return (match[1], match[2]) if match else None


def _opens_many(text: str) -> bool:
    """A long array of samples has its last opening bracket early, and searching is far quicker than counting."""
    end = max(text.rfind("{"), text.rfind("[")) + 1
    return end > limits.NESTING and text.count("{", 0, end) + text.count("[", 0, end) > limits.NESTING


def _depth(text: str) -> int:
    steps = (1 if bracket in "[{" else -1 for bracket in _STRING_OR_BRACKET.findall(text) if bracket)
    return max(itertools.accumulate(steps), default=0)


def _repaired(match: re.Match[str]) -> str:
    if match["last_comma"]:
        return ""
    return json.dumps(match[0]) if match["word"] and not _LITERAL.fullmatch(match[0]) else match[0]


def parse_path(field: str) -> Path:
    """`a.b[0]`, `$.a.b[0]` and `a.b.0` are the same path.

    The step `*` takes every element of an array. `[id=7]` takes the element, or the member, whose `id` is 7.
    """
    return tuple(_STEP.findall(field.removeprefix("$.")))


def follow(value: Any, path: Path) -> Any:
    """What lies at the end of `path`, or None."""
    for index, step in enumerate(path):
        if step[0] == "[":
            value = _chosen(value, step)
        elif isinstance(value, dict):
            if step not in value:
                return _follow_long_key(value, path[index:])
            value = value[step]
        elif isinstance(value, list) and step == "*":
            return [follow(element, path[index + 1 :]) for element in value]
        elif isinstance(value, list) and step.isdecimal() and int(step) < len(value):
            value = value[int(step)]
        else:
            return None
    return value


def _follow_long_key(members: dict[str, Any], path: Path) -> Any:
    """A key with dots or brackets of its own, such as `PM2.5` or `T [C]`, looks like several steps."""
    for key in members:
        if isinstance(key, str) and key.startswith(path[0]) and (steps := parse_path(key)) == path[: len(steps)]:
            return follow(members[key], path[len(steps) :])
    return None


def conditions(step: str) -> dict[str, str]:
    """What a step such as `[id=7]` asks of an element."""
    return {key: unquote(text) for key, _, text in (part.partition("=") for part in step[1:-1].split(","))}


def _chosen(value: Any, step: str) -> Any:
    wanted = conditions(step).items()
    for each in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        if isinstance(each, dict) and all(same_name(each.get(key), text) for key, text in wanted):
            return each
    return None
