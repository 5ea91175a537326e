"""The rows of the frame store's file, and the tiers that they are in."""

from __future__ import annotations

from typing import NamedTuple

from edge_runtime.common.micros import micros

HISTORY = 0  # blocks of frames, for as long as `service.history` has room for them
BEYOND_HISTORY = -2  # blocks that it has no room for. They stay while some of their frames are kept for labels.
EVENTS = -1
STEPS = {tier: micros(8 * 4**tier) for tier in range(1, 8)}  # the tiers of summaries: from 32 s to a day and a half
#: Each tier's share of `service.history`. A tier that is full loses its oldest rows.
SHARES = {HISTORY: 0.68, 1: 0.11, 2: 0.04, 3: 0.09, 4: 0.03, 5: 0.01, 6: 0.005, 7: 0.005, EVENTS: 0.02}


class Row(NamedTuple):
    """A block of frames, a step of a summary, or an event."""

    tier: int
    first: int
    last: int  # the same as `first`, except for frames
    frames: int  # A summary has its checksum here, or 1 if it was stored without one.
    layout: bytes  # says what the data's columns are
    data: bytes
