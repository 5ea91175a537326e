"""The one way by which labels reach a service's ledger. All its times are on the wall clock."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any

from edge_runtime.common.micros import LONG_AGO, NEVER, micros, seconds
from edge_runtime.labels.classes import check_new_class
from edge_runtime.labels.limits import FURTHEST_AHEAD, NO_FRAME, BadLabel, check_label
from edge_runtime.records import iso_time
from edge_runtime.sensor_map.class_names import spelled_as
from edge_runtime.sensor_map.meanings import OPPOSITES_OF_A_FAULT
from edge_runtime.service.engine import Engine
from edge_runtime.service.requests import committed, plain_note, span_of
from edge_runtime.status.labels import LabelAnswer, Stretch
from edge_runtime.status.snapshot import ListedLabel
from edge_runtime.store.ledger import LabelEntry, Run, handing
from edge_runtime.store.ledger.entries import BASELINE, EPISODE, NAMED, PAGE, SOURCE
from edge_runtime.store.ledger.lessons import Lesson
from sensor_adapters.errors import InputError
from sensor_adapters.readings import BareLabel, Label
from sensor_adapters.rejects import Rejects
from sensor_adapters.value_types import format_duration

log = logging.getLogger(__name__)

LONGEST_WAIT = 2.0  # seconds for which the answer waits for the frame that a label is for
MANY = 10  # earlier labels. A label that changes so many says so first.
LONG_DRAG = 1000  # frames. So does one for so many from the page, where a few pixels can be hours.
CHOSEN_FROM_A_LIST = "homeassistant"  # an origin whose topic takes any text, though only classes are offered


class LabelService:
    """Takes, lists and undoes the labels of a task, for any thread.

    `give` and `undo` return once the ledger is on disk, for which `save` is called.
    """

    def __init__(self, engine: Engine, save: Callable[[], None], rejects: Rejects, *, running: bool = True) -> None:
        self._engine, self._save, self._rejects, self._running = engine, save, rejects, running
        self._clock, self._ledger = engine.clock, engine.pipeline.ledger

    def take(self, label: Label) -> None:
        """From a broker or a port, which cannot be asked or answered. It does not wait for the ledger to be written."""
        try:
            answer = self._enter(label, SOURCE, label.note, False, label.episode)
        except BadLabel as refusal:
            self._rejects.add("labels", refusal.cause, str(label.name))
        else:
            if answer["note"]:
                log.warning("label %s, %r: %s", answer["id"], label.name, answer["note"])

    def give(
        self,
        name: str | None,
        start: float | None = None,
        end: float | None = None,
        *,
        origin: str = "output",
        note: str | None = None,
        ask: bool = False,
        episode: str | None = None,
    ) -> LabelAnswer:
        """See `outputs.base.Labeller`."""
        label = (BareLabel if origin == CHOSEN_FROM_A_LIST else Label)(self._clock.wall(), name, start, end)
        if start is None and episode is None and not self._running:
            return self._defer(label, note)
        try:
            answer = self._enter(label, origin, note, ask, episode)
        except BadLabel as refusal:
            if name is not None or refusal.cause != NO_FRAME:
                raise
            return _answer(label, None, 0, "There is no frame at that time.")  # What was asked for is so already.
        if answer["id"] is not None:
            answer["frames"] = self._await_frame(int(answer["id"]))
            self._commit("the label is in use")
        return answer

    def undo(self, number: str) -> LabelAnswer:
        """Remove one entry, whatever came after it. Raises InputError where there is none."""
        valid = number.isdecimal() and len(number) < 19
        if valid and (lesson := self._undo_lesson(int(number))):
            self._commit("the lesson is undone")
            answer = _answer(Label(lesson.first, ", ".join(lesson.names), lesson.first, lesson.last), None, 0, None)
            return {**answer, "id": number, "frames": lesson.frames}
        if valid and (entry := self._ledger.entry(int(number))) and entry.origin == BASELINE and not entry.undone:
            raise InputError("that is the baseline, which cannot be undone. Learn it again, or label its wrong parts")
        entry = self._undo(int(number)) if valid else None
        if entry is None:
            raise InputError(f"there is no label {number[:20]!r}, or it has been undone already")
        self._commit("the label is undone")
        return self._answer_for(entry)

    def redo(self, number: str) -> LabelAnswer:
        """Put an entry back in its old place among the others. Raises InputError."""
        entry = self._ledger.entry(int(number)) if number.isdecimal() and len(number) < 19 else None
        if entry is None or not entry.undone or entry.origin == BASELINE:
            raise InputError(f"there is no label {number[:20]!r} that has been undone")
        self._engine.pipeline.labels.pin(entry.first, entry.last, micros(self._clock.now()))
        with self._engine.labelling() as pipeline:
            pipeline.admit(entry.name and pipeline.class_for(entry.name, answer=entry.origin in (EPISODE, NAMED)))
            self._record(pipeline.labels.undo(entry.id, is_undone=False) or ())
        self._commit("the label is in use")
        return self._answer_for(entry)

    def _answer_for(self, entry: LabelEntry) -> LabelAnswer:
        first, last = (self._clock.to_wall(seconds(each)) for each in (entry.first, entry.last))
        return _answer(Label(first, entry.name, first, last), entry, 0, None)

    def teach(self, name: str) -> dict[str, Any]:
        """Take the lesson that `edge-runtime teach` has checked, and left under this name beside the ledger."""
        lesson, data = handing.take(self._ledger.path, name)
        lesson = lesson._replace(source=plain_note(lesson.source) or "")
        with self._engine.labelling() as pipeline:
            entered = next((each for each in self._ledger.lessons.standing() if each.digest == lesson.digest), None)
            if entered is None:
                for each in lesson.names:
                    if each not in pipeline.classes:
                        check_new_class(each, pipeline.classes)
                entered = self._ledger.add_lesson(lesson._replace(given=micros(self._clock.now())), data)
                pipeline.review_classes()
                pipeline.labels.pass_on(entered)
                self._engine.labelled()
        self._commit("the lesson is in use")
        waiting = [each for each in entered.names if each not in pipeline.classes]
        return {"id": str(entered.id), "running": self._running, "not_in_the_map": waiting}

    def _undo_lesson(self, number: int) -> Lesson | None:
        with self._engine.labelling() as pipeline:
            if lesson := self._ledger.lessons.undo(number):
                pipeline.labels.pass_on(lesson)
                pipeline.review_classes()
                self._engine.labelled()
            return lesson

    def silence(self, duration: object) -> dict[str, Any]:
        """Seconds or text such as `2h`. 0 ends it."""
        span = span_of(duration, FURTHEST_AHEAD, "a silence lasts up to a week")
        with self._engine.labelling() as pipeline:
            now = micros(self._clock.now())
            pipeline.watch.silence(now, now + micros(span) if span else None)
        self._commit("it is in force")
        return {"silent_until": iso_time(self._clock.to_wall(seconds(now) + span)) if span else None}

    def learn_baseline_again(self) -> dict[str, Any]:
        with self._engine.labelling() as pipeline:
            pipeline.learn_baseline_again(self._clock.now())
            baseline = pipeline.watch.baseline.status(pipeline.task)
        self._commit("it has begun")
        return {"baseline": baseline, "is_silenced": pipeline.watch.rules.silent_until is not None}

    def history(self) -> dict[str, Any]:
        """Write it, and return what another process needs to read it."""
        unwritten = self._engine.past.history.hand_over()
        return {"clock": self._clock.runs(), "stretches": self.stretches(), "unwritten": unwritten}

    def entries(self, most: int | None = None) -> list[ListedLabel]:
        """The newest first."""
        entries: list[LabelEntry | Lesson] = [entry for entry in self._ledger.entries() if not entry.undone]
        entries = sorted([*entries, *self._ledger.lessons.standing()], key=lambda entry: -entry.id)
        return [entry.listed(lambda moment: iso_time(self._clock.to_wall(moment))) for entry in entries[:most]]

    def stretches(self, since: float | None = None) -> list[Stretch]:
        """The frames that have a label, oldest first."""
        ledger, found = self._ledger, []
        start = LONG_AGO if since is None else micros(self._clock.from_wall(since))
        for first, last, entry in ledger.runs(start, NEVER):
            if entry and entry.name is not None and ledger.kept.count(first, last):
                ends = ledger.kept.next_time(first), ledger.kept.next_time(last + 1, -1)
                begin, end = (self._clock.to_wall(seconds(each or 0)) for each in ends)
                found.append(Stretch(begin, end, entry.name, str(entry.id), entry.origin, entry.note))
        return found

    def _enter(self, label: Label, origin: str, note: str | None, ask: bool, episode: str | None) -> LabelAnswer:
        if episode is not None:
            with self._engine.labelling() as pipeline:
                first, last = map(self._clock.to_wall, pipeline.watch.episodes.span(episode))
            is_well = str(label.name).lower() in OPPOSITES_OF_A_FAULT and not spelled_as(
                str(label.name), pipeline.classes
            )
            name = pipeline.task.healthy if is_well else label.name
            label, origin = Label(label.time, name, first, last), EPISODE
        if label.start is not None and label.name is not None:  # without the pipeline, which must not wait for the disk
            ends = label.start, label.start if label.end is None else label.end, label.time
            self._engine.pipeline.labels.pin(*(micros(self._clock.from_wall(each)) for each in ends))
        with self._engine.labelling() as pipeline:
            label, classes = self._with_class(label, answer=origin in (EPISODE, NAMED))
            own, label = self._on_both_clocks(label)
            draft = pipeline.labels.draft(own, origin, plain_note(note), classes)
            if origin != SOURCE and label.start is None and not pipeline.sensors_online:
                raise BadLabel(NO_FRAME, "no sensor is online, so there is no frame to label")
            changes = self._changes(draft)
            warnings = list(_warnings(label, changes))
            if ask and origin in (PAGE, NAMED) and draft.frames >= LONG_DRAG:
                warnings.insert(0, f"That is {draft.frames:,} frames.")
            if ask and warnings:
                return {**_answer(label, None, changes, " ".join(warnings)), "frames": draft.frames, "asks": True}
            pipeline.admit(label.name)
            entry = pipeline.labels.give(draft)
            self._engine.labelled(own)
        if entry.name is not None and self._is_outdated(entry):
            warnings.append("Its frames are of sensors or features that are no longer in use, so they teach little.")
        if not self._running:
            warnings.append("The task is not running, and learns the label when it starts.")
        return _answer(label, entry, changes, " ".join(warnings) or None)

    def _is_outdated(self, entry: LabelEntry) -> bool:
        pipeline, times = self._engine.pipeline, self._ledger.kept.times(entry.first, entry.last)
        with suppress(OSError):  # The label is taken, and the trainer will say that its frames cannot be read.
            for block in self._ledger.frames.read(times[-1:]) if pipeline.labels.is_late(entry.first) else ():
                present = block.kinds[block.kind[0]].present
                own = {name for sensor in block.sensors if sensor.name in present for name in sensor.features}
                with self._engine.held():
                    return own.isdisjoint(pipeline.features_in_use)
        return False

    def _with_class(self, label: Label, answer: bool = False) -> tuple[Label, tuple[str, ...]]:
        """The label as its class is spelled, and the classes with that one among them. Raises BadLabel."""
        pipeline, classes = self._engine.pipeline, self._engine.pipeline.classes
        if label.name is not None:
            name = pipeline.class_for(label.name, answer=answer, bare=isinstance(label, BareLabel))
            label, classes = label._replace(name=name), (*classes, name)
        check_label(label, classes)
        return label, classes

    def _on_both_clocks(self, label: Label) -> tuple[Label, Label]:
        """On the service's clock, and on the wall clock with as much of its span as can be labelled."""
        clock = self._clock
        given = min(label.time - clock.offset, clock.now())
        if label.start is None:
            return Label(given, label.name), label
        span = clock.span_from_wall(label.start, label.start if label.end is None else label.end)
        if span is None:
            raise BadLabel(
                "the clock is behind the state",
                "the clock is behind the state, so times before the last start cannot be found. Set the clock first",
            )
        if span[0] != clock.from_wall(label.start):
            label = label._replace(start=clock.to_wall(span[0]))
        return Label(given, label.name, span[0], None if label.end is None else span[1]), label

    def _changes(self, draft: LabelEntry) -> int:
        runs = self._ledger.runs(draft.first, draft.last) if draft.frames else ()
        return sum(self._ledger.kept.count(run.first, run.last) for run in runs if run.name not in (None, draft.name))

    def _await_frame(self, number: int) -> int:
        """How many frames the entry has, after a short wait for its first. One that can get none is taken out again."""
        entry = self._ledger.entry(number)
        if self._running and entry and not entry.frames:
            if 0 < (wait := seconds(entry.end) - self._clock.now()) <= LONGEST_WAIT:
                time.sleep(wait + 0.001)
            with self._engine.labelling():
                entry = self._ledger.entry(number)
                missed = entry and not entry.frames and seconds(entry.end) < self._clock.now() - 0.0005
            if missed:
                self._undo(number)
                raise BadLabel(NO_FRAME, "there is no frame at that time, so nothing was labelled")
        return entry.frames if entry else 0

    def _undo(self, number: int) -> LabelEntry | None:
        with self._engine.labelling() as pipeline:
            if (runs := pipeline.labels.undo(number)) is None:
                return None
            pipeline.review_classes()
            self._record(runs)
            return self._ledger.entry(number)

    def _record(self, runs: Iterable[Run]) -> None:
        now = self._clock.now()
        self._engine.labelled(*(Label(now, run.name, seconds(run.first), seconds(run.last)) for run in runs))

    def _defer(self, label: Label, note: str | None) -> LabelAnswer:
        label, _ = self._with_class(label)
        self._engine.defer(label.name, plain_note(note))
        self._commit("the label was taken")
        remark = "The task is not running. The label goes to its first frame, if it starts within an hour."
        return _answer(label, None, 0, remark)

    def _commit(self, done: str) -> None:
        committed(self._save, done, is_running=self._running)


def _warnings(label: Label, changes: int) -> Iterator[str]:
    if changes >= MANY:
        yield f"It {'withdraws' if label.name is None else 'changes'} the labels of {changes} frames."
    if label.start is not None and (ahead := label.start - label.time) > LONGEST_WAIT:
        yield f"It is for the future, and begins in {format_duration(round(ahead))}. A time with no offset is UTC."


def _answer(label: Label, entry: LabelEntry | None, changes: int, note: str | None) -> LabelAnswer:
    start = label.time if label.start is None else label.start
    return {
        "id": str(entry.id) if entry else None,
        "label": label.name,
        "from": start,
        "to": start if label.end is None else label.end,
        "frames": entry.frames if entry else 0,
        "changes": changes,
        "asks": False,
        "note": note,
    }
