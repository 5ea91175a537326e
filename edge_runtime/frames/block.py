"""A block of frames, and how the sensors' buffers make one. Live, a block usually has one frame."""

from __future__ import annotations

from bisect import bisect_left, insort
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from operator import itemgetter

import numpy as np
from numpy.typing import NDArray

from edge_runtime.common.micros import NEVER, seconds
from edge_runtime.readings.intake import Intake
from edge_runtime.readings.sensor_frames import SensorFrames
from edge_runtime.records import Event

MOST_FRAMES = 2048
MOST_VALUES = 1 << 19  # features in all the frames of a block


@dataclass
class FrameBlock:
    """Frames in a row that have the same sensors and features. Times are microseconds.

    The whole block is made before its first frame is answered. So what is found on the way, such as a channel that
    has stopped, is scheduled, and takes effect just before the frame that showed it.
    """

    times: list[int]
    stamps: NDArray[np.float64]  # the same in seconds
    sensors: dict[str, SensorFrames]
    _scheduled: list[tuple[int, Callable[[], None]]] = field(default_factory=list)  # in the order of their places

    def schedule(self, place: int, action: Callable[[], None]) -> None:
        insort(self._scheduled, (place, action), key=itemgetter(0))

    @property
    def next_scheduled(self) -> int:
        """The place of the next frame for which something is scheduled, or the number of frames."""
        return self._scheduled[0][0] if self._scheduled else len(self.times)

    def reach(self, place: int) -> None:
        """Do what is scheduled up to this frame."""
        while self._scheduled and self._scheduled[0][0] <= place:
            self._scheduled.pop(0)[1]()


def make_block(
    intakes: Mapping[str, Intake], times: list[int], since: int, emit: Callable[[Event], None]
) -> FrameBlock:
    """The frames at the first of these times, and at least one. Readings after `since` are new to the first frame."""
    change, width = NEVER, 1
    for name, intake in intakes.items():
        if details := intake.take_counters(times[0]):
            emit(Event(seconds(times[0]), "counter_found", name, details))
        change, width = min(change, intake.next_change(times[0])), width + intake.width
    times = times[: min(bisect_left(times, change), MOST_VALUES // width + 1)]
    limits = np.array([since, *times])
    block = FrameBlock(times, limits[1:] / 1e6, {})
    for name, intake in intakes.items():
        if frames := intake.frames(limits):
            block.sensors[name] = frames
            for place, rates in frames.rate_changes:
                block.schedule(place, partial(emit, Event(seconds(times[place]), "rate_changed", name, rates)))
    return block
