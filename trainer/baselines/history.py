"""A ring of the newest frames, so that a label can find a frame after it has gone by."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from trainer.interface import Floats
from trainer.layout import Ints, Layout, rearranged

UNLABELLED = -1
ABSENT, PRESENT, NEWCOMER = 0, 1, 2  # a sensor's role in a frame
LONGEST_HISTORY, MOST_VALUES = 6144, 10_000_000


class FrameRing:
    """A frame is addressed by its place in the ring, and is told from others by its serial number."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self.size = max(64, min(LONGEST_HISTORY, MOST_VALUES // max(layout.width, 1)))
        self.count = 0  # of all frames ever added
        self.serials = np.full(self.size, -1, dtype=np.int64)
        self.stamps = np.full(self.size, np.nan)
        self.labels = np.full(self.size, UNLABELLED, dtype=np.int64)
        self.roles = np.zeros((self.size, len(layout.sensors)), dtype=np.int8)
        self.rows = np.zeros((self.size, layout.width), dtype=np.float32)

    def add(self, serial: int, stamp: float, label: int, roles: NDArray[np.int8], row: Floats) -> None:
        place = self.count % self.size
        self.serials[place], self.stamps[place], self.labels[place] = serial, stamp, label
        self.roles[place], self.rows[place] = roles, row
        self.count += 1

    def copy_from(self, other: FrameRing, place: int, label: int) -> None:
        """Add a frame of `other`, unless it is here already."""
        if not (self.serials == other.serials[place]).any():
            self.add(other.serials[place], other.stamps[place], label, other.roles[place], other.rows[place])

    def places(self) -> Ints:
        """Of all frames, in the order of their adding."""
        places = np.arange(max(0, self.count - self.size), self.count, dtype=np.int64) % self.size
        return np.asarray(places[self.serials[places] >= 0])

    def between(self, first: float, last: float) -> Ints:
        return ((self.stamps >= first) & (self.stamps <= last)).nonzero()[0]

    def arrays(self) -> dict[str, NDArray[Any]]:
        places = self.places()
        kept = {name: getattr(self, name)[places] for name in ("serials", "stamps", "labels", "roles", "rows")}
        return {**kept, "count": np.array([self.count])}

    @classmethod
    def holding(cls, arrays: dict[str, NDArray[Any]], source: Layout, layout: Layout) -> FrameRing:
        """The frames of `arrays`, which are laid out as `source`, in `layout`."""
        history = cls(layout)
        history.count = int(arrays["count"][0])
        arrays = {
            **arrays,
            "roles": rearranged(arrays["roles"], source.sensors, layout.sensors, ABSENT),
            "rows": layout.take(arrays["rows"], source),
        }
        kept = min(len(arrays["serials"]), history.size)
        places = np.arange(history.count - kept, history.count) % history.size
        for name in ("serials", "stamps", "labels", "roles", "rows"):
            getattr(history, name)[places] = arrays[name][len(arrays[name]) - kept :]
        return history
