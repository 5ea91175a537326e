"""The status as it is retained on a broker, where it may be read long after it was true."""

from __future__ import annotations

import json
import math
from typing import Any

from edge_runtime.records import iso_time
from edge_runtime.status.snapshot import Status
from sensor_adapters.decoders.values import to_time
from sensor_adapters.limits import NESTING
from sensor_adapters.topics import check_filter, has_wildcard

VALID_FOR = 40  # seconds, for a status that does not say

Retained = dict[str, Any]  # Anyone on the broker may have written it.


def to_retain(status: Status) -> Retained:
    """It has no `prediction` or `current`. `predicted` is what was current at its time, and says when it lapses."""
    shown = {key: value for key, value in status.items() if key not in ("prediction", "current")}
    if current := status.get("current"):
        shown["predicted"] = {**current, "valid_until": iso_time(to_time(status["time"]) + status["valid_for"])}
    elif "current" in status:
        shown["predicted"] = None
    return {"status": "online", **shown}


def object_in(payload: bytes) -> dict[str, Any]:
    """Empty where the payload is no JSON object. What it returns can be written as strict JSON again."""
    try:
        found = json.loads(payload, parse_constant=_finite, parse_float=_finite)
    except (ValueError, RecursionError):
        return {}
    return found if isinstance(found, dict) and not _is_too_deep(found) else {}


def _finite(text: str) -> float | None:
    return number if math.isfinite(number := float(text)) else None


def _is_too_deep(value: dict[str, Any]) -> bool:
    level: list[Any] = [value]
    for _ in range(NESTING):
        inner = (x for each in level for x in (each.values() if isinstance(each, dict) else each))
        if not (level := [each for each in inner if isinstance(each, (dict, list))]):
            return False
    return True


def is_a_task(status: Retained) -> bool:
    """Whether a message is the status of one of our tasks. Many other devices publish a `/status` too."""
    return status.get("status") in ("online", "offline") and {"task", "running"} <= status.keys()


def is_recent(status: Retained, now: float) -> bool:
    """Whether a status is still valid. A broker that dies with a gateway may keep its last status for ever."""
    try:
        return bool(abs(now - to_time(status["time"])) <= status.get("valid_for", VALID_FOR))
    except (LookupError, TypeError, ValueError):
        return False


def gateway_topic(status: Retained, topic: str) -> str | None:
    """Where the will is, if the output to `topic` shares its connection with other tasks."""
    outputs = status.get("outputs")
    listed = [each for each in outputs.values() if isinstance(each, dict)] if isinstance(outputs, dict) else []
    own = [each for each in listed if each.get("topic") == topic]  # another output may be on another broker
    return next((each["gateway"] for each in own or listed if is_topic(each.get("gateway"))), None)


def is_topic(name: object) -> bool:
    """Whether subscribing to it gives that one topic."""
    if not isinstance(name, str) or has_wildcard(name) or name.startswith("$share"):
        return False
    try:
        check_filter(name)
    except ValueError:
        return False
    return True
