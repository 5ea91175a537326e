"""The verdict on a handover as every output shows it. `handover.verdict` reaches it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import get_args

from edge_runtime.status.handover_advice import Facts, ready_words, refusal_words
from edge_runtime.status.snapshot import Obstacle, Verdict
from trainer.interface import ClassState, Report


def untested(newcomers: list[str], old: list[str]) -> Verdict:
    return {
        "ready": False,
        "reason": "untested",
        "sensors": [],
        "newcomers": newcomers,
        "unplug": [],
        "keep": old,
        "frames": 0,
        "agreement": None,
        "classes": {},
    }


def refused(verdict: Verdict, reason: Obstacle, sensors: Sequence[str] = ()) -> Verdict:
    keep = sorted([*verdict["keep"], *verdict["unplug"]])
    return {**verdict, "ready": False, "reason": reason, "sensors": list(sensors), "unplug": [], "keep": keep}


def under_verdict(report: Report, verdict: Verdict | None) -> Report:
    """The learner's report, with `ready` false unless the verdict is ready. Scripts read that key too."""
    evidence = report.get("handover")
    if not evidence or (verdict and verdict["ready"]):
        return report
    return {**report, "handover": {**evidence, "ready": False}}


def classes_by_state(verdict: Verdict) -> dict[str, list[str]]:
    classes = verdict["classes"]
    return {state: [name for name in classes if classes[name]["state"] == state] for state in get_args(ClassState)}


def unproven_classes(verdict: Verdict) -> list[str]:
    return [name for name, each in verdict["classes"].items() if each["state"] in ("weak", "untested")]


def verdict_words(verdict: Verdict) -> tuple[str, str]:
    """A headline, and all that a person has to know beside it."""
    reason, facts = verdict["reason"], Facts.of({**verdict, **classes_by_state(verdict)})
    return ready_words(facts) if reason is None else refusal_words(reason, facts)
