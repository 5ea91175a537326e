"""The routes of a service with several tasks: all machines at the top, and each one's own under `/tasks/NAME/`."""

from __future__ import annotations

import socket
from collections.abc import Callable, Mapping
from hashlib import sha256
from urllib.parse import quote, unquote_to_bytes

from edge_runtime import __version__
from edge_runtime.dashboard.app import App
from edge_runtime.dashboard.guard import Refused, Request, check_reader
from edge_runtime.dashboard.routes import Handlers, Response, Routes, as_json, asset_route, metrics
from edge_runtime.status.site import SiteTrouble, task_rows

TASKS = "/tasks/"
#: Anyone may ask for it, so it says nothing about the plant. Its links hold only under `TASKS`, so it is no asset.
_NO_MACHINE = """\
<!doctype html>
<html lang="en">
<head>
  <meta charset="utf-8">
  <meta name="viewport" content="width=device-width, initial-scale=1">
  <title>No such machine · edge-runtime</title>
  <link rel="icon" href="../../assets/icon.svg">
  <link rel="stylesheet" href="../../assets/base.css">
</head>
<body>
  <header>
    <img src="../../assets/icon.svg" width="36" height="36" alt="">
    <div><h1>No such machine</h1></div>
  </header>
  <main>
    <section class="card">
      <p>No machine of this name is running on this gateway.
        It may have been removed or renamed, or its map may have a mistake.</p>
      <p><a href="../../">All machines</a></p>
    </section>
  </main>
</body>
</html>
"""


class _Tokens:
    """Those of a request. A browser does not know which is whose, so it sends all but one as `Further-Tokens`."""

    def __init__(self, request: Request) -> None:
        self._request = request
        # Digests, so that the time that a comparison takes tells nothing of a token.
        written = request.get("HTTP_FURTHER_TOKENS", "").split(",")
        self._further = {sha256(unquote_to_bytes(each.strip())).digest() for each in written}

    def request_for(self, app: App) -> Request:
        """With the task's own token in the usual place, if it is among them."""
        if app.token is None or sha256(app.token.encode()).digest() not in self._further:
            return self._request
        return {**self._request, "HTTP_AUTHORIZATION": f"Bearer {app.token}"}


class SiteApp(Routes):
    """Each task has its own token, and a request sees the tasks whose tokens it has."""

    def __init__(self, trouble: Callable[[], SiteTrouble]) -> None:
        self.apps: Mapping[str, App] = {}  # replaced, never changed
        self._trouble = trouble

    def answer(self, request: Request) -> Response:
        if not request["PATH_INFO"].startswith(TASKS):
            return super().answer(request)
        written, slash, rest = request["PATH_INFO"].removeprefix(TASKS).partition("/")
        name = written.encode("latin-1").decode(errors="replace")
        if not slash:  # The page's own addresses are relative.
            return as_json({}, 308, ("Location", f"./{quote(name, safe='')}/" if name else "../"))
        if app := self.apps.get(name):
            return app.answer({**_Tokens(request).request_for(app), "PATH_INFO": f"/{rest}"})
        if rest:
            raise Refused(404, "no task of this name is running here")
        return Response(_NO_MACHINE.encode(), "text/html; charset=utf-8", 404)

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
        tokens = _Tokens(request)
        for name, app in self.apps.items():
            try:
                check_reader(tokens.request_for(app), app.token)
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
        readable, trouble = self._readable(request), self._trouble()
        statuses = {name: app.view.status() for name, app in readable.items()}
        gateway = {"host": socket.gethostname(), "version": __version__, "problems": trouble["problems"]}
        # Tasks that need no token answer to a wrong one too.
        token_fits = any(app.token is not None for app in readable.values())
        access = {"unlisted": max(len(self.apps) - len(readable), 0), "token_fits": token_fits}
        return as_json({**gateway, "tasks": task_rows(statuses, trouble["failed"]), **access})

    def _metrics(self, request: Request) -> Response:
        return metrics([app.view for app in self._readable(request).values()], self._trouble()["failed"])
