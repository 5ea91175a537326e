"""Lists of names in a sentence."""

from __future__ import annotations

from collections.abc import Iterable


def abridged(names: Iterable[str], most: int = 5) -> str:
    """
    >>> abridged("abcd", most=2)
    'a, b and 2 more'
    """
    listed = list(names)
    return ", ".join(listed[:most]) + (f" and {len(listed) - most} more" if len(listed) > most else "")
