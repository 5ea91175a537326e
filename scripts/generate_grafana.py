"""Writes the Grafana dashboard, whose panels share long queries: python -m scripts.generate_grafana"""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from edge_runtime.status.attention import LEVELS, Level, rank

PATH = Path(__file__).parents[1] / "configs/grafana/fleet.json"
UID = "edge-runtime-fleet"
SOURCE = {"type": "prometheus", "uid": "${datasource}"}
COLOURS = {"alarm": "red", "blind": "purple", "attention": "orange", "ok": "green"}
BLIND = rank("blind")
CHOSEN = 'instance="$instance", task="$task"'
UP = 'max by (instance) (up{job="edge-runtime"})'
STALE = 600  # seconds, as in the alert PredictionsStale

Json = dict[str, Any]


def _tasks(*more: str) -> str:
    """An earlier release has no `task_up`, and a task that could not start has nothing else."""
    return "{" + ", ".join(['__name__=~"edge_runtime_(task_up|build_info)"', *more]) + "}"


def _by_machine(query: str, *more: str) -> str:
    return f"max by ({', '.join(['instance', 'task', *more])}) ({query})"


def _because(query: str, reason: str) -> str:
    return f'label_replace({query}, "reason", "{reason}", "", "")'


def _machines(*matchers: str) -> str:
    """The level of each machine. One that has no level now is blind, and stays listed while its gateway is down."""
    only = "{" + ", ".join(matchers) + "}" if matchers else ""
    present, remembered = _by_machine(_tasks(*matchers)), _by_machine(f"last_over_time({_tasks(*matchers)}[$remember])")
    words = _by_machine(f"edge_runtime_condition_info{only}", "prediction", "sensors", "reason")
    without_level = {
        "the task could not start": _by_machine(f"edge_runtime_task_up{only} == 0"),
        "its release gives no level": present,
        "its gateway does not answer": f"({remembered} unless on (instance) {_tasks()})",
    }
    if not matchers:
        without_level["no machine of this gateway is known"] = f"({UP} unless on (instance) {remembered})"
    parts = [f"{words} * on (instance, task) group_left () {_by_machine(f'edge_runtime_level{only}')}"]
    parts += [_because(f"{query} * 0 + {BLIND}", reason) for reason, query in without_level.items()]
    return "\nor on (instance, task) ".join(parts)


def _mapping(words: Mapping[int, tuple[str, str]]) -> list[Json]:
    options = {str(value): {"text": text, "color": colour} for value, (text, colour) in words.items()}
    return [{"type": "value", "options": options}]


LEVEL_WORDS = _mapping({rank(level): (level, COLOURS[level]) for level in LEVELS})


def _panel(kind: str, title: str, place: Sequence[int], query: str, legend: str = "", **defaults: Any) -> Json:
    """Only a chart looks back. Elsewhere the last value of a dead gateway would look current."""
    now = kind in ("stat", "table")
    form = "table" if kind == "table" else "time_series"
    target = {"refId": "A", "expr": query, "instant": now, "range": not now, "format": form, "legendFormat": legend}
    return {
        "type": kind,
        "title": title,
        "gridPos": dict(zip("xywh", place, strict=True)),
        "datasource": SOURCE,
        "targets": [target | {"datasource": SOURCE}],
        "fieldConfig": {"defaults": defaults, "overrides": []},
        "options": {},
    }


def _count(level: Level, place: Sequence[int]) -> Json:
    query = f"count(({_machines()}) == {rank(level)}) or vector(0)"
    steps = [{"color": "text", "value": None}, {"color": COLOURS[level], "value": 1}]
    colours = {"color": {"mode": "thresholds"}, "thresholds": {"mode": "absolute", "steps": steps}}
    panel = _panel("stat", level.capitalize(), place, query, level, decimals=0, **colours)
    return panel | {"options": {"reduceOptions": {"calcs": ["lastNotNull"]}, "colorMode": "value", "graphMode": "none"}}


def _table(title: str, place: Sequence[int], query: str, columns: Mapping[str, str], **value: Any) -> Json:
    """`columns` has a heading for each label and for `Value`. The highest value is first."""
    panel = _panel("table", title, place, query, custom={"filterable": True})
    chosen = "&".join(f"var-{name}=${{__data.fields.{name}:percentencode}}" for name in ("instance", "task"))
    link = {
        "title": "Choose this machine",
        "url": f"/d/{UID}?{chosen}&${{datasource:queryparam}}&${{__url_time_range}}",
    }
    if "mappings" in value:
        value["custom.cellOptions"] = {"type": "color-background"}
    more = {"Value": value, "task": {"links": [link]} if "instance" in columns else {}}
    for name, heading in columns.items():
        settings = {"displayName": heading, **more.get(name, {})}
        properties = [{"id": key, "value": each} for key, each in settings.items()]
        panel["fieldConfig"]["overrides"].append(
            {"matcher": {"id": "byName", "options": name}, "properties": properties}
        )
    hidden = {name: True for name in ("Time", "instance", "task", "Value") if name not in columns}
    order = {name: index for index, name in enumerate(columns)}
    panel["transformations"] = [
        {"id": "sortBy", "options": {"sort": [{"field": "Value", "desc": True}]}},
        {"id": "organize", "options": {"excludeByName": hidden, "indexByName": order}},
    ]
    return panel | {"options": {"showHeader": True}}


def _fleet() -> list[Json]:
    machine = {"task": "Machine", "instance": "Gateway"}
    age = f"time() - {_by_machine('edge_runtime_last_prediction_timestamp_seconds')}"
    overlap = _by_machine('edge_runtime_phase{phase="overlap"} == 1')
    ready = _by_machine("edge_runtime_handover_ready")
    unplug = _by_machine("edge_runtime_handover_unplug == 1", "sensor")
    return [
        *(_count(level, (6 * place, 0, 6, 4)) for place, level in enumerate(LEVELS)),
        _table(
            "Machines, the worst first",
            (0, 4, 24, 12),
            f"sort_desc({_machines()})",
            {"Value": "Level", **machine, "prediction": "Prediction", "sensors": "Sensors", "reason": "Why"},
            mappings=LEVEL_WORDS,
        ),
        _table("Gateways that are down", (0, 16, 6, 7), f"{UP} == 0", {"instance": "Gateway"}),
        _table(
            "Stale predictions", (6, 16, 8, 7), f"sort_desc({age} > {STALE})", {**machine, "Value": "Age"}, unit="s"
        ),
        _table(
            "Handovers",
            (14, 16, 10, 7),
            f"sort_desc({unplug} or on (instance, task) ({ready} == 1 or {ready} and {overlap}))",
            {**machine, "Value": "Verdict", "sensor": "Takes over from"},
            mappings=_mapping({0: ("keep the old sensors", "blue"), 1: ("ready: read the verdict", "orange")}),
        ),
    ]


def _machine() -> list[Json]:
    def own(metric: str, *labels: str) -> str:
        return _by_machine(f"edge_runtime_{metric}{{{CHOSEN}}}", *labels)

    row = {"type": "row", "title": "One machine", "collapsed": False, "panels": []}
    now = {"Value": "Level", "prediction": "Prediction", "sensors": "Sensors", "reason": "Why"}
    sensors = {"sensor": "Sensor", "state": "State"}
    level = _by_machine(_machines(CHOSEN))
    classes = own("prediction", "class")
    bars = {"drawStyle": "line", "lineInterpolation": "stepAfter", "fillOpacity": 40}
    grey = {"mode": "fixed", "fixedColor": "gray"}
    return [
        row | {"gridPos": {"x": 0, "y": 23, "w": 24, "h": 1}},
        _table("Now", (0, 24, 16, 5), _machines(CHOSEN), now, mappings=LEVEL_WORDS),
        _table("Sensors", (16, 24, 8, 5), f"{own('sensor_state', 'sensor', 'state')} == 1", sensors),
        _panel("state-timeline", "Level", (0, 29, 24, 4), level, "level", mappings=LEVEL_WORDS, color=grey),
        _panel("timeseries", "Prediction", (0, 33, 8, 7), classes, "{{class}}", min=0, max=1, custom=bars),
        _panel(
            "timeseries",
            "Confidence",
            (8, 33, 8, 7),
            own("prediction_confidence_ratio"),
            "confidence",
            unit="percentunit",
            min=0,
            max=1,
        ),
        _panel("timeseries", "Novelty (1 is the alarm level)", (16, 33, 8, 7), own("novelty_ratio"), "novelty", min=0),
    ]


def _variables() -> list[Json]:
    def chosen(name: str, label: str, series: str) -> Json:
        query = f"label_values({series}, {name})"
        return {"name": name, "label": label, "type": "query", "datasource": SOURCE, "query": query, "refresh": 2}

    spans = ["1h", "1d", "7d"]
    return [
        {"name": "datasource", "label": "Prometheus", "type": "datasource", "query": "prometheus"},
        {
            "name": "remember",
            "label": "List a lost machine for",
            "type": "custom",
            "query": ",".join(spans),
            "current": {"text": "1d", "value": "1d"},
            "options": [{"text": each, "value": each, "selected": each == "1d"} for each in spans],
        },
        chosen("instance", "Gateway", 'up{job="edge-runtime"}') | {"sort": 1},
        chosen("task", "Machine", _tasks('instance="$instance"')) | {"sort": 1},
    ]


def dashboard_text() -> str:
    dashboard = {
        "id": None,
        "uid": UID,
        "title": "edge-runtime fleet",
        "tags": ["edge-runtime"],
        "timezone": "browser",
        "editable": True,
        "schemaVersion": 38,
        "version": 1,
        "refresh": "30s",
        "time": {"from": "now-24h", "to": "now"},
        "templating": {"list": _variables()},
        "panels": [{"id": number, **panel} for number, panel in enumerate([*_fleet(), *_machine()], 1)],
    }
    return json.dumps(dashboard, indent=2) + "\n"


if __name__ == "__main__":
    PATH.write_text(dashboard_text(), encoding="utf-8")
