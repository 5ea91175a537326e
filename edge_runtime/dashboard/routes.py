"""What the dashboard's WSGI applications have in common: the page's files, the guards and the form of an answer."""

from __future__ import annotations

import gzip
import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from functools import cache
from http import HTTPStatus
from importlib.resources import files
from typing import Any, NamedTuple

from edge_runtime.dashboard.guard import Refused, Request, check_writer
from edge_runtime.dashboard.service_view import ServiceView
from sensor_adapters.errors import InputError

_ASSETS = {
    f"/assets/{name}": name
    for name in (
        *("icon.svg", "base.css", "page.css", "base.js", "access.js", "timeline.js", "cards.js", "labels.js"),
        *("page.js", "site.html", "site.js", "watch.js", "plots.js", "past.js"),
        *("controls.js", "condition.js", "health.js"),
        *("uplot/uPlot.iife.min.js", "uplot/uPlot.min.css", "uplot/LICENSE"),
    )
}
_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
_HEADERS = [
    ("Content-Security-Policy", "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"),
    ("Cross-Origin-Resource-Policy", "same-origin"),
    ("X-Content-Type-Options", "nosniff"),
    ("Referrer-Policy", "same-origin"),
    ("Cache-Control", "no-store"),
]
_COMPRESS_FROM = 1400  # bytes, or about one packet


class Response(NamedTuple):
    body: bytes
    kind: str = "application/json"
    status: int = 200
    headers: tuple[tuple[str, str], ...] = ()


def as_json(value: object, status: int = 200, *headers: tuple[str, str]) -> Response:
    return Response(json.dumps(value, separators=(",", ":")).encode() + b"\n", status=status, headers=headers)


@cache
def _asset(name: str) -> Response:
    kind = _TYPES.get(name.rpartition(".")[2], "text/plain")
    return Response(files(__package__).joinpath(f"assets/{name}").read_bytes(), f"{kind}; charset=utf-8")


Handlers = dict[str, Callable[[Request], Response]]  # by method


def asset_route(path: str, index: str) -> Handlers:
    if (name := index if path == "/" else _ASSETS.get(path)) is None:
        raise Refused(404, "there is nothing at this address")
    return {"GET": lambda _: _asset(name)}


def metrics(views: Iterable[ServiceView], failed: Iterable[str] = ()) -> Response:
    from edge_runtime.dashboard.prometheus import CONTENT_TYPE, exposition

    return Response(exposition([(view.status(), view.counts) for view in views], failed), CONTENT_TYPE)


class Routes(ABC):
    """The page's own files and `/healthz` say nothing about the plant, and are open to all. The rest is guarded."""

    @abstractmethod
    def route(self, path: str) -> Handlers:
        """Raises Refused."""

    @abstractmethod
    def check(self, request: Request) -> None:
        """Raises Refused for one who may not read."""

    def __call__(self, request: Request, start_response: Callable[..., Any]) -> Iterable[bytes]:
        try:
            answer = self.answer(request)
        except Refused as refusal:
            challenge = [("WWW-Authenticate", "Bearer")] if refusal.status == 401 else []
            answer = as_json({"error": str(refusal)}, refusal.status, *challenge)
        except (InputError, OSError) as error:
            answer = as_json({"error": str(error)}, 400 if isinstance(error, InputError) else 500)
        body, headers = answer.body, [*_HEADERS, *answer.headers, ("Content-Type", answer.kind)]
        if len(body) >= _COMPRESS_FROM and "gzip" in request.get("HTTP_ACCEPT_ENCODING", ""):
            body = gzip.compress(body, compresslevel=1)
            headers.append(("Content-Encoding", "gzip"))
        headers.append(("Content-Length", str(len(body))))
        start_response(f"{answer.status} {HTTPStatus(answer.status).phrase}", headers)
        return [] if request["REQUEST_METHOD"] == "HEAD" else [body]

    def answer(self, request: Request) -> Response:
        path, method = request["PATH_INFO"], request["REQUEST_METHOD"]
        handlers = self.route(path)
        if (handle := handlers.get("GET" if method == "HEAD" else method)) is None:
            allowed = [*handlers, "HEAD"] if "GET" in handlers else [*handlers]
            return as_json({"error": f"use {' or '.join(handlers)}"}, 405, ("Allow", ", ".join(allowed)))
        if path not in (*_ASSETS, "/", "/healthz"):
            self.check(request)
        if method not in ("GET", "HEAD"):
            check_writer(request)
        return handle(request)
