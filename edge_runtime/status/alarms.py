"""An alarm as every output has it, and what its signs add up to."""

from __future__ import annotations

from collections.abc import Collection
from typing import Literal, TypedDict, get_args

from edge_runtime.records import Standing

AlarmLevel = Literal["warning", "alarm"]
#: The signs that raise an alarm. Of those that an alarm has, the first in this order is its cause.
Kind = Literal["fault", "limit", "unfamiliar", "trend", "blind"]
#: What an `alarm_changed` is about. docs/alarms.md says what each means.
Change = Literal["worse", "spread", "named", "trend", "eased", "shelved", "unshelved"]


class Exceeded(TypedDict):
    channel: str
    above: float | None
    below: float | None
    value: float | None  # in an alarm, the furthest


class Trend(TypedDict):
    channel: str
    feature: str
    direction: Literal["up", "down"]
    usual: float  # what was expected
    change: float  # from that
    per_day: float  # of late


class TimeLeft(TypedDict):
    """Until a trend reaches a fixed limit."""

    channel: str
    limit: float
    seconds: list[int] | None  # the least and the most, or None where that cannot be told


class About(TypedDict):
    """What one sign says, or all the signs of an alarm. These are the keys of an alarm's events too."""

    level: AlarmLevel
    cause: str  # the class of a fault, and otherwise the kind
    kind: Kind
    novelty: float | None
    channels: dict[str, Standing]
    limits: list[Exceeded]
    trends: list[Trend]
    time_left: list[TimeLeft]
    reason: str | None  # for being blind: that of the predictions, or `outage`
    unread: list[str]  # the sensors or channels that are lacking, and without which it cannot clear


class Note(TypedDict):
    time: str
    note: str


class AlarmStatus(About):
    alarm: int
    involved: list[str]  # all the channels that it has been about
    raised: str
    cleared: str | None
    acknowledged: str | None
    shelved_until: str | None
    notes: list[Note]


def about(kind: Kind, level: AlarmLevel = "warning") -> About:
    """With no details yet."""
    return {
        "level": level,
        "cause": kind,
        "kind": kind,
        "novelty": None,
        "channels": {},
        "limits": [],
        "trends": [],
        "time_left": [],
        "reason": None,
        "unread": [],
    }


def together(signs: Collection[About]) -> About:
    """
    >>> both = together([about("trend"), about("limit", "alarm")])
    >>> both["cause"], both["level"]
    ('limit', 'alarm')
    """
    return {
        **min(signs, key=lambda sign: get_args(Kind).index(sign["kind"])),
        "level": "alarm" if any(sign["level"] == "alarm" for sign in signs) else "warning",
        "novelty": max((sign["novelty"] for sign in signs if sign["novelty"] is not None), default=None),
        "channels": {name: each for sign in signs for name, each in sign["channels"].items()},
        "unread": list(dict.fromkeys(each for sign in signs for each in sign["unread"])),
        "limits": [each for sign in signs for each in sign["limits"]],
        "trends": [each for sign in signs for each in sign["trends"]],
        "time_left": [each for sign in signs for each in sign["time_left"]],
    }


def standing(alarms: Collection[AlarmStatus]) -> list[AlarmStatus]:
    """Those that have not cleared, the most urgent first."""
    return sorted(
        (each for each in alarms if not each["cleared"]),
        key=lambda x: (bool(x["shelved_until"]), x["level"] != "alarm", bool(x["acknowledged"]), -x["alarm"]),
    )
