"""The frame store itself. Times are the pipeline's microseconds."""

from __future__ import annotations

import json
import logging
import threading
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from edge_runtime.common.micros import LONG_AGO, NEVER, micros
from edge_runtime.features.extractor import Times
from edge_runtime.records import Event, Prediction
from edge_runtime.store.damaged import set_database_aside
from edge_runtime.store.frames.blocks import BLOCK_FRAMES, NO_OVERLAP, Block, in_order, joined
from edge_runtime.store.frames.file import FrameFile
from edge_runtime.store.frames.kept import KeptFrames, LabelledSpan, Limits
from edge_runtime.store.frames.rows import BEYOND_HISTORY, EVENTS, HISTORY, Row
from edge_runtime.store.frames.tail import Tail
from edge_runtime.store.frames.writing import writing
from edge_runtime.store.sqlite_file import DamagedFile
from trainer.atomic_files import sync_folder
from trainer.interface import Frames, Sensor

log = logging.getLogger(__name__)

#: The tail is packed into blocks once it has one of these.
TAIL_SPAN, TAIL_BYTES, TAIL_EVENTS = micros(600), 1_000_000, 1000
PLAIN_FRAMES_WAIT = micros(15)  # which is what a kill may lose of frames that have no label and are in no overlap
MOST_UNWRITTEN_EVENTS = 10_000
TEMPORARY_BLOCK = 64_000  # bytes. Larger blocks are quicker, and a temporary file need not outlast a bad sector.
READ_AT_ONCE = 2048  # frames


class FrameStore:
    """Every frame with its prediction, and the events.

    A frame stays while the history has room for it, or while it is among the `kept` ones. One thread adds, and never
    waits for the disk. Any other may read or write.
    """

    def __init__(self, path: Path | None = None, history: int = 0, *, writable: bool = True) -> None:
        """Without a path the file is a temporary one. `history` is its size in bytes, and 0 adds nothing to it."""
        self.history, self.limits = history, Limits()
        self.when_due: Callable[[], object] = lambda: None  # called by the thread that adds, to ask for a `write`
        self.labelled: Callable[[], Sequence[LabelledSpan]] = tuple  # what pins frames
        self.file, self.kept = FrameFile(path, writable=writable), KeptFrames()
        self.frame_bytes = 1  # of the newest frame
        self._lock, self._writing = threading.Lock(), threading.RLock()
        self._events: list[Row] = []  # of the tail
        self._taken_in: list[Block] = []  # old frames from elsewhere, until they are written
        self._since_thinning = 0  # frames
        self._must_list_kept = self._must_drop_unkept = self._must_sync = self._has_unwritten_overlap = False
        self._is_committed = self._is_synced = True
        self._labels: Mapping[int, tuple[Any, ...]] = {}  # that the file has a copy of
        self._tail = Tail(self._load_tail())  # before the rest, since a running service may move its frames there
        self._written, self._written_events = self._tail.last, len(self._events)
        self._load_kept()
        #: Each frame that may be learned is kept from this time on.
        self.complete_from = max(self.file.newest() + 1, LONG_AGO)

    def _load_tail(self) -> list[Block]:
        blocks = []
        try:
            for row in self.file.tail():
                if row.tier == EVENTS:
                    json.loads(row.data)
                    self._events.append(row)
                else:
                    blocks.append(Block.from_row(row))
        except DamagedFile as error:
            self.file.note_damage(error)
        except ValueError as error:
            log.error("the newest frames in %s are damaged, and are left out: %s", self.file.path, error)
            self._since_thinning = self.limits.thin_every  # which has the tail written anew
        return list(joined(blocks))

    def _load_kept(self) -> None:
        try:
            for data in self.file.kept():
                self.kept.unpack(data)
        except (DamagedFile, ValueError) as error:
            self.file.note_damage(DamagedFile(f"the list of kept frames in {self.file.path} is damaged ({error})"))
            self.kept.include(self.blocks(LONG_AGO, NEVER))
            self._since_thinning = self.limits.thin_every
        self.kept.include(self._tail.between(LONG_AGO, NEVER))

    def copied_labels(self) -> Mapping[int, tuple[Any, ...]]:
        """What `write` was last given, by the file. Nothing where that is damaged."""
        try:
            self._labels = self.file.labels()
        except DamagedFile as error:
            self.file.note_damage(error)
        return self._labels

    # Adding

    @property
    def newest(self) -> int:
        return max(self._tail.last, self.kept.newest)

    def declare(self, sensors: Sequence[Sensor]) -> None:
        """Say what the features of the frames from now on are."""
        with self._lock:
            self._tail.declare(sensors)

    def add(
        self, times: Sequence[int], frames: Frames, predictions: Sequence[Prediction | None], learnable: bool = True
    ) -> bool:
        """Frames that are not newer than all that it has are passed over. Returns whether any was taken."""
        if times[0] <= (newest := self.newest):
            if times[-1] <= newest:
                return False
            new = slice(bisect_right(times, newest), None)
            times, frames, predictions = times[new], frames.only(new), predictions[new]
        count, kept = len(times), self.kept
        with self._lock:
            block = self._tail.add(times, frames, predictions, learnable)
            self.frame_bytes = block.frame_bytes
            self._since_thinning += count
            if learnable and frames.newcomers:
                kept.extend(times, [block.kinds[number].overlap_group for number in block.kind[-count:]])
                self._has_unwritten_overlap = True
            elif learnable:
                kept.extend(times, [NO_OVERLAP] * count)
        if self._tail.bytes > self.limits.unwritten_bytes:
            self._thin_tail()
        if self.due:
            self.when_due()
        return True

    def add_event(self, event: Event) -> None:
        if self.history and len(self._events) < MOST_UNWRITTEN_EVENTS:
            time, data = micros(event.time), json.dumps([*event[:3], dict(event.details)]).encode()
            with self._lock:
                self._events.append(Row(EVENTS, time, time, 0, b"", data))

    def take_in(self, blocks: Iterable[Block]) -> None:
        """Keep frames of any age from elsewhere, such as a backup. They are in memory until the next `write`."""
        own = list(joined(blocks))
        with self._writing:
            self._taken_in = [*self._taken_in, *own]
            self._must_list_kept |= self.kept.include(own)

    def pin(self, first: int, last: int, most: int) -> None:
        """Keep the frames of a span that only the history has, for a label that follows. It may read the disk.

        Of a long span it takes about `most`, evenly spread.
        """
        if first >= self.complete_from or first > last:
            return
        try:
            has_grown = self.kept.include(self.blocks(first, last, most))
        except OSError as error:
            log.error("the history cannot be read, so only the frames that were kept are labelled: %s", error)
            return
        if has_grown:
            with self._lock:
                self._must_list_kept = True
                # They have no label yet, and would be given up again.
                self._since_thinning = min(self._since_thinning, self.limits.thin_every // 2)

    def release_all(self) -> None:
        """Keep no frame and no copy of a label any longer, as another ledger takes over. The history stays."""
        self.copied_labels()
        self.kept.thin((), 0, 0)
        self._must_list_kept = True
        self.write({}, pack=True)
        self.sync()

    def _thin_tail(self) -> None:
        """On a disk that takes nothing, the oldest frames that nothing pins give way."""
        labels = self.labelled()
        with self._lock:
            frames = sum(each.size for each in self._tail.between(LONG_AGO, NEVER))
            self._must_list_kept |= self.kept.thin(labels, frames // 4 + 1, frames // 2, self._tail.first)
            self._tail.keep(self.kept.part_of)

    # Reading

    def tail(self, first: int, last: int) -> list[Block]:
        """The frames of a span that are in no stored block or summary yet."""
        with self._lock:
            parts = self._tail.between(first, last)
        return list(joined(parts))

    def tail_events(self) -> list[Row]:
        with self._lock:
            return list(self._events)

    @contextmanager
    def unchanged(self) -> Iterator[None]:
        """Meanwhile nothing moves from the tail to the blocks, summaries and events in the file."""
        with self._writing:
            yield

    def blocks(self, first: int, last: int, most: int | None = None) -> Iterator[Block]:
        """All the frames of a span in order, evenly thinned to about `most`. Raises OSError."""
        with self._writing:
            places, tail = self.file.places(first, last), self.tail(first, last)
        # A block at the edge is only partly inside.
        inside = (x.frames * (min(x.last, last) - max(x.first, first) + 1) / (x.last - x.first + 1) for x in places)
        total = sum(inside) + sum(each.size for each in tail)
        stride, passed, reached = int(total // most) + 1 if most else 1, 0, LONG_AGO
        sources: list[tuple[int, Iterable[Block | None]]] = [(x.frames, map(self.file.block, [x])) for x in places]
        for count, source in [*sources, *((each.size, [each]) for each in tail)]:
            start, passed = -passed % stride, passed + count
            for block in filter(None, source) if start < count else ():
                # The tail may repeat a block, and in format 2 blocks may overlap.
                if (own := block.only(slice(start, None, stride)).between(max(first, reached + 1), last)).size:
                    reached = own.last
                    yield own

    def read(self, times: Sequence[int] | Times) -> Iterator[Block]:
        """The frames at these rising times. Those that are lost are left out. Raises OSError."""
        for start in range(0, len(times), READ_AT_ONCE):
            yield from joined(in_order(self._find(np.array(times[start : start + READ_AT_ONCE], np.int64))))

    def _find(self, wanted: Times) -> list[Block]:
        found = []

        def take(block: Block) -> None:
            nonlocal wanted
            if (own := block.only(np.isin(block.times, wanted))).size:
                found.append(own)
                wanted = np.setdiff1d(wanted, own.times, assume_unique=True)

        def is_wanted(first: int, last: int) -> bool:
            return bool(wanted.searchsorted(first) < wanted.searchsorted(last, "right"))

        for block in [*self.tail(int(wanted[0]), int(wanted[-1])), *self._taken_in]:
            if is_wanted(block.first, block.last):
                take(block)
        if len(wanted):
            with self._writing:
                for place in self.file.places(int(wanted[0]), int(wanted[-1])):
                    if is_wanted(place.first, place.last) and (stored := self.file.block(place)):
                        take(stored)
        return found

    # Writing

    @property
    def due(self) -> bool:
        """Whether so much has gathered that it should be written now."""
        return self._tail.bytes >= TAIL_BYTES or self._since_thinning >= self.limits.thin_every

    @property
    def can_wait(self) -> bool:
        """Whether all that is unwritten is a few plain frames. Each write wears the disk by some pages."""
        is_more = self._has_unwritten_overlap or self._must_list_kept or len(self._events) > self._written_events
        return not is_more and self._tail.last - self._written < PLAIN_FRAMES_WAIT

    def unwritten(self) -> list[Block]:
        return self.tail(self._written + 1, NEVER)

    def write(
        self, labels: Mapping[int, tuple[Any, ...]] | None = None, *, pack: bool = False, commit: bool = True
    ) -> None:
        """Write all that is new, and keep a copy of the ledger's `labels`. Raises OSError.

        With `pack`, or once it is long enough, the tail becomes blocks and summaries.
        What is committed survives a kill. What is not can be read, but is dropped at `close`.
        """
        with self._writing:
            with self._lock:
                is_long = self._tail.last - self._tail.first >= TAIL_SPAN or len(self._events) >= TAIL_EVENTS
            pack = pack or is_long or self.due
            if self._since_thinning >= self.limits.thin_every:
                self._thin()
            try:
                if self.file.is_damaged or self.file.is_deleted:
                    raise DamagedFile("it cannot be added to")
                self._write(labels, pack, commit)
            except DamagedFile as error:
                labels = self._labels if labels is None else labels
                self._begin_anew(error)
                self._write(labels, True, commit)

    def sync(self, *, everything: bool = False) -> None:
        """Make the labels and overlaps that are written survive a power cut, or else `everything`."""
        with self._writing:
            if self._must_sync or (everything and not self._is_synced):
                self.file.sync()
                self._must_sync, self._is_synced = False, True

    def empty_log(self) -> bool:
        """See `SqliteFile.empty_log`."""
        with self._writing:
            return self.file.path is None or self.file.empty_log()

    def close(self) -> None:
        self.file.close()

    def _thin(self) -> None:
        limits, self._since_thinning = self.limits, 0
        recent = min(limits.recent_frames, limits.recent_bytes // self.frame_bytes + 1)
        most = min(limits.pinned_frames, limits.pinned_bytes // self.frame_bytes)
        if self.kept.thin(self.labelled(), recent, most):
            self.complete_from = max(self.complete_from, self.kept.next_time(NEVER, -recent) or LONG_AGO)
            self._must_list_kept = True
        self._must_drop_unkept = True

    def _write(self, labels: Mapping[int, tuple[Any, ...]] | None, pack: bool, commit: bool) -> None:
        with self._lock:
            new = self._tail.between(LONG_AGO if pack else self._written + 1, NEVER)
            events, last, newest = (
                self._events[0 if pack else self._written_events :],
                self._tail.last,
                self.kept.newest,
            )
            has_overlap, must_list_kept = self._has_unwritten_overlap, self._must_list_kept
            self._has_unwritten_overlap = self._must_list_kept = False
        self._must_sync |= has_overlap or must_list_kept or bool(self._taken_in) or labels is not None
        blocks = list(
            joined(new, BLOCK_FRAMES if self.file.path else max(BLOCK_FRAMES, TEMPORARY_BLOCK // self.frame_bytes))
        )
        has_news = blocks or events or pack or must_list_kept or self._taken_in or labels is not None
        if self._is_committed and not has_news:
            return
        try:
            with writing(self.file, self.kept, self.history, commit=commit) as transaction:
                transaction.put_blocks(self._taken_in, BEYOND_HISTORY)
                if pack:
                    transaction.empty_tail()
                    transaction.put_blocks(blocks, HISTORY if self.history else BEYOND_HISTORY)
                    transaction.summarise(blocks if self.history else [])
                    transaction.add(events)
                else:
                    transaction.add_to_tail([*(each.row(HISTORY) for each in blocks), *events])
                if self.file.path and (must_list_kept or (pack and blocks)):
                    transaction.list_kept(LONG_AGO if must_list_kept else blocks[0].first, newest)
                if self._must_drop_unkept:
                    transaction.drop_unkept_frames()
                if labels is not None:
                    transaction.copy_labels(labels, self._labels)
        except OSError:
            self._must_list_kept |= must_list_kept
            self._has_unwritten_overlap |= has_overlap
            raise
        self._labels = self._labels if labels is None else labels
        self._is_committed, self._is_synced = commit, False
        self._taken_in, self._must_drop_unkept, self._written = [], False, last
        self._written_events = 0 if pack else self._written_events + len(events)
        if pack:
            with self._lock:
                self._tail.keep(lambda block: block.between(last + 1, NEVER))
                del self._events[: len(events)]

    def _begin_anew(self, error: DamagedFile) -> None:
        """Put a new file in place of a damaged one, once it has all the kept frames that can still be read."""
        if (path := self.file.path) is None:
            raise error
        new = path.with_name(f"new-{path.name}")
        for each in path.parent.glob(f"{new.name}*"):
            each.unlink()
        with self._lock:
            last = min(self._tail.first - 1, self.kept.newest)
        with closing(FrameFile(new)) as file:
            with writing(file, self.kept, 0, commit=True) as transaction:
                transaction.put_blocks(self.read(self.kept.times(LONG_AGO, last)), BEYOND_HISTORY)
                transaction.list_kept(LONG_AGO, last)
            if not file.empty_log():
                raise OSError(f"{path} is damaged, and the disk has no room for a new one")
        self.file.close()
        where = set_database_aside(path)
        new.replace(path)
        sync_folder(path.parent)
        self.file, self._labels, self._written, self._written_events = FrameFile(path), {}, LONG_AGO, 0
        log.warning(
            "The history is damaged (%s)%s. A new one begins, with the newest frames and the labelled ones.",
            error,
            where,
        )
