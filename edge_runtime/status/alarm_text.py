"""An alarm in words."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from edge_runtime.common.tables import table
from edge_runtime.status.alarms import AlarmStatus, Change, Exceeded, Kind, TimeLeft, standing
from edge_runtime.status.name_lists import abridged
from edge_runtime.status.reason_text import reason_text
from edge_runtime.status.watch_text import bounds_text, channels_text, trend_text

_CAUSES: dict[Kind, str] = {
    "fault": "{cause}",
    "limit": "limit exceeded",
    "unfamiliar": "unfamiliar readings",
    "trend": "slow change",
    "blind": "no answer for too long",
}
_CHANGES: dict[Change, str] = {
    "worse": "It is getting worse.",
    "spread": "More is wrong than before.",
    "named": "Its cause has a new name.",
    "trend": "It changes little by little.",
    "eased": "A part of it is over.",
    "shelved": "It is shelved for {span}.",
    "unshelved": "It is no longer shelved, and still stands.",
}
_ADVICE: dict[Kind, str] = {
    "fault": "Do what your plant does for {cause}.",
    "limit": "Do what your plant does for this limit.",
    "unfamiliar": "Look at the machine. Then say what it was, so that it is recognised next time.",
    "trend": "Plan an inspection.",
    "blind": "Check the sensors and their connection. Until then, a fault may go unseen.",
}
_UNITS = ((86400, "day"), (3600, "hour"), (60, "minute"), (1, "second"))

_Json = Mapping[str, Any]  # an alarm of the status, or the details of its event


def span_words(*spans: float) -> str:
    """One span or a range, in the largest unit that is exact enough for the first.

    >>> span_words(28800), span_words(90), span_words(86400), span_words(3e5, 2e6)
    ('8 hours', '90 seconds', '1 day', '3 to 23 days')
    """
    size, unit = next((x for x in _UNITS if spans[0] >= 2 * x[0] or spans[0] == x[0]), _UNITS[-1])
    numbers = list(dict.fromkeys(round(each / size) for each in spans))
    return f"{' to '.join(map(str, numbers))} {unit}{'s' * (numbers != [1])}"


def cause_words(alarm: _Json) -> str:
    return _CAUSES[alarm["kind"]].format(cause=alarm["cause"])


def title(alarm: _Json) -> str:
    """
    >>> title({"alarm": 3, "level": "warning", "kind": "trend", "cause": "trend"})
    'Warning 3: slow change'
    """
    return f"{alarm['level'].capitalize()} {alarm['alarm']}: {cause_words(alarm)}"


def advice(alarm: _Json) -> str:
    if alarm["reason"] in ("outside", "drifted", "doubtful", "untrained", "untested", "indistinguishable"):
        return "Look at the machine, and label what it is doing. Until then, a fault may go unseen."
    if alarm["unread"] and not alarm["reason"]:
        remedy = "take its limit out of the map" if alarm["kind"] == "limit" else "learn the baseline again"
        return f"Look at the machine. If the sensor is gone for good, {remedy} once the machine is healthy."
    return _ADVICE[alarm["kind"]].format(cause=alarm["cause"])


def _furthest_text(limit: Exceeded) -> str:
    return f"{limit['channel']} went {bounds_text(limit)}, to {limit['value']:.4g}."


def _time_left_text(left: TimeLeft) -> str:
    limit = f"its limit of {left['limit']:g}"
    if left["seconds"] is None:
        return f"It cannot be told yet when {left['channel']} will reach {limit}."
    least, most = left["seconds"]
    when = f"in {span_words(least, most)}" if least else f"within {span_words(most)}"
    return f"If this goes on, {left['channel']} reaches {limit} {when}."


def readings(alarm: _Json) -> Iterator[str]:
    """The sentences that say what was seen."""
    yield from map(_furthest_text, alarm["limits"])
    if alarm["channels"]:
        yield f"{channels_text(alarm['channels'])}."
    yield from map(trend_text, alarm["trends"])
    yield from map(_time_left_text, alarm["time_left"])
    if alarm["reason"] == "outage":
        yield f"Nothing comes from {abridged(alarm['unread']) or 'the sensors'}."
    elif alarm["reason"]:
        yield reason_text(alarm["reason"]) + f" It lacks {abridged(alarm['unread'])}." * bool(alarm["unread"])
    elif alarm["unread"]:
        yield f"This cannot clear without {abridged(alarm['unread'])}, which is not watched now."


def with_words(alarm: AlarmStatus) -> dict[str, Any]:
    return {**alarm, "title": title(alarm), "readings": list(readings(alarm)), "advice": advice(alarm)}


def alarm_event_text(event: str, details: _Json) -> str:
    note = f' Note: "{details["note"]}"' if details.get("note") else ""
    if event == "alarm_acknowledged":
        return f"{title(details)}. It is acknowledged.{note}"
    if event == "alarm_cleared":
        return f"{title(details)}. It has cleared, after {span_words(details['seconds'])}."
    change = (
        [_CHANGES[details["change"]].format(span=span_words(details.get("seconds", 0)))] if "change" in details else []
    )
    return " ".join([f"{title(details)}.", *change, *readings(details)]) + note


def state_words(alarm: AlarmStatus) -> str:
    if alarm["cleared"]:
        return "cleared" if alarm["acknowledged"] else "cleared, not acknowledged"
    if until := alarm["shelved_until"]:
        return f"shelved until {until:.19}Z"
    return "acknowledged" if alarm["acknowledged"] else "not acknowledged"


def alarm_lines(alarms: Sequence[AlarmStatus], answerable: bool) -> Iterator[str]:
    """Of those that stand."""
    for each in standing(alarms):
        state = f", {state_words(each)}" * answerable
        yield " ".join([f"{title(each)}, since {each['raised']:.19}Z{state}.", *readings(each)])
        if answerable and not (each["acknowledged"] or each["shelved_until"]):
            yield f"{advice(each)} To acknowledge it: edge-runtime alarms ack {each['alarm']}"


def alarms_table(alarms: Sequence[AlarmStatus]) -> str:
    def row(each: AlarmStatus) -> list[object]:
        times = (time and f"{time:.19}Z" for time in (each["raised"], each["cleared"]))
        where, notes = abridged(each["involved"] or each["unread"]), "; ".join(x["note"] for x in each["notes"])
        return [each["alarm"], each["level"], each["cause"], where, *times, state_words(each), notes]

    return table(["alarm", "level", "cause", "channels", "raised", "cleared", "state", "notes"], list(map(row, alarms)))
