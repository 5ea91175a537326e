"""The message by which Home Assistant discovers a gateway, and the state that its entities read."""

from __future__ import annotations

import hashlib
import json
import re
from typing import Any, NamedTuple, get_args

from edge_runtime import __version__
from edge_runtime.outputs import Status
from edge_runtime.records import UNKNOWN, Phase
from edge_runtime.status.alarm_text import readings, state_words, title
from edge_runtime.status.alarms import standing
from edge_runtime.status.attention import LEVELS
from edge_runtime.status.handover import unproven_classes
from edge_runtime.status.reason_text import reason_text
from edge_runtime.status.watch_text import baseline_share

LONGEST_STATE = 255  # characters that Home Assistant takes
SHELF = "8h"


class Topics(NamedTuple):
    state: str
    label: str
    acknowledge: str
    availability: str  # JSON with a `status` of online or offline
    gateway: str | None = None  # likewise, where the task shares its connection with others


def key_of(name: str) -> str:
    """Safe in a topic and in a template, whatever the name, and different for different names."""
    return f"{re.sub(r'[^a-z0-9]+', '_', name.lower())[:40].strip('_')}_{hashlib.sha256(name.encode()).hexdigest()[:6]}"


def _entity(platform: str, name: str, value: str, **options: Any) -> dict[str, Any]:
    return {"platform": platform, "name": name, "value_template": f"{{{{ value_json.{value} }}}}", **options}


def discovery(device: str, topics: Topics, status: Status) -> dict[str, Any]:
    """Users' names appear only in `name` and `options`, which Home Assistant does not run as templates."""
    classes, diagnostic = list(status["classes"]), {"entity_category": "diagnostic"}
    answers = [*classes, *status["also_predicts"]]
    percent = {"unit_of_measurement": "%", "state_class": "measurement", "suggested_display_precision": 0}
    command = {"command_topic": topics.acknowledge, "qos": 1}
    with_note = '{"alarm": "all", "note": {{ value | tojson }}}'
    shelve = json.dumps({"alarm": "all", "shelve": SHELF})
    components = {
        "level": _entity("sensor", "Level", "level", device_class="enum", options=list(LEVELS)),
        "alarm": _entity("sensor", "Alarm", "alarm", icon="mdi:alarm-light"),
        "unacknowledged": _entity("binary_sensor", "Unacknowledged alarm", "unacknowledged", device_class="problem"),
        "acknowledge": {"platform": "button", "name": "Acknowledge", "payload_press": "all", **command},
        "shelve": {"platform": "button", "name": f"Shelve for {SHELF}", "payload_press": shelve, **command},
        "note": _entity("text", "Acknowledge with a note", "note", command_template=with_note, **command),
        "prediction": _entity(
            "sensor", "Prediction", "prediction", device_class="enum", options=[c for c in answers if c != UNKNOWN]
        ),
        "reason": _entity("sensor", "Reason", "reason", icon="mdi:help-circle-outline"),
        "confidence": _entity("sensor", "Confidence", "confidence", **percent),
        "novelty": _entity("sensor", "Novelty", "novelty", state_class="measurement", suggested_display_precision=1),
        "unfamiliar": _entity("binary_sensor", "Unfamiliar", "unfamiliar", device_class="problem"),
        "limit": _entity("binary_sensor", "Limit exceeded", "limit", device_class="problem"),
        "silenced": _entity("binary_sensor", "Silenced", "silenced", icon="mdi:bell-sleep", **diagnostic),
        "baseline": _entity("sensor", "Baseline learned", "baseline", **percent, **diagnostic),
        "handover_ready": _entity("binary_sensor", "Handover ready", "handover_ready", icon="mdi:swap-horizontal"),
        "handover_agreement": _entity("sensor", "Handover agreement", "handover_agreement", **percent, **diagnostic),
        "unplug": _entity("sensor", "Sensors to unplug", "unplug", icon="mdi:power-plug-off"),
        "unproven": _entity("sensor", "Unproven classes", "unproven", icon="mdi:help-circle-outline"),
        "problem": _entity("binary_sensor", "Problem", "problem", device_class="problem", **diagnostic),
        "phase": _entity("sensor", "Phase", "phase", device_class="enum", options=list(get_args(Phase)), **diagnostic),
        "generation": _entity("sensor", "Generation", "generation", **diagnostic),
        "label": _entity("select", "Label", "label", command_topic=topics.label, options=classes, qos=1),
    }
    for name in status["sensors"]:
        key = f"sensor_{key_of(name)}"
        components[key] = _entity("binary_sensor", name, key, device_class="connectivity", **diagnostic)
    for entity in components.values():
        if "command_topic" not in entity:  # A broker that dies together with the gateway never publishes its will.
            entity["expire_after"] = status["valid_for"]
    availability = filter(None, [topics.availability, topics.gateway])
    return {
        "device": {"identifiers": [device], "name": status["task"], "model": "edge-runtime", "sw_version": __version__},
        "origin": {"name": "edge-runtime", "sw_version": __version__},
        "availability": [{"topic": topic, "value_template": "{{ value_json.status }}"} for topic in availability],
        **({"availability_mode": "all"} if topics.gateway else {}),
        "state_topic": topics.state,
        "components": {key: {**entity, "unique_id": f"{device}_{key}"} for key, entity in components.items()},
    }


def state(status: Status, label: str | None) -> dict[str, Any]:
    """A null reaches an entity as `None`, which Home Assistant shows as unknown."""
    handover = status["handover"]
    lasting = dict.fromkeys(
        [*status.get("unproven", ()), *status["learner"].get("untested", ()), *status.get("carried", ())]
    )
    unproven = unproven_classes(handover) if handover and handover["classes"] else list(lasting)
    current = status["current"]
    sensors = {
        f"sensor_{key_of(name)}": None if sensor["state"] == "waiting" else _switch(sensor["state"] == "online")
        for name, sensor in status["sensors"].items()
    }
    alarms = standing(status["alarms"])
    words = [f"{title(each)}, {state_words(each)}." for each in alarms] + [x for each in alarms for x in readings(each)]
    return {
        "level": status["condition"]["level"],
        "alarm": " ".join(words)[:LONGEST_STATE] or "-",
        "unacknowledged": _switch(any(not (each["acknowledged"] or each["shelved_until"]) for each in alarms)),
        "note": next((each["notes"][-1]["note"][:LONGEST_STATE] for each in alarms if each["notes"]), ""),
        "prediction": current["prediction"] if current and current["prediction"] != UNKNOWN else None,
        "reason": reason_text(current["reason"] if current else None) or "-",
        "confidence": _percent(current["confidence"] if current else None),
        "novelty": (novelty := current["novelty"] if current else None),
        "unfamiliar": None if novelty is None else _switch(any(not each["ended"] for each in status["episodes"])),
        "limit": _switch(any(each["since"] for each in status["limits"])),
        "silenced": _switch(status["silent_until"]),
        "baseline": _percent(baseline_share(status)),
        "handover_ready": _switch(handover and handover["ready"]),
        "handover_agreement": _percent(handover["agreement"] if handover else None),
        "unplug": ", ".join(handover["unplug"] if handover else ())[:LONGEST_STATE] or "-",
        "unproven": ", ".join(unproven)[:LONGEST_STATE] or "-",
        "problem": _switch(
            status["outage"]
            or status["phase"] == "degraded"
            or status["missing_channels"]
            or status["indistinguishable"]
            or status["problems"]
        ),
        "phase": status["phase"],
        "generation": status["generation"],
        "label": label,
        **sensors,
    }


def _switch(on: object) -> str:
    return "ON" if on else "OFF"


def _percent(share: float | None) -> int | None:
    return None if share is None else round(100 * share)
