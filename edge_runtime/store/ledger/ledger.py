"""The ledger itself. Times are the pipeline's microseconds."""

from __future__ import annotations

import logging
import threading
import zlib
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import repeat
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from edge_runtime import wire
from edge_runtime.common.micros import LONG_AGO, micros
from edge_runtime.features.extractor import Times
from edge_runtime.link import Declaration
from edge_runtime.store.ledger.cover import Cover
from edge_runtime.store.ledger.database import Changes, Database, FrameRow
from edge_runtime.store.ledger.entries import STREAMS, LabelEntry, Run
from edge_runtime.store.ledger.held import Held
from edge_runtime.store.ledger.lessons import Lesson, LessonBook
from edge_runtime.store.ledger.retention import surplus_entries, worth_keeping
from trainer.interface import Frame, Frames

log = logging.getLogger(__name__)

RECENT_FRAMES, RECENT_BYTES = 1 << 17, 32_000_000  # of any frames, which a late label may be for
OLDER_FRAMES, OLDER_BYTES = 1 << 17, 64_000_000  # of labelled frames and overlaps before those
MOST_ENTRIES = 50_000
SIFT_EVERY = 8192  # frames
WRITE_FROM, MOST_UNWRITTEN = 256_000, 16_000_000  # bytes of frames
ROW_OVERHEAD = 200  # bytes that Python needs for a frame, beside its data
READ_AT_ONCE = 256


class Ledger:
    """The entries and the frames' times are in memory, so the pipeline never waits for the disk.

    Only `frames` and the methods that write touch the file. One thread at a time makes changes. Any may read or write.
    """

    def __init__(self, path: Path | None = None) -> None:
        """Without a path it is a temporary one. Raises OSError where the file cannot be read."""
        self.path, self._database = path, Database(path)
        entries, frames = self._database.load()
        self._entries = {entry.id: entry for entry in entries}  # oldest first
        self._times, self._lessons = (array("q", column.tobytes()) for column in frames.T)
        self.lessons = LessonBook(self._database)
        self._last_id = max([0, *self._entries, *(lesson.id for lesson in self.lessons.every())])
        self._open = [entry.id for entry in entries if self._is_open(entry)]
        self._cover: Cover | None = None  # made when it is needed
        #: The labels that were given live, and how many of them are written. One entry may stand for many.
        self.given = self.stored = self._database.given()
        self._declaration = b""
        self._lock, self._flushing = threading.RLock(), threading.Lock()
        self._changed: dict[int, LabelEntry] = {}
        self._unwritten: list[FrameRow] = []
        self._held = Held()
        self._gone_entries: list[int] = []
        self._gone_frames: list[int] = []
        self._unwritten_bytes = self._unsifted = 0
        self._frame_bytes = 1
        self._synced = True
        self._labels_in_log = False  # whether any was given or undone since the log was emptied

    @property
    def oldest(self) -> int | None:
        """The time of the first frame that is kept."""
        with self._lock:
            return self._times[0] if self._times else None

    @property
    def newest(self) -> int:
        with self._lock:
            return self._times[-1] if self._times else LONG_AGO

    @property
    def due(self) -> bool:
        """Whether enough frames have gathered to be worth a write."""
        return self._unwritten_bytes >= WRITE_FROM or self._unsifted >= 2 * SIFT_EVERY

    def times(self, first: int, last: int) -> Sequence[int]:
        """Of the frames that are kept in a span."""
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

    def entry(self, number: int) -> LabelEntry | None:
        return self._entries.get(number)

    def entries(self) -> list[LabelEntry]:
        """Oldest first, with those that are undone."""
        with self._lock:
            return list(self._entries.values())

    @property
    def has_open_entries(self) -> bool:
        return bool(self._open)

    def open_entries(self) -> list[LabelEntry]:
        """Those that frames still to come may fall under."""
        with self._lock:
            return [self._entries[number] for number in self._open]

    def runs(self, first: int, last: int) -> list[Run]:
        """Those that cover all from `first` to `last`."""
        with self._lock:
            self._cover = self._cover or Cover(self._entries.values())
            return self._cover.runs(first, last, self._entries)

    def count_label(self) -> None:
        """After its entry is added, so that the count is never written without it."""
        with self._lock:
            self.given += 1

    def put_back(self, entries: Iterable[LabelEntry]) -> None:
        """Into a ledger that has none: entries of an earlier one, oldest first, with their ids."""
        with self._lock:
            for entry in entries:
                self._last_id = max(self._last_id, self._put(entry).id)

    def add(self, entry: LabelEntry) -> LabelEntry:
        """Returns the entry as it stands in the ledger. A label that only repeats the newest one is that one."""
        with self._lock:
            newest = self._entries.get(self._last_id)
            if newest and self._goes_on(newest, entry):
                frames = newest.frames + self.count(newest.last + 1, entry.last)
                if (found := self.count(entry.first, entry.last)) > frames:  # some have been adopted since
                    newest, frames = newest._replace(changed=self.newest), found
                return self._put(newest._replace(last=max(newest.last, entry.last), frames=frames))
            self._last_id += 1
            frames = self.count(entry.first, entry.last)
            return self._put(entry._replace(id=self._last_id, frames=frames, changed=self.newest))

    def add_lesson(self, lesson: Lesson, data: bytes) -> Lesson:
        """With its encoded content. It gets the next id, unless it has a higher one."""
        with self._lock:
            self._last_id = max(self._last_id + 1, lesson.id)
            return self.lessons.put(lesson._replace(id=self._last_id, changed=self.newest), data)

    def _goes_on(self, newest: LabelEntry, entry: LabelEntry) -> bool:
        if newest.undone or any(getattr(newest, key) != getattr(entry, key) for key in ("name", "origin", "note")):
            return False
        if (newest.first, newest.last) == (entry.first, entry.last):
            return True
        streamed = entry.origin in STREAMS and newest.instant and entry.instant and entry.until == LONG_AGO
        before = self.next_time(entry.first, -1)
        return (
            streamed
            and newest.first <= entry.first
            and newest.first <= (LONG_AGO if before is None else before) <= newest.last
        )

    def undo(self, number: int) -> LabelEntry | None:
        """None if there is no such entry, or it is undone already."""
        with self._lock:
            entry = self._entries.get(number)
            return self._put(entry._replace(undone=True, changed=self.newest)) if entry and not entry.undone else None

    def rename(self, names: Mapping[str, str]) -> None:
        with self._lock:
            self.lessons.rename(names)
            for entry in self.entries() if names else ():
                if entry.name is not None and entry.name in names:
                    self._put(entry._replace(name=names[entry.name]))

    def _put(self, entry: LabelEntry) -> LabelEntry:
        before = self._entries.get(entry.id)
        if self._cover and not (before and (before.last, before.undone) == (entry.last, entry.undone)):
            if entry.id == self._last_id and not entry.undone:
                self._cover.add(entry)
            else:
                self._cover = None
        self._entries[entry.id] = self._changed[entry.id] = entry
        others = [number for number in self._open if number != entry.id]
        self._open = sorted([*others, entry.id]) if self._is_open(entry) else others
        return entry

    def _is_open(self, entry: LabelEntry) -> bool:
        return not entry.undone and entry.end > (self._times[-1] if self._times else LONG_AGO)

    def declare(self, declaration: Declaration) -> None:
        """Say what the features of the frames from now on are."""
        self._declaration = wire.encode(declaration)

    def add_frame(self, frame: Frame, prediction: str | None = None) -> list[LabelEntry]:
        """Returns the entries that were open, oldest first, as they are now. A frame that is not new is passed over."""
        time, data = micros(frame.stamp), wire.encode(frame)
        lesson = 1 + zlib.crc32(f"{frame.generation} {prediction}".encode()) if frame.newcomers else 0
        with self._lock:
            # On a disk that takes nothing, the frames that have no label give way first.
            if time <= self.newest or self._unwritten_bytes > MOST_UNWRITTEN * (2 if self._open else 1):
                return []
            self._times.append(time)
            self._lessons.append(lesson)
            self._unwritten.append(FrameRow(time, lesson, self._declaration, data))
            self._unwritten_bytes += len(data) + ROW_OVERHEAD
            self._unsifted, self._frame_bytes = self._unsifted + 1, len(data)
            return [self._offer(entry, time) for entry in self.open_entries()] if self._open else []

    def add_frames(self, times: Sequence[int], frames: Frames) -> None:
        """Like `add_frame` for each of some new frames, while no entry is open."""
        with self._lock:
            if self._unwritten_bytes > MOST_UNWRITTEN:
                return
            self._times.extend(times)
            self._lessons.extend([0] * len(times))
            self._unsifted, self._frame_bytes = self._unsifted + len(times), wire.size_of_each(frames)
            if self._database.path is None:
                self._held.add(times, self._declaration, frames)
            else:
                self._queue([*map(FrameRow, times, repeat(0), repeat(self._declaration), wire.encode_all(frames))])

    def _queue(self, rows: list[FrameRow]) -> None:
        self._unwritten += rows
        self._unwritten_bytes += sum(len(row.data) for row in rows) + ROW_OVERHEAD * len(rows)

    def adopt(self, frames: Iterable[tuple[Declaration, Frame]]) -> None:
        """Take in past frames that it has given up, for a label that follows. It may be called from any thread."""
        encoded = lru_cache(maxsize=1)(wire.encode)
        wanted = ((micros(frame.stamp), declaration, frame) for declaration, frame in frames)
        rows = [
            FrameRow(time, 0, encoded(then), wire.encode(x)) for time, then, x in wanted if not self.count(time, time)
        ]
        with self._flushing, self._lock:
            rows = [row for row in rows if not self.count(row.time, row.time)]
            if not rows:
                return
            new = [row.time for row in rows]
            places = np.searchsorted(self._times, new)
            times, lessons = np.insert(self._times, places, new), np.insert(self._lessons, places, 0)
            self._times, self._lessons = (array("q", each.tobytes()) for each in (times, lessons))
            self._gone_frames = list(set(self._gone_frames).difference(new))
            self._queue(rows)
            self._unsifted = min(self._unsifted, SIFT_EVERY // 2)  # They have no label yet, and would be sifted out.

    def _offer(self, entry: LabelEntry, time: int) -> LabelEntry:
        if time < entry.first:
            return entry
        if time <= entry.end:
            entry = entry._replace(last=max(entry.last, time), frames=entry.frames + 1)
        return self._put(entry)

    def worth_teaching(self, recent: int, most: int) -> list[int]:
        """The times of the `recent` newest frames, and of at most `most` older ones that have something to teach."""
        with self._lock:
            times, lessons, entries = np.array(self._times), np.array(self._lessons), self.entries()
        chosen: list[int] = times[worth_keeping(times, lessons, entries, recent, most)].tolist()
        return chosen

    def frames(self, times: Sequence[int]) -> Iterator[tuple[Declaration, Frame]]:
        """Those that are still kept, in order, each with the declaration that it was made under."""
        try:
            yield from self._read(times)
        except (OSError, ValueError) as error:
            log.error("frames in the ledger cannot be read, and are not learned: %s", error)

    def _read(self, times: Sequence[int]) -> Iterator[tuple[Declaration, Frame]]:
        declared, declaration = None, Declaration((), ())
        for start in range(0, len(times), READ_AT_ONCE):
            wanted = times[start : start + READ_AT_ONCE]
            with self._lock:
                unwritten = [*self._unwritten, *self._held.rows(wanted)]
            rows = {row.time: row for row in unwritten if wanted[0] <= row.time <= wanted[-1]}
            if written := [time for time in wanted if time not in rows]:
                rows |= {row.time: row for row in self._database.frames(written)}
            for row in filter(None, map(rows.get, wanted)):
                if row.declaration != declared:
                    declared, declaration = row.declaration, wire.decode_as(Declaration, row.declaration)
                yield declaration, wire.decode_as(Frame, row.data)

    def flush(self, sync: bool) -> None:
        """Write the entries that have changed. Frames go along with those, or once they are many. Raises OSError."""
        with self._flushing:
            if self._changed or self.due or self.lessons.unwritten() or self.given != self.stored:
                self._write(commit=True)
            if sync and not self._synced:
                self._sync()

    def commit(self) -> None:
        """Return once everything so far would survive a power cut."""
        with self._flushing:
            self._write(commit=True)
            self._sync()

    def _sync(self) -> None:
        self._database.sync()
        self._synced = True
        if self._labels_in_log and self.path:
            self._labels_in_log = not self._database.empty_log()

    def spill(self) -> None:
        """Free the memory of the frames that have gathered. Without a later `commit` they are not kept."""
        with self._flushing:
            self._write(commit=False)

    def _write(self, *, commit: bool) -> None:
        if self._unsifted >= SIFT_EVERY:
            self._sift()
        with self._lock:
            changes = Changes([*self._changed.values()], [*self._unwritten], self._gone_entries, self._gone_frames)
            changes = changes._replace(lessons=self.lessons.unwritten(), given=self.given)
        self._database.write(changes, commit=commit)
        withdrawn = any(entry.undone or entry.name is None for entry in changes.entries)
        self._labels_in_log |= withdrawn or changes.given != self.stored or bool(changes.lessons)
        self.stored = changes.given
        self._synced = self._synced and not (changes.entries or changes.lessons)
        self.lessons.written(changes.lessons)
        with self._lock:
            for entry in changes.entries:
                if self._changed.get(entry.id) is entry:
                    del self._changed[entry.id]
            del self._unwritten[: len(changes.frames)]
            self._unwritten_bytes -= sum(len(row.data) + ROW_OVERHEAD for row in changes.frames)
            self._gone_entries, self._gone_frames = [], []

    def _sift(self) -> None:
        with self._lock:
            self._unsifted = 0
            if len(self._entries) > MOST_ENTRIES:
                for number in set(surplus_entries(self.entries(), MOST_ENTRIES)) - {self._last_id, *self._open}:
                    self._gone_entries.append(self._entries.pop(number).id)
                self._cover = None
            recent = min(RECENT_FRAMES, RECENT_BYTES // self._frame_bytes + 1)
            if len(self._times) > recent:
                # In place, since a process holds on to the memory of copies that it has freed.
                count = self._move_up_kept_frames(np.asarray(self._times), np.asarray(self._lessons), recent)
                del self._times[count:], self._lessons[count:]

    def _move_up_kept_frames(self, times: Times, lessons: NDArray[np.int64], recent: int) -> int:
        most = min(OLDER_FRAMES, OLDER_BYTES // self._frame_bytes)
        keep = worth_keeping(times, lessons, self.entries(), recent, most)
        rows, gone = self._held.release(times, keep, recent)
        self._queue(rows)
        self._gone_frames += gone.tolist()
        count = int(keep.sum())
        for each in times, lessons:
            each[:count] = each[keep]
        return count

    def close(self) -> None:
        self._database.close()
