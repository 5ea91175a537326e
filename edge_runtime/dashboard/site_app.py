"""The routes of a service with several tasks: all machines at the top, and each one's own under `/tasks/NAME/`."""

from __future__ import annotations

import socket
from collections.abc import Callable, Mapping
from urllib.parse import quote

from edge_runtime import __version__
from edge_runtime.dashboard.app import App
from edge_runtime.dashboard.guard import Refused, Request, check_reader
from edge_runtime.dashboard.routes import Handlers, Response, Routes, as_json, asset_route, metrics
from edge_runtime.status.site import SiteTrouble, task_rows

TASKS = "/tasks/"


class SiteApp(Routes):
    """Each task has its own token, and a request sees the tasks whose token it has."""

    def __init__(self, trouble: Callable[[], SiteTrouble]) -> None:
        self.apps: Mapping[str, App] = {}  # replaced, never changed
        self._trouble = trouble

    def answer(self, request: Request) -> Response:
        if not request["PATH_INFO"].startswith(TASKS):
            return super().answer(request)
        written, slash, rest = request["PATH_INFO"].removeprefix(TASKS).partition("/")
        name = written.encode("latin-1").decode(errors="replace")
        if (app := self.apps.get(name)) is None:
            raise Refused(404, "no task of this name is running here")
        if not slash:  # The page's own addresses are relative.
            return as_json({}, 308, ("Location", f"./{quote(name, safe='')}/"))
        return app.answer({**request, "PATH_INFO": f"/{rest}"})

    def route(self, path: str) -> Handlers:
        reads = {"/healthz": self._health, "/metrics": self._metrics, "/api/tasks": self._tasks}
        if path in reads:
            return {"GET": reads[path]}
        if path.startswith("/api/"):
            raise Refused(404, f"this gateway has several tasks, so put {TASKS}NAME before {path}")
        return asset_route(path, "site.html")

    def check(self, request: Request) -> None:
        self._readable(request)

    def _readable(self, request: Request) -> dict[str, App]:
        readable, refusal = {}, Refused(503, "no task is running just now")
        for name, app in self.apps.items():
            try:
                check_reader(request, app.token)
                readable[name] = app
            except Refused as error:
                refusal = refusal if refusal.status == 401 else error
        if not readable:
            raise refusal
        return readable

    def _health(self, _: Request) -> Response:
        each = [app.view.health() for app in self.apps.values()]
        turning = all(health["status"] == "ok" for health in each)
        predicting = bool(each) and all(health["predicting"] for health in each) and not self._trouble()["failed"]
        return as_json({"status": "ok" if turning else "stalled", "predicting": predicting}, 200 if turning else 503)

    def _tasks(self, request: Request) -> Response:
        statuses, trouble = {name: app.view.status() for name, app in self._readable(request).items()}, self._trouble()
        gateway = {"host": socket.gethostname(), "version": __version__, "problems": trouble["problems"]}
        unlisted = len(self.apps) - len(statuses)
        return as_json({**gateway, "tasks": task_rows(statuses, trouble["failed"]), "unlisted": max(unlisted, 0)})

    def _metrics(self, request: Request) -> Response:
        return metrics([app.view for app in self._readable(request).values()], self._trouble()["failed"])
