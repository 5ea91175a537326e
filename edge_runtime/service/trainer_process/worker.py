"""One task's learner in the trainer's process: takes messages, trains in slices, and saves now and then."""

from __future__ import annotations

import math
import time
from collections.abc import Iterable
from multiprocessing.connection import Connection

from edge_runtime import training
from edge_runtime.link import Labelling, LearnerMessage, deliver
from edge_runtime.service.trainer_process.messages import (
    CatchingUp,
    FromTrainer,
    News,
    Progress,
    Ready,
    Save,
    Saved,
    Setup,
    ToTrainer,
)
from edge_runtime.store.state import StateDir
from sensor_adapters.errors import InputError
from sensor_adapters.rejects import Rejects
from trainer.interface import ExportedPredictor, Frames, Notice

SLICE = 20  # training steps between two looks at the messages
READING = 0.2  # seconds for which messages are taken before training has a turn
FIRST_SAVE = 30.0  # seconds; doubled after each save up to `save_every`
REPORT_EVERY = 0.5
LONGEST_CATCH_UP = 60.0
STREAM = 10.0  # seconds. A label that repeats the last one within them is one of a stream, and nobody waits for it.


class Worker:
    """At the end of its input it saves, and is `finished`."""

    def __init__(self, connection: Connection, setup: Setup) -> None:
        """Raises InputError if it will not learn with these settings."""
        self._connection, self.setup, self._state_dir = connection, setup, StateDir(setup.state_dir)
        self._learner = training.open_learner(setup.learner, self._state_dir)
        if not self._learner.exports:
            raise InputError(f"the method {setup.learner.method} makes no ONNX predictor, so it can only be replayed")
        self._stamp = training.saved_stamp(self._state_dir)
        self.beat = min(setup.service.trainer_timeout / 4, 30.0)
        self.due = self.finished = False
        self._rejects = Rejects()
        self._number = 0
        self._changed = self._unreported = self._settling = self._caught_up = self._overlap = self._awaited = False
        self._last_label: tuple[str | None, float] = None, -math.inf
        now = time.monotonic()
        self._save_gap = min(FIRST_SAVE, setup.service.save_every)
        self._save_at, self._reported = now + self._save_gap, now
        # A learner that is catching up is worse than the predictor in service, so that stays until it has.
        self._hold_until = math.inf if setup.serving else now
        self._say(Ready(self._stamp))
        self._held = self._learner.latest()

    @property
    def urgent(self) -> bool:
        """Whether somebody is waiting for its training: to unplug a sensor, or to see a label learned."""
        return self._overlap or self._awaited

    @property
    def tend_at(self) -> float:
        return min(self._report_at(), self._save_at)

    def take_turn(self) -> None:
        if not (self._settling and self.due) and not self._read():
            self.save()
            self.finished = True
        elif self.due:
            self._learn()

    def _report_at(self) -> float:
        """A report is also the sign of life, so one is sent now and then even with nothing new."""
        return self._reported + (min(REPORT_EVERY, self.beat) if self._unreported else self.beat)

    def _read(self) -> bool:
        """Take what has arrived, and return False at the end of the input."""
        self._settling = False
        if not self._connection.poll():
            return True
        until = time.monotonic() + READING
        while True:
            try:
                message: ToTrainer = self._connection.recv()
            except (EOFError, OSError):
                return False
            match message:
                case Save(ticket):
                    self.save(ticket)
                case CatchingUp(messages):
                    self._deliver(messages)
                    self._settling = not messages
                case News(number, messages):
                    self._deliver(messages)
                    self._number, self._caught_up = number, True
                    self._hold_until = min(self._hold_until, time.monotonic() + LONGEST_CATCH_UP)
            if self._settling or time.monotonic() > until or not self._connection.poll():
                return True

    def _deliver(self, messages: Iterable[LearnerMessage]) -> None:
        for message in messages:
            if isinstance(message, Frames):
                self._stamp, self._overlap = message.stamps.item(-1), bool(message.newcomers)
            elif isinstance(message, Labelling) and self._caught_up:
                self._hear_of(message)
            # A message is given again after a crash, so one that cannot be taken must not cause one.
            try:
                deliver(message, self._learner)
            except (ValueError, LookupError) as error:
                self._rejects.add("trainer", "message not taken", repr(error))
        self.due = self._changed = self._unreported = True

    def _hear_of(self, label: Labelling) -> None:
        (name, given), self._last_label = self._last_label, (label.name, now := time.monotonic())
        self._awaited |= label.name != name or label.first < label.last or now > given + STREAM

    def _learn(self) -> None:
        self.due = self._learner.learn(SLICE)
        self._awaited &= self.due
        self._changed = self._unreported = True
        for update in self._learner.take_updates():
            if isinstance(update, ExportedPredictor):
                self._held = update
                continue
            self._say(update)
            if isinstance(update, Notice):  # Saved soon, so that a restart does not find it out again.
                self._save_at = min(self._save_at, time.monotonic() + FIRST_SAVE)
        if self._caught_up and not self.due and not self._connection.poll():
            self._hold_until = -math.inf
        if time.monotonic() >= self._hold_until:
            self._release()

    def _release(self) -> None:
        if self._held is not None:
            self._say(self._held)
            self._held = None

    def tend(self) -> None:
        now = time.monotonic()
        if now >= self._save_at:
            self.save()
        if now >= self._report_at():
            self._say(Progress(self._learner.report(), self._number, self.due))
            self._reported, self._unreported = now, False

    def save(self, ticket: int = 0) -> None:
        self._save_gap = min(2 * self._save_gap, self.setup.service.save_every)
        self._save_at = time.monotonic() + self._save_gap
        if not self._caught_up:
            return  # The store has it all, and half of it would make a poor predictor.
        self._release()  # The saved learner will not offer it again.
        failure = None
        if self._changed:
            stamp = self._stamp if math.isfinite(self._stamp) else None
            try:
                training.save_learner(self._learner, self.setup.learner, self._state_dir, stamp)
                self._changed = False
            except OSError as error:
                failure = error.strerror or str(error)
        self._say(Saved(self._number, ticket, failure))

    def _say(self, message: FromTrainer) -> None:
        self._connection.send(message)
