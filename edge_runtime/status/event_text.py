"""An event as a sentence, for the dashboard, the report and webhooks."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from edge_runtime.records import NO_MODEL, Event
from edge_runtime.status.alarm_text import alarm_event_text
from edge_runtime.status.handover_advice import Facts, ready_words, refusal_words
from edge_runtime.status.jump_text import jump_text
from edge_runtime.status.reason_text import reason_text
from edge_runtime.status.watch_text import channels_text, limit_text, suspect_text, trend_text

_SENTENCES = {
    "sensor_online": "{sensor} came online.",
    "sensor_dead": "{sensor} went silent.",
    "sensor_back": "{sensor} is back.",
    "channel_missing": "{sensor} still reports, but without {channels}.",
    "channel_back": "{sensor} reports {channels} again.",
    "counter_found": "{channels} of {sensor} has only counted up. If it is a counter, give it `counter: true`.",
    "overlap_started": "An overlap began: the model is learning {sensor}.",
    "overlap_abandoned": "The overlap was given up, as {newcomers} stayed silent.",
    "generation_changed": "Generation {generation} took over, with {joined}.",
    "outage": "No sensor is online, so predictions have stopped.",
    "rate_changed": "{sensor} now sends {to:g} readings a second, where it sent {from:g}.",
    "drift": "The readings have drifted from those that the model learned.",
    "label_requested": "A label is wanted for a doubtful frame.",
    "predictor_withheld": "A new predictor does not know {classes}, so the last good one stays.",
    "unfamiliar_ended": "Episode {episode} has ended, after {seconds:.0f} s.",
    "trend_ended": "The slow change of {channel} is over.",
    "limit_cleared": "{channel} is back within its limit, or the machine rests.",
    "baseline_started": "The baseline is being learned again.",
    "baseline_learned": "The baseline is learned, so unfamiliar frames are flagged from now on.",
    "silence_started": "Silenced for {seconds} s: nothing is learned or alarmed.",
    "silence_ended": "The silence has ended.",
}


def handover_text(event: str, details: Mapping[str, Any]) -> str:
    if event == "handover_ready":
        return ". ".join(ready_words(Facts.of(details)))
    return "No longer ready. " + ". ".join(refusal_words(details["reason"], Facts.of(details)))


def event_text(event: Event) -> str:
    """
    >>> event_text(Event(0.0, "generation_changed", details={"generation": 2, "joined": ["a", "b"]}))
    'Generation 2 took over, with a, b.'
    """
    if event.event.startswith("alarm_"):
        return alarm_event_text(event.event, event.details)
    if event.details.get("reason") == NO_MODEL:
        return "Labels are needed: the model knows none of the live sensors."
    if event.event.startswith("handover_") and "unplug" in event.details:
        return handover_text(event.event, event.details)
    if "stuck_at" in event.details:
        stuck = zip(event.details["channels"], event.details["stuck_at"], strict=True)
        where = ", ".join(f"{channel} at {value:.8g}" for channel, value in stuck)
        return f"{event.sensor} is stuck with {where}, which counts as missing. A fault of the machine can do that."
    if event.event == "unfamiliar_started":
        return f"Unfamiliar readings (episode {event.details['episode']}): {channels_text(event.details['channels'])}."
    if event.event == "trend_started":
        return trend_text(event.details)
    if event.event == "sensor_suspect":
        return suspect_text(event.details)
    if event.event == "class_changed":
        return f"The prediction is now {event.details['to']}. {reason_text(event.details.get('reason'))}".rstrip()
    if event.event == "limit_exceeded":
        return f"Limit exceeded: {limit_text(event.details)}"
    if event.event == "sensor_changed":
        return jump_text(event.sensor, event.details)
    words = {key: ", ".join(map(str, each)) if isinstance(each, list) else each for key, each in event.details.items()}
    more = " Its rate is used as well from now on." if event.event == "counter_found" and words.get("used") else ""
    try:
        return _SENTENCES[event.event].format_map({**words, "sensor": event.sensor or "a sensor"}) + more
    except KeyError:
        return f"{event.event.replace('_', ' ').capitalize()}."
