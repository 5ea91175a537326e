"""The one way by which people acknowledge and shelve a service's alarms."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from typing import Any

from edge_runtime.common.micros import micros, seconds
from edge_runtime.records import iso_time
from edge_runtime.service.engine import Engine
from edge_runtime.service.requests import committed, plain_note, span_of
from edge_runtime.status.alarms import About, AlarmStatus
from sensor_adapters.errors import InputError
from sensor_adapters.rejects import Rejects

LONGEST_SHELF = 30 * 86400  # seconds
ALL = "all"
_KEYS = {"alarm", "note", "shelve"}


class AlarmService:
    """For any thread. `save` writes the ledger and the state."""

    def __init__(self, engine: Engine, save: Callable[[], None], rejects: Rejects, *, running: bool = True) -> None:
        self._engine, self._save, self._rejects, self._running = engine, save, rejects, running

    def listed(self, most: int | None = None) -> list[AlarmStatus]:
        """The newest first."""
        return [each.listed(self._show) for each in self._engine.pipeline.ledger.alarms.every()[::-1][:most]]

    def spans(self, since: float, until: float) -> list[tuple[float, float, About]]:
        """When each alarm stood, of those that did between these times. Oldest first."""
        clock, found = self._engine.clock, []
        for alarm in self._engine.pipeline.ledger.alarms.every():
            first = clock.to_wall(seconds(alarm.raised))
            last = clock.wall() if alarm.cleared is None else clock.to_wall(seconds(alarm.cleared))
            if first <= until and last >= since:
                found.append((first, last, alarm.about))
        return found

    def answer(self, request: Mapping[str, Any]) -> list[AlarmStatus]:
        """Returns the alarms once that is on disk. See `outputs.base.AlarmDesk`."""
        answered = self._enter(request)
        committed(self._save, "it is in force", is_running=self._running)
        return answered

    def take(self, payload: bytes) -> None:
        """From a broker, which cannot be answered. It does not wait for the disk."""
        try:
            request = json.loads(payload)
        except (ValueError, RecursionError):
            request = payload.decode(errors="replace").strip()
        try:
            self._enter(request if isinstance(request, dict) else {"alarm": request})
        except InputError as error:
            self._rejects.add("alarms", "a refused request", str(error))

    def _enter(self, request: Mapping[str, Any]) -> list[AlarmStatus]:
        """A misspelt `shelve` must not acknowledge."""
        number, note, shelf = str(request.get("alarm")), request.get("note"), request.get("shelve")
        if request.keys() - _KEYS or not isinstance(note, str | None):
            raise InputError("a request has the keys `alarm`, `shelve` and `note`, which is text")
        if number != ALL and not (number.isdecimal() and len(number) < 19):
            raise InputError(f"give an alarm's number or `{ALL}`, and not {number[:20]!r}")
        span = None if shelf is None else span_of(shelf, LONGEST_SHELF, "an alarm is shelved for up to 30 days")
        with self._engine.labelling() as pipeline, pipeline.alarms() as alarms:
            now, numbers = micros(self._engine.clock.now()), alarms.numbers if number == ALL else [int(number)]
            for each in numbers:
                if span is None:
                    alarms.acknowledge(now, each, plain_note(note))
                else:
                    alarms.shelve(now, each, now + micros(span), plain_note(note))
            return [alarms.find(each).listed(self._show) for each in numbers]

    def _show(self, moment: float) -> str:
        return iso_time(self._engine.clock.to_wall(moment))
