"""Gives the status that formats 1 and 2 saved all the keys of today's."""

from __future__ import annotations

from typing import Any

from edge_runtime.sensor_map.meanings import meanings
from edge_runtime.status.handover import untested

_LISTS = (
    *("also_predicts", "carried", "episodes", "indistinguishable", "labels_ahead", "limits", "lost_classes"),
    *("unknown_features", "unlabelled", "unproven", "unread", "unwatched", "wandering"),
    *("alarms", "suspects", "trends"),
)


def migrate_status(old: dict[str, Any]) -> dict[str, Any]:
    status = {
        **{key: [] for key in _LISTS},
        **dict.fromkeys(("baseline", "copied_from", "handover", "silent_until")),
        **meanings(old["classes"]),
        "missing_channels": {},
        "labels_undone": 0,
        "untested": old["learner"].get("untested", []),
        **old,
    }
    if last := old["prediction"]:
        status["prediction"] = {"novelty": None, "unfamiliar": False, "reason": "", **last}
    if old["overlap"] and not status["handover"]:  # Format 1 has no verdict.
        members = sorted(name for name, each in old["sensors"].items() if each["role"] == "member")
        status["handover"] = untested(old["overlap"]["newcomers"], members)
    return status
