"""Migrates the state of the serving side from formats 1 and 2.

Each function takes the whole earlier state, and returns one part as `trainer.saving.snapshot` takes it. A part may
leave out a field that should keep its first value.
"""

from __future__ import annotations

from itertools import product
from typing import Any

from edge_runtime.store.migrations.predictor import migrate_predictor
from edge_runtime.store.migrations.status import migrate_status
from edge_runtime.store.migrations.timeline import migrate_intakes, migrate_labels, migrate_timeline
from edge_runtime.store.migrations.watches import migrate_channels, migrate_watch
from trainer.interface import State
from trainer.saving import snapshot

_Part = dict[str, Any]


def migrate_runtime(old: State) -> State:
    unchanged = {name: old.part(name) for name in old.meta.keys() - {"missing", "stuck"}}
    return snapshot(
        {
            **unchanged,
            "status": migrate_status(old.meta["status"]),
            "predictor": _predictor(old),
            "virtual": {"model": old.arrays["virtual/model"]},
            "blind": _distinctions(old),
            "watch": migrate_watch(old),
            "channels": migrate_channels(old),
            "timeline": migrate_timeline(old.part("timeline")),
            "intakes": migrate_intakes(old.part("timeline").part("intakes")),
            "own": _own(old),
            "labels": _labels(old),
            "decisions": _decisions(old),
            "succession": _succession(old),
            "verdict": old.meta.get("verdict", {}),
        }
    )


def _own(old: State) -> _Part:
    own = old.meta["own"]
    keys = "time", "prediction", "confidence", "generation", "phase", "model_version", "novelty"
    novelty = old.meta["watch"]["own"]["novelty"] if "watch" in old.meta else None
    last = own["last"] and dict(zip(keys, [*own["last"], novelty], strict=True))
    return {**own, "last": last, "scores": _scores(own["scores"])}


def _scores(tallies: dict[str, Any]) -> _Part:
    return {"tallies": {int(generation): tally for generation, tally in tallies.items()}}


def _labels(old: State) -> _Part:
    if copied := old.meta["labels"].get("copied"):
        copied = {**copied, "scores": snapshot(_scores(copied["scores"])).meta}
    has_period = old.meta["map"]["task"].get("every") != "message"
    return {**migrate_labels(old.part("labels"), has_period), "copied": copied}


def _decisions(old: State) -> _Part:
    own, requests = old.meta["decisions"]["own"], old.part("decisions").part("requests")
    held, previous, time = own["hold"]
    last, period, free_from = requests.arrays["times"].tolist()
    hold = {"held": held, "previous": previous, "time": time}
    return {
        "open": own["open"],
        "asking": own["asking"],
        "hold": {**hold, "doubt": own.get("doubt", 0), "leads": own.get("leads", {})},
        "belief": {"shares": own.get("belief", {})},
        "requests": {
            "margins": requests.arrays["margins"],
            "frames": requests.meta["frames"],
            "last": last,
            "period": period,
            "free_from": free_from,
        },
    }


def _succession(old: State) -> _Part:
    saved = old.meta.get("succession", {"renames": [], "lacking": []})
    renames = [{"old": before, "new": after, "until": until} for before, after, until in saved["renames"]]
    return {"renames": renames, "lacking": saved["lacking"]}


def _predictor(old: State) -> State:
    arrays, meta = old.part("predictor")
    if not meta:
        return State({}, {})
    # In format 1, only the learner's report says which classes a predictor knows.
    labels = old.meta["status"]["learner"].get("kept_labels", {})
    return migrate_predictor(State(arrays, {"known": [name for name in labels if labels[name]], **meta}))


def _distinctions(old: State) -> _Part:
    if "blind" not in old.meta:  # format 1
        lives = old.meta["timeline"]["liveness"]["lives"]
        return {"expected": {"names": [name for name, life in lives.items() if life["role"] != "retired"]}}
    own, whole = old.meta["blind"]["own"], old.part("blind").part("whole")
    # Format 2 lists the classes that are confused, and not the pairs. It lists `untaught` sensors among the expected.
    pairs = list(product(own["classes"], repeat=2))
    doubts = own.get("unproven", {}).get("doubts", {})
    return {
        "table": {"confused": dict.fromkeys(pairs, "indistinguishable")},
        "expected": {"names": set(own["expected"]).difference(own["untaught"]), "kept": own.get("kept", [])},
        "unproven": {
            "doubts": {name: _doubt(each) for name, each in doubts.items()},
            "untaught": [(true, said) for true, said in pairs if true != said and own["untaught"]],
        },
        "complete": migrate_predictor(whole) if whole.meta else None,
        "complete_is_newest": own["newest"],
    }


def _doubt(old: dict[str, Any]) -> _Part:
    """Format 2 has counts of the labelled frames, and not their times."""
    results = [(0.0, number < old.get("right", 0)) for number in range(old.get("answered", 0))]
    return {"generation": old["generation"], "sensors": old["sensors"], "carried": old["carried"], "results": results}
