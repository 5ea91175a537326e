"""The routes about labels, alarms, the baseline and silence."""

from __future__ import annotations

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from edge_runtime.dashboard.guard import Refused
from edge_runtime.outputs import Context
from edge_runtime.status.alarm_text import cause_words
from edge_runtime.status.alarms import AlarmStatus
from edge_runtime.status.labels import LabelAnswer
from edge_runtime.status.snapshot import ListedLabel
from edge_runtime.store.ledger.entries import NAMED, PAGE
from sensor_adapters.decoders.labels import decode_label
from sensor_adapters.errors import BadPayload, InputError

AT_ONCE = 2  # A label waits for its frame and the disk, so more would leave no thread for the status.
MOST_DRAWN = 1000  # stretches on the timeline


def _request(body: bytes, key: str, example: str) -> dict[str, Any]:
    with suppress(ValueError, RecursionError):
        if isinstance(request := json.loads(body), dict) and key in request:
            return request
    raise Refused(400, f"send a JSON object such as {example}")


class PageLabels:
    def __init__(self, context: Context) -> None:
        assert context.ledger is not None
        assert context.alarms is not None
        self._context, self._ledger, self._alarms = context, context.ledger, context.alarms
        self._slots = threading.Semaphore(AT_ONCE)

    def give(self, body: bytes, ask: bool, is_typed: bool) -> LabelAnswer:
        """A name that `is_typed` may be that of a new class."""
        if not body.lstrip().startswith(b"{"):
            raise Refused(400, 'send a JSON object such as {"label": "ok"}')
        try:
            label = decode_label(self._context.now(), body)
        except BadPayload as error:
            raise Refused(400, str(error)) from None
        origin = NAMED if is_typed else PAGE
        with self._slot():
            return self._context.label(
                label.name, label.start, label.end, origin=origin, note=label.note, ask=ask, episode=label.episode
            )

    def silence(self, body: bytes) -> dict[str, Any]:
        duration = _request(body, "for", '{"for": "2h"}')["for"]
        with self._slot():
            return self._ledger.silence(duration)

    def answer_alarm(self, body: bytes) -> list[AlarmStatus]:
        request = _request(body, "alarm", '{"alarm": 3, "note": "seen"}')
        with self._slot():
            return self._alarms.answer(request)

    def alarms(self, most: int | None = None) -> list[AlarmStatus]:
        return self._alarms.listed(most)

    def alarm_lane(self, since: float, until: float) -> list[tuple[float, float, str, str]]:
        spans = self._alarms.spans(since, until)[-MOST_DRAWN:]
        return [(first, last, alarm["level"], cause_words(alarm)) for first, last, alarm in spans]

    def learn_baseline_again(self) -> dict[str, Any]:
        with self._slot():
            return self._ledger.learn_baseline_again()

    def undo(self, number: str, *, put_back: bool = False) -> LabelAnswer:
        with self._slot():
            try:
                return self._ledger.redo(number) if put_back else self._ledger.undo(number)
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
