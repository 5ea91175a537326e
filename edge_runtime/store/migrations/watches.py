"""Migrates the state of the watches on channels and frames from format 2. Format 1 had none of them."""

from __future__ import annotations

from typing import Any

import numpy as np

from trainer.interface import State

#: Format 2 did not count how a channel moves. With so many changes and turns it counts as one that does.
_MOVED = 30

_Part = dict[str, Any]


def migrate_channels(old: State) -> _Part:
    paces = {
        meta["sensor"]: {**old.part("missing").arrays_of(number), **{k: v for k, v in meta.items() if k != "sensor"}}
        for number, meta in old.meta.get("missing", {}).items()
    }
    return {"silent": {"paces": paces}, "stuck": _stuck(old.meta.get("stuck", {}))}


def _stuck(saved: _Part) -> _Part:
    channels = {
        sensor: {channel: {"value": value, "time": time} for channel, (value, time) in own.items()}
        for sensor, own in saved.get("channels", {}).items()
    }
    visits = saved.get("visits", {})
    repeats = {name: _repeats(each, visits.get(name, [])) for name, each in saved.get("repeats", {}).items()}
    return {"channels": channels, "repeats": repeats}


def _repeats(saved: list[Any], visits: list[Any]) -> _Part:
    channels, time, (last_low, last_high, earlier_low, earlier_high), runs = saved
    moved = np.full(len(channels), _MOVED)
    return {
        "channels": channels,
        "time": time,
        "lows": np.array([earlier_low, last_low]),
        "highs": np.array([earlier_high, last_high]),
        "changes": moved,
        "turns": moved,
        "ended": np.zeros_like(moved),
        "runs": [[at, dict(zip(("value", "since", "frames", "jumped"), run, strict=False))] for at, *run in runs],
        "visits": visits,
    }


def migrate_watch(old: State) -> _Part:
    if "watch" not in old.meta:
        return {}
    own, novelty = old.meta["watch"]["own"], old.part("watch").part("novelty")
    episodes, (mean, before, last) = own["episodes"]["episodes"], novelty.arrays["rows"]
    beyond = {key: {**each, "announced": each["announced"] or None} for key, each in own["rules"]["beyond"].items()}
    lasting = {
        "mean": mean.astype(np.float64),
        "before": before.astype(np.float64),
        "last": last if last.any() else None,
    }
    follower = {"lasting": lasting} | {
        key: np.zeros(len(mean)) for key in ("level", "deviations", "given", "left", "excused")
    }
    return {
        "rules": {**own["rules"], "beyond": beyond},
        "baseline": own["baseline"],
        "episodes": {
            "announced": [each for each in episodes if each["id"]],
            "unannounced": next((each for each in episodes if not each["id"]), None),
            "count": own["episodes"]["count"],
        },
        "familiarity": {"novelty": {"features": novelty.meta["features"], "follower": follower}},
    }
