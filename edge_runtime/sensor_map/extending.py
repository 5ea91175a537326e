"""A map that `extends` another says only what is different about its machine."""

from __future__ import annotations

from typing import Any


def merged(base: Any, own: Any) -> Any:
    """Keys are merged, and `null` removes one. Any other value, also a list, takes the place of the base's.

    >>> merged({"a": {"x": 1, "y": [1]}, "b": 2}, {"a": {"y": [2]}, "b": None})
    {'a': {'x': 1, 'y': [2]}}
    """
    if not (isinstance(base, dict) and isinstance(own, dict)):
        return own
    both = base | {key: merged(base.get(key), value) for key, value in own.items()}
    return {key: value for key, value in both.items() if value is not None or key not in base.keys() & own.keys()}
