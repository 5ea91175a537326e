"""Frames put straight into a frame store, and read back."""

import numpy as np

from edge_runtime.common.micros import LONG_AGO, NEVER, micros
from trainer.interface import Frames, Sensor


def add_frames(store, stamps, width=1, overlap=False):
    """Of the sensor `s`, whose features all read a tenth more than the stamp's last five digits. Returns them."""
    stamps = np.array(stamps, float)
    store.declare([Sensor("s", tuple(f"s.{n}" for n in range(width)))])
    values = np.float32(stamps % 100_000 + 0.1)[:, None].repeat(width, axis=1)
    frames = Frames(stamps, {"s": values}, 1, frozenset("s" if overlap else ""))
    store.add([*map(micros, stamps)], frames, [None] * len(stamps))
    return frames


def kept_frames(store):
    """Each by its stamp, in a form that can be compared exactly."""
    blocks = store.read(store.kept.times(LONG_AGO, NEVER))
    frames = (each.frame(place) for block in blocks for each in block.frames() for place in range(len(each.stamps)))
    return {x.stamp: ({name: values.tobytes() for name, values in x.features.items()}, *x[2:]) for x in frames}
