"""What the dashboard knows of the service, gathered so that no number of browsers adds to the pipeline's work."""

from __future__ import annotations

import logging
import math
import threading
import time
from collections.abc import Callable
from typing import Any

from edge_runtime.dashboard.activity import Activity
from edge_runtime.dashboard.counts import Counts
from edge_runtime.dashboard.lanes import with_reported
from edge_runtime.dashboard.rates import Rates
from edge_runtime.outputs import Context, Status
from edge_runtime.records import current_for
from edge_runtime.status.alarm_text import with_words
from edge_runtime.status.attention import assess
from edge_runtime.status.handover import verdict_words
from edge_runtime.status.reason_text import reason_text
from edge_runtime.status.text import model_lines
from edge_runtime.store.history import Past
from edge_runtime.store.history.past import STEPS

log = logging.getLogger(__name__)

FRESH = 0.25  # seconds for which one status serves every request
REST = 20  # times as long as the predictions of a span took to read, for which they serve every request


class ServiceView:
    def __init__(self, context: Context, clock: Callable[[], float] = time.monotonic) -> None:
        self.activity, self.counts = Activity(), Counts()
        self.context, self._clock = context, clock
        self._rates = Rates(context.now())
        self._fetching, self._taking = threading.Lock(), threading.Lock()
        self._reading = threading.Lock()
        self._predictions: dict[int, tuple[float, dict[str, Any]]] = {}  # by span, with the time they hold until
        self._status = context.status()
        self._fetched_at, self._heard_at = -math.inf, self._clock()
        self._taken_at = self._heard_at

    def hear(self, status: Status) -> None:
        """Take a status from the serving loop, which shows that it is turning."""
        self._heard_at = self._clock()
        self._take(status)

    def health(self) -> dict[str, Any]:
        """Never waits for the pipeline, so it answers when that is stuck."""
        turning = self._clock() - self._heard_at < self._status["valid_for"]
        return {"status": "ok" if turning else "stalled", "predicting": turning and bool(self._status["current"])}

    def status(self) -> Status:
        # While one request waits for the pipeline, the others make do with the last status.
        if self._clock() - self._fetched_at > FRESH and self._fetching.acquire(blocking=False):
            try:
                self._take(self.context.status())
                self._fetched_at = self._clock()
            finally:
                self._fetching.release()
        stuck = self._clock() - self._taken_at > current_for(self.context.sensor_map.task.every)
        if not stuck:
            return self._status
        status: Status = {**self._status, "current": None}
        return {**status, "condition": assess(status)}

    def status_json(self) -> dict[str, Any]:
        """As `status --json` has it, with each sensor's rate, the frame period, and words for people."""
        status = self.status()
        return {
            **status,
            "sensors": {name: {**each, "rate": self._rates.of(name)} for name, each in status["sensors"].items()},
            "alarms": list(map(with_words, status["alarms"])),
            "every": self.context.sensor_map.task.every,
            "handover": (verdict := status["handover"]) and {**verdict, "words": verdict_words(verdict)},
            "reason_text": reason_text((current := status["current"]) and current["reason"]),
            "advice": list(model_lines(status)),
        }

    def view(self, span: int) -> dict[str, Any]:
        """The last seconds. It is asked for all the time, so it holds no plots."""
        now = self.context.now()
        own = {"from": now - span, "to": now, "step": span / STEPS, "predictions": [], "models": self.activity.models()}
        # While one request waits for the disk, the others make do with the last predictions.
        if self._clock() >= self._predictions.get(span, (-math.inf,))[0] and self._reading.acquire(blocking=False):
            began, found = time.thread_time(), {}
            try:
                found = self.past.predictions(now - span, now)
            except OSError as error:  # The page must go on showing the present, and says this beside its plots.
                log.debug("the history cannot be read: %s", error)
            finally:
                self._predictions[span] = self._clock() + REST * (time.thread_time() - began), found
                self._reading.release()
        return own | self._predictions.get(span, (0.0, {}))[1] | self.activity.lanes(now - span, now)

    @property
    def past(self) -> Past:
        assert self.context.past is not None
        return self.context.past

    def range(self, start: float, end: float, sensor: str | None) -> dict[str, Any]:
        view = self.past.view(start, end, sensor)
        lanes = self.activity.lanes(start, min(end, self.context.now()))
        return view | lanes | {"sensors": with_reported(lanes["sensors"], view["sensors"], view["step"])}

    def _take(self, status: Status) -> None:
        with self._taking:
            self._rates.update(status["sensors"])
            self._status, self._taken_at = status, self._clock()
