"""Enters labels in the ledger, and tells the learner and the scores what that changes."""

from __future__ import annotations

import heapq
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from edge_runtime.common.micros import LONG_AGO, NEVER, micros, seconds
from edge_runtime.labels.limits import NO_FRAME, BadLabel, check_label, check_live_label
from edge_runtime.labels.reach import reach
from edge_runtime.labels.scoring import UNSCORED
from edge_runtime.link import Labelling
from edge_runtime.records import Outcome, Prediction, iso_time
from edge_runtime.sensor_map import SensorMap
from edge_runtime.store.learner_sync import MOST_RECALLED, STILL_KNOWN
from edge_runtime.store.ledger import LabelEntry, Ledger, Run
from edge_runtime.store.ledger.entries import BASELINE, LOG, RECOVERED
from edge_runtime.store.ledger.lessons import Lesson
from sensor_adapters.readings import Label
from sensor_adapters.rejects import Rejects
from trainer.interface import State

REMEMBERED = 8192  # frames, at least. A label for an older one is learned, but is not scored.
MOST_WAITING = 1 << 18
MOST_OPEN = 1024
MOST_REPEATED = 100  # entries. The next start of the trainer sees to any more.
FURTHEST_FRAME = micros(3600)  # that is pinned for an instant
WELL_AHEAD = micros(60)
_COLUMNS = {"time": "q", "generation": "i", "prediction": "i", "confidence": "f", "last_label": "i", "label": "i"}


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


class Labels:
    """Times are microseconds. A label from a log takes effect once time has passed the moment at which it was given."""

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
        self.count = ledger.given
        self.copied: dict[str, Any] | None = None  # of the machine whose state this one began with. See `state.copies`.
        self.due = NEVER
        self.last_frame = LONG_AGO
        self._ledger, self._teach, self._score, self._rejects = ledger, teach, score, rejects
        self._waiting: list[_Claim] = []  # a heap
        self._numbered = 0
        self._repeating = False
        self._frames: dict[str, array[Any]] = {column: array(kind) for column, kind in _COLUMNS.items()}
        self._names: list[str | None] = [None]  # the frames hold indices into it
        self._codes: dict[str | None, int] = {None: 0}
        self._newest = (LONG_AGO, 0)  # the newest labelled frame, and its label
        self._classes = sensor_map.task.classes
        self.configure(sensor_map)

    def configure(self, sensor_map: SensorMap) -> None:
        """Call it once the learner has been told of the map."""
        task = sensor_map.task
        returned, self._classes = set(task.classes) - set(self._classes), task.classes
        self._every = None if task.every == "message" else micros(task.every)
        self._longest_silence = micros(max(sensor.timeout for sensor in sensor_map.sensors.values()))
        for run in self._ledger.runs(LONG_AGO, self._kept.newest) if returned else ():
            if run.name in returned:
                self._apply(run.name, run.first, run.last)
        for lesson in self._ledger.lessons.standing():
            if not returned.isdisjoint(lesson.names):
                self.pass_on(lesson)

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
        return first < max(self._known_from, self._ledger.frames.complete_from)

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
        if not self._frames["label"][-1]:
            self._enter(LabelEntry(time, name, time, time, BASELINE, instant=True))

    def draft(self, label: Label, origin: str, note: str | None, classes: Collection[str] = ()) -> LabelEntry:
        """The entry that a label given live would make. Raises BadLabel, and changes nothing."""
        check_label(label, classes or self._classes)
        check_live_label(label, self._kept.oldest)
        return self._draft(_claim(label, 0), origin, self._longest_silence)._replace(note=note)

    def give(self, draft: LabelEntry) -> LabelEntry:
        entry = self._enter(draft)
        if draft.name is not None:
            self.count += 1
            self._ledger.count_label()
        return entry

    def undo(self, number: int) -> list[Run] | None:
        """Returns what holds in the entry's span now, or None if there is no such entry."""
        if (entry := self._ledger.undo(number)) is None:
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
        scored = self._frames["time"]  # which the learner has too, even if the ledger is younger than they are
        if not (entry.frames or to_come or bisect_left(scored, entry.first) < bisect_right(scored, entry.last)):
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
        self._remember(times, generation, predictions)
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
            self._remember(times, UNSCORED, [None] * len(times))

    def _remember(self, times: Sequence[int], generation: int, predictions: Sequence[Prediction | None]) -> None:
        self.last_frame, count, columns = times[-1], len(times), self._frames
        columns["time"].extend(times)
        columns["generation"].fromlist([generation] * count)
        columns["prediction"].fromlist([self._code(each.prediction) if each else 0 for each in predictions])
        columns["confidence"].fromlist([each.confidence if each else 0.0 for each in predictions])
        columns["last_label"].fromlist([self._newest[1]] * count)
        columns["label"].fromlist([0] * count)
        if (surplus := len(columns["time"]) // REMEMBERED - 1) > 0:
            for column in columns.values():
                del column[: surplus * REMEMBERED]

    def _apply(self, name: str | None, first: int, last: int) -> None:
        if first > (last := min(last, self.last_frame)):
            return
        name = name if name in self._classes else None  # the ledger keeps it, in case the class comes back
        code, names = self._code(name), self._names
        times, generations, predictions, confidences, last_labels, labels = self._frames.values()
        indices = range(bisect_left(times, first), bisect_right(times, last))
        for at in indices:
            if labels[at] != code:
                previous, labels[at] = names[labels[at]], code
                answer = names[predictions[at]], confidences[at], generations[at], names[last_labels[at]]
                self._score(Outcome(seconds(times[at]), name, previous, *answer))
        if indices and times[indices[-1]] >= self._newest[0] and name is not None:
            self._newest = (times[indices[-1]], code)
        self._teach(Labelling(name, seconds(first), seconds(last)))

    def _refuse(self, cause: str, name: str | None, time: int) -> None:
        self._rejects.add("labels", cause, f"{name} at {iso_time(seconds(time))}")

    def _code(self, name: str | None) -> int:
        if name not in self._codes:
            self._codes[name] = len(self._names)
            self._names.append(name)
        return self._codes[name]

    def state(self) -> State:
        meta = {
            "numbers": [self.count, self._numbered, *self._newest],
            "names": list(self._names),
            "waiting": list(self._waiting),
            "repeating": self._repeating,
            "copied": self.copied,
            "given": self._ledger.given,
        }
        return State({name: np.array(column, column.typecode) for name, column in self._frames.items()}, meta)

    def restore(self, state: State) -> None:
        self._frames = {name: array(kind, state.arrays[name].tolist()) for name, kind in _COLUMNS.items()}
        self.count, self._numbered, *_, newest, code = state.meta["numbers"]
        self.count += max(self._ledger.given - state.meta.get("given", 0), 0)  # those that came after this was saved
        self._newest = (newest, code)
        self.last_frame = max(self._frames["time"], default=LONG_AGO)
        self._names = list(state.meta["names"])
        self._codes = {name: index for index, name in enumerate(self._names)}
        self._waiting = [_Claim(*claim) for claim in state.meta["waiting"]]
        self._repeating = state.meta.get("repeating", False)
        self.copied = state.meta.get("copied")
        for given, _, name, first, last in state.meta.get("open", ()):  # format 1 kept these here
            # What it has labelled so far is in the ledger already, under any corrections.
            if (rest := max(first, self.last_frame + 1)) <= last or not self._every:
                until = LONG_AGO if self._every else NEVER
                self._ledger.add(LabelEntry(given, name, rest, max(rest, last), RECOVERED, until=until))
        self.due = self._waiting[0].given if self._waiting else NEVER
