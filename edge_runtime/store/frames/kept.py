"""Which frames are kept for labels, whatever room the history has. Times are the pipeline's microseconds.

They are the newest frames, which a late label may be for, and the older ones that a label or an overlap pins.
"""

from __future__ import annotations

import threading
import zlib
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from edge_runtime.common.micros import LONG_AGO
from edge_runtime.features.extractor import Times
from edge_runtime.store.frames.blocks import Block

MOST_IN_AN_OVERLAP_GROUP = 1024
_PACKED_TOGETHER = 4096  # frames

Groups = NDArray[np.int64]  # see `Kind.overlap_group`
LabelledSpan = tuple[str, int, int]  # a class, and the first and last time


class Limits(NamedTuple):
    """Of frames, the lower of the number and the size holds."""

    recent_frames: int = 1 << 17
    recent_bytes: int = 32_000_000
    pinned_frames: int = 1 << 17
    pinned_bytes: int = 64_000_000
    thin_every: int = 8192  # frames
    unwritten_bytes: int = 16_000_000  # that wait in memory for a disk that takes nothing


class KeptFrames:
    """The times of the kept frames. They are in memory, so no question waits for the disk. It is for any thread."""

    def __init__(self) -> None:
        self.newest = LONG_AGO
        self._times, self._groups = array("q"), array("q")
        self._lock = threading.Lock()

    @property
    def oldest(self) -> int | None:
        return self.next_time(LONG_AGO)

    def times(self, first: int, last: int) -> Sequence[int]:
        with self._lock:
            return self._times[bisect_left(self._times, first) : bisect_right(self._times, last)]

    def count(self, first: int, last: int) -> int:
        with self._lock:
            return max(bisect_right(self._times, last) - bisect_left(self._times, first), 0)

    def next_time(self, time: int, step: int = 0) -> int | None:
        """That of the first frame at or after `time`, or of the one `step` places from it."""
        with self._lock:
            place = bisect_left(self._times, time) + step
            return self._times[place] if 0 <= place < len(self._times) else None

    def part_of(self, block: Block) -> Block:
        """Those of its frames that are kept."""
        return block.only(np.isin(block.times, self.times(block.first, block.last)))

    def extend(self, times: Sequence[int], groups: Sequence[int]) -> None:
        """With frames that are newer than all the others."""
        with self._lock:
            self._times.extend(times)
            self._groups.extend(groups)
            self.newest = times[-1]

    def include(self, blocks: Iterable[Block]) -> bool:
        """Their frames that may be learned, of any age. Returns whether any was not kept before."""
        new, groups = _learnable(blocks)
        new, places = np.unique(new, return_index=True)
        if not len(new):
            return False
        is_new = ~np.isin(new, self.times(int(new[0]), int(new[-1])))
        new, groups = new[is_new], groups[places][is_new]
        if len(new):
            with self._lock:
                at = np.searchsorted(self._times, new)
                self._groups = array("q", np.insert(self._groups, at, groups).tobytes())
                self._times = array("q", np.insert(self._times, at, new).tobytes())
                self.newest = self._times[-1]
        return len(new) > 0

    def worth_keeping(self, first: int, last: int, labels: Sequence[LabelledSpan], recent: int, most: int) -> Times:
        """Of the frames in a span, the `recent` newest, and at most `most` older ones that have something to teach."""
        with self._lock:
            inside = slice(bisect_left(self._times, first), bisect_right(self._times, last))
            times, groups = np.array(self._times[inside], np.int64), np.array(self._groups[inside], np.int64)
        chosen: Times = times[_worth_keeping(times, groups, labels, recent, most)]
        return chosen

    def thin(self, labels: Sequence[LabelledSpan], recent: int, most: int, first: int = LONG_AGO) -> bool:
        """Give up the frames from `first` on that are not `worth_keeping`. Returns whether there were any."""
        with self._lock:
            start, before = bisect_left(self._times, first), len(self._times)
            if before - start > recent:
                # In place, since a process holds on to the memory of copies that it has freed.
                end = start + _move_up(
                    np.asarray(self._times)[start:], np.asarray(self._groups)[start:], labels, recent, most
                )
                del self._times[end:], self._groups[end:]
            return len(self._times) < before

    def packed(self, first: int, last: int) -> Iterator[bytes]:
        """Those in a span, as the file has them."""
        while True:
            with self._lock:
                start = bisect_left(self._times, first)
                part = slice(start, min(start + _PACKED_TOGETHER, bisect_right(self._times, last)))
                times, groups = self._times[part], self._groups[part]
            if not times:
                return
            yield zlib.compress(np.diff(times, prepend=0).tobytes() + groups.tobytes())
            first = times[-1] + 1

    def unpack(self, data: bytes) -> None:
        """Take the next of what `packed` gave. Raises ValueError where it is damaged."""
        try:
            gaps, groups = np.frombuffer(zlib.decompress(data), np.int64).reshape(2, -1)
        except (zlib.error, TypeError) as error:
            raise ValueError(str(error)) from error
        times = gaps.cumsum()
        if (is_new := times > self.newest).any():
            self.extend(times[is_new].tolist(), groups[is_new].tolist())


def _learnable(blocks: Iterable[Block]) -> tuple[Times, Groups]:
    times, groups = [np.zeros(0, np.int64)], [np.zeros(0, np.int64)]
    for block in blocks:
        learnable = block.column("learnable")
        times.append(block.times[learnable])
        groups.append(block.column("overlap_group")[learnable])
    return np.concatenate(times), np.concatenate(groups)


def _move_up(times: Times, groups: Groups, labels: Sequence[LabelledSpan], recent: int, most: int) -> int:
    """Move the frames that are worth keeping to the start, and return their number."""
    keep = _worth_keeping(times, groups, labels, recent, most)
    count = int(keep.sum())
    for each in times, groups:
        each[:count] = each[keep]
    return count


def _worth_keeping(
    times: Times, overlap_groups: Groups, labels: Sequence[LabelledSpan], recent: int, most: int
) -> NDArray[np.bool_]:
    """A rare class loses nothing while a common one has more. Each is thinned evenly."""
    older = times[: max(len(times) - recent, 0)]
    groups = -overlap_groups[: len(older)]  # Classes get the numbers above 0.
    numbers: dict[str, int] = {}
    for name, first, last in labels:
        inside = slice(older.searchsorted(first), older.searchsorted(last, "right"))
        groups[inside] = numbers.setdefault(name, len(numbers) + 1)
    members = {group: np.flatnonzero(groups == group) for group in np.unique(groups).tolist() if group}
    wanted = {x: len(at) if x > 0 else min(len(at), MOST_IN_AN_OVERLAP_GROUP) for x, at in members.items()}
    keep = np.repeat([False, True], [len(older), len(times) - len(older)])
    for place, group in enumerate(sorted(wanted, key=wanted.__getitem__)):
        count = min(wanted[group], most // (len(wanted) - place))
        keep[members[group][np.linspace(0, len(members[group]) - 1, count).round().astype(int)]] = True
        most -= count
    return keep
