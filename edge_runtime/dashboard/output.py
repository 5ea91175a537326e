"""The dashboard as one of the service's outputs."""

from __future__ import annotations

import logging
import os

from edge_runtime.common.token_bucket import TokenBucket
from edge_runtime.dashboard.app import App
from edge_runtime.dashboard.labelling import PageLabels
from edge_runtime.dashboard.pages import Pages
from edge_runtime.dashboard.service_view import ServiceView
from edge_runtime.outputs import Context, Output, Status
from edge_runtime.records import Event, Prediction, Record
from edge_runtime.sensor_map.dashboard import SHORTEST_TOKEN, TOKEN_ADVICE, DashboardSettings
from edge_runtime.status.snapshot import OutputStatus
from edge_runtime.store.state import StateDir
from sensor_adapters.errors import InputError
from trainer.interface import State

log = logging.getLogger(__name__)

PART = "dashboard"  # of the state directory, and of the problems
SAVES_AT_ONCE = 5  # for events, beyond one in each `service.save_every`


class Dashboard(Output):
    """Where the port or the token cannot be had, that is a problem in the status, and it keeps trying."""

    def __init__(self, settings: DashboardSettings, context: Context) -> None:
        self._settings, self._context, self._state_dir = settings, context, StateDir(context.state_dir)
        self._view = ServiceView(context)
        self._activity = self._view.activity
        self._pages = context.pages if isinstance(context.pages, Pages) else Pages()
        self._address, self._task = (settings.host, settings.port), context.sensor_map.task.name
        self._url: str | None = None
        self._token: str | None = None
        self._saves = TokenBucket(1 / context.sensor_map.service.save_every, SAVES_AT_ONCE)
        self._saved = (0, 0, context.now())  # changes, predictions and time
        self._restore()
        self._activity.resume(context.status(), context.now())
        self._open()

    def send(self, record: Record) -> None:
        if isinstance(record, Prediction):
            self._activity.add_prediction(record)
            self._view.counts.add_prediction(record.prediction, self._context.now() - record.time)
        elif isinstance(record, Event):
            self._activity.add_event(record)
            self._view.counts.events[record.event] += 1

    def update(self, status: Status) -> None:
        self._view.hear(status)
        if self._url is None:
            self._open()

    def flush(self, sync: bool) -> None:
        changes, predictions, time = self._saved
        overdue = abs(self._context.now() - time) >= self._context.sensor_map.service.save_every
        if changes != self._activity.changes and not self._saves.wait():
            self._save()
            self._saves.spend(1)
        elif overdue and predictions != self._view.counts.predicted:
            self._save()

    def report(self) -> OutputStatus:
        return {"url": self._url}

    def suits(self, context: Context) -> bool:
        """A reload is also how a new token in the same file takes effect."""
        try:
            same = self._settings.read_token() == self._token
        except InputError:
            return False
        if same := same and context.sensor_map.task == self._context.sensor_map.task:
            self._context = self._view.context = context
        return same

    def close(self) -> None:
        if self._url:
            self._pages.remove(self._address, self._task)
        self._context.problems.forget(PART)
        self._save()

    def _open(self) -> None:
        host, port = self._address
        try:
            self._token = self._settings.read_token()
            if self._token is not None and len(self._token) < SHORTEST_TOKEN:
                raise InputError(f"the token needs {TOKEN_ADVICE}")
            app = App(self._view, PageLabels(self._context), self._token)
            self._url = self._pages.add(self._address, self._task, app)
        except InputError as error:
            self._context.problems.report(PART, f"{error}; serving goes on without the page")
        except OSError as error:
            where, reason = f"{host} port {port}" if port else host, os.strerror(error.errno or 0)
            self._context.problems.report(
                PART, f"cannot listen on {where} ({reason}); serving goes on without the page"
            )
        else:
            self._context.problems.clear(PART)

    def _restore(self) -> None:
        try:
            if saved := self._state_dir.load(PART):
                self._activity.restore(saved.meta)
        except OSError as error:
            log.warning("the dashboard starts without its lanes and events: %s", error)

    def _save(self) -> None:
        saved = (self._activity.changes, self._view.counts.predicted, now := self._context.now())
        self._state_dir.save(PART, State({}, self._activity.state(now)))
        self._saved = saved
