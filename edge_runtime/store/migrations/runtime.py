"""Migrates the state of the serving side from formats 1 and 2.

Each function takes the whole earlier state, and returns one part as `trainer.saving.snapshot` takes it. A part may
leave out a field that should keep its first value.
"""

from __future__ import annotations

from typing import Any

from trainer.interface import State
from trainer.saving import snapshot

_Part = dict[str, Any]


def migrate_runtime(old: State) -> State:
    unchanged = {name: old.part(name) for name in old.meta}
    return snapshot(
        {
            **unchanged,
            "own": _own(old),
            "labels": _labels(old),
            "decisions": _decisions(old),
            "succession": _succession(old),
            "verdict": old.meta.get("verdict", {}),
        }
    )


def _own(old: State) -> _Part:
    own = old.meta["own"]
    return {**own, "scores": _scores(own["scores"])}


def _scores(tallies: dict[str, Any]) -> _Part:
    return {"tallies": {int(generation): tally for generation, tally in tallies.items()}}


def _labels(old: State) -> State:
    arrays, meta = old.part("labels")
    if copied := meta.get("copied"):
        copied = {**copied, "scores": snapshot(_scores(copied["scores"])).meta}
    return State(arrays, {**meta, "copied": copied})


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
