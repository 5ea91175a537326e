"""Episodes, trends, limits, the baseline and silence in words."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from edge_runtime.records import Standing
from edge_runtime.status.name_lists import abridged
from edge_runtime.status.snapshot import PipelineStatus
from sensor_adapters.value_types import format_duration

SHOWN = 5


def channels_text(channels: Mapping[str, Standing]) -> str:
    """
    >>> channels_text({"pump.temp": {"feature": "pump.temp.mean", "usual": 50.1, "value": 70.0}})
    'pump.temp.mean is 70, and 50.1 was expected'
    """
    return "; ".join(
        f"{x['feature']} is {x['value']:.4g}, and {x['usual']:.4g} was expected" for x in channels.values()
    )


def trend_text(trend: Mapping[str, Any]) -> str:
    """
    >>> trend_text({"feature": "pump.temp", "direction": "up", "usual": 50.0, "change": 4.2, "per_day": 0.31})
    'pump.temp has slowly risen by 4.2 from the expected 50. It now changes by +0.31 a day.'
    """
    moved = "risen" if trend["direction"] == "up" else "fallen"
    rate = float(f"{trend['per_day']:.2g}")
    return (
        f"{trend['feature']} has slowly {moved} by {abs(trend['change']):.3g} from the expected {trend['usual']:.4g}. "
        f"It now changes by {rate:+g} a day."
    )


def suspect_text(suspect: Mapping[str, Any]) -> str:
    return (
        f"{suspect['feature']} is {suspect['value']:.4g}, but by {abridged(suspect['peers'])} it should be "
        f"{suspect['usual']:.4g}. Check it with another instrument. If it reads wrong, replace the sensor."
    )


def bounds_text(limit: Mapping[str, Any]) -> str:
    return " or ".join(f"{side} {limit[side]:g}" for side in ("above", "below") if limit[side] is not None)


def limit_text(limit: Mapping[str, Any]) -> str:
    now = "" if limit["value"] is None else f", at {limit['value']:.6g}"
    return f"{limit['channel']} is {bounds_text(limit)}{now}."


def baseline_share(status: PipelineStatus) -> float | None:
    baseline = status["baseline"]
    return None if baseline is None else 1.0 if baseline["done"] else baseline["learned"] / baseline["needed"]


def watch_lines(status: PipelineStatus) -> Iterator[str]:
    if (baseline := status["baseline"]) and not baseline["done"]:
        learned, needed = (format_duration(round(each)) for each in (baseline["learned"], baseline["needed"]))
        advice = (
            "That waits for the end of the silence." if status["silent_until"] else "Keep the machine running as usual."
        )
        yield f"Learning what is normal: {learned} of {needed}. {advice}"
    if until := status["silent_until"]:
        yield f"Silenced until {until:.19}Z: nothing is learned or alarmed. `edge-runtime silence --end` ends that."
    if unknown := ", ".join(status["unknown_features"]):
        yield f"No sensor has the feature {unknown}, so its rule in the map does nothing."
    if unwatched := status["unwatched"]:
        remedy = "Learn the baseline again" if baseline else "Label some frames"
        yield f"No fault is flagged in {abridged(unwatched)}, since nothing normal is known of it. {remedy}."
    if baseline and (wandering := status["wandering"]):
        yield f"Only a large change is flagged in {abridged(wandering)}, which wandered. Give it a limit if it matters."
    yield from map(suspect_text, status["suspects"])
    if status["model_version"] and (unlabelled := ", ".join(status["unlabelled"])):
        yield f"These classes have no labels yet, so they are never predicted: {unlabelled}."
    if carried := ", ".join(status["carried"]):
        yield (
            f"These classes are carried from another machine, and not proven on this one: {carried}. "
            "Label them when they occur."
        )


def episode_lines(status: PipelineStatus, answerable: bool) -> Iterator[str]:
    unanswered = [each for each in status["episodes"] if not each["label"]]
    for each in unanswered[-SHOWN:]:
        when = f"from {each['from']:.19}Z to {each['to']:.19}Z" if each["ended"] else f"since {each['from']:.19}Z"
        yield f"Unfamiliar {when} (episode {each['id']}): {channels_text(each['channels'])}."
    if unanswered and answerable:
        yield f"To answer: edge-runtime label NAME --episode {unanswered[-1]['id']}. NAME is normal, or any class."
