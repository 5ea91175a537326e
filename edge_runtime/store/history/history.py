"""What has happened in a span of time, read from the frame store. Times are the pipeline's microseconds."""

from __future__ import annotations

import base64
import json
import logging
import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from edge_runtime.common.micros import LONG_AGO, NEVER
from edge_runtime.records import Event
from edge_runtime.store.frames import FrameStore
from edge_runtime.store.frames.blocks import Block, sensors_of
from edge_runtime.store.frames.rows import EVENTS, HISTORY, STEPS, Row
from edge_runtime.store.frames.summaries import Summary
from edge_runtime.store.sqlite_file import DamagedFile
from trainer.interface import Sensor

log = logging.getLogger(__name__)

MOST_DRAWN = 40_000  # frames that are read for a view, where a summary would be too coarse


class History:
    """For any thread but the one that serves, since it reads the disk. Raises OSError."""

    def __init__(self, frames: FrameStore) -> None:
        self._frames = frames
        self._handed: list[Block] = []

    def hand_over(self) -> dict[str, Any]:
        """Write, for a reader in another process. What the disk does not take is returned for its `take_over`."""
        try:
            if self._frames.unwritten():
                self._frames.write()
        except OSError as error:
            rows = [block.row(HISTORY) for block in self._frames.unwritten()]
            blocks = [[*row[:4], *(base64.b64encode(each).decode() for each in (row.layout, row.data))] for row in rows]
            return {"failure": str(error), "blocks": blocks}
        return {}

    def take_over(self, handed: Mapping[str, Any]) -> None:
        if handed:
            log.warning("The history cannot be written (%s), so some frames may be missing.", handed["failure"])
            rows = (Row._make([*row[:4], *map(base64.b64decode, row[4:])]) for row in handed["blocks"])
            self._handed = list(map(Block.from_row, rows))

    def blocks(self, first: int, last: int, most: int | None = None) -> Iterator[Block]:
        """The frames of a span in order, evenly thinned to about `most`."""
        reached = LONG_AGO
        for block in self._frames.blocks(first, last, most):
            reached = block.last
            yield block
        yield from (own for each in self._handed if (own := each.between(max(first, reached + 1), last)).size)

    def sensors(self, first: int, last: int) -> list[Sensor]:
        """Those of the frames in a span."""
        with self._frames.unchanged(), _decoding():
            stored = [sensor for layout in self._frames.file.layouts(first, last) for sensor in sensors_of(layout)]
            newer = [*self._frames.tail(first, last), *(each.between(first, last) for each in self._handed)]
        return stored + [sensor for block in newer if block.size for sensor in block.sensors]

    def summary(self, first: int, last: int, step: int, *, with_channels: bool = True) -> tuple[Summary, int]:
        """And its step, which is longer than the one asked for where only a coarser tier reaches back."""
        frames = self._frames
        with frames.unchanged(), _decoding():
            tier = self._tier_for(first, last, step)
            step = max(step, STEPS.get(tier, 1))
            if tier == HISTORY:
                parts, blocks = [], self.blocks(first, last, None if frames.history else MOST_DRAWN)
            else:
                parts = list(Summary.from_rows(frames.file.read(tier, first - STEPS[tier] + 1, last)))
                blocks = iter(frames.tail(first, last))
            parts += [Summary.of(x if with_channels else x._replace(sensors=())).in_steps(step) for x in blocks]
        return Summary.joined(parts).in_steps(step), step

    def _tier_for(self, first: int, last: int, step: int) -> int:
        file = self._frames.file
        if not self._frames.history and not file.read(1, last - STEPS[1] + 1, NEVER, newest=1):
            return HISTORY  # No summaries were made at that time, so the frames that are kept have to do.
        tier, since = max((tier for tier, own in STEPS.items() if own <= step), default=HISTORY), file.since()
        if tier == HISTORY and sum(place.frames for place in file.places(first, last)) > MOST_DRAWN:
            tier = 1
        return next((each for each in (HISTORY, *STEPS) if each >= tier and since[each] <= first), max(STEPS))

    def events(self, first: int, last: int, newest: int) -> list[Event]:
        with self._frames.unchanged(), _decoding():
            rows = [*self._frames.file.read(EVENTS, first, last, newest), *self._frames.tail_events()]
            return [Event(*json.loads(row.data)) for row in rows if first <= row.first <= last][-newest:]


@contextmanager
def _decoding() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise DamagedFile(f"the history is damaged: {error}") from error


def rounded(value: float) -> float | None:
    """For JSON, with as many digits as a float32 is sure of."""
    return float(f"{value:.6g}") if math.isfinite(value) else None
