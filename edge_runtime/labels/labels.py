"""Enters labels in the ledger, and tells the learner and the scores what that changes."""

from __future__ import annotations

import heapq
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from edge_runtime.common.micros import LONG_AGO, NEVER, micros, seconds
from edge_runtime.labels.limits import NO_FRAME, BadLabel, check_label, check_live_label
from edge_runtime.labels.reach import reach
from edge_runtime.labels.recent import RecentFrames
from edge_runtime.labels.scoring import UNSCORED
from edge_runtime.link import Labelling
from edge_runtime.records import Outcome, Prediction, iso_time
from edge_runtime.sensor_map import SensorMap
from edge_runtime.store.learner_sync import MOST_RECALLED, STILL_KNOWN, known_from
from edge_runtime.store.ledger import LabelEntry, Ledger, Run
from edge_runtime.store.ledger.entries import BASELINE, LOG, RECOVERED, STREAMS
from edge_runtime.store.ledger.lessons import Lesson
from sensor_adapters.readings import Label
from sensor_adapters.rejects import Rejects
from trainer.interface import State
from trainer.saving import restore, snapshot

MOST_WAITING = 1 << 18
MOST_OPEN = 1024
MOST_REPEATED = 100  # entries. The next start of the trainer sees to any more.
FURTHEST_FRAME = micros(3600)  # that is pinned for an instant
WELL_AHEAD = micros(60)


class _Claim(NamedTuple):
    given: int
    number: int
    name: str | None
    first: int
    last: int


def _claim(label: Label, number: int) -> _Claim:
    given = micros(label.time)
    first = given if label.start is None else micros(label.start)
    return _Claim(given, number, label.name, first, first if label.end is None else micros(label.end))


@dataclass(init=False)
class Labels:
    """Takes the labels of logs and of people. Times are microseconds.

    A label from a log takes effect once time has passed the moment at which it was given.
    """

    count: int
    copied: dict[str, Any] | None  # of the machine whose state this one began with. See `store.state.copies`.
    _counted_by_ledger: int  # when the state was saved
    _waiting: list[_Claim]  # a heap
    _numbered: int
    _repeating: bool
    _recent: RecentFrames

    def __init__(
        self,
        sensor_map: SensorMap,
        ledger: Ledger,
        teach: Callable[[Labelling], None],
        score: Callable[[Outcome], None],
        admit: Callable[[Label], str],
        rejects: Rejects,
    ) -> None:
        """`admit` gives the class for a name that is not spelled like any. It may make one, or raise BadLabel."""
        self._admit, self._kept = admit, ledger.kept
        self._ledger, self._teach, self._score, self._rejects = ledger, teach, score, rejects
        self.count = self._counted_by_ledger = ledger.given
        self.copied, self._waiting, self._numbered, self._repeating = None, [], 0, False
        self._recent = RecentFrames()
        self.due = NEVER
        self._classes = sensor_map.task.classes
        self.configure(sensor_map)

    def configure(self, sensor_map: SensorMap) -> None:
        """Call it once the learner has been told of the map."""
        task = sensor_map.task
        returned, self._classes = set(task.classes) - set(self._classes), task.classes
        self._every = None if task.every == "message" else micros(task.every)
        self._longest_silence = micros(max(sensor.timeout for sensor in sensor_map.sensors.values()))
        self._recent.rename(task.renamed)
        for run in self._ledger.runs(LONG_AGO, self._kept.newest) if returned else ():
            if run.name in returned:
                self._apply(run.name, run.first, run.last)
        for lesson in self._ledger.lessons.standing():
            if not returned.isdisjoint(lesson.names):
                self.pass_on(lesson)

    @property
    def last_frame(self) -> int:
        return self._recent.last

    def pass_on(self, lesson: Lesson) -> None:
        """Tell the learner what another machine has taught, or that it is withdrawn. Nothing is counted or scored."""
        for labelling in lesson.labellings(self._classes):
            self._teach(labelling)

    def add(self, label: Label) -> None:
        """Take a label from a log."""
        try:
            if label.name is not None and label.name not in self._classes:
                label = label._replace(name=self._admit(label))
            check_label(label, self._classes)
            if len(self._waiting) >= MOST_WAITING:
                raise BadLabel("too many waiting")
        except BadLabel as refusal:
            self._rejects.add("labels", refusal.cause, str(label.name))
            return
        self.count += label.name is not None
        self._numbered += 1
        heapq.heappush(self._waiting, _claim(label, self._numbered))
        self.due = self._waiting[0].given

    def release(self, time: int, origin: str = LOG) -> None:
        while self._waiting and self._waiting[0].given <= time:
            claim = heapq.heappop(self._waiting)
            self.due = self._waiting[0].given if self._waiting else NEVER
            self.pin(claim.first, claim.last, claim.given)
            try:
                self._enter(self._draft(claim, origin, NEVER))
            except BadLabel as refusal:
                self._refuse(refusal.cause, claim.name, claim.first)

    def is_late(self, first: int) -> bool:
        """Whether a learner may lack frames from then on."""
        return first < known_from(self._ledger)

    @property
    def _known_from(self) -> int:
        """The oldest frame that a learner is sure to have, or LONG_AGO while it has them all."""
        return self._kept.next_time(NEVER, -STILL_KNOWN) or LONG_AGO

    def pin(self, first: int, last: int, given: int) -> None:
        """Before a label, keep its frames that only the history has. It may read the disk, and is for any thread."""
        reach = self._every or min(self._longest_silence, FURTHEST_FRAME)
        self._ledger.frames.pin(first, min(max(last, first + reach - 1), given - 1), MOST_RECALLED)

    @property
    def waiting(self) -> list[str | None]:
        return [claim.name for claim in sorted(self._waiting, key=lambda each: each.number)]

    def presume(self, name: str, time: int) -> None:
        """Label the newest frame as part of the baseline, unless somebody has labelled it."""
        if not self._recent.is_last_labelled:
            self._enter(LabelEntry(time, name, time, time, BASELINE, instant=True))

    def draft(self, label: Label, origin: str, note: str | None, classes: Collection[str] = ()) -> LabelEntry:
        """The entry that a label given live would make. Raises BadLabel, and changes nothing."""
        check_label(label, classes or self._classes)
        check_live_label(label, self._kept.oldest)
        return self._draft(_claim(label, 0), origin, self._longest_silence)._replace(note=note)

    def give(self, draft: LabelEntry) -> LabelEntry:
        # After a restore it may have pinned frames that are newer than any that the pipeline has had.
        self.recall(self._kept.times(self.last_frame + 1, NEVER))
        entry = self._enter(draft)
        if draft.name is not None:
            self.count += 1
            self._ledger.count_label()
        return entry

    @property
    def undone(self) -> int:
        """How many of the `count` have been undone. An entry of a stream stands for a label of each of its frames."""
        own = [x for x in self._ledger.entries() if x.undone and x.name and x.origin not in (BASELINE, RECOVERED)]
        return min(sum(each.frames if each.instant and each.origin in STREAMS else 1 for each in own), self.count)

    def undo(self, number: int, is_undone: bool = True) -> list[Run] | None:
        """Or put it back. Returns what holds in the entry's span now, or None if there is no such entry."""
        if (entry := self._ledger.undo(number, is_undone)) is None:
            return None
        runs = self._ledger.runs(entry.first, entry.last)
        for run in runs:
            self._apply(run.name, run.first, run.last)
        return runs

    def repeat_soon(self) -> None:
        """After the next frame, tell the learner once more of each change to frames that were past already."""
        self._repeating = True

    def _repeat(self) -> None:
        self._repeating = False
        for lesson in self._ledger.lessons.every():
            self.pass_on(lesson)
        late = [each for each in self._ledger.entries() if each.undone or each.first < each.changed]
        for entry in late[-MOST_REPEATED:]:
            for run in self._ledger.runs(entry.first, entry.last):
                self._apply(run.name, run.first, run.last)

    def ahead(self, now: int) -> list[LabelEntry]:
        """The labels that people have given for frames well after `now`."""
        return [
            entry
            for entry in self._ledger.open_entries()
            if entry.name is not None and entry.origin != LOG and not entry.instant and entry.last > now + WELL_AHEAD
        ]

    def _draft(self, claim: _Claim, origin: str, patience: int) -> LabelEntry:
        """With no frame in its span, a label takes the next one: that of the period, or one within `patience`."""
        given, _, name, first, last = claim
        entry = LabelEntry(given, name, first, last, origin, instant=first == last)
        if self._every:
            frame, last = reach(first, last, self._every)
            entry = entry._replace(first=frame if entry.instant else first, last=last)
        elif (following := self._kept.next_time(first)) is None:
            entry = entry._replace(until=min(first + patience, NEVER))
        elif following - first <= patience:
            entry = entry._replace(last=max(last, following))
        entry = entry._replace(frames=self._kept.count(entry.first, entry.last))
        to_come = entry.end > max(given, self._kept.newest)
        # The learner has the recent frames too, even if the ledger is younger than they are.
        if not (entry.frames or to_come or self._recent.has_any(entry.first, entry.last)):
            raise BadLabel(NO_FRAME, "there is no frame at that time, so nothing was labelled")
        if to_come and len(self._ledger.open_entries()) >= MOST_OPEN:
            raise BadLabel("too many waiting", "too many labels are waiting for frames to come")
        return entry

    def _enter(self, draft: LabelEntry) -> LabelEntry:
        if draft.name is not None and draft.name not in self._classes:  # it has left the map while the label waited
            raise BadLabel("unknown class")
        cut = self._mostly_replaced(draft) if draft.frames > 1 else []
        entry = self._ledger.add(draft)
        self._apply(draft.name, draft.first, draft.last)
        # A learner keeps only a sample of a long label, and may have had none of the frames that are left of it.
        for run in (run for old in cut for run in self._ledger.runs(old.first, old.last) if run.entry is old):
            self._apply(run.name, run.first, run.last)
        return entry

    def _mostly_replaced(self, draft: LabelEntry) -> list[LabelEntry]:
        """The entries of other classes at the two ends of its span, if it takes more than half of their frames."""
        runs, count = self._ledger.runs(draft.first, draft.last), self._kept.count
        ends = (run for run in dict.fromkeys([runs[0], runs[-1]]) if run.name not in (None, draft.name))
        return [
            old
            for *span, old in ends
            if old and old.first < self._known_from and 2 * count(*span) > count(old.first, old.last)
        ]

    def after_frames(
        self,
        times: Sequence[int],
        generation: int,
        predictions: Sequence[Prediction | None],
        were_open: Sequence[LabelEntry] = (),
    ) -> None:
        """Remember frames that have gone to the learner, and label those that a label was waiting for."""
        self._recent.add(times, generation, predictions)
        if self._repeating:
            self._repeat()
        for entry in were_open:
            if not entry.frames and entry.end < times[-1]:
                self._refuse(NO_FRAME, entry.name, entry.first)
        for time in times if were_open else ():
            if covering := [entry for entry in were_open if entry.first <= time <= entry.last]:
                self._apply(covering[-1].name, time, time)

    @property
    def awaits_frames(self) -> bool:
        """Whether `after_frames` may have more to do than to remember them."""
        return self._repeating or self._ledger.has_open_entries

    def recall(self, times: Sequence[int]) -> None:
        """Remember frames that cannot be scored, since they came after the scores were saved."""
        if times:
            self._recent.add(times, UNSCORED, [None] * len(times))

    def _apply(self, name: str | None, first: int, last: int) -> None:
        if first > (last := min(last, self.last_frame)):
            return
        name = name if name in self._classes else None  # the ledger keeps it, in case the class comes back
        for outcome in self._recent.label(name, first, last):
            self._score(outcome)
        self._teach(Labelling(name, seconds(first), seconds(last)))

    def _refuse(self, cause: str, name: str | None, time: int) -> None:
        self._rejects.add("labels", cause, f"{name} at {iso_time(seconds(time))}")

    def state(self) -> State:
        self._counted_by_ledger = self._ledger.given
        return snapshot(self)

    def restore(self, state: State) -> None:
        restore(self, state)
        self.count += max(self._ledger.given - self._counted_by_ledger, 0)  # those that came after it was saved
        self.due = self._waiting[0].given if self._waiting else NEVER
