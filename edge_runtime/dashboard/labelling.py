"""Labels from the page, each of which can be undone."""

from __future__ import annotations

import secrets
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from edge_runtime.dashboard.guard import Refused
from edge_runtime.dashboard.history import History
from edge_runtime.dashboard.label_runs import Run
from edge_runtime.outputs import Context
from sensor_adapters.decoders.labels import decode_label
from sensor_adapters.errors import BadPayload

UNDOABLE = 50
MOST_RESTORED = 50  # runs of earlier labels that an undo puts back, each of which is a write to the disk
AT_ONCE = 2  # A label waits for its frame and the disk, so more would leave no thread for the status.


class _Given(NamedTuple):
    start: float
    end: float
    replaced: list[Run]


class PageLabels:
    def __init__(self, context: Context, history: History) -> None:
        self._context, self._history = context, history
        self._given: dict[str, _Given] = {}
        self._slots = threading.Semaphore(AT_ONCE)

    def give(self, body: bytes) -> dict[str, Any]:
        if not body.lstrip().startswith(b"{"):
            raise Refused(400, 'send a JSON object such as {"label": "ok"}')
        try:
            _, name, start, end = decode_label(self._context.now(), body)
        except BadPayload as error:
            raise Refused(400, str(error)) from None
        with self._slot():
            replaced = [] if start is None else self._history.labels(start, start if end is None else end)
            answer = self._label(name, start, end)
        self._given[key := secrets.token_hex(8)] = _Given(answer["from"], answer["to"], replaced)
        for old in list(self._given)[:-UNDOABLE]:
            self._given.pop(old, None)
        return {"id": key, **answer}

    def undo(self, key: str) -> dict[str, Any]:
        """Withdraw the label, and put back those that it had replaced."""
        with self._slot():
            given = self._given.get(key)
            if given is None:
                raise Refused(404, "that label can no longer be undone; label its frames again instead")
            self._label(None, given.start, given.end)
            classes = self._context.sensor_map.task.classes
            restored = [run for run in given.replaced if run.name in classes][-MOST_RESTORED:]
            for first, last, name in restored:
                self._label(name, first, last)
            self._given.pop(key, None)
        lost = len(given.replaced) - len(restored)
        note = f"{lost} of the labels that it had replaced could not be put back." if lost else None
        return {"from": given.start, "to": given.end, "note": note}

    def _label(self, name: str | None, start: float | None, end: float | None) -> dict[str, Any]:
        answer = self._context.label(name, start, end)
        # The pipeline reports only the frames that it still remembers, and a span may reach further back.
        if answer["to"] > answer["from"] and not answer["note"]:
            self._history.add_label(answer["from"], answer["to"], name)
        return answer

    @contextmanager
    def _slot(self) -> Iterator[None]:
        if not self._slots.acquire(blocking=False):
            raise Refused(429, "other labels are still being saved; try again")
        try:
            yield
        finally:
            self._slots.release()
