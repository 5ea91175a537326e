"""Frames that tell against a twin after it was found."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from trainer.bridge.lines import Bridge, Line
from trainer.bridge.pairs import typical_by_class
from trainer.channels import channels_of
from trainer.memory.store import FrameRows, Memory
from trainer.series import CHANGING_SHARE, width

MISSES_IN_A_ROW = 4  # frames, since one sensor may be a little slower than the other
#: A miss is more than this share of the way between the classes, and more than so many median misses.
MISSED_SHARE, MEDIAN_MISSES = 0.5, 8.0
FROZEN_FRAMES = 24  # with no change, of a sensor that usually changed


def contradicted(lines: Sequence[Line], memory: Memory, rows: FrameRows) -> bool:
    """Whether a newcomer has missed what its twin showed, or has frozen. `rows` are consecutive."""
    for source, name in sorted({(line.source, line.sensor) for line in lines}):
        sensor, layout = memory.layout.sensors[source], memory.layout
        plain = {sensor.features[n] for each in channels_of(sensor) for n in (each.level, each.spread) if n is not None}
        bridge = Bridge.of((x for x in lines if (x.source, x.sensor) == (source, name) and x.old in plain), layout)
        values = rows.values[rows.real[:, layout.flags([source, name])].all(axis=1)]
        old, new = (np.nan_to_num(values[:, each]).astype(np.float64) for each in (bridge.start, bridge.end))
        live = (np.diff(old, axis=0, prepend=old[:1]) != 0).any(axis=1)  # an unplugged sensor's reading is repeated
        if live.sum() < 2 * FROZEN_FRAMES:
            continue
        changed = (np.diff(new[live], axis=0) != 0).any(axis=1)
        misses = np.nan_to_num(np.abs(bridge(values).astype(np.float64) - values[:, bridge.end]))[live]
        by_class = typical_by_class(memory, source)[:, bridge.start - layout.slices[source].start]
        extent = np.abs(bridge.gain) * [width(each) for each in by_class.T]
        missed = misses > np.maximum(MISSED_SHARE * extent, MEDIAN_MISSES * np.median(misses, axis=0))
        if np.lib.stride_tricks.sliding_window_view(missed, MISSES_IN_A_ROW, axis=0).all(axis=2).any():
            return True
        if changed[:-FROZEN_FRAMES].mean() > CHANGING_SHARE and not changed[-FROZEN_FRAMES:].any():
            return True
    return False
