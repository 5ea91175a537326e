"""Takes in each frame and event, writes them now and then, and finds them again. Times are microseconds."""

from __future__ import annotations

import base64
import itertools
import json
import logging
import threading
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from edge_runtime.common.micros import LONG_AGO, micros
from edge_runtime.link import Declaration
from edge_runtime.records import Event, Prediction
from edge_runtime.store.history.blocks import Block, Moment, sensors_of
from edge_runtime.store.history.summaries import Summary
from edge_runtime.store.history.tiers import EVENTS, FRAMES, STEPS, Row, Tiers
from edge_runtime.store.state import StateDir
from edge_runtime.store.state.sqlite_file import DamagedFile
from trainer.interface import Frame, Sensor

log = logging.getLogger(__name__)

WRITE_AFTER = micros(60)  # which is what a kill may lose
WRITE_FROM, MOST_UNWRITTEN = 1_000_000, 8_000_000  # bytes of memory
MOST_UNWRITTEN_EVENTS = 10_000
BLOCK_FRAMES, BLOCK_SPAN = 1024, micros(6 * 3600)
MOST_DRAWN = 40_000  # frames that are read for a view, where a summary would be too coarse


class History:
    """One thread adds. Any may write or read, and nothing here makes that one wait for the disk."""

    def __init__(self, path: Path | None = None, limit: int = 0, *, writable: bool = True) -> None:
        """Without a path the file is a temporary one. With a `limit` of 0 bytes nothing is added."""
        self.limit = limit
        self.when_due: Callable[[], None] = lambda: None  # called by the thread that adds
        self._tiers = Tiers(path, writable=writable)
        self._sensors: Mapping[str, Sensor] = {}
        self._moments: list[Moment] = []
        self._events: list[Row] = []
        self._handed: list[Block] = []
        self._bytes = 0
        self._lock, self._writing = threading.Lock(), threading.RLock()

    def declare(self, sensors: Mapping[str, Sensor]) -> None:
        self._sensors = sensors

    def add(self, time: int, frame: Frame, said: Prediction | None, learnable: bool) -> None:
        """On a disk that takes nothing, frames are dropped once too many wait."""
        if self.limit and self._bytes < MOST_UNWRITTEN:
            with self._lock:
                self._moments.append(Moment(time, frame, said, learnable, self._sensors))
                self._bytes += _memory(frame)
            if self.due:
                self.when_due()

    def add_event(self, event: Event) -> None:
        if self.limit and len(self._events) < MOST_UNWRITTEN_EVENTS:
            time, data = micros(event.time), json.dumps([*event[:3], dict(event.details)]).encode()
            with self._lock:
                self._events.append(Row(EVENTS, time, time, 0, b"", data))

    @property
    def due(self) -> bool:
        return self._bytes >= WRITE_FROM

    def flush(self, now: int) -> None:
        """Write, if enough has gathered or it has waited for long enough. Raises OSError."""
        with self._lock:
            waiting = [each.time for each in self._moments[:1]] + [each.first for each in self._events[:1]]
        if self.due or now - min(waiting, default=now) >= WRITE_AFTER:
            self.write()

    def write(self, commit: bool = True) -> None:
        """What is not committed can be read here, but is dropped at `close`."""
        with self._writing:
            moments, events = list(self._moments), list(self._events)
            if not self.limit:
                return
            try:
                self._tiers.write([*self._rows(list(_blocks(moments))), *events], self.limit, commit)
            except (DamagedFile, ValueError) as error:
                self._begin_anew(error)
                self._tiers.write([*self._rows(list(_blocks(moments))), *events], self.limit, commit)
            with self._lock:
                del self._moments[: len(moments)], self._events[: len(events)]
                self._bytes -= sum(_memory(each.frame) for each in moments)

    def _rows(self, blocks: Sequence[Block]) -> Iterator[Row]:
        yield from (block.row() for block in blocks)
        summary = Summary.joined([Summary.of(block).in_steps(STEPS[1]) for block in blocks])
        for tier, step in STEPS.items() if blocks else ():
            summary = summary.in_steps(step)
            begun = Summary.from_rows(self._tiers.read(tier, int(summary.times[0]), int(summary.times[-1])))
            yield from Summary.joined([*begun, summary]).in_steps(step).rows(tier)

    def _begin_anew(self, error: Exception) -> None:
        self._tiers.close()
        path = self._tiers.path
        assert path is not None
        places = [StateDir(path.parent).set_aside(each) for each in sorted(path.parent.glob(f"{path.name}*"))]
        log.warning("The history is damaged (%s)%s. A new one begins.", error, "".join(places[:1]))

    def hand_over(self) -> dict[str, Any]:
        """Write, for a reader in another process. What the disk does not take is returned for its `take_over`."""
        try:
            self.write()
        except OSError as error:
            rows = [block.row() for block in _blocks(list(self._moments))]
            blocks = [[*row[:4], *(base64.b64encode(each).decode() for each in (row.layout, row.data))] for row in rows]
            return {"failure": str(error), "blocks": blocks}
        return {}

    def take_over(self, handed: Mapping[str, Any]) -> None:
        if handed:
            log.warning("The history cannot be written (%s), so some frames may be missing.", handed["failure"])
            rows = (Row._make([*row[:4], *map(base64.b64decode, row[4:])]) for row in handed["blocks"])
            self._handed = list(map(Block.from_row, rows))

    def close(self) -> None:
        self._tiers.close()

    def blocks(self, first: int, last: int, most: int | None = None) -> Iterator[Block]:
        """The frames of a span in order, evenly thinned to about `most`. Raises OSError."""
        with self._writing:
            stored, moments = self._tiers.blocks(first, last), list(self._moments)
        fresh = [*self._handed, *_blocks([each for each in moments if first <= each.time <= last])]
        # A block at the edge is only partly inside.
        inside = (n * (min(end, last) - max(start, first) + 1) / (end - start + 1) for start, end, n in stored)
        total = sum(inside) + sum(len(each.times) for each in fresh)
        stride, passed, reached = int(total // most) + 1 if most else 1, 0, LONG_AGO
        sources = [(count, self._read(end, count)) for _, end, count in stored]
        sources += [(len(each.times), iter([each])) for each in fresh]
        for count, source in sources:
            start, passed = -passed % stride, passed + count
            for block in source if start < count else ():
                # A replay after a restore makes some frames again.
                own = block.only(slice(start, None, stride)).between(max(first, reached + 1), last)
                if len(own.times):
                    reached = int(own.times[-1])
                    yield own

    def sensors(self, first: int, last: int) -> list[Sensor]:
        """Of the frames in a span that are written or handed over."""
        with _decoding():
            written = [sensor for layout in self._tiers.layouts(first, last) for sensor in sensors_of(layout)]
        return written + [x for block in self._handed if len(block.between(first, last).times) for x in block.sensors]

    def _read(self, time: int, count: int) -> Iterator[Block]:
        try:
            with _decoding():
                yield from map(Block.from_row, self._tiers.read(FRAMES, time, time))
        except DamagedFile as error:
            log.error("%d frames are left out: %s", count, error)

    def frames(self, first: int, last: int, most: int) -> Iterator[tuple[Declaration, Frame]]:
        """Those that may be learned."""
        try:
            for block in self.blocks(first, last, most):
                yield from zip(itertools.repeat(Declaration((), block.sensors)), block.frames())
        except OSError as error:
            log.error("the history cannot be read, so only the ledger's frames are labelled: %s", error)

    def summary(self, first: int, last: int, step: int) -> tuple[Summary, int]:
        """And its step, which is longer than the one asked for where only a coarser tier reaches back."""
        with self._writing, _decoding():
            since = self._tiers.since()
            tier = max((tier for tier, own in STEPS.items() if own <= step), default=FRAMES)
            if tier == FRAMES and sum(count for *_, count in self._tiers.blocks(first, last)) > MOST_DRAWN:
                tier = 1
            tier = next((each for each in (FRAMES, *STEPS) if each >= tier and since[each] <= first), max(STEPS))
            step = max(step, STEPS.get(tier, 1))
            if tier == FRAMES:
                parts, blocks = [], self.blocks(first, last)
            else:
                parts = list(Summary.from_rows(self._tiers.read(tier, first - STEPS[tier] + 1, last)))
                blocks = _blocks([each for each in list(self._moments) if first <= each.time <= last])
            parts += [Summary.of(block).in_steps(step) for block in blocks]
        return Summary.joined(parts).in_steps(step), step

    def events(self, first: int, last: int, newest: int) -> list[Event]:
        with self._writing, _decoding():
            rows = [*self._tiers.read(EVENTS, first, last, newest), *self._events]
            return [Event(*json.loads(row.data)) for row in rows if first <= row.first <= last][-newest:]


@contextmanager
def _decoding() -> Iterator[None]:
    try:
        yield
    except (ValueError, zlib.error) as error:
        raise DamagedFile(f"the history is damaged: {error}") from error


def _memory(frame: Frame) -> int:
    return 600 + sum(120 + values.nbytes for values in frame.features.values())


def _blocks(moments: Sequence[Moment]) -> Iterator[Block]:
    for _, group in itertools.groupby(moments, lambda each: (id(each.sensors), each.time // BLOCK_SPAN)):
        while own := list(itertools.islice(group, BLOCK_FRAMES)):
            yield Block.of(own)
