"""The routes of one task's dashboard, as a WSGI application."""

from __future__ import annotations

import re
from urllib.parse import parse_qs

from edge_runtime.dashboard.guard import Refused, Request, check_reader
from edge_runtime.dashboard.labelling import PageLabels
from edge_runtime.dashboard.routes import Handlers, Response, Routes, as_json, asset_route, metrics
from edge_runtime.dashboard.service_view import ServiceView
from edge_runtime.status.alarm_text import with_words
from sensor_adapters.decoders.labels import label_time
from sensor_adapters.errors import BadPayload

SPANS = (300, 3600, 86400, 7 * 86400)  # seconds
LONGEST_VIEW = 100 * 365.25 * 86400
LISTED = 1000  # labels or alarms, unless the request asks for another number


def _argument(request: Request, name: str, default: object) -> str:
    return str(parse_qs(request.get("QUERY_STRING", "")).get(name, [default])[-1])


def _time(request: Request, name: str, now: float) -> float:
    """As a label's times are written."""
    try:
        return label_time(_argument(request, name, "now"), now)
    except BadPayload:
        raise Refused(400, f"`{name}` is not a time") from None


def _range(request: Request, now: float) -> tuple[float, float]:
    start, end = _time(request, "from", now), _time(request, "to", now)
    if not 0 < end - start <= LONGEST_VIEW:
        raise Refused(400, "`from` must be before `to`, by at most 100 years")
    return start, end


def _limit(request: Request) -> int:
    limit = _argument(request, "limit", LISTED)
    if not (limit.isdecimal() and len(limit) < 10):
        raise Refused(400, "limit is a whole number")
    return int(limit)


class App(Routes):
    def __init__(self, view: ServiceView, labels: PageLabels, token: str | None) -> None:
        self.view, self._labels, self.token = view, labels, token

    def check(self, request: Request) -> None:
        check_reader(request, self.token)

    def route(self, path: str) -> Handlers:
        reads: Handlers = {
            "/healthz": self._health,
            "/metrics": lambda _: metrics([self.view]),
            "/api/status": lambda _: as_json(self.view.status_json()),
            "/api/history": self._history,
            "/api/health": self._health_over_time,
            "/api/channel": self._channel,
            "/api/moment": self._moment,
            "/api/events": lambda _: as_json({"events": self.view.activity.events()}),
        }
        if path in reads:
            return {"GET": reads[path]}
        if path == "/api/labels":
            return {"GET": self._list_labels, "POST": self._give_label}
        if path == "/api/alarms":
            return {"GET": self._list_alarms, "POST": self._answer_alarm}
        if path == "/api/silence":
            return {"POST": lambda request: as_json(self._labels.silence(request["wsgi.input"].read()))}
        if path == "/api/baseline":
            return {"POST": lambda _: as_json(self._labels.learn_baseline_again())}
        if redone := re.fullmatch(r"/api/labels/([^/]*)/redo", path):
            return {"POST": lambda _: as_json(self._labels.undo(redone[1], put_back=True))}
        if path.startswith("/api/labels/"):
            return {"DELETE": lambda _: as_json(self._labels.undo(path.rpartition("/")[2]))}
        return asset_route(path, "index.html")

    def _list_labels(self, request: Request) -> Response:
        return as_json({"labels": self._labels.newest(_limit(request))})

    def _list_alarms(self, request: Request) -> Response:
        return as_json({"alarms": list(map(with_words, self._labels.alarms(_limit(request))))})

    def _answer_alarm(self, request: Request) -> Response:
        return as_json({"alarms": list(map(with_words, self._labels.answer_alarm(request["wsgi.input"].read())))})

    def _give_label(self, request: Request) -> Response:
        ask, is_typed = (_argument(request, name, "false") == "true" for name in ("ask", "new"))
        answer = self._labels.give(request["wsgi.input"].read(), ask, is_typed)
        return as_json(answer, 200 if answer["asks"] else 201)

    def _health(self, _: Request) -> Response:
        health = self.view.health()
        return as_json(health, 200 if health["status"] == "ok" else 503)

    def _history(self, request: Request) -> Response:
        now, span = self.view.context.now(), _argument(request, "span", SPANS[0])
        if _argument(request, "from", ""):
            view = self.view.range(*_range(request, now), _argument(request, "sensor", "") or None)
        elif span in (known := [str(each) for each in SPANS]):
            view = self.view.view(int(span))
        else:
            raise Refused(400, f"span is one of {', '.join(known)}; or give `from` and `to`")
        shown = view["from"], view["to"]
        return as_json({**view, "labels": self._labels.lane(*shown), "alarms": self._labels.alarm_lane(*shown)})

    def _health_over_time(self, request: Request) -> Response:
        shown = _range(request, self.view.context.now())
        return as_json({**self.view.past.health(*shown), "alarms": self._labels.alarm_lane(*shown)})

    def _channel(self, request: Request) -> Response:
        shown = _range(request, self.view.context.now())
        return as_json(self.view.past.while_running(*shown, _argument(request, "name", "")))

    def _moment(self, request: Request) -> Response:
        time, within = _time(request, "time", self.view.context.now()), _argument(request, "within", 1)
        if not re.fullmatch(r"\d{1,7}(\.\d+)?", within):
            raise Refused(400, "within is a number of seconds")
        if (found := self.view.past.moment(time, float(within))) is None:
            raise Refused(404, "the history has no frame at that time")
        return as_json(found)
