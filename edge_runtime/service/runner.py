"""One task of a service: puts its parts together, and runs the loop that keeps their time."""

from __future__ import annotations

import logging
import math
import os
import socket
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from edge_runtime import __version__
from edge_runtime.common.problems import Problems
from edge_runtime.common.task_log import for_task
from edge_runtime.outputs import Context
from edge_runtime.outputs.group import Outputs
from edge_runtime.pipeline.persistence import follow_pin
from edge_runtime.recording.entries import FOLDER
from edge_runtime.recording.recorder import Recorder
from edge_runtime.sensor_map import SensorMap
from edge_runtime.service import label_commands
from edge_runtime.service.alarm_service import AlarmService
from edge_runtime.service.clock import Timebase
from edge_runtime.service.control import ControlSocket, Message
from edge_runtime.service.engine import Engine
from edge_runtime.service.frame_clock import GRACE, FrameClock
from edge_runtime.service.label_inbox import LabelInbox
from edge_runtime.service.labelling import LabelService
from edge_runtime.service.saver import Saver
from edge_runtime.service.trainer_process.process import Trainer
from edge_runtime.service.trainer_process.supervisor import Supervisor
from edge_runtime.service.writer import Flush, Writer
from edge_runtime.status.attention import UNREADABLE, assess, blind
from edge_runtime.status.snapshot import Status
from edge_runtime.store.recovery import open_ledger
from edge_runtime.store.state import StateDir
from sensor_adapters.errors import InputError
from sensor_adapters.readings import Item, Label
from sensor_adapters.rejects import Rejects
from sensor_adapters.sources.manager import Sources
from sensor_adapters.sources.mqtt_labels import LabelStore
from sensor_adapters.sources.pool import ALONE, Pool

if TYPE_CHECKING:
    from edge_runtime.dashboard.pages import Pages
    from edge_runtime.outputs.presence import Presence

log = logging.getLogger(__name__)

TEND_EVERY = 5.0  # seconds between two looks at the sources' threads and the control socket
STATUS_GAP = 0.5  # seconds between two status messages, however much happens
MISSED_STATUSES, STATUS_MARGIN = 3, 10.0  # after so many, and these seconds, the last status is stale
DETAILS_GAP = 2.0  # and at least these, where only the predicted class or the count of labels has changed
TRAINER_SAVE = 15.0
LAST_LABELS = 1.0  # seconds for which a stop waits for the labels that have arrived


@dataclass(frozen=True)
class Shared:
    """What the tasks of a service have in common. A service with one map has no `presence` and no `pages`."""

    timebase: Timebase
    on_failure: Callable[[], None]
    pool: Pool = field(default_factory=Pool)
    trainer: Trainer = field(default_factory=Trainer)
    frame_clock: FrameClock = field(default_factory=FrameClock)
    presence: Presence | None = None
    pages: Pages | None = None


class TaskRunner:
    """The caller holds the state directory's lock, and calls `close` even if `start` fails. It is for any thread."""

    def __init__(
        self,
        sensor_map: SensorMap,
        state_dir: StateDir,
        shared: Shared,
        name: str = ALONE,
        on_status: Callable[[Status], None] = lambda _: None,
    ) -> None:
        self.name = name
        self.failure: Exception | None = None  # why its loop has ended
        self.turned_at = self._started = time.monotonic()
        self._map, self._state_dir, self._shared, self._on_status = sensor_map, state_dir, shared, on_status
        self._stopping = self._news = False
        self._woken, self._turning = threading.Event(), threading.Lock()
        self._shown: tuple[object, object] = None, None  # what the last status message was made from
        self._written: object = None  # what the writer was last woken for
        self._shown_at = self._tended_at = -math.inf
        self._on_the_clock = for_task(name, self._make_frames)
        with ExitStack() as files:
            self._assemble(sensor_map, state_dir, files)
            self._files = files.pop_all()

    def _assemble(self, sensor_map: SensorMap, state_dir: StateDir, files: ExitStack) -> None:
        settings, self._rejects = sensor_map.service, _TaskRejects(self.name)
        self._problems = Problems(self.wake, self.name)
        self._control = ControlSocket(state_dir.path, for_task(self.name, self._answer), self._problems)
        self._writer = Writer(self._flushers, self._problems, settings.sync_every, self._shared.frame_clock.stand_aside)
        self._outputs = Outputs(self._problems)
        self._recorder = Recorder(state_dir.path / FOLDER, settings.record, self._writer.wake)
        self._recorder.reach = sensor_map.task.reach
        self._ledger = open_ledger(state_dir, settings.history)
        files.callback(self._ledger.close)
        self._ledger.frames.when_due = self._writer.wake
        self._trainer = Supervisor(
            sensor_map,
            state_dir.path,
            self._ledger,
            self._problems,
            trainer=self._shared.trainer,
            task=self.name,
            write_soon=self._writer.wake,
            on_news=self._hear,
            stand_aside=self._shared.frame_clock.stand_aside,
        )
        self._engine = engine = Engine(
            sensor_map,
            state_dir,
            self._trainer,
            self._ledger,
            self._rejects,
            timebase=self._shared.timebase,
            emit=self._outputs.send,
            on_label=self._outputs.outcome,
            record=self._recorder.add,
            on_event=self._recorder.keep,
            wake=self.wake,
        )
        self._saver = Saver(engine, lambda: self._trainer.saves, state_dir, settings.save_every)
        self._labels = LabelService(engine, self._saver.save, self._rejects)
        self._alarms = AlarmService(engine, self._saver.save, self._rejects)
        take = for_task(self.name, self._labels.take)
        self._inbox = LabelInbox(take, self._ledger, self._rejects, write_soon=self._writer.wake, on_written=self.wake)
        self._sources = Sources(
            sensor_map.sources,
            sensor_map.sensors,
            sensor_map.labels,
            for_task(self.name, self._feed),
            self._rejects,
            engine.clock.wall,
            enrolled=engine.status()["sensors"].keys() - sensor_map.sensors.keys(),
            refresh=engine.refresh,
            pool=self._shared.pool,
            task=self.name,
            label_store=LabelStore(f"{engine.identity} {state_dir.path.resolve()}", self._inbox.when_stored),
        )
        engine.keeping_up.lags = self._sources.lags

    def start(self) -> None:
        self._configure_outputs()
        self._engine.resume()
        self._outputs.update(self.status())
        self._sources.start()
        self._writer.start()
        self._writer.wake()
        self._trainer.start(self._engine.pipeline.predictors)
        self._control.listen()
        version = self._engine.pipeline.predictors.version
        model = f"predictor {version}" if version else "no predictor yet"
        log.info("serving %s with %s; the state is in %s", self._map.task.name, model, self._state_dir.path)
        threading.Thread(target=for_task(self.name, self._run), name="task", daemon=True).start()

    def wake(self) -> None:
        self._woken.set()

    def reload(self, sensor_map: SensorMap) -> None:
        """Raises InputError, and then goes on with the map that it had."""
        with self._turning:
            self._take_map(sensor_map)
            self._problems.forget("map")
            self._shown = None, None
        self.wake()

    def refuse(self, reason: str) -> None:
        """Tell of a new map that is not used."""
        self._problems.forget("map")
        self._problems.report("map", f"refused, so the old one stays in use: {reason}")

    def status(self) -> Status:
        own = self._engine.status()
        for source, causes in self._sources.rejected().items():
            own["rejects"].setdefault(source, {}).update(causes)
        status: Status = {
            "running": True,
            "condition": blind(UNREADABLE),
            **own,
            "host": socket.gethostname(),
            "pid": os.getpid(),
            "version": __version__,
            "uptime": round(time.monotonic() - self._started, 1),
            "valid_for": math.ceil(MISSED_STATUSES * self._map.service.status_every + STATUS_MARGIN),
            "problems": self._problems.current(),
            "sources": self._sources.status(),
            "outputs": self._outputs.report(),
            "trainer": self._trainer.status(),
            "recording": {"written_bytes": self._recorder.written, "dropped": self._recorder.dropped},
        }
        return {**status, "condition": assess(status)}

    def _feed(self, item: Item) -> None:
        if isinstance(item, Label):
            self._inbox.put(item)
        else:
            self._engine.feed(item)

    def _run(self) -> None:
        try:
            while True:
                self._shared.frame_clock.stand_aside()
                self._woken.clear()
                with self._turning:
                    if self._stopping or self.failure:
                        return
                    wait = self._turn()
                self.turned_at = time.monotonic()
                self._woken.wait(max(wait, 0))
        except Exception as error:
            self._fail(error)

    def _fail(self, error: Exception) -> None:
        self.failure = error
        self._shared.on_failure()

    def _make_frames(self) -> float:
        """For the thread that all tasks share, which must not wait for this one."""
        try:
            if self._stopping or self.failure:
                return math.inf
            if (frame_in := self._engine.advance_unless_held()) is not None:
                return frame_in
            self.wake()
        except Exception as error:
            self._fail(error)
        return math.inf

    def _turn(self) -> float:
        """Do what is due, and return the seconds until more is."""
        news, self._news = self._news, False
        frame_in = self._engine.advance(always=news)
        self._shared.frame_clock.call_in(frame_in, self._on_the_clock)
        if self._trainer.refusal and not self._engine.pipeline.predictors.version:
            raise InputError(self._trainer.refusal)  # with nothing to serve, and no prospect of it
        if behind := sorted(self._engine.pipeline.behind):
            self._problems.report("readings", f"those of {', '.join(behind)} are not being read in time")
        else:
            self._problems.clear("readings")
        if problems := self._sources.problems():
            self._problems.report("sources", "; ".join(problems))
        else:
            self._problems.clear("sources")
        now = time.monotonic()
        if now >= self._tended_at + TEND_EVERY:
            self._tended_at = now
            self._sources.supervise()
            self._control.listen()
        return min(frame_in + GRACE, self._tended_at + TEND_EVERY - now, self._show_status(now))

    def _show_status(self, now: float) -> float:
        engine = self._engine
        connected = [source["connected"] for source in self._sources.status().values()]
        predicted = engine.current_class()
        model = (engine.pipeline.predictors.version, predicted is None)
        state = (engine.events, model, self._problems.current(), connected)
        details = (predicted, engine.labels, self._ledger.stored)
        gap = self._map.service.status_every
        if state != self._shown[0]:
            gap = STATUS_GAP
        elif details != self._shown[1]:
            gap = min(gap, DETAILS_GAP)
        if (written := (*state, engine.labels)) != self._written:
            self._written = written
            self._writer.wake()
        if now < self._shown_at + gap:
            return self._shown_at + gap - now
        self._shown, self._shown_at = (state, details), now
        status = self.status()
        self._outputs.update(status)
        self._on_status(status)
        return self._map.service.status_every

    def _hear(self) -> None:
        self._news = True
        self.wake()

    def _take_map(self, new: SensorMap) -> None:
        self._engine.reload(new)
        try:
            self._sources.reload(new.sources, new.sensors, new.labels)
        except (InputError, OSError, ValueError) as error:
            self._engine.reload(self._map)
            raise InputError(str(error)) from error
        self._map, settings = new, new.service
        self._writer.sync_every = settings.sync_every
        self._recorder.limit, self._recorder.reach = settings.record, new.task.reach
        self._ledger.frames.history = settings.history
        self._saver.pace(settings.save_every)
        self._trainer.reload(new)
        self._configure_outputs()

    def _configure_outputs(self) -> None:
        wall, wake = self._engine.clock.wall, self._writer.wake
        context = Context(
            self._map,
            self._state_dir.path,
            self._sources.mqtt,
            wall,
            wake,
            self.status,
            self._labels.give,
            self._problems,
            self._labels,
            self._engine.past,
            self._shared.presence,
            self._shared.pages,
            self._alarms,
        )
        self._outputs.configure(context)

    def _flushers(self) -> dict[str, Flush]:
        own = {"state": self._saver.flush, "recording": self._recorder.flush}
        return {"ledger": self._inbox.flush, **self._outputs.flushers(), **own}

    def _answer(self, request: Message) -> Message:
        command = request.get("command")
        if command in label_commands.COMMANDS:
            return label_commands.answer(self._labels, self._alarms, request)
        if command == "save":
            saved = self._trainer.save(TRAINER_SAVE)
            self._engine.advance(always=True)
            self._saver.save()
            return {"learner": saved}
        if command == "models":
            with self._engine.held() as pipeline:
                follow_pin(pipeline, self._state_dir)
            self.wake()
        elif command != "status":
            raise InputError(f"there is no command {command!r}")
        return dict(self.status())

    def close(self, patience: float) -> None:
        """Save and let go of everything. The trainer has `patience` seconds to save too."""
        deadline, self._stopping = time.monotonic() + patience, True
        self.wake()
        self._shared.frame_clock.call_in(math.inf, self._on_the_clock)
        self._control.close()
        with self._turning, self._files:
            self._close(deadline)

    def _close(self, deadline: float) -> None:
        self._sources.leave_labels_with_the_broker()
        self._engine.finish()
        self._trainer.finish()
        self._inbox.finish(LAST_LABELS)
        self._writer.stop(1.0)
        self._outputs.close()
        self._sources.stop()
        self._inbox.close()
        self._attempt("recording", self._recorder.close)
        self._attempt("state", self._saver.save)
        self._trainer.stop(max(deadline - time.monotonic(), 0))
        self._engine.poll()
        self._attempt("state", self._saver.save)

    def _attempt(self, part: str, write: Callable[[], None]) -> None:
        try:
            write()
        except OSError as error:
            self._problems.report(part, f"could not be written at the stop ({error.strerror or error})")


class _TaskRejects(Rejects):
    def __init__(self, task: str) -> None:
        super().__init__()
        self._add = for_task(task, super().add)

    def add(self, origin: str, cause: str, text: str = "", *, count: int = 1, line: int | None = None) -> None:
        self._add(origin, cause, text, count=count, line=line)
