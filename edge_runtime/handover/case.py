"""The circumstances of a verdict. They decide what a person is told to do, and never whether it is ready."""

from __future__ import annotations

from edge_runtime.predictor import Predictors
from edge_runtime.readings.liveness import Liveness
from edge_runtime.status.snapshot import Case, Cause, Verdict


def find_case(verdict: Verdict, liveness: Liveness, predictors: Predictors, *, is_served: bool, overdue: bool) -> Case:
    """`is_served` says that the predictor which passed the test is in use, and `overdue` that the trainer is late."""
    reason, known = verdict["reason"], predictors.known
    hints = {name: each.replaces for name in verdict["newcomers"] if (each := liveness.settings(name))}
    replaced = liveness.replaced
    gone = sorted((liveness.leaving or replaced - liveness.newcomers).difference(liveness.online))
    cause: Cause | None = None
    if reason == "silent" and not any(map(liveness.settings, verdict["sensors"])):
        cause = "removed"
    elif reason == "predictor":
        cause = _why_not_served(predictors, is_served)
    elif reason in ("untested", "unproven") and predictors.serving is None:
        cause = "no_model"
    elif reason in ("untested", "unproven", "unnamed") and gone:
        cause = "old_silent"
    elif reason == "untested" and overdue:
        cause = "no_result"
    return {
        "cause": cause,
        "gone": gone,
        "unhinted": [name for name, named in hints.items() if not named],
        "misnamed": {name: named for name, named in hints.items() if named and named not in replaced},
        "unlabelled": [name for name in verdict["classes"] if name not in known],
        "one_class": len(known) == 1,
    }


def _why_not_served(predictors: Predictors, is_served: bool) -> Cause:
    if predictors.pinned is not None:
        return "pinned"
    if predictors.succession.lost:
        return "withheld"
    if predictors.last_was_refused:
        return "refused"
    return "unwatched" if is_served else "coming"
