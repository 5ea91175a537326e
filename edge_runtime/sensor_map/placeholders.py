"""`${task}` stands for the task's name. What only looks like it is a mistake, since it would silently stay as it is."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from edge_runtime.sensor_map.document import Document, Key, show_key
from sensor_adapters.errors import InputError

TASK = "${task}"
#: One more `$` before it makes it plain text. A lone `$` or `${` is plain text anyway, as passwords have those.
_PLACEHOLDER = re.compile(r"(?P<escape>\$)?(?P<written>\$\{[\w .:-]*\}|\$[{(]?task\b)")


def with_task_name(data: dict[str, Any], document: Document, file_name: str) -> dict[str, Any]:
    """With the task's name for each `${task}`. A task that needs a name for that and has none gets `file_name`.

    Raises InputError.
    """
    used = list(_placeholders(data, ()))
    for key, written in used:
        if problem := _problem(key, written):
            file, line = document.place(key)
            raise InputError(f"{file}:{line}: {show_key(key)}: {problem}")
    task = data.get("task")
    if used and isinstance(task, dict):
        task.setdefault("name", escaped(file_name))
    name = task.get("name", "") if isinstance(task, dict) else file_name
    return dict(_filled(data, _filled(str(name), "")))


def escaped(text: str) -> str:
    """As a map has to say it.

    >>> escaped("${a} costs $5")
    '$${a} costs $5'
    """
    return _PLACEHOLDER.sub(lambda found: f"{found['escape'] or ''}${found['written']}", text)


def _problem(key: Key, written: str) -> str | None:
    """It never quotes the value, which may be a password."""
    if written != TASK:
        return (
            f"has an unknown placeholder; the only placeholder is {TASK}. For an environment variable use a key that "
            "ends in _env, and for plain text write $$ in place of $"
        )
    return f"cannot hold {TASK}, which stands for this name" if key == ("task", "name") else None


def _placeholders(data: Any, key: Key) -> Iterator[tuple[Key, str]]:
    if isinstance(data, str):
        yield from ((key, found["written"]) for found in _PLACEHOLDER.finditer(data) if not found["escape"])
    elif isinstance(data, dict | list):
        for name, value in data.items() if isinstance(data, dict) else enumerate(data):
            yield from _placeholders(name, (*key, name))
            yield from _placeholders(value, (*key, name))


def _filled(data: Any, name: str) -> Any:
    if isinstance(data, dict):
        return {_filled(key, name): _filled(value, name) for key, value in data.items()}
    if isinstance(data, list):
        return [_filled(value, name) for value in data]
    if isinstance(data, str):
        return _PLACEHOLDER.sub(lambda found: found["written"] if found["escape"] else name, data)
    return data
