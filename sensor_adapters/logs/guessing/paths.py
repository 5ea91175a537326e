"""Paths to the values of a JSON object, which go by a name or an id wherever there is one, and not by place."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

from sensor_adapters.logs import vocabulary
from sensor_adapters.logs.context import PARTS

NESTED = frozenset((dict, list))

_IDS = ("id", "address", "addr", "serial", "rom")
_NAMES = frozenset((*_IDS, *vocabulary.SENSOR, *vocabulary.CHANNEL, "n"))
#: These name an element of a list, but say something else of a whole record. The first three only as text.
_PLACES = ("label", "title", "code", "obis", "uuid", "port", "slot", "pin", "ch")
_CHOSEN = re.compile(r"\[([^\[\]=]+=[^\[\]]*)\]\.?")


def _step(element: Any, words: frozenset[str] | tuple[str, ...]) -> tuple[str, dict[str, Any]]:
    """The step that picks an element by its names, or else by its numbers, and what else it holds."""
    if not isinstance(element, dict):
        return "", {}
    named = {key: each for key, each in element.items() if key.isidentifier() and vocabulary.fold(key) in words}
    names = {key: each for key, each in named.items() if isinstance(each, str)}
    names = names or {key: str(each) for key, each in named.items() if type(each) is int and key not in _PLACES[:3]}
    quoted = (f"{key}=" + re.sub(r"[\[\],%]", lambda m: f"%{ord(m[0]):X}", names[key].strip()) for key in sorted(names))
    return f"[{','.join(quoted)}]" * bool(names), {key: each for key, each in element.items() if key not in names}


def has_places(elements: list[Any]) -> bool:
    """Whether each element has a name of its own, under a key that would not name a record."""
    steps = {_step(each, _PLACES)[0] for each in elements if not _step(each, _NAMES)[0]}
    return len(steps - {""}) == len(elements)


def named_leaves(value: Any, path: str = "", by_place: str = "") -> Iterator[tuple[str, Any]]:
    """`by_place` is the folded text of a map whose channels go by place, which is then kept.

    >>> dict(named_leaves({"all": [{"name": "t", "value": 1}], "probe2": {"id": "A7", "t": 2}, "xy": [3, 4]}))
    {'all[name=t].value': 1, '[id=A7].t': 2, 'xy[0]': 3, 'xy[1]': 4}
    """
    if isinstance(value, dict):
        inside = f"{path}." if path else ""
        for key, each in value.items():
            if type(each) not in NESTED:
                yield inside + key, each
                continue
            numbered = key[-1:].isdecimal() and vocabulary.fold(key) not in by_place
            step, rest = _step(each, _IDS) if numbered else ("", {})
            yield from named_leaves(rest if step else each, path + step if step else inside + key, by_place)
    elif isinstance(value, list):
        words = _PLACES if value and isinstance(value[0], dict) and has_places(value) else _NAMES
        steps = [_step(each, words) for each in value]
        names = [step for step, _ in steps if step]
        by_name = len(set(names)) == len(names) and vocabulary.fold(path.rpartition(".")[2] + "0") not in by_place
        for index, (step, rest) in enumerate(steps):
            if step and by_name:
                yield from named_leaves(rest, path + step, by_place)
            else:
                yield from named_leaves(value[index], f"{path}[{index}]", by_place)
    else:
        yield path, value


def owner_and_name(path: str) -> tuple[str, str]:
    """What is picked by its name is a channel if it holds a `value`, and else a sensor of its own."""
    *before, name = _CHOSEN.split(path)
    if not before or vocabulary.ABOUT_THE_LINK.search(path):
        return "", path
    owners = [unquote(part.partition("=")[2]) for step in before[1::2] for part in step.split(",")]
    inside = before[0] + "." if vocabulary.ENVELOPE.match(before[0] + ".") else ""
    if vocabulary.fold(name) in vocabulary.VALUE:
        return "", inside + "_".join(owners)
    return PARTS.join(owners), inside + name
