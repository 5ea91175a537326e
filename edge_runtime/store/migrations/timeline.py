"""Migrates the pipeline's clock, the sensors' lives and buffers, and the labels' state from formats 1 and 2."""

from __future__ import annotations

from typing import Any

import numpy as np

from edge_runtime.common.micros import LONG_AGO, NEVER
from trainer.interface import State

#: Format 1 did not count a sensor's frames. With so many, a channel that proves to be a counter gains no rate.
_MANY_FRAMES = 300

_Part = dict[str, Any]


def migrate_timeline(old: State) -> _Part:
    clock = old.meta["clock"]
    times = dict(zip(("now", "closed", "next_frame"), clock["times"], strict=True))
    return {**times, "in_message": clock["in_message"], "liveness": _liveness(old.meta["liveness"])}


def _liveness(old: _Part) -> _Part:
    times = dict(zip(("first", "overlap_since", "newcomer_since", "serving_since"), old["times"], strict=True))
    newcomers = [name for name, life in old["lives"].items() if life["role"] == "newcomer"]
    return {**{key: old[key] for key in old if key != "times"}, **times, "newcomers": newcomers}


def migrate_intakes(old: State) -> _Part:
    sensors = old.meta["sensors"]
    counters = old.meta.get("counters", {name: [_MANY_FRAMES, []] for name in sensors})
    buffers = {
        name: {"layout": layout, "readings": readings, "arrays": _buffer(old.arrays_of(str(number)), len(layout[0]))}
        for number, (name, (layout, readings)) in enumerate(sensors.items())
    }
    return {
        "readings": old.meta["readings"],
        "buffers": buffers,
        "rates": {name: _rate(*each) for name, each in old.meta.get("rates", {}).items()},
        "counters": {name: {"frames": frames, "channels": found} for name, (frames, found) in counters.items()},
    }


def _buffer(arrays: _Part, channels: int) -> _Part:
    """Format 1 had seen no large value, and had not begun to look for counters. Format 2 lists where it still looks."""
    settled = np.setdiff1d(np.arange(channels), arrays.get("watched", np.arange(channels)))
    proved = [int(key.split()[1]) for key in arrays if key.startswith("proved ")]
    large = np.tile([np.nan, -np.inf, 0], (channels, 1))
    return {"large": large, **arrays, "settled": np.array([*settled, *proved], np.int64)}


def _rate(basis: list[float] | None, believed: float, seen: float, agreeing: int, due: int, frames_left: int) -> _Part:
    return {
        "basis": basis and dict(zip(("rate", "span"), basis, strict=True)),
        "believed": believed,
        "seen": seen,
        "agreeing": agreeing,
        "due": due,
        "frames_left": frames_left,
        "recent": [(LONG_AGO, NEVER)] if frames_left else [],
    }


def migrate_labels(old: State, has_period: bool) -> _Part:
    """Without `copied`. `has_period` is false with `every: message`."""
    columns, meta = old
    count, numbered, *_, newest_labelled, newest_label = meta["numbers"]
    # Format 1 kept the labels that reach into the future here. What they have labelled so far is in the ledger.
    following = int(columns["time"].max(initial=LONG_AGO)) + 1
    rests = [
        [given, number, name, max(first, following), max(following, last)]
        for given, number, name, first, last in meta.get("open", ())
        if last >= following or not has_period
    ]
    keys = "given", "number", "name", "first", "last"
    return {
        "count": count,
        "counted_by_ledger": meta.get("given", 0),
        "numbered": numbered,
        "waiting": [dict(zip(keys, claim, strict=True)) for claim in sorted([*rests, *meta["waiting"]])],
        "repeating": meta.get("repeating", False),
        "recent": {**columns, "names": meta["names"], "newest_labelled": newest_labelled, "newest_label": newest_label},
    }
