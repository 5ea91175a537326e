"""Every alarm that a task has had. Times are the pipeline's microseconds."""

from __future__ import annotations

import json
import logging
import threading
from collections.abc import Iterable
from typing import NamedTuple

from edge_runtime.common.micros import seconds
from edge_runtime.records import ShowTime
from edge_runtime.status.alarms import About, AlarmStatus, together
from edge_runtime.store.ledger.database import AlarmRow, Database

log = logging.getLogger(__name__)


class Alarm(NamedTuple):
    number: int
    raised: int
    signs: dict[str, About]  # by their keys, as they were last seen
    present: list[str]  # the keys of those that have not ended
    subjects: list[str]  # all the channels, faults and limits that it has been about
    involved: list[str]  # the channels among those
    notes: list[tuple[int, str]]
    acknowledged: int | None = None
    shelved_until: int | None = None
    cleared: int | None = None
    named: str | None = None  # the fault that a label has made of it after it had cleared

    @property
    def about(self) -> About:
        """Once its signs have ended, it is described by all of them."""
        whole = together([self.signs[key] for key in self.present or self.signs])
        return {**whole, "cause": self.named, "kind": "fault"} if self.named else whole

    def listed(self, show: ShowTime) -> AlarmStatus:
        def shown(time: int | None) -> str | None:
            return None if time is None else show(seconds(time))

        return {
            "alarm": self.number,
            **self.about,
            "involved": self.involved,
            "raised": show(seconds(self.raised)),
            "cleared": shown(self.cleared),
            "acknowledged": shown(self.acknowledged),
            "shelved_until": shown(self.shelved_until),
            "notes": [{"time": show(seconds(time)), "note": note} for time, note in self.notes],
        }


class AlarmBook:
    """The part of the ledger that holds them. It is for any thread, and the ledger writes it."""

    def __init__(self, database: Database) -> None:
        self._lock, self._alarms = threading.Lock(), dict[int, Alarm]()
        self._unwritten: dict[int, bool] = {}  # with whether the change was announced
        for number, text in database.alarms():
            try:
                self._alarms[number] = Alarm(**json.loads(text))
            except (TypeError, ValueError):
                log.error("alarm %s in %s is damaged, and is left out", number, database.path)

    def get(self, number: int) -> Alarm | None:
        return self._alarms.get(number)

    def every(self) -> list[Alarm]:
        """Oldest first."""
        with self._lock:
            return list(self._alarms.values())

    def put(self, alarm: Alarm, is_announced: bool = True) -> None:
        with self._lock:
            self._alarms[alarm.number] = alarm
            self._unwritten[alarm.number] = is_announced or self._unwritten.get(alarm.number, False)

    def unwritten(self, everything: bool) -> list[Alarm]:
        """Newer readings alone are not worth a write to the disk, so they come only with `everything`."""
        with self._lock:
            return [self._alarms[number] for number, is_news in self._unwritten.items() if is_news or everything]

    def written(self, alarms: Iterable[Alarm]) -> None:
        with self._lock:
            for alarm in alarms:
                if self._alarms[alarm.number] is alarm:
                    del self._unwritten[alarm.number]


def as_rows(alarms: Iterable[Alarm]) -> list[AlarmRow]:
    return [(alarm.number, json.dumps(alarm._asdict())) for alarm in alarms]
