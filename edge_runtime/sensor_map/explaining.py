"""Turns pydantic's errors into lines that name the file, the line and the key."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from edge_runtime.sensor_map.document import Document, Key, show_key
from edge_runtime.sensor_map.schema import keys_at
from sensor_adapters.errors import suggest
from sensor_adapters.settings import BadKey

MOST_SHOWN = 10

_SECRET = re.compile("password|token|secret|url|header", re.IGNORECASE)
_EXPECTED = {
    "dict_type": "keys and values",
    "model_type": "keys and values",
    "model_attributes_type": "keys and values",
    "list_type": "a list, as in [a, b]",
    "tuple_type": "a list, as in [a, b]",
    "string_type": "text",
    "path_type": "a path",
    "int_type": "a whole number",
    "int_parsing": "a whole number",
    "int_from_float": "a whole number",
    "float_type": "a number",
    "float_parsing": "a number",
    "bool_type": "true or false",
    "bool_parsing": "true or false",
}
# What other programs call our keys, where spelling alone would not find them.
_OTHER_NAMES = {"broker": "host", "hostname": "host", "device": "port", "speed": "baud", "register": "address",
                "delimiter": "separator", "path": "field", "slave": "device_id", "user": "username",
                "interval": "every", "period": "every", "decoder": "format", "fields": "channels"}  # fmt: skip


class _Problem(NamedTuple):
    key: Key
    message: str
    meant: str | None = None  # the key that a misspelt one stands for


def explain(error: ValidationError, document: Document) -> str:
    problems: dict[Key, _Problem] = {}
    for detail in error.errors():
        problem = _describe(detail, document.data)
        problems.setdefault(problem.key, problem)  # a union complains once for each of its members
    meant = {(*problem.key[:-1], problem.meant) for problem in problems.values()}
    enclosing = {key[:length] for key in problems for length in range(len(key))}
    shown = sorted(
        (*document.place(problem.key), f"{show_key(problem.key)}: " if problem.key else "", problem.message)
        for problem in problems.values()
        if problem.key not in meant and problem.key not in enclosing
    )
    lines = [f"{file}:{line}: {key}{message}" for file, line, key, message in shown[:MOST_SHOWN]]
    if len(shown) > MOST_SHOWN:
        lines.append(f"and {len(shown) - MOST_SHOWN} more")
    return "\n".join(lines)


def _describe(detail: ErrorDetails, data: Any) -> _Problem:
    kind, context = detail["type"], detail.get("ctx", {})
    key = _written(detail["loc"], data)
    cause = context.get("error")
    if isinstance(cause, BadKey):
        return _Problem((*key, *cause.key), str(cause))
    if kind == "missing" and isinstance(detail["loc"][-1], str):
        return _Problem((*_written(detail["loc"][:-1], data), detail["loc"][-1]), "is required")
    if kind == "extra_forbidden":
        return _unknown_key(key, data)
    if kind == "union_tag_not_found":
        return _Problem((*key, "type"), "is required")
    if kind == "union_tag_invalid":
        tag = context["tag"]
        return _Problem((*key, "type"), f"unknown type {tag!r}; {suggest(tag, _quoted(context['expected_tags']))}")
    if detail["input"] is None:
        return _Problem(key, "has no value")
    return _Problem(key, str(cause) if cause else _bad_value(detail, key))


def _bad_value(detail: ErrorDetails, key: Key) -> str:
    kind, context, value = detail["type"], detail.get("ctx", {}), detail["input"]
    if kind == "literal_error" and isinstance(value, str) and (words := _quoted(context["expected"])):
        return f"unknown value {value[:80]!r}; {suggest(value, words)}"
    if kind in ("too_short", "too_long"):
        return (
            f"needs at least {context['min_length']}"
            if kind == "too_short"
            else f"takes at most {context['max_length']}"
        )
    if kind == "missing":
        return "has too few values"
    message = f"should be {_EXPECTED[kind]}" if kind in _EXPECTED else re.sub("^(Input|String) ", "", detail["msg"])
    # Where keys were expected, the text may be a whole line with a password in it.
    if isinstance(value, dict | list) or _SECRET.search(show_key(key[-2:])) or "keys" in message:
        return message
    return f"{message}, not {value!r:.80}"


def _unknown_key(key: Key, data: Any) -> _Problem:
    word, known = str(key[-1]), keys_at(key[:-1], data)
    if ":" in word:
        return _Problem(key, "put a space after the colon", word.partition(":")[0])
    hint = suggest(_OTHER_NAMES[word] if _OTHER_NAMES.get(word) in known else word, known)
    meant = _quoted(hint)[0] if hint.endswith("?") else None
    if meant is None and key[:-1] and word in keys_at(key[:-2], data):
        hint = "it belongs one level up, so indent it less"
    return _Problem(key, f"unknown key; {hint}" if known else "unknown key", meant)


def _quoted(text: str) -> list[str]:
    return re.findall("'([^']*)'", text)


def _written(location: Key, data: Any) -> Key:
    """The path in the file. Pydantic's also names members of unions, and keys that a shorthand stands for."""
    key: list[str | int] = []
    for part in location:
        if isinstance(data, list) and isinstance(part, str):  # channels, written as a list
            index = next(
                (at for at, item in enumerate(data) if part in (item if isinstance(item, dict) else [item])), None
            )
            if index is not None:
                key.append(index)
                data = data[index]
        present = data if isinstance(data, dict) else range(len(data)) if isinstance(data, list) else ()
        if part in present:
            key.append(part)
            data = data[part]
    return tuple(key)
