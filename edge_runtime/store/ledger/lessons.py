"""Labelled frames from another machine. They lie outside this machine's time, so none of its labels reaches them."""

from __future__ import annotations

import json
import logging
import threading
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from edge_runtime.common.micros import LONG_AGO
from edge_runtime.link import Declaration, Labelling, Recall
from edge_runtime.records import ShowTime, iso_time
from edge_runtime.status.snapshot import ListedLabel
from edge_runtime.store.ledger.database import Database, LessonRow
from edge_runtime.store.state.encoding import Damaged, decode, encode
from trainer.interface import BORROWED, Floats, Frame, State
from trainer.layout import Layout, rearranged

log = logging.getLogger(__name__)

TAUGHT = "taught"  # the origin that a lesson is listed with
ROOM = 1 << 16  # stamps for each lesson

Keys = NDArray[np.uint64]


class Lesson(NamedTuple):
    source: str  # in words
    classes: tuple[tuple[str, int], ...]  # each with its number of frames, in the order of the frames
    first: float  # Unix seconds on the other machine
    last: float
    digest: str = ""  # the same for the same frames
    id: int = 0  # no label has the same
    given: int = 0  # the pipeline's microseconds
    changed: int = LONG_AGO  # this machine's newest frame when it was given
    undone: bool = False

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(name for name, _ in self.classes))

    @property
    def frames(self) -> int:
        return sum(count for _, count in self.classes)

    @property
    def start(self) -> float:
        """The stamp of its first frame."""
        return BORROWED - (self.id + 1) * ROOM

    def labellings(self, declared: Collection[str]) -> Iterator[Labelling]:
        """What a learner has to hear of it."""
        first = self.start
        for name, count in self.classes:
            yield Labelling(name if name in declared and not self.undone else None, first, first + count - 1)
            first += count

    def listed(self, show: ShowTime) -> ListedLabel:
        return {
            "id": str(self.id),
            "label": ", ".join(self.names),
            "from": iso_time(self.first),
            "to": iso_time(self.last),
            "frames": self.frames,
            "given": show(self.given / 1e6),
            "origin": TAUGHT,
            "note": self.source,
        }

    @classmethod
    def parsed(cls, text: str) -> Lesson:
        lesson = cls(**json.loads(text))
        return lesson._replace(classes=tuple((name, count) for name, count in lesson.classes))

    def as_text(self) -> str:
        return json.dumps(self._asdict())


def lesson_of(stamp: float) -> int:
    """The id of the lesson that has this stamp.

    >>> lesson_of(Lesson("twin", (), 0, 0, id=7).start + 5)
    7
    """
    return int((BORROWED - 1 - stamp) // ROOM)


class Content(NamedTuple):
    """A lesson's frames, as this machine would have read them."""

    layout: Layout
    values: Floats
    keys: Keys  # of the source's frames that it stands for, as they were read there

    def encoded(self) -> bytes:
        return encode(State({"values": self.values, "keys": self.keys}, {"sensors": self.layout.as_json()}))

    @classmethod
    def decoded(cls, data: bytes) -> Content:
        """Raises Damaged."""
        arrays, meta = decode(data, "a lesson")
        return cls(Layout.from_json(meta["sensors"]), arrays["values"], arrays["keys"])

    def recall(self, lesson: Lesson, labelling: Labelling, declaration: Declaration) -> Recall:
        """The frames of one of the lesson's labellings, with the features that are declared."""
        first, last = (int(each - lesson.start) for each in (labelling.first, labelling.last))
        columns = {
            sensor.name: rearranged(self.values[first : last + 1], self.layout.features, sensor.features, np.nan)
            for sensor in declaration.sensors
            if sensor.name in self.layout.names
        }
        rows = range(last + 1 - first) if columns else ()
        frames = [Frame(labelling.first + row, {name: own[row] for name, own in columns.items()}) for row in rows]
        return Recall(frames, labelling.name)


class LessonBook:
    """The part of the ledger that holds them. Only `content` touches the file, and the ledger writes it."""

    def __init__(self, database: Database) -> None:
        self._database, self._lock = database, threading.Lock()
        self._lessons = {lesson.id: lesson for lesson in map(Lesson.parsed, database.lessons())}
        self._unwritten: dict[int, LessonRow] = {}

    def every(self) -> list[Lesson]:
        """Oldest first, with those that are undone."""
        with self._lock:
            return list(self._lessons.values())

    def standing(self) -> list[Lesson]:
        return [lesson for lesson in self.every() if not lesson.undone]

    def names(self) -> list[str]:
        """Of the classes that they teach."""
        return list(dict.fromkeys(name for lesson in self.standing() for name in lesson.names))

    def get(self, number: int) -> Lesson | None:
        return self._lessons.get(number)

    def put(self, lesson: Lesson, data: bytes | None = None) -> Lesson:
        """`data` is the encoded content of a new one."""
        with self._lock:
            waiting = self._unwritten.get(lesson.id)
            data = b"" if lesson.undone else data or (waiting.data if waiting else None)
            self._lessons[lesson.id] = lesson
            self._unwritten[lesson.id] = LessonRow(lesson.id, lesson.as_text(), data)
        return lesson

    def undo(self, number: int) -> Lesson | None:
        """None if there is no such lesson, or it is undone already."""
        lesson = self.get(number)
        return self.put(lesson._replace(undone=True)) if lesson and not lesson.undone else None

    def rename(self, names: Mapping[str, str]) -> None:
        for lesson in self.standing():
            if not names.keys().isdisjoint(lesson.names):
                self.put(lesson._replace(classes=tuple((names.get(name, name), n) for name, n in lesson.classes)))

    def content(self, lesson: Lesson) -> Content | None:
        """None once it is undone, and with a message where it cannot be read."""
        with self._lock:
            waiting = self._unwritten.get(lesson.id)
        try:
            data = waiting.data if waiting and waiting.data is not None else self._database.lesson_data(lesson.id)
            return Content.decoded(data) if data else None
        except (OSError, Damaged) as error:
            log.error("lesson %d cannot be read (%s). Undo it, and teach it again.", lesson.id, error)
            return None

    def unwritten(self) -> list[LessonRow]:
        with self._lock:
            return list(self._unwritten.values())

    def written(self, rows: Iterable[LessonRow]) -> None:
        with self._lock:
            for row in rows:
                if self._unwritten.get(row.id) is row:
                    del self._unwritten[row.id]
