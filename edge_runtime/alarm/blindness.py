"""The sign that nobody has known for too long how the machine is."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from edge_runtime.alarm.alarms import Alarms
from edge_runtime.alarm.off_delay import OffDelay
from edge_runtime.common.micros import NEVER
from edge_runtime.status.alarms import about
from trainer.saving import Unsaved

KEY, OUTAGE = "blind", "outage"
#: With these reasons the readings are there, and a large fault would still show. So their time counts more slowly.
PARTLY_BLIND, SLOWER = ("outside", "drifted", "doubtful"), 8


@dataclass
class Blindness:
    """Time without an answer adds up, and time with one takes that back. Times are microseconds.

    While no frames come, `advance` has to be called at the time that is `due`.
    """

    _alarms: Unsaved[Alarms]
    _blind: int = 0
    _slower: int = 1  # for the last reason
    _no_frames_since: int | None = None
    _delay: OffDelay = field(default_factory=OffDelay)

    def configure(self, longest: int) -> None:
        self._longest = longest

    @property
    def due(self) -> int:
        if self._no_frames_since is None or KEY in self._alarms.present:
            return NEVER
        return min(self._no_frames_since + max(self._longest - self._blind, 0), NEVER)

    def lose_frames(self, since: int) -> None:
        """None can be expected until a sensor reports. A time in the future is the end of a silence."""
        self._no_frames_since = since

    @property
    def has_no_frames(self) -> bool:
        return self._no_frames_since is not None

    def advance(self, time: int, silent_sensors: Sequence[str]) -> None:
        if (due := self.due) <= time:
            self._report(due, OUTAGE, silent_sensors)

    def resume_frames(self, time: int) -> None:
        since, self._no_frames_since = self._no_frames_since, None
        if since is not None and time > since:
            self._add(time - since, OUTAGE)

    def count_blind(self, time: int, step: int, reason: str, unread: Sequence[str]) -> None:
        self._add(step, reason)
        if self._blind >= self._longest and (
            KEY not in self._alarms.present or self._alarms.sign(KEY)["reason"] != reason
        ):
            self._report(time, reason, unread)

    def _add(self, span: int, reason: str) -> None:
        self._slower = SLOWER if reason in PARTLY_BLIND else 1
        self._blind = min(self._blind + span // self._slower, self._longest)
        if self._blind >= self._longest // 2 and KEY in self._alarms.present:
            self._delay.see(span)

    def count_answer(self, time: int, step: int) -> None:
        self._blind = max(self._blind - step // self._slower, 0)
        if self._delay.count_healthy(step) and KEY in self._alarms.present:
            self._blind = 0
            self._alarms.end(time, KEY)

    def count_rest(self, time: int, step: int) -> None:
        """For a frame that needs no answer, as of a stopped machine. It shows only that frames come."""
        if KEY not in self._alarms.present or self._alarms.sign(KEY)["reason"] == OUTAGE:
            self.count_answer(time, step if KEY in self._alarms.present else 0)

    def _report(self, time: int, reason: str, unread: Sequence[str]) -> None:
        if KEY not in self._alarms.present:
            self._delay.begin()
        self._alarms.report(time, KEY, {**about("blind"), "reason": reason, "unread": list(unread)}, [KEY])
