"""MQTT topic filters."""

from __future__ import annotations

import itertools
from collections.abc import Mapping


def check_filter(pattern: str) -> None:
    """Raise ValueError for a filter that a broker would refuse."""
    levels = pattern.split("/")
    if not pattern or not pattern.isprintable() or len(pattern.encode()) > 65535:
        raise ValueError("a topic is printable text")
    if "#" in levels[:-1] or any(has_wildcard(level) and len(level) > 1 for level in levels):
        raise ValueError("a wildcard is a whole level, and # can only be the last")


def has_wildcard(pattern: str) -> bool:
    return "+" in pattern or "#" in pattern


def wildcard_levels(pattern: str, topic: str) -> tuple[str, ...] | None:
    """The levels of `topic` that the wildcards of `pattern` stand for, or None where it does not match.

    >>> wildcard_levels("plant/+/state", "plant/pump/state")
    ('pump',)
    """
    if topic.startswith("$") and not pattern.startswith("$"):
        return None
    wanted, levels = pattern.split("/"), topic.split("/")
    rest: list[str] = []
    if wanted[-1] == "#":
        wanted.pop()
        levels, rest = levels[: len(wanted)], levels[len(wanted) :]
    if len(wanted) != len(levels) or any(w not in ("+", level) for w, level in zip(wanted, levels, strict=True)):
        return None
    return (*(level for w, level in zip(wanted, levels, strict=True) if w == "+"), *rest)


def without_overlaps(filters: Mapping[str, int]) -> dict[str, int]:
    """Filters, each with its QoS, that cover the given ones and share no topic.

    A broker may send a message once for each filter that it matches.
    """
    merged: dict[str, int] = {}
    pending = list(filters.items())
    while pending:
        pattern, qos = pending.pop()
        for other in merged:
            if both := _union(pattern, other):
                pending.append((both, max(qos, merged.pop(other))))
                break
        else:
            merged[pattern] = qos
    return merged


def _union(first: str, second: str) -> str | None:
    """The narrowest filter that covers both, or None where no topic matches both."""
    if first.startswith("$") != second.startswith("$"):
        return None
    levels: list[str] = []
    for one, other in itertools.zip_longest(first.split("/"), second.split("/")):
        if "#" in (one, other):
            return "/".join([*levels, "#"])
        if one is None or other is None or (one != other and "+" not in (one, other)):
            return None
        levels.append(one if one == other else "+")
    return "/".join(levels)
