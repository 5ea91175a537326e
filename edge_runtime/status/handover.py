"""The verdict on a handover as every output shows it. `handover.verdict` reaches it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import get_args

from edge_runtime.status.snapshot import Obstacle, Verdict
from trainer.interface import ClassState, Report

_OBSTACLES: dict[Obstacle, str] = {
    "silent": "{sensors} went silent.",
    "unheard": "There is no current reading of {sensors}, as the service has just started or is behind.",
    "incomplete": "A channel of {sensors} is missing.",
    "untested": "There is no test yet of {newcomers} with the present sensors and channels.",
    "behind": "The trainer is down or behind, so the test of {newcomers} is out of date.",
    "unproven": "{newcomers} cannot take over yet.",
    "unnamed": "{newcomers} cannot do all the work of {sensors}. Say in the map which of them it `replaces`.",
    "predictor": "The predictor that is served has not learned {newcomers}. If it is pinned, unpin it.",
}
_PROOF = (
    " A sensor that measures what an old one does proves itself by following it: change the load up and down a few"
    " times. If it is of the same kind, also say in the map which it `replaces`."
)
_UNSEEN = (
    " The overlap has not shown {classes}, which may be lost with the old sensors. Bring that about, if it is safe."
)
_NO_FAULT = " There is no fault to test on."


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


def refusal_words(reason: Obstacle, newcomers: Sequence[str], sensors: Sequence[str]) -> tuple[str, str]:
    """A headline, and what follows it."""
    return "Keep the old sensors", _OBSTACLES[reason].format(newcomers=", ".join(newcomers), sensors=", ".join(sensors))


def ready_words(
    newcomers: Sequence[str],
    unplug: Sequence[str],
    keep: Sequence[str],
    unproven: Sequence[str],
    carried: Sequence[str] = (),
) -> tuple[str, str]:
    """A headline, and what follows it.

    >>> ready_words(["mic"], ["vib"], ["temp"], [])
    ('Safe to unplug vib', 'mic can take over. Keep temp plugged in.')
    """
    new, old = ", ".join(newcomers), ", ".join(unplug)
    staying = f" Keep {', '.join(keep)} plugged in." if keep else ""
    if carried:
        staying = f" Not tested, but carried over from the old sensor's history: {', '.join(carried)}.{staying}"
    if unproven:
        advice = f" Keep {old} if you need those classes: without it, answers may be unknown." if unplug else ""
        return (
            "Ready, but not for every class",
            f"{new} can take over, but not for: {', '.join(unproven)}.{advice}{staying}",
        )
    return f"Safe to unplug {old}" if unplug else "Ready, with nothing to unplug", f"{new} can take over.{staying}"


def verdict_words(verdict: Verdict) -> tuple[str, str]:
    newcomers, reason, classes = verdict["newcomers"], verdict["reason"], classes_by_state(verdict)
    if reason is None:
        return ready_words(newcomers, verdict["unplug"], verdict["keep"], unproven_classes(verdict), classes["carried"])
    headline, text = refusal_words(reason, newcomers, verdict["sensors"])
    if reason == "unproven" and classes["untested"] and verdict["frames"]:
        text += _UNSEEN.format(classes=", ".join(classes["untested"])) + _PROOF
    elif reason == "unproven" and len(verdict["classes"]) == 1:
        text += _NO_FAULT + _PROOF
    return headline, text
