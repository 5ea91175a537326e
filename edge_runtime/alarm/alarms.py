"""The life of an alarm, in the manner of ISA-18.2: it is raised, changes, is acknowledged or shelved, and clears."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from edge_runtime.common.micros import LONG_AGO, NEVER, seconds
from edge_runtime.records import Event, EventName, ShowTime
from edge_runtime.status.alarms import About, AlarmStatus, Change
from edge_runtime.store.ledger.alarms import Alarm, AlarmBook
from sensor_adapters.errors import InputError
from trainer.saving import Unsaved

LISTED_IN_THE_STATUS = 5  # of those that have cleared
KEPT_NOTES = 100  # of one alarm


@dataclass
class Alarms:
    """Gathers the signs of one condition into one alarm. Times are microseconds.

    Each sign has a key, and its subjects: the channels, the fault or the limit that it is about, the main one
    first. Signs that share a subject are one condition. The alarms themselves are in the ledger, so they outlast a
    kill and are in backups.
    """

    _book: Unsaved[AlarmBook]
    _emit: Unsaved[Callable[[Event], None]]
    _newest: int = 0  # No number is given twice, even if the ledger is lost.

    def __post_init__(self) -> None:
        self._standing = {each.number: each for each in self._book.every() if each.cleared is None}
        self._review()

    def _review(self) -> None:
        standing = self._standing.values()
        #: The signs that are present, each with the number of its alarm.
        self.present = {key: each.number for each in standing for key in each.present}
        #: When the next shelf ends.
        self.due = min((each.shelved_until for each in standing if each.shelved_until is not None), default=NEVER)

    def sign(self, key: str) -> About:
        """What a present sign has last said."""
        return self._standing[self.present[key]].signs[key]

    def report(self, time: int, key: str, sign: About, subjects: Sequence[str], change: Change | None = None) -> None:
        """A sign has appeared, or says something new. Newer readings alone are kept, and are no event."""
        named = {*sign["channels"], *(each["channel"] for each in sign["trends"])}
        involved = [*(each for each in subjects if each in named), *(each["channel"] for each in sign["limits"])]
        if (alarm := self._alarm_for(key, sign, subjects)) is None:
            self._newest = max([self._newest, *(each.number for each in self._book.every()[-1:])]) + 1
            self._tell(
                time, "alarm_raised", Alarm(self._newest, time, {key: sign}, [key], sorted(subjects), [*involved], [])
            )
            return
        changed = alarm._replace(
            signs=alarm.signs | {key: sign},
            present=list(dict.fromkeys([*alarm.present, key])),
            subjects=sorted({*alarm.subjects, *subjects}),
            involved=list(dict.fromkeys([*alarm.involved, *involved])),
        )
        before, after = alarm.about, changed.about
        has_risen = (before["level"], after["level"]) == ("warning", "alarm")
        has_spread = change != "named" and changed.subjects != alarm.subjects
        if has_risen or has_spread:  # Whoever has acknowledged or shelved it did not know of this.
            change, changed = "worse" if has_risen else "spread", changed._replace(shelved_until=None)
        elif change is None and before["cause"] != after["cause"]:
            change = "named" if "fault" in (before["kind"], after["kind"]) else "worse"
        if change in ("worse", "spread"):
            changed = changed._replace(acknowledged=None)
        self._change(time, changed, change)

    def _alarm_for(self, key: str, sign: About, subjects: Sequence[str]) -> Alarm | None:
        if key in self.present:
            return self._standing[self.present[key]]
        standing = self._standing.values()
        found = [each for each in standing if _shares_a_subject(each, subjects)]
        return next(iter(found or (each for each in standing if _goes_with_trend(each.about, sign))), None)

    def end(self, time: int, key: str) -> None:
        """A shelved alarm waits for the end of its shelf, so that a sign which comes and goes stays shelved."""
        alarm = self._standing[self.present[key]]
        changed = alarm._replace(present=[each for each in alarm.present if each != key])
        if changed.present or alarm.shelved_until is not None:
            before, after = alarm.about, changed.about
            has_eased = (before["level"], before["cause"]) != (after["level"], after["cause"])
            self._change(time, changed, "eased" if has_eased else None)
        else:
            self._clear(time, changed)

    def acknowledge(self, time: int, number: int, note: str | None) -> None:
        """Also one that has cleared. Raises InputError."""
        alarm = self.find(number)
        if alarm.acknowledged is None or note:
            self._tell(time, "alarm_acknowledged", _with_note(alarm, time, note)._replace(acknowledged=time), note=note)

    def shelve(self, time: int, number: int, until: int, note: str | None) -> None:
        """A time that is not in the future ends the shelf. Raises InputError."""
        if (alarm := _with_note(self.find(number), time, note)).cleared is not None:
            raise InputError(f"alarm {number} has cleared, so there is nothing to shelve")
        if until > time:
            span, alarm = round(seconds(until - time)), alarm._replace(shelved_until=until)
            self._tell(time, "alarm_changed", alarm, change="shelved", seconds=span, note=note)
        elif alarm.shelved_until is not None:
            self._unshelve(time, alarm)

    def advance(self, time: int) -> None:
        """End the shelves that are due."""
        while (due := self.due) <= time:
            self._unshelve(due, next(each for each in self._standing.values() if each.shelved_until == due))

    def _unshelve(self, time: int, alarm: Alarm) -> None:
        alarm = alarm._replace(shelved_until=None)
        if alarm.present:
            self._change(time, alarm._replace(acknowledged=None), "unshelved")
        else:
            self._clear(time, alarm)

    def name_cleared(self, fault: str | None, first: int, last: int) -> None:
        """A label gives the alarms that stood in its span their cause in the history, or takes that back."""
        for alarm in (
            each for each in self._book.every() if each.raised <= last and first <= (each.cleared or LONG_AGO)
        ):
            if alarm.named != fault and (alarm.named or alarm.about["kind"] == "unfamiliar"):
                self._book.put(alarm._replace(named=fault))

    @property
    def numbers(self) -> list[int]:
        """Of those that stand."""
        return list(self._standing)

    def listed(self, show: ShowTime) -> list[AlarmStatus]:
        """Those that stand, and the last few that have cleared. Oldest first."""
        newest = self._book.every()[-LISTED_IN_THE_STATUS - len(self._standing) :]
        return [each.listed(show) for _, each in sorted(({x.number: x for x in newest} | self._standing).items())]

    def find(self, number: int) -> Alarm:
        if (alarm := self._book.get(number)) is None:
            raise InputError(f"there is no alarm {number}")
        return alarm

    def _change(self, time: int, alarm: Alarm, change: Change | None) -> None:
        if change and alarm.shelved_until is None:
            self._tell(time, "alarm_changed", alarm, change=change)
        else:
            self._keep(alarm, is_announced=False)

    def _clear(self, time: int, alarm: Alarm) -> None:
        self._tell(time, "alarm_cleared", alarm._replace(cleared=time), seconds=round(seconds(time - alarm.raised)))

    def _tell(self, time: int, event: EventName, alarm: Alarm, **more: Any) -> None:
        self._keep(alarm, is_announced=True)
        self._emit(Event(seconds(time), event, details={"alarm": alarm.number, **alarm.about, **more}))

    def _keep(self, alarm: Alarm, is_announced: bool) -> None:
        self._book.put(alarm, is_announced)
        self._standing = {
            n: each for n, each in (self._standing | {alarm.number: alarm}).items() if each.cleared is None
        }
        self._review()


def _shares_a_subject(alarm: Alarm, subjects: Sequence[str]) -> bool:
    """The channel of a trend stands out a little in any frame, so a trend takes in only what is mainly about it."""
    return not set(alarm.subjects).isdisjoint(subjects[:1] if alarm.about["kind"] == "trend" else subjects)


def _goes_with_trend(alarm: About, sign: About) -> bool:
    """A worn part moves one channel after another, and so does a sensor that drifts."""
    own, others = ({each["channel"].rpartition(".")[0] for each in x["trends"]} for x in (sign, alarm))
    return bool(own) and (alarm["kind"] in ("fault", "unfamiliar") or not own.isdisjoint(others))


def _with_note(alarm: Alarm, time: int, note: str | None) -> Alarm:
    return alarm._replace(notes=[*alarm.notes[1 - KEPT_NOTES :], (time, note)]) if note else alarm
