"""The checks that an answer has to pass, in their order. The first that fails gives the prediction's `reason`."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import NamedTuple

from edge_runtime.alarm.familiarity import Finding
from edge_runtime.records import OFF, UNFAMILIAR, UNKNOWN, Reason
from edge_runtime.sensor_map.task import TaskSettings


class Sight(NamedTuple):
    """What the live readings of a frame can show, whatever their values are."""

    lacking: Reason | None = None  # A watched channel is missing or frozen, and no other stands in for it.
    doubted: Mapping[str, Reason] = MappingProxyType({})  # the classes that cannot be told from another


class Case(NamedTuple):
    """All that the checks know about a frame. Frames in a row often share one."""

    task: TaskSettings
    suspended: Reason | None = None  # why the model was not asked
    name: str | None = None  # the model's class, if it has answered
    is_healthy: bool = False  # whether that class says that all is well
    is_only_class: bool = False  # whether no other has been learned on this machine
    is_doubtful: bool = False  # whether the model's confidence is below `task.threshold`
    sight: Sight = Sight()
    finding: Finding = Finding()  # of its novelty


def _model_was_asked(case: Case) -> Reason | None:
    return case.suspended


def _model_has_answered(case: Case) -> Reason | None:
    return None if case.name else case.sight.lacking or "untrained"


def _frame_is_familiar(case: Case) -> Reason | None:
    """A fault may be named in an unfamiliar frame, unless the map asks for more care."""
    task = case.task
    if not case.finding.is_unfamiliar or task.unfamiliar == "flag":
        return None
    is_careful = task.unfamiliar == "unknown" or task.threshold or not task.classes or case.is_only_class
    return "unfamiliar" if case.is_healthy or (is_careful and not case.finding.is_like_lesson) else None


def _class_is_in_the_map(case: Case) -> Reason | None:
    return "removed" if case.name == UNKNOWN else None


def _readings_are_live(case: Case) -> Reason | None:
    needs_them = case.is_healthy or case.is_only_class or case.name in case.sight.doubted
    return case.sight.lacking if needs_them else None


def _class_is_told_apart(case: Case) -> Reason | None:
    return case.sight.doubted.get(case.name or UNKNOWN)


def _readings_are_watched(case: Case) -> Reason | None:
    return "unwatched" if (case.is_healthy or case.is_only_class) and not case.finding.is_watched else None


def _frame_can_be_judged(case: Case) -> Reason | None:
    return case.finding.doubt if case.is_healthy or case.is_only_class else None


def _model_is_confident(case: Case) -> Reason | None:
    return "doubtful" if case.is_doubtful else None


CHECKS: tuple[Callable[[Case], Reason | None], ...] = (
    _model_was_asked,
    _model_has_answered,
    _frame_is_familiar,
    _class_is_in_the_map,
    _readings_are_live,
    _class_is_told_apart,
    _readings_are_watched,
    _frame_can_be_judged,
    _model_is_confident,
)
#: These can come and go from frame to frame, so `task.hold` applies to them. Any other reason counts at once.
PASSING: frozenset[Reason] = frozenset({"unfamiliar", "removed", "outside", "doubtful"})


def first_reason(case: Case) -> Reason | None:
    """None if the model's own class may be published."""
    for check in CHECKS:
        if reason := check(case):
            return reason
    return None


def prediction_for(reason: Reason, task: TaskSettings) -> str:
    """What is published in place of a class."""
    if reason == "unfamiliar" and task.predicts_unfamiliar:
        return UNFAMILIAR
    return OFF if reason == "stopped" else UNKNOWN
