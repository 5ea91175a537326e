"""What one sensor's readings give to a block of frames."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from edge_runtime.features.extractor import Basis, Doubles, Times
from trainer.interface import Floats


class SensorFrames(NamedTuple):
    """One sensor's features for each frame of a block, and what was new in each. Times are microseconds.

    A frame is fresh if the sensor has reported since the frame before. `heard`, `low`, `high` and `incomplete` are
    about the fresh frames alone, and go by their order in `fresh`.
    """

    features: Floats  # a row for each frame
    fresh: list[int]  # the places of the fresh frames
    heard: list[int]  # the time of the newest reading
    low: Doubles  # each channel's lowest new reading, or NaN if it has had none
    high: Doubles
    incomplete: Mapping[int, Times]  # where the newest reading lacked a channel: when each channel last came
    basis: Basis | None = None  # the sensor's first rate, if it has a window
    basis_from: int = 0  # the place of the first frame for which that was known
    rate_changes: Sequence[tuple[int, dict[str, float]]] = ()  # the place and the details of each `rate_changed`
