"""Which of a task's classes are faults."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from edge_runtime.records import OFF
from edge_runtime.status.snapshot import Meanings
from trainer.interface import HEALTHY

_OPPOSITES_OF_A_FAULT = HEALTHY[:5]  # `running` and `idle` may also be two activities among many


def meanings(classes: Sequence[str], faults: Collection[str] | None = None, mapped: Collection[str] = ()) -> Meanings:
    """`faults` and `mapped` are the map's faults and classes. Of a class in neither list, nothing is known.

    >>> meanings(["ok", "idle", "worn"])
    {'healthy': ['ok', 'idle'], 'faults': ['worn']}
    >>> meanings(["pass", "fail"])
    {'healthy': [], 'faults': []}
    >>> meanings(["pass", "fail", "named later"], ["fail"], ["pass", "fail"])
    {'healthy': ['pass'], 'faults': ['fail']}
    """
    if faults is not None:
        healthy = [name for name in classes if name in mapped and name not in faults]
        return {"healthy": healthy, "faults": [name for name in classes if name in faults]}
    healthy = [name for name in classes if name.lower() in HEALTHY]
    others = [name for name in classes if name.lower() not in (*HEALTHY, OFF)]
    return {"healthy": healthy, "faults": others if any(x.lower() in _OPPOSITES_OF_A_FAULT for x in healthy) else []}
