"""The link to the trainer's process, which is started, fed, watched and restarted from threads of its own."""

from __future__ import annotations

import logging
import socket
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from edge_runtime.common.problems import Problems
from edge_runtime.common.task_log import for_task
from edge_runtime.link import Labelling, PipelineMessage, TrainerLink
from edge_runtime.service.trainer_process.backlog import Backlog
from edge_runtime.service.trainer_process.messages import (
    Failed,
    Finished,
    FromTrainer,
    Progress,
    Ready,
    Refused,
    Save,
    Saved,
    Setup,
)
from edge_runtime.service.trainer_process.process import Link, Trainer
from edge_runtime.status.snapshot import TrainerStatus
from edge_runtime.store.ledger import Ledger
from trainer.interface import ExportedPredictor, Frames, Notice, Report, Update, VirtualSensorModel

if TYPE_CHECKING:
    from edge_runtime.predictor import Predictor, Predictors
    from edge_runtime.sensor_map import SensorMap

log = logging.getLogger(__name__)

FIRST_PAUSE = 0.5
HEALTHY = 300.0  # seconds after which a trainer's end is no longer part of a series of failures
START_FACTOR = 5
GATHER = 0.05  # seconds for which messages are gathered into a batch
PLAIN_FRAMES, PLAIN_WAIT = 8, 2.0  # Frames with no label and no newcomer wait until there are so many, or so long.
ASK_TO_SAVE_EVERY = 10.0


class _Fault(NamedTuple):
    """How the pause before the next start grows."""

    factor: float
    longest_pause: float  # seconds


_OWN, _ANOTHERS, _HARMS_OTHERS = _Fault(2, 300.0), _Fault(1, FIRST_PAUSE), _Fault(8, 3600.0)


class Supervisor(TrainerLink):
    """Nothing that the trainer does or fails to do can hold up the thread that calls it."""

    def __init__(
        self,
        sensor_map: SensorMap,
        state_dir: Path,
        ledger: Ledger,
        problems: Problems,
        *,
        trainer: Trainer,
        task: str,
        write_soon: Callable[[], None],
        on_news: Callable[[], None],
        stand_aside: Callable[[], None] = lambda: None,
    ) -> None:
        self._map, self._state_dir, self._problems = sensor_map, state_dir, problems
        self._backlog = Backlog(ledger, sensor_map.service.journal)
        self._write_soon, self._on_news, self._stand_aside = write_soon, on_news, stand_aside
        self._trainer, self._task = trainer, task
        self._link: Link | None = None
        self._thread: threading.Thread | None = None
        self._models: deque[Predictor] = deque(maxlen=1)  # Only the newest of each is of use.
        self._estimators: deque[VirtualSensorModel] = deque(maxlen=1)
        self._notices: deque[Notice] = deque(maxlen=256)
        self._report: Report = {}
        self._fed = threading.Event()
        self._interrupted = threading.Event()
        self._stopping = False
        self._saves = threading.Condition()
        self._asked = self._answered = 0
        self._save_failure: str | None = None
        self._taken, self._training, self._restarts = 0, False, 0
        self.saves = 0  # by the trainer
        #: Why the trainer will not start with this map, where it has said so.
        self.refusal: str | None = None

    def send(self, message: PipelineMessage) -> None:
        self._backlog.add(message)
        can_wait = isinstance(message, Frames) and not message.newcomers and self._backlog.waiting < PLAIN_FRAMES
        if not (can_wait or self._fed.is_set()):
            self._fed.set()
        if isinstance(message, Labelling):
            self._write_soon()

    def poll(self) -> Sequence[Update | Predictor]:
        if not (self._models or self._estimators or self._notices):
            return ()
        queues: list[deque[Any]] = [self._models, self._estimators, self._notices]
        return [queue.popleft() for queue in queues for _ in range(len(queue))]

    def report(self) -> Report:
        return self._report

    def status(self) -> TrainerStatus:
        link = self._link
        fed = link is not None and link.feeder is not None
        return {
            "state": ("training" if self._training else "resting") if fed else "starting" if link else "down",
            "pid": link.process.child.pid if link else None,
            "restarts": self._restarts,
            "behind": self._backlog.number - self._taken,
            "journal_bytes": self._backlog.unsaved_bytes,
            "dropped": self._backlog.dropped,
        }

    def start(self, predictors: Predictors) -> None:
        supervise = for_task(self._task, self._supervise)
        self._thread = threading.Thread(target=supervise, args=(predictors,), name="trainer", daemon=True)
        self._thread.start()

    def reload(self, sensor_map: SensorMap) -> None:
        """Restarts the trainer if its settings have changed, and at once if it is down."""
        changed = (sensor_map.learner, sensor_map.service) != (self._map.learner, self._map.service)
        self._map, self._backlog.limit = sensor_map, sensor_map.service.journal
        if changed or self._link is None:
            self._interrupt()

    def save(self, timeout: float) -> bool:
        """Have a trainer that is up save all that was sent, and return whether it did."""
        with self._saves:
            self._asked += 1
            ticket, link = self._asked, self._link
            if link is None or link.feeder is None:
                return False
            self._fed.set()
            self._saves.wait_for(lambda: self._answered >= ticket or link.ended, timeout)
            return self._answered >= ticket and self._save_failure is None

    def finish(self) -> None:
        """Tell the trainer to save and end."""
        self._stopping = True
        self._interrupt()

    def stop(self, timeout: float) -> None:
        """Kill a trainer that takes too long to finish: the store has all that it was given."""
        self.finish()
        if self._thread is not None:
            self._thread.join(timeout)
            if link := self._link:
                link.process.end("took too long to stop")
                self._thread.join(0.3)

    def _interrupt(self) -> None:
        self._interrupted.set()
        if link := self._link:
            link.finish()
            self._fed.set()

    def _supervise(self, predictors: Predictors) -> None:
        pause = FIRST_PAUSE
        while not self._stopping:
            self._interrupted.clear()
            started = time.monotonic()
            try:
                ending, fault = self._live(predictors)
            except OSError as error:
                ending, fault = f"could not be started: {error}", _OWN
            if self._interrupted.is_set() or self._stopping:
                continue
            pause = FIRST_PAUSE if time.monotonic() - started > HEALTHY or fault is _ANOTHERS else pause
            self._problems.report("trainer", f"{ending}. Serving goes on, and it is started again in {pause:g} s")
            self._interrupted.wait(pause)
            self._restarts += 1
            pause = min(fault.factor * pause, fault.longest_pause)

    def _live(self, predictors: Predictors) -> tuple[str, _Fault]:
        link = self._link = self._trainer.connect()
        if self._interrupted.is_set():
            link.finish()
        ending, limit, fault = None, self._map.service.trainer_timeout, _OWN
        try:
            setup = Setup(self._map.learner, self._map.service, self._state_dir, predictors.version > 0, self._task)
            link.connection.send(setup)
            while ending is None and link.connection.poll(patience := limit if link.feeder else limit * START_FACTOR):
                ending = self._hear(link, predictors, link.connection.recv())
            if ending is None:
                link.process.end(f"gave no sign of life for {patience:g} s")
        except (EOFError, OSError):
            ending = "was stopped" if link.finishing else None
        except Exception as error:
            log.exception("what the trainer sent could not be used")
            ending = f"sent something unusable ({type(error).__name__})"
        if ending is None:
            ending, during, links = link.process.end()
            if during not in (None, link.number):
                ending, fault = f"{ending}, while it worked for another task", _ANOTHERS
            elif during is not None and links > 1:
                fault = _HARMS_OTHERS
        link.shut(socket.SHUT_RDWR)
        with self._saves:
            self._link, link.ended = None, True
            self._saves.notify_all()
        self._fed.set()
        if link.feeder:
            link.feeder.join()
        self._trainer.release(link)
        return ending, fault

    def _hear(self, link: Link, predictors: Predictors, message: FromTrainer) -> str | None:
        """Returns how the trainer has ended, if it says that it has."""
        match message:
            case Refused(reason):
                self.refusal = reason
                return f"cannot start: {reason}"
            case Failed(reason):
                return f"failed with {reason}"
            case Finished():
                return "was stopped"
            case Ready(stamp):
                self.refusal = None
                feeder = threading.Thread(target=self._feed, args=(link, stamp), name="trainer feed", daemon=True)
                feeder.start()
                link.feeder = feeder
            case Progress():
                self._report, self._taken, self._training = message
                self._problems.clear("trainer")
            case Saved(number, ticket, failure):
                self._saved(number, ticket, failure)
            case update:
                self._take(update, predictors)
        return None

    def _take(self, update: Update, predictors: Predictors) -> None:
        self._stand_aside()
        if isinstance(update, ExportedPredictor):
            if predictor := predictors.prepare(update):
                self._models.append(predictor)
        elif isinstance(update, VirtualSensorModel):
            self._estimators.append(update)
        else:
            self._notices.append(update)
        self._on_news()

    def _saved(self, number: int, ticket: int, failure: str | None) -> None:
        if failure is None:
            self._backlog.saved = number
            self.saves += 1
            self._problems.clear("learner state")
        else:
            self._problems.report("learner state", f"cannot be written ({failure}); learning goes on")
        with self._saves:
            self._answered, self._save_failure = max(self._answered, ticket), failure
            self._saves.notify_all()

    def _feed(self, link: Link, stamp: float) -> None:
        """A trainer that falls behind blocks this thread alone, and its frames wait in the store."""
        backlog, ticket, next_save = self._backlog, self._answered, 0.0
        with suppress(OSError):
            for message in backlog.for_a_new_trainer(stamp):
                link.connection.send(message)
            while not link.ended:
                self._fed.clear()
                asked, finishing = self._asked, link.finishing
                for message in backlog.news():
                    link.connection.send(message)
                filling = backlog.unsaved_bytes > backlog.limit // 2 and time.monotonic() > next_save
                if asked > ticket or filling:
                    ticket, next_save = asked, time.monotonic() + ASK_TO_SAVE_EVERY
                    link.connection.send(Save(ticket))
                if finishing:
                    link.shut(socket.SHUT_WR)
                    return
                self._fed.wait(PLAIN_WAIT)
                time.sleep(GATHER)
                self._stand_aside()
