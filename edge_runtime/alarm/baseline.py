"""The first stretch of running, which the map says is normal."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from edge_runtime.common.micros import seconds
from edge_runtime.records import Event
from edge_runtime.sensor_map.task import TaskSettings
from edge_runtime.status.snapshot import BaselineStatus
from edge_runtime.store.ledger import LabelEntry, Ledger
from edge_runtime.store.ledger.entries import BASELINE
from trainer.saving import Unsaved

MOSTLY = 0.75
LONGEST_STEP = 600.0  # seconds between two messages that count as running


@dataclass
class Baseline:
    """How much of the baseline has been learned. Times are microseconds.

    Its frames are in the ledger as one entry, so it outlasts the learner's state.
    """

    _ledger: Unsaved[Ledger]
    _emit: Unsaved[Callable[[Event], None]]
    learned: float = 0.0  # seconds
    done: bool = False
    last: int | None = None
    mostly: float | None = None  # the stamp from which a predictor has seen enough of it

    def __post_init__(self) -> None:
        self.done = bool(self.entries())  # if the runtime's state is lost, what runs now may not be normal

    def entries(self) -> list[LabelEntry]:
        return [each for each in self._ledger.entries() if each.origin == BASELINE and not each.undone]

    @property
    def span(self) -> tuple[float, ...]:
        """Its first and its last stamp, once it is learned."""
        own = self.entries() if self.done else []
        return (seconds(min(x.first for x in own)), seconds(max(x.last for x in own))) if own else ()

    def under_way(self, task: TaskSettings) -> bool:
        return task.baseline is not None and not self.done

    def count(self, time: int, task: TaskSettings) -> None:
        since = 0.0 if self.last is None else seconds(time - self.last)
        self.learned += min(since, LONGEST_STEP) if task.every == "message" else task.every
        self.last = time
        if self.mostly is None or self.learned <= MOSTLY * (task.baseline or 0):
            self.mostly = seconds(time)
        if self.learned >= (task.baseline or 0) - 1e-6:
            self.done = True
            self._emit(Event(seconds(time), "baseline_learned"))

    def interrupt(self) -> None:
        self.last = None

    def begin(self, time: float) -> None:
        self.learned, self.done, self.last, self.mostly = 0.0, False, None, None
        self._emit(Event(time, "baseline_started"))

    def status(self, task: TaskSettings) -> BaselineStatus | None:
        if task.baseline is None:
            return None
        return {"done": self.done, "learned": round(self.learned, 3), "needed": task.baseline}
