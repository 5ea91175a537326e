"""How urgently a machine needs a look, and why. It is `ok` only where the status shows that."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any, get_args

from edge_runtime.records import OFF, UNFAMILIAR, UNKNOWN
from edge_runtime.sensor_map.meanings import Meanings, meanings
from edge_runtime.status.alarm_text import cause_words
from edge_runtime.status.alarms import standing
from edge_runtime.status.handover import verdict_words
from edge_runtime.status.name_lists import abridged
from edge_runtime.status.reason_text import WORDS
from edge_runtime.status.snapshot import Condition, Level, SavedStatus, Status
from sensor_adapters.decoders.values import to_time

LEVELS: tuple[Level, ...] = get_args(Level)  # the worst first
UNREADABLE = "its status cannot be read"
LONG_OVERLAP = 3600.0  # seconds, after which a handover that is not ready counts as stuck

_PASSING = ("untested", "unheard", "unproven")  # obstacles to a handover that more frames may remove
_MALFORMED = (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError)

_abridged = partial(abridged, most=3)  # A note is short.

_Json = Mapping[str, Any]  # A status from a broker may be of an earlier release, and may hold anything.
_Findings = Iterator[tuple[Level, str]]


def rank(level: Level) -> int:
    """As a metric has it: 0 is `ok`, and higher is worse."""
    return LEVELS[::-1].index(level)


def blind(note: str) -> Condition:
    """The condition of a machine of which nothing is known now."""
    return {"level": "blind", "prediction": None, "confidence": None, "sensors": None, "notes": [note]}


def assess(status: Status | SavedStatus) -> Condition:
    """Never raises. A status that cannot be read is `blind`, unless the rest of it shows an alarm."""
    try:
        if status["running"] is not True:
            return blind("stopped")
    except _MALFORMED:
        return blind(UNREADABLE)
    condition, findings = blind(UNREADABLE), list[tuple[Level, str]]()
    try:
        condition["prediction"], condition["confidence"] = _current(status)
        condition["sensors"] = "{} of {}".format(*_count_sensors(status))
    except _MALFORMED:
        findings.append(("blind", UNREADABLE))
    for part in (_alarms, _signs, _sources, _class, _sensors, _sight, _handover, _model, _service):
        try:
            for finding in part(status):
                findings.append(finding)
        except _MALFORMED:
            findings.append(("blind", UNREADABLE))
    if ("blind", UNREADABLE) in findings:
        findings = [*(each for each in findings if each[0] == "alarm"), ("blind", UNREADABLE)]
    findings.sort(key=lambda each: LEVELS.index(each[0]))
    condition["level"] = findings[0][0] if findings else "ok"
    condition["notes"] = list(dict.fromkeys(note for _, note in findings))
    return condition


def _current(status: _Json) -> tuple[str | None, float | None]:
    if (current := status.get("current")) is None:
        return None, None
    name, confidence = current["prediction"], float(current["confidence"])
    if not isinstance(name, str) or not 0 <= confidence <= 1:
        raise ValueError
    return name, None if name in (UNKNOWN, UNFAMILIAR) or name not in status["classes"] else confidence


def _in_use(status: _Json) -> dict[str, Any]:
    return {name: each for name, each in status["sensors"].items() if each["role"] != "retired"}


def _count_sensors(status: _Json) -> tuple[int, int]:
    sensors = _in_use(status)
    return sum(each["state"] == "online" for each in sensors.values()), len(sensors)


def _meanings(status: _Json) -> Meanings:
    if "faults" not in status:
        return meanings(status["classes"])
    return {"healthy": list(status["healthy"]), "faults": list(status["faults"])}


def _alarms(status: _Json) -> _Findings:
    for each in standing(status.get("alarms", ())):
        words = f"fault: {each['cause']}" if each["kind"] == "fault" else cause_words(each)
        where = _abridged(x["channel"] for x in each["limits" if each["kind"] == "limit" else "trends"])
        words += f": {where}" * (each["kind"] in ("limit", "trend"))
        state = " (shelved)" if each["shelved_until"] else " (acknowledged)" if each["acknowledged"] else ""
        yield "alarm" if each["level"] == "alarm" and not each["shelved_until"] else "attention", words + state


def _class(status: _Json) -> _Findings:
    name, known = _current(status)[0], _meanings(status)
    if name == OFF and OFF in status.get("also_predicts", ()):
        yield "ok", "the machine is off"
    elif name not in (None, UNKNOWN, UNFAMILIAR, *known["healthy"], *known["faults"]):
        yield "attention", f"the map does not say whether {name} is a fault (task.faults)"


def _signs(status: _Json) -> _Findings:
    """What has raised no alarm yet is not `ok` either. An earlier release has no alarms, so there each sign is one."""
    current, name = status.get("current") or {}, _current(status)[0]
    told = {each["kind"] for each in standing(status.get("alarms", ()))}
    level: Level = "attention" if "alarms" in status else "alarm"
    doubt = ", not confirmed yet" * ("alarms" in status)
    in_episode = any(not each["ended"] for each in status.get("episodes", ()))
    if name in _meanings(status)["faults"] and "fault" not in told:
        yield level, f"fault: {name}{doubt}"
    if (in_episode or current.get("unfamiliar") or name == UNFAMILIAR) and told.isdisjoint(
        ["fault", "limit", "unfamiliar"]
    ):
        yield level, f"unfamiliar readings{doubt}"
    if not told and (beyond := _abridged(each["channel"] for each in status.get("limits", ()) if each["since"])):
        yield "alarm", f"limit exceeded: {beyond}"
    if suspects := _abridged(each["channel"] for each in status.get("suspects", ())):
        yield "attention", f"check the sensor: {suspects}"


def _sensors(status: _Json) -> _Findings:
    if status["outage"] or not _count_sensors(status)[0]:
        yield "blind", "no sensor online"
    if behind := _abridged(status.get("behind", ())):
        yield "blind", f"readings are behind: {behind}"
    sensors = _in_use(status)
    if dead := [name for name, each in sensors.items() if each["state"] == "dead"]:
        yield "attention", f"{_abridged(dead)} {'is' if len(dead) == 1 else 'are'} dead"
    if waiting := _abridged(name for name, each in sensors.items() if each["state"] not in ("online", "dead")):
        yield "attention", f"no reading yet from {waiting}"
    missing = status.get("missing_channels", {})
    if channels := _abridged(f"{name}.{channel}" for name in missing for channel in missing[name]):
        yield "attention", f"channels are missing: {channels}"


def _sight(status: _Json) -> _Findings:
    name, baseline, silenced = _current(status)[0], status.get("baseline"), status.get("silent_until")
    if lost := _abridged(status.get("indistinguishable", ())):
        yield "blind", f"cannot tell apart: {lost}"
    if baseline and not baseline["done"]:
        yield "blind", "still learning what is normal"
    elif not status["model_version"] and name not in status["classes"]:
        yield "blind", "no model"
    elif "current" not in status:
        yield "blind", "no current prediction from this earlier release"
    elif name is None:
        yield "blind", "no current prediction"
    elif name == UNKNOWN and not silenced and status["current"].get("reason") != "unfamiliar":
        why = WORDS.get(status["current"].get("reason"))
        yield "blind", "the prediction is unknown" + (f": {why}" if why else "")
    if silenced:
        yield "attention", f"silenced until {silenced:.19}Z"


def _handover(status: _Json) -> _Findings:
    verdict, overlap = status.get("handover"), status["overlap"]
    if verdict and verdict["ready"]:
        yield "attention", f"handover ready ({verdict_words(verdict)[0]})"
    elif verdict:
        waited = to_time(status["time"]) - to_time(overlap["started"]) if overlap else 0.0
        if verdict["reason"] not in _PASSING or waited > LONG_OVERLAP:
            yield "attention", f"handover stuck ({verdict['reason']}): keep the old sensors"
        else:
            yield "ok", "handover under way: keep the old sensors"
    elif overlap:  # an earlier release has no verdict
        yield "attention", "handover with no verdict: keep the old sensors"


def _model(status: _Json) -> _Findings:
    untested = () if status["overlap"] or status["generation"] == 1 else status["learner"].get("untested", ())
    if unproven := _abridged(dict.fromkeys([*status.get("unproven", ()), *untested])):
        yield "attention", f"not proven with these sensors: {unproven}"
    if carried := _abridged(status.get("carried", ())):
        yield "ok", f"known only from another machine: {carried}"
    if status["label_requests"]:
        yield "attention", "labels wanted"
    lists = {
        "no labels yet for": status.get("unlabelled", ()) if status["model_version"] else (),
        "a new predictor is withheld, as it has lost": status.get("lost_classes", ()),
        "no fault is flagged in": status.get("unwatched", ()),
        "a rule does nothing, as no sensor has": status.get("unknown_features", ()),
        "coming frames are already labelled": [each["label"] or "-" for each in status.get("labels_ahead", ())],
    }
    yield from (("attention", f"{words} {_abridged(names)}") for words, names in lists.items() if names)


def _lost_sources(status: _Json) -> str:
    return _abridged(name for name, each in status.get("sources", {}).items() if not each["connected"])


def _sources(status: _Json) -> _Findings:
    """A lost source is why its sensors are silent, so it comes before them."""
    if down := _lost_sources(status):
        is_blind = any(level == "blind" for part in (_sensors, _sight) for level, _ in part(status))
        yield "blind" if is_blind else "attention", f"not connected: {down}"


def _service(status: _Json) -> _Findings:
    problems = status.get("problems", {})
    if _lost_sources(status):
        problems = {part: text for part, text in problems.items() if part != "sources"}
    if problems:
        yield "attention", f"problem with the {_abridged(problems)}"
    if status.get("trainer", {}).get("state") == "down" and "trainer" not in problems:
        yield "attention", "the trainer is down"
