"""What waits for a task's trainer. Times are the pipeline's microseconds."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from typing import NamedTuple

from edge_runtime.common.micros import micros, seconds
from edge_runtime.link import Declaration, Labelling, LearnerMessage, PipelineMessage
from edge_runtime.service.trainer_process.messages import CatchingUp, News
from edge_runtime.store.learner_sync import LearnerSync
from edge_runtime.store.ledger import Ledger
from trainer.interface import Frames

OVERHEAD = 200  # bytes that a frame or a label counts for, beside the frame's values
BATCH = 256  # frames and labels in one message


class _Position(NamedTuple):
    number: int  # of the frames and labels so far
    frames: int
    time: int  # of the newest frame
    declaration: Declaration


class Backlog:
    """A cursor into the frame store, and the labels and declarations that came between the frames after it.

    The pipeline's thread adds, and never waits. One thread at a time takes. Where more than `limit` bytes wait, the
    trainer is put right from the ledger, and is given only the frames that teach most.
    """

    def __init__(self, ledger: Ledger, limit: int) -> None:
        self.limit = limit
        self.number = self.saved = 0  # of the frames and labels so far, and of those that the trainer has saved
        self.dropped = 0  # frames that no trainer was given
        self._ledger, self._sync = ledger, LearnerSync(ledger)
        self._frames, self._newest, self._declaration = 0, ledger.kept.newest, Declaration((), ())
        #: Each with the time of the frame before it. None once the trainer has to be put right from the ledger.
        self._messages: list[tuple[int, Declaration | Labelling]] | None = []
        self._cursor = _Position(0, 0, self._newest, self._declaration)
        self._lock = threading.Lock()

    @property
    def waiting(self) -> int:
        """The frames and labels after the cursor."""
        return self.number - self._cursor.number

    @property
    def unsaved_bytes(self) -> int:
        return (self.number - self.saved) * self._bytes_each

    @property
    def _bytes_each(self) -> int:
        return self._ledger.frames.frame_bytes + OVERHEAD

    def add(self, message: PipelineMessage) -> None:
        """Frames are in the store already."""
        with self._lock:
            if isinstance(message, Frames):
                self._frames, self._newest = self._frames + len(message.stamps), micros(message.stamps.item(-1))
                self.number += len(message.stamps)
                return
            self.number += 1
            if isinstance(message, Declaration):
                self._declaration = message
            elif micros(message.last) > self._newest:  # It has pinned frames that were never sent.
                self._newest, self._messages = micros(message.last), None
            if self._messages is not None and len(self._messages) * OVERHEAD < self.limit:
                self._messages.append((self._newest, message))
            else:
                self._messages = None

    def for_a_new_trainer(self, stamp: float) -> Iterator[CatchingUp | News]:
        """Its learner has seen the frames up to `stamp`."""
        now, _ = self._take()
        self._cursor = now._replace(time=max(now.time, micros(stamp)))
        yield from map(CatchingUp, self._sync.catch_up(now.declaration, stamp, now.time))
        yield News(now.number, [])

    def news(self) -> Iterator[CatchingUp | News]:
        """All that has come since the cursor, which then moves on."""
        before, (now, messages) = self._cursor, self._take()
        self._cursor = now._replace(time=max(now.time, before.time))
        if now.number == before.number:
            return
        frames, most, given = now.frames - before.frames, self.limit // self._bytes_each, 0
        if messages is None or frames > most:
            for batch in self._sync.catch_up(now.declaration, seconds(before.time), now.time, most):
                given += sum(map(_frames_in, batch))
                yield CatchingUp(batch)
            yield News(now.number, [])
        else:
            news: list[LearnerMessage] = []
            number = sent = before.number
            for message in self._sync.follow(before.time, now.time, messages):
                news.append(message)
                given, number = given + _frames_in(message), number + max(_frames_in(message), 1)
                if number >= sent + BATCH or not isinstance(message, Frames | Labelling):
                    yield News(min(sent := number, now.number - 1), news)
                    news = []
            yield News(now.number, news)
        self.dropped += max(frames - given, 0)

    def _take(self) -> tuple[_Position, list[tuple[int, Declaration | Labelling]] | None]:
        with self._lock:
            messages, self._messages = self._messages, []
            return _Position(self.number, self._frames, self._newest, self._declaration), messages


def _frames_in(message: LearnerMessage) -> int:
    return len(message.stamps) if isinstance(message, Frames) else 0
