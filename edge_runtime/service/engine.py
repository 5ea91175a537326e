"""The pipeline under a live clock, shared between threads.

A source's thread runs the pipeline itself, under a lock. So there is no queue to overflow, and no other thread to
wake between a message and its prediction.
"""

from __future__ import annotations

import logging
import math
import secrets
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

from edge_runtime.common.micros import NEVER, micros, seconds
from edge_runtime.labels.limits import BadLabel
from edge_runtime.link import TrainerLink
from edge_runtime.pipeline import Pipeline
from edge_runtime.pipeline.persistence import map_for, restore_runtime
from edge_runtime.recording import Entry, Mark
from edge_runtime.records import Event, Outcome, Prediction, Record, iso_time
from edge_runtime.sensor_map import SensorMap
from edge_runtime.service.clock import SYSTEM, Clock, Timebase
from edge_runtime.service.keeping_up import KeepingUp
from edge_runtime.status.snapshot import LiveStatus, PipelineStatus
from edge_runtime.store.ledger import Ledger
from edge_runtime.store.ledger.entries import RECOVERED
from edge_runtime.store.state import StateDir
from edge_runtime.store.state.runtime import RUNTIME
from sensor_adapters.readings import Availability, Block, Label, Reading
from sensor_adapters.rejects import Rejects
from trainer.interface import State

log = logging.getLogger(__name__)

LONGEST_DEFERRAL = 3600.0
_MILESTONES = frozenset(
    {
        "alarm_raised",
        "alarm_cleared",
        "sensor_online",
        "overlap_started",
        "overlap_abandoned",
        "handover_ready",
        "handover_withdrawn",
        "generation_changed",
        "baseline_learned",
    }
)


class _Deferred(NamedTuple):
    time: float
    name: str | None
    note: str | None


class Engine:
    """Takes items and gives records in wall-clock time, and keeps the pipeline between them on the service's clock."""

    def __init__(
        self,
        sensor_map: SensorMap,
        state_dir: StateDir,
        trainer: TrainerLink,
        ledger: Ledger,
        rejects: Rejects,
        *,
        timebase: Timebase = SYSTEM,
        emit: Callable[[Record], None] = lambda _: None,
        on_label: Callable[[Outcome], None] = lambda _: None,
        record: Callable[[Entry], None] = lambda _: None,
        on_event: Callable[[float], None] = lambda _: None,
        wake: Callable[[], None] = lambda: None,
    ) -> None:
        """`wake` is called on an event, a label or an earlier deadline.

        `on_event` gets each event's time on the service's clock, which is that of the entries that `record` gets.
        """
        self._emit, self._record, self._wake, self._rejects = emit, record, wake, rejects
        self._on_label, self._on_event = on_label, on_event
        self._lock = threading.Lock()
        self._deadline = math.inf
        self._told: str | None = None  # the class that `wake` need not be called for
        self._resumed = self._finished = False
        self._every_message = sensor_map.task.every == "message"
        self.milestones = self.events = self.labels = self.readings = 0  # in this run
        # Restoring tells of sensors that have left the map, before there is a clock or an output. That has to wait.
        self._restoring = True
        self._untold: list[Record] = []
        sensor_map = map_for(state_dir, sensor_map)
        self.pipeline = Pipeline(sensor_map, trainer, self._publish, rejects, ledger=ledger, on_label=self._scored)
        restore_runtime(self.pipeline, state_dir)
        self.pipeline.recall()
        saved = state_dir.load(RUNTIME)
        own = saved.meta.get("service", {}) if saved else {}
        self._deferred = [_Deferred(*label[:3]) for label in own.get("deferred", ())]
        self.identity: str = own.get("identity") or secrets.token_hex(8)  # by which a broker knows it after a restart
        self.clock = Clock(
            None if sensor_map.task.every == "message" else sensor_map.task.every,
            after=max(self.pipeline.time or -math.inf, seconds(ledger.frames.newest)) + 1e-6,
            timebase=timebase,
            runs=own.get("clock", ()),
        )
        # The state may hold labels that wait for a later time in a log. No log will come.
        self.pipeline.labels.release(NEVER, RECOVERED)
        self._restoring = False
        self.past = replace(self.pipeline.past(), to_wall=self.clock.to_wall, from_wall=self.clock.from_wall)
        self.keeping_up = KeepingUp(self.pipeline, sensor_map.task, record, wake)

    @contextmanager
    def held(self) -> Iterator[Pipeline]:
        with self._lock:
            yield self.pipeline

    def resume(self) -> None:
        with self._lock:
            now = self.clock.now()
            while self._untold:
                self._publish(self._untold.pop(0)._replace(time=now))
            self.keeping_up.resume(now)
            self._resumed = True

    def reload(self, sensor_map: SensorMap) -> None:
        with self._lock:
            self.keeping_up.look(now := self.clock.now())
            self.pipeline.advance(now)  # or a shorter period would apply to all the time since the last frame
            self.pipeline.reload(sensor_map)
            self.keeping_up.configure(sensor_map.task)
            self.milestones += 1
            self._every_message = sensor_map.task.every == "message"

    def feed(self, item: Reading | Block | Availability) -> None:
        with self._lock:
            if self._finished:
                return
            now = self.clock.now()
            if self.clock.offset or item.time > now:  # later than now if it was stamped just before the offset changed
                item = item._replace(time=min(item.time - self.clock.offset, now))
            self.keeping_up.look(now)
            earliest = now - self.keeping_up.reach
            if isinstance(item, Block) and item.start < earliest:
                item = item.at(item.micros.clip(min=micros(earliest)))
            elif item.time < earliest:
                item = item._replace(time=earliest)
            taken = self.pipeline.feed(item)
            self._record(taken)  # so that a replay takes it the same way
            if not isinstance(item, Availability):
                self.readings += 1 if isinstance(item, Reading) else len(item.ages)
                if self._deferred:
                    self._give_deferred(taken.time)
                if self._every_message:
                    self.pipeline.advance(taken.time)
            if self.pipeline.next_deadline() < self._deadline:
                self._deadline = -math.inf
                self._wake()

    def refresh(self, reading: Reading | Block) -> None:
        """Take the value that a broker kept for a sensor. It is no proof of life, so only a live sensor gets it."""
        with self._lock:
            alive = reading.sensor in self.pipeline.deaths()
        if alive:
            self.feed(reading)

    @contextmanager
    def labelling(self) -> Iterator[Pipeline]:
        """Like `held`, with the frames that are due made first, so that a label finds them."""
        with self._lock:
            if self._resumed and not self._finished and (now := self.clock.now()) >= self.pipeline.next_deadline():
                self.keeping_up.look(now)
                self.pipeline.advance(now)
            yield self.pipeline

    def labelled(self, *labels: Label) -> None:
        """Inside `labelling`: the ledger has changed as it would by these labels."""
        for label in labels:
            self._record(label)
        self.labels += 1
        self._wake()

    def defer(self, name: str | None, note: str | None) -> None:
        """Keep a label that was given while the service is stopped, for its first frame."""
        self._deferred.append(_Deferred(self.clock.now(), name, note))

    def advance(self, *, always: bool = False) -> float:
        """Close what is due, and return the seconds until more is.

        Time is not moved on without need, because a reading with an earlier stamp of its own would then be too late.
        """
        with self._lock:
            return self._advance(always)

    def advance_unless_held(self) -> float | None:
        """Like `advance`. It returns None at once if another thread holds the pipeline."""
        if not self._lock.acquire(blocking=False):
            return None
        try:
            return self._advance(always=False)
        finally:
            self._lock.release()

    def _advance(self, always: bool) -> float:
        self.clock.follow()
        now, events = self.clock.now(), self.events
        if not self._finished:
            self.keeping_up.look(now)
            if always or now >= self.pipeline.next_deadline():
                self.pipeline.advance(now)
        if self.events != events:
            self._record(Mark(now, "tick"))
        self._deadline = self.pipeline.next_deadline()
        return min(self._deadline, self.keeping_up.next_look()) - self.clock.now()

    def finish(self) -> None:
        """Readings that still come are ignored. Labels are not."""
        with self._lock:
            self.keeping_up.look(now := self.clock.now())
            self.pipeline.advance(now)
            self._record(Mark(now, "tick"))
            self._finished = True

    def poll(self) -> None:
        """Take the trainer's last predictor, and leave time where it is."""
        with self._lock:
            self.pipeline.advance(self.pipeline.time or 0.0)

    def state(self) -> State:
        with self._lock:
            arrays, meta = self.pipeline.state()
            own = {"clock": self.clock.runs(), "deferred": list(self._deferred), "identity": self.identity}
            return State(arrays, {**meta, "status": self._status(), "service": own})

    def status(self) -> LiveStatus:
        with self._lock:
            current = self.pipeline.current(self.clock.now())
            status, ledger = self._status(), self.pipeline.ledger
            return {
                **status,
                "labels": max(status["labels"] - (ledger.given - ledger.stored), 0),  # A kill must not lower it.
                "time": iso_time(self.clock.wall()),
                "current": current.as_json(self._show) if current else None,
                "behind": sorted(self.pipeline.behind),
            }

    def current_class(self) -> str | None:
        """Of the current prediction, if there is one. `wake` is called at the next that differs."""
        with self._lock:
            current = self.pipeline.current(self.clock.now())
            self._told = current.prediction if current else None
            return self._told

    def _status(self) -> PipelineStatus:
        status = self.pipeline.status(self._show)
        status["labels"] += len(self._deferred)
        return status

    def _show(self, moment: float) -> str:
        return iso_time(self.clock.to_wall(moment))

    def _give_deferred(self, time: float) -> None:
        labels, self._deferred = self._deferred, []
        for given, name, note in labels:
            try:
                if time - given > LONGEST_DEFERRAL:
                    raise BadLabel("the service did not start within an hour of it")
                # Given just before the reading, so that it waits for that reading's frame.
                label = Label(time - 1e-6, name and self.pipeline.class_for(name), time)
                self.pipeline.admit(label.name)
                self.pipeline.labels.give(self.pipeline.labels.draft(label, "command", note))
                self.labelled(label)
            except BadLabel as refusal:
                self._rejects.add("labels", refusal.cause, str(name))

    def _publish(self, record: Record) -> None:
        if self._restoring:
            self._untold.append(record)
            return
        if isinstance(record, Event):
            self._on_event(record.time)
        self.clock.follow()
        if self.clock.offset:
            record = record._replace(time=round(record.time + self.clock.offset, 6))
        self._emit(record)
        if isinstance(record, Prediction) and record.prediction != self._told:
            self._told = record.prediction
            self._wake()
        elif isinstance(record, Event):
            self.events += 1
            self.milestones += record.event in _MILESTONES
            details = "".join(f" {key}={value!r}" for key, value in record.details.items())
            log.info("%s%s%s", record.event, f" {record.sensor}" if record.sensor else "", details)
            self._wake()

    def _scored(self, outcome: Outcome) -> None:
        self._on_label(outcome._replace(time=round(outcome.time + self.clock.offset, 6)))
