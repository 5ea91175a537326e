"""Puts the predictions of some frames and the events that they raise in the order of time."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from operator import attrgetter

from edge_runtime.records import Event, Prediction, Record


class Outbox:
    """Frames are answered together, one step after another. So their events wait for their predictions."""

    def __init__(self, emit: Callable[[Record], None]) -> None:
        self._emit = emit
        self._events: list[Event] = []

    def hold(self, event: Event) -> None:
        self._events.append(event)

    def publish(self, predictions: Sequence[Prediction]) -> None:
        """Each event goes out just before the prediction of its frame."""
        events, self._events = self._events, []
        records: Sequence[Record] = [*events, *predictions]
        for record in sorted(records, key=attrgetter("time")) if events else records:
            self._emit(record)
