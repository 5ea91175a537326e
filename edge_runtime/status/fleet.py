"""Every machine on a broker with its condition, from the status that each leaves retained."""

from __future__ import annotations

import json
import sys
from typing import NamedTuple, cast

from edge_runtime.common.natural_order import natural
from edge_runtime.status.attention import LEVELS, UNREADABLE, assess, blind
from edge_runtime.status.census import Census
from edge_runtime.status.fleet_table import INCOMPLETE, NOTHING_RETAINED, count_text, fleet_text
from edge_runtime.status.retained import Retained, gateway_topic, is_recent, object_in
from edge_runtime.status.snapshot import Condition, Status
from sensor_adapters.sources.settings import mqtt_from_url

__all__ = ["Fleet", "Survey", "find_gateways", "fleet_text", "show_fleet", "survey"]

Fleet = dict[str, Retained]


class Survey(NamedTuple):
    fleet: Fleet  # the newest status under each output's topic, with its `condition`, the worst first
    complete: bool  # or else the broker may have dropped some


def survey(url: str) -> Survey:
    """A topic in the URL narrows the search."""
    return _surveyed(Census(*mqtt_from_url(url)).take())


def _surveyed(census: Census) -> Survey:
    fleet = {topic: _judged(topic, census) for topic in sorted(census.statuses, key=natural)}
    ordered = sorted(fleet.items(), key=lambda each: LEVELS.index(each[1]["condition"]["level"]))
    return Survey(dict(ordered), census.complete)


def find_gateways(url: str) -> Fleet:
    return survey(url).fleet


def _judged(topic: str, census: Census) -> Retained:
    status = census.statuses[topic]
    will = gateway_topic(status, topic)
    if status["status"] == "offline":
        return _gone(status, "offline", "stopped, or cut off from the broker")
    if will and census.gateways.get(will) == "offline":
        return _gone(status, "offline", "its gateway is offline")
    if not is_recent(status, census.heard_at[topic]):
        if topic in census.live:  # A bridge between brokers may pass on an old status as a new message.
            return _lapsed(status, "its status came late, or its clock is off")
        return _gone(status, "stale", "it has gone silent, or its clock is off" if "time" in status else UNREADABLE)
    condition = _condition(status, census.predictions.get(topic))
    if will and census.gateways.get(will) != "online":
        condition["level"] = min(condition["level"], "attention", key=LEVELS.index)
        condition["notes"].append("its gateway's topic cannot be read, so it may be offline")
    return status | {"condition": condition}


def _gone(status: Retained, word: str, note: str) -> Retained:
    return _lapsed(status, note) | {"status": word, "running": False}


def _lapsed(status: Retained, note: str) -> Retained:
    return status | ({"predicted": None} if "predicted" in status else {}) | {"condition": blind(note)}


def _condition(status: Retained, prediction: bytes | None) -> Condition:
    """The status of an earlier release has no prediction, so one that was heard meanwhile stands in."""
    known = {key: value for key, value in status.items() if key != "current"}
    if "predicted" in status:
        known["current"] = status["predicted"]
    elif prediction is not None:
        known["current"] = object_in(prediction)
    return assess(cast("Status", known))


def show_fleet(url: str, as_json: bool) -> None:
    fleet, complete = _surveyed(census := Census(*mqtt_from_url(url)).take())
    if as_json:
        json.dump(fleet, sys.stdout, indent=2)
        print()
    elif fleet:
        print(fleet_text(fleet), count_text(fleet, complete), sep="\n\n")
    elif complete or census.nothing_retained:
        print("No gateway's status was found on this broker. Each needs an output of type mqtt.", file=sys.stderr)
    if not complete:
        print(NOTHING_RETAINED if census.nothing_retained else INCOMPLETE, file=sys.stderr)
