"""Statuses of machines in known states, made by a real pipeline."""

import time
from typing import NamedTuple

from edge_runtime import __version__
from edge_runtime.records import iso_time
from edge_runtime.status.attention import assess
from tests.pipeline.parts import Bench, frozen, make_map, reports

SOURCE = {"type": "mqtt", "connected": True, "connects": 1, "error": None}


def status_of(x=-3.0, *, classes=("ok", "worn"), model=True, sensors=None, until=10, name="pump", **task):
    """After ten seconds in which the sensor `a` reads `x`, as a running service would give it now.

    Below 0 is the first class. With `x=None` nothing has been read.
    """
    sensor_map = make_map(sensors, name=name, classes=list(classes), **task)
    weights = [[-1, 1, *[0] * (len(classes) - 2)]]
    bench = Bench(sensor_map, updates=[frozen(weights, classes=classes)] if model else [])
    others = [each for other in sensors or () if other != "a" for each in reports(other, 0, 2)]
    bench.play(*([] if x is None else reports("a", 0, 10, x)), *others, until=until)
    start, current = time.time() - until, bench.pipeline.current(until)

    def show(moment):
        return iso_time(round(start + moment, 3))

    status = {
        "running": True,
        **bench.pipeline.status(show),
        "time": show(until),
        "current": current.as_json(show) if current else None,
        "behind": [],
        "host": "gateway",
        "pid": 1,
        "version": __version__,
        "uptime": until,
        "valid_for": 40,
        "problems": {},
        "sources": {"plant": SOURCE},
        "outputs": {},
        "trainer": {"state": "resting", "pid": 2, "restarts": 0, "behind": 0, "journal_bytes": 0, "dropped": 0},
        "recording": {"written_bytes": 0, "dropped": 0},
    }
    return assessed(status)


def assessed(status):
    return status | {"condition": assess(status)}


def in_overlap(status, reason=None, seconds=60):
    """With a verdict on the sensor `b`, which is ready unless there is a reason."""
    sides = {"unplug": [], "keep": ["a"]} if reason else {"unplug": ["a"], "keep": []}
    verdict = {"ready": not reason, "reason": reason, "sensors": [], "newcomers": ["b"], **sides}
    changes = {
        "phase": "overlap",
        "sensors": status["sensors"] | {"b": status["sensors"]["a"] | {"role": "newcomer"}},
        "overlap": {"started": iso_time(time.time() - seconds), "newcomers": ["b"]},
        "handover": verdict | {"frames": 200, "agreement": 0.97, "classes": {}},
    }
    return assessed(status | changes)


class Known(NamedTuple):
    status: dict
    level: str
    prediction: str | None
    note: str | None  # the first


def known_states():
    well = status_of()
    strange = assessed(well | {"current": well["current"] | {"novelty": 2.5, "unfamiliar": True}})
    [alarm] = status_of(3)["alarms"]
    trend = {"level": "warning", "cause": "trend", "kind": "trend", "trends": [{"channel": "a.x"}]}
    limits = [{"channel": "a.x", "below": -2}]
    return {
        "well": Known(well, "ok", "ok", None),
        "fault": Known(status_of(3), "alarm", "worn", "fault: worn"),
        "unfamiliar": Known(strange, "attention", "ok", "unfamiliar readings, not confirmed yet"),
        "warning": Known(assessed(well | {"alarms": [alarm | trend]}), "attention", "ok", "slow change: a.x"),
        "limit": Known(status_of(limits=limits), "alarm", "ok", "limit exceeded: a.x"),
        "unplugged": Known(status_of(None), "blind", None, "no sensor online"),
        "outage": Known(status_of(until=30), "blind", None, "no sensor online"),
        "untaught": Known(status_of(model=False), "blind", None, "no model"),
        "unsure": Known(
            status_of(-0.1, threshold=0.9),
            "blind",
            "unknown",
            "the prediction is unknown: the confidence is below task.threshold",
        ),
        "dead": Known(status_of(sensors={"a": {}, "b": {}}, settle=20), "attention", "ok", "b is dead"),
        "handover": Known(in_overlap(well), "attention", "ok", "handover ready (Safe to unplug a)"),
    }
