"""The routes about labels, the baseline and silence."""

from __future__ import annotations

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from edge_runtime.dashboard.guard import Refused
from edge_runtime.outputs import Context
from edge_runtime.status.labels import LabelAnswer
from edge_runtime.status.snapshot import ListedLabel
from sensor_adapters.decoders.labels import decode_label
from sensor_adapters.errors import BadPayload, InputError

AT_ONCE = 2  # A label waits for its frame and the disk, so more would leave no thread for the status.
MOST_DRAWN = 1000  # stretches on the timeline


class PageLabels:
    def __init__(self, context: Context) -> None:
        assert context.ledger is not None
        self._context, self._ledger = context, context.ledger
        self._slots = threading.Semaphore(AT_ONCE)

    def give(self, body: bytes, ask: bool) -> LabelAnswer:
        if not body.lstrip().startswith(b"{"):
            raise Refused(400, 'send a JSON object such as {"label": "ok"}')
        try:
            label = decode_label(self._context.now(), body)
        except BadPayload as error:
            raise Refused(400, str(error)) from None
        with self._slot():
            return self._context.label(
                label.name, label.start, label.end, origin="dashboard", note=label.note, ask=ask, episode=label.episode
            )

    def silence(self, body: bytes) -> dict[str, Any]:
        try:
            duration = json.loads(body)["for"]
        except (ValueError, RecursionError, KeyError, TypeError):
            raise Refused(400, 'send a JSON object such as {"for": "2h"}') from None
        with self._slot():
            return self._ledger.silence(duration)

    def learn_baseline_again(self) -> dict[str, Any]:
        with self._slot():
            return self._ledger.learn_baseline_again()

    def undo(self, number: str) -> LabelAnswer:
        with self._slot():
            try:
                return self._ledger.undo(number)
            except InputError as error:
                raise Refused(404, str(error)) from None

    def newest(self, most: int) -> list[ListedLabel]:
        return self._ledger.entries(most)

    def lane(self, since: float, until: float) -> list[tuple[float, float, str]]:
        stretches = [each for each in self._ledger.stretches(since) if each.first <= until]
        return [(each.first, each.last, each.label) for each in stretches[-MOST_DRAWN:]]

    @contextmanager
    def _slot(self) -> Iterator[None]:
        if not self._slots.acquire(blocking=False):
            raise Refused(429, "other labels are still being saved; try again")
        try:
            yield
        finally:
            self._slots.release()
