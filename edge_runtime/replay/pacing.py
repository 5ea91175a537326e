"""Cuts a log to what is still to be replayed, into small steps, and to the pace of a clock."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterable, Iterator

from edge_runtime.readings.batches import items
from edge_runtime.recording import Entry
from sensor_adapters.readings import Batch, Block, Label, Reading, split

STEP_ROWS = 256  # at least, in a step between two chances to show progress and to stop
STEP_PERIODS = 2048  # likewise
_HALF_MICROSECOND = 5e-7


def entries(log: Iterable[Batch | Entry]) -> Iterator[Entry]:
    for piece in log:
        if isinstance(piece, Block):
            yield from piece.readings()
        else:
            yield from items(piece) if isinstance(piece, Batch) else [piece]


def steps(batch: Batch, every: float) -> Iterator[Batch]:
    while len(batch.times) > STEP_ROWS:
        step, batch = split(batch, max(batch.times[STEP_ROWS], batch.times[0] + max(STEP_PERIODS * every, 1e-3)))
        yield step
    yield batch


class Remainder:
    """The part of a log that comes after `time`, up to which a saved state has got."""

    def __init__(self, log: Iterable[Batch | Entry], time: float, heard: set[str]) -> None:
        """`heard` are the sensors whose last reading was at that very time."""
        self.skipped = False
        self._log, self._heard = log, heard
        self.old_labels = 0
        self._before, self._after = time - _HALF_MICROSECOND, time + _HALF_MICROSECOND

    def __iter__(self) -> Iterator[Batch | Entry]:
        for piece in self._log:
            if isinstance(piece, Block) and piece.start < self._after and piece.time >= self._before:
                yield from filter(self._is_new, piece.readings())
                continue
            if not isinstance(piece, Batch):
                yield from filter(self._is_new, [piece])
                continue
            earlier, rest = split(piece, self._before)
            self.skipped |= bool(len(earlier.times))
            self.old_labels += len(earlier.labels)
            edge, later = split(rest, self._after)
            yield from filter(self._is_new, items(edge))
            yield later

    def _is_new(self, entry: Entry) -> bool:
        if entry.time >= self._after:
            return True
        # A log may have been cut between two lines of one instant, so that the rest of them are new.
        if entry.time >= self._before and (
            entry.sensor not in self._heard if isinstance(entry, Reading) else not self.skipped
        ):
            return True
        self.skipped |= not isinstance(entry, Label)
        self.old_labels += isinstance(entry, Label)
        return False


class Pace:
    """Lets a log's time run `speed` times as fast as the clock, from the first call."""

    def __init__(self, speed: float, stop: threading.Event, clock: Callable[[], float] = time.monotonic) -> None:
        self._speed, self._stop, self._clock = speed, stop, clock
        self._anchor: tuple[float, float] | None = None

    def wait_for(self, moment: float) -> bool:
        """False if it was stopped meanwhile."""
        log_start, clock_start = self._anchor = self._anchor or (moment, self._clock())
        left = clock_start + (moment - log_start) / self._speed - self._clock()
        return not self._stop.wait(min(max(left, 0), threading.TIMEOUT_MAX))
