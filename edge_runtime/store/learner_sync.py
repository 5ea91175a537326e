"""Keeps a learner in agreement with the ledger, whatever it has missed or forgotten."""

from __future__ import annotations

import itertools
import logging
import math
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from edge_runtime.common.micros import LONG_AGO, NEVER, micros, seconds
from edge_runtime.features.extractor import Times
from edge_runtime.link import Declaration, InStep, Labelling, LearnerMessage, PipelineMessage, Recall, deliver
from edge_runtime.store.frames.blocks import Block
from edge_runtime.store.ledger.entries import LabelEntry, Run
from edge_runtime.store.ledger.ledger import Ledger
from edge_runtime.store.ledger.lessons import Lesson, lesson_of
from trainer.interface import BORROWED, Frame, Learner, Sensor
from trainer.layout import rearranged

log = logging.getLogger(__name__)

STILL_KNOWN = 256  # the newest frames, which every learner still has
MOST_RECALLED = 16384  # frames, for one label
REBUILT_RECENT, REBUILT_OLDER = 8192, 32768  # frames that a learner with no state is given
BATCH = 256
OVERLAP_BATCH = 8  # An overlap is learned from its rounds of training, and all at once it would get only one.


def known_from(ledger: Ledger, seen: int = NEVER) -> int:
    """A learner that has `seen` the frames so far is sure to have those from this time on.

    Even a recent frame is new to it if a label has pinned that, as after an earlier backup was restored.
    """
    return max(ledger.kept.next_time(seen + 1, -STILL_KNOWN) or LONG_AGO, ledger.frames.complete_from)


class LearnerSync:
    """Turns what the ledger and the frame store have into messages, for one life of one learner.

    It reads the disk, so live it is not for the pipeline's thread.
    """

    def __init__(self, ledger: Ledger) -> None:
        self._ledger, self._kept = ledger, ledger.kept
        self.declared = Declaration((), ())

    def catch_up(
        self, declaration: Declaration, stamp: float, until: int = NEVER, most: int | None = None
    ) -> Iterator[Sequence[LearnerMessage]]:
        """For a learner that has seen the frames up to `stamp`: its labels put right, then the frames up to `until`.

        Of more than `most` frames, those that have nothing to teach are left out first.
        After an empty batch it should do the training that is due. That takes a new one through each handover in turn.
        """
        seen, self.declared = micros(stamp), declaration
        yield [declaration]
        yield from self._corrections(seen)
        times: Sequence[int] | Times
        if not math.isfinite(stamp):
            times = self._kept.worth_keeping(
                LONG_AGO, until, self._ledger.frames.labelled(), REBUILT_RECENT, REBUILT_OLDER
            )
        elif most is None:
            times = self._kept.times(seen + 1, until)
        else:
            times = self._kept.worth_keeping(seen + 1, until, self._ledger.frames.labelled(), most // 4, most)
        lessons = self._ledger.lessons.every()
        if len(times):
            yield from self._frames(declaration, times, lessons, fresh=not math.isfinite(stamp))
            yield [declaration]
        yield from self._taken_back(seen) if math.isfinite(stamp) else ()
        yield from self._lessons(lessons, NEVER, declaration)

    def follow(
        self, seen: int, until: int, messages: Iterable[tuple[int, Declaration | Labelling]]
    ) -> Iterator[LearnerMessage]:
        """The frames after `seen` up to `until`, with each message after the frame whose time it comes with."""
        waiting = deque(messages)
        for block in self._read(self._kept.times(seen + 1, until)):
            rest = block
            while waiting and (time := waiting[0][0]) < block.last:
                yield from rest.between(LONG_AGO, time).frames()
                rest, message = rest.between(time + 1, NEVER), waiting.popleft()[1]
                yield from self.before(message, time)
                yield message
            yield from rest.frames()
        for time, message in waiting:
            yield from self.before(message, time)
            yield message

    def before(self, message: LearnerMessage, seen: int = NEVER) -> Iterator[Recall]:
        """What must go ahead of a message, for a learner that has `seen` the frames so far: a late label's frames."""
        if isinstance(message, Declaration):
            self.declared = message
        elif isinstance(message, Labelling) and message.last < BORROWED:
            lesson = self._ledger.lessons.get(lesson_of(message.first))
            if message.name is not None and lesson and (content := self._ledger.lessons.content(lesson)):
                yield content.recall(lesson, message, self.declared)
        elif isinstance(message, Labelling) and message.name is not None:
            first, known = micros(message.first), known_from(self._ledger, seen)
            if first < known:
                times = self._kept.times(first, min(micros(message.last), known))
                frames = itertools.chain.from_iterable(map(self._as_declared, self._read(times[:: _stride(times)])))
                while batch := list(itertools.islice(frames, BATCH)):
                    # With their label, since a learner that is full drops the frames that have none.
                    yield Recall([frame for frame in batch if frame.features], message.name)

    def _corrections(self, seen: int) -> Iterator[Sequence[LearnerMessage]]:
        entries, oldest = self._ledger.entries(), self._kept.oldest
        first = min([NEVER if oldest is None else oldest, *(entry.first for entry in entries)])
        undone = [entry for entry in entries if entry.undone and entry.changed >= seen]
        for run in self._ledger.runs(first, seen):
            if run.name is None or run.name in self.declared.classes:
                labelling = Labelling(run.name, seconds(run.first), seconds(run.last))
                uncovered = any(entry.first <= run.last and entry.last >= run.first for entry in undone)
                if uncovered or (run.entry and run.entry.changed >= seen):
                    yield from ([recall] for recall in self.before(labelling))
                yield [labelling]

    def _taken_back(self, seen: int) -> Iterator[Sequence[LearnerMessage]]:
        """Labels that have come and gone since `seen` come and go again, with no training between.

        The predictor in service may have learned them, and a learner that hears of no change would never replace it.
        """
        holding, newest = Counter[int](), self._kept.newest
        for run in self._ledger.runs(LONG_AGO, NEVER):
            holding[run.entry.id if run.entry else 0] += run.last - run.first + 1
        gone: dict[str | None, list[LabelEntry]] = defaultdict(list)
        for entry in self._ledger.entries():
            # With no frame since, only an undo is news. So a replay in pieces gets no round that the whole lacks.
            news = max(entry.changed, entry.last) >= seen and (entry.undone or newest > seen)
            if news and holding[entry.id] <= entry.last - entry.first and entry.name in (None, *self.declared.classes):
                gone[entry.name].append(entry)
        for name, entries in gone.items():
            for first, last in _joined(entries):
                labelling = Labelling(name, seconds(first), seconds(last))
                # The frames come with no label, so that the old one is never left on them between two batches.
                yield from ([recall._replace(name=None)] for recall in self.before(labelling))
                yield [labelling, *map(self._as_labelling, self._ledger.runs(first, last))]

    def _as_labelling(self, run: Run) -> Labelling:
        name = run.name if run.name in self.declared.classes else None
        return Labelling(name, seconds(run.first), seconds(run.last))

    def _lessons(self, waiting: list[Lesson], time: int, then: Declaration) -> Iterator[Sequence[LearnerMessage]]:
        """Those from before `time`, which leave `waiting`. A learner that has them already is not changed."""
        for lesson in [each for each in waiting if each.changed < time]:
            waiting.remove(lesson)
            content = self._ledger.lessons.content(lesson)
            for labelling in lesson.labellings(self.declared.classes):
                yield [content.recall(lesson, labelling, then) if content and labelling.name else labelling]
            if time < NEVER:
                yield []

    def _read(self, times: Sequence[int] | Times) -> Iterator[Block]:
        try:
            yield from self._ledger.frames.read(times)
        except OSError as error:
            log.error("frames cannot be read, and are not learned: %s", error)

    def _frames(
        self, now: Declaration, times: Sequence[int] | Times, lessons: list[Lesson], fresh: bool
    ) -> Iterator[Sequence[LearnerMessage]]:
        runs = [run for run in self._ledger.runs(int(times[0]), int(times[-1])) if run.name is not None][::-1]
        # Classes and sensors that have since left the map come too, as the later ones learned from them.
        classes = tuple(dict.fromkeys([*now.classes, *(str(run.name) for run in runs)]))
        sensors, declared = _by_name(now.sensors), now
        for stretch in (part for x in self._read(times) for part in x.cut_at_changes("generation", "newcomers")):
            sensors |= _by_name(stretch.sensors)
            if (then := now._replace(classes=classes, sensors=tuple(sensors.values()))) != declared:
                yield [declared := then]
            in_overlap = bool(stretch.kinds[stretch.kind[0]].newcomers)
            for batch in stretch.pieces(OVERLAP_BATCH if in_overlap else BATCH):
                first, last = batch.first, batch.last
                yield from self._lessons(lessons, first, declared)  # in their turn, so that a handover carries them
                labels = []
                while runs and runs[-1].first <= last:
                    run = runs.pop()
                    labels.append(Labelling(run.name, seconds(max(run.first, first)), seconds(min(run.last, last))))
                    if run.last > last:
                        runs.append(run._replace(first=last + 1))
                yield [*batch.frames(), *(label for label in labels if label.first <= label.last)]
                if fresh or in_overlap:
                    yield []

    def _as_declared(self, block: Block) -> Iterator[Frame]:
        old, new = _by_name(block.sensors), _by_name(self.declared.sensors)
        for frames in block.frames():
            features = {
                name: rearranged(values, old[name].features, new[name].features, np.nan)
                for name, values in frames.features.items()
                if name in new
            }
            yield from map(frames._replace(features=features).frame, range(len(frames.stamps)))


class SyncedInStep(InStep):
    """A learner in this process, which is kept in agreement with the ledger."""

    def __init__(self, learner: Learner, ledger: Ledger) -> None:
        super().__init__(learner)
        self._kept, self._sync = ledger.kept, LearnerSync(ledger)

    def catch_up(self, stamp: float) -> float:
        """Call it after the first declaration. Takes and returns the stamp of the learner's last frame."""
        for messages in self._sync.catch_up(self._sync.declared, stamp):
            for message in messages:
                deliver(message, self._learner)
            while not messages and self._learner.learn():
                pass
        return stamp if self._kept.oldest is None else max(stamp, seconds(self._kept.newest))

    def send(self, message: PipelineMessage) -> None:
        for recall in self._sync.before(message):
            deliver(recall, self._learner)
        super().send(message)


def _joined(entries: Iterable[LabelEntry]) -> list[tuple[int, int]]:
    """Their spans, with those that overlap as one."""
    spans: list[tuple[int, int]] = []
    for first, last in sorted((entry.first, entry.last) for entry in entries):
        start, end = spans.pop() if spans and first <= spans[-1][1] else (first, last)
        spans.append((start, max(end, last)))
    return spans


def _by_name(sensors: Sequence[Sensor]) -> dict[str, Sensor]:
    return {sensor.name: sensor for sensor in sensors}


def _stride(times: Sequence[int]) -> int:
    return max(math.ceil(len(times) / MOST_RECALLED), 1)
