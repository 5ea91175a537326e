"""The ledger itself. Times are the pipeline's microseconds."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from edge_runtime.common.micros import LONG_AGO
from edge_runtime.store.frames import FrameStore
from edge_runtime.store.frames.kept import LabelledSpan
from edge_runtime.store.ledger.alarms import AlarmBook, as_rows
from edge_runtime.store.ledger.cover import Cover
from edge_runtime.store.ledger.database import Changes, Database
from edge_runtime.store.ledger.entries import STREAMS, LabelEntry, Run, surplus_entries
from edge_runtime.store.ledger.lessons import Lesson, LessonBook

MOST_ENTRIES = 50_000


class Ledger:
    """The labels as they were given, the store of the `frames` that they are for, and the `alarms`.

    The entries are in memory, so the pipeline never waits for the disk. One thread at a time makes changes. Any may
    read or write. The labels have a file of their own, so damage to the frames costs none of them.
    """

    def __init__(
        self, path: Path | None = None, frames: FrameStore | None = None, most_entries: int = MOST_ENTRIES
    ) -> None:
        """Without a path it is a temporary one. Raises OSError where the file cannot be read."""
        self.path, self._database, self._most_entries = path, Database(path), most_entries
        entries = self._database.load()
        self._entries = {entry.id: entry for entry in entries}  # oldest first
        self.lessons, self.alarms = LessonBook(self._database), AlarmBook(self._database)
        self.frames = frames or FrameStore()
        self.frames.labelled, self.kept = self._labelled_spans, self.frames.kept
        self.frames.take_in(self._database.enclosed_frames())
        #: Files whose content it has taken over. They are deleted once that is on disk.
        self.superseded: list[Path] = []
        self._last_id = max([0, *self._entries, *(lesson.id for lesson in self.lessons.every())])
        self._open = [entry.id for entry in entries if self._is_open(entry)]
        self._cover: Cover | None = None  # made when it is needed
        #: The labels that were given live, and how many of them are written. One entry may stand for many.
        self.given = self.stored = self._database.given()
        self._lock, self._flushing = threading.RLock(), threading.Lock()
        self._changed: dict[int, LabelEntry] = {}
        self._gone: list[int] = []
        self._is_copied = self.frames.copied_labels() == self._entries
        self._synced = True
        self._labels_in_log = False  # whether any was given or undone since the log was emptied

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
        """Into a ledger that has none: the entries of an earlier one, oldest first, with their ids."""
        with self._lock:
            for entry in entries:
                self._last_id = max(self._last_id, self._put(entry).id)

    def add(self, entry: LabelEntry) -> LabelEntry:
        """Returns the entry as it stands in the ledger. A label that only repeats the newest one is that one."""
        with self._lock:
            newest = self._entries.get(self._last_id)
            if newest and self._goes_on(newest, entry):
                frames = newest.frames + self.kept.count(newest.last + 1, entry.last)
                if (found := self.kept.count(entry.first, entry.last)) > frames:  # some have been pinned since
                    newest, frames = newest._replace(changed=self.kept.newest), found
                return self._put(newest._replace(last=max(newest.last, entry.last), frames=frames))
            if len(self._entries) > self._most_entries and self._last_id % (self._most_entries // 20) == 0:
                self._drop_surplus_entries()  # only now and then, since it looks at all of them
            self._last_id += 1
            frames = self.kept.count(entry.first, entry.last)
            return self._put(entry._replace(id=self._last_id, frames=frames, changed=self.kept.newest))

    def add_lesson(self, lesson: Lesson, data: bytes) -> Lesson:
        """With its encoded content. It gets the next id, unless it has a higher one."""
        with self._lock:
            self._last_id = max(self._last_id + 1, lesson.id)
            return self.lessons.put(lesson._replace(id=self._last_id, changed=self.kept.newest), data)

    def _goes_on(self, newest: LabelEntry, entry: LabelEntry) -> bool:
        if newest.undone or any(getattr(newest, key) != getattr(entry, key) for key in ("name", "origin", "note")):
            return False
        if (newest.first, newest.last) == (entry.first, entry.last):
            return True
        streamed = entry.origin in STREAMS and newest.instant and entry.instant and entry.until == LONG_AGO
        before = self.kept.next_time(entry.first, -1)
        return (
            streamed
            and newest.first <= entry.first
            and newest.first <= (LONG_AGO if before is None else before) <= newest.last
        )

    def undo(self, number: int, is_undone: bool = True) -> LabelEntry | None:
        """Or put it back. None if there is no such entry, or it is so already."""
        with self._lock:
            entry = self._entries.get(number)
            if entry is None or entry.undone == is_undone:
                return None
            return self._put(entry._replace(undone=is_undone, changed=self.kept.newest))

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
        self._is_copied = False
        others = [number for number in self._open if number != entry.id]
        self._open = sorted([*others, entry.id]) if self._is_open(entry) else others
        return entry

    def _is_open(self, entry: LabelEntry) -> bool:
        return not entry.undone and entry.end > self.kept.newest

    def _labelled_spans(self) -> list[LabelledSpan]:
        """Also those that a later one covers, since that may be undone."""
        return [(x.name, x.first, x.last) for x in self.entries() if x.name is not None and not x.undone]

    def offer(self, times: Sequence[int]) -> list[LabelEntry]:
        """Give frames that were just stored to the open entries. Returns those, oldest first, as they are now."""
        if not self._open:
            return []
        with self._lock:
            return [self._offer(entry, times) for entry in self.open_entries()]

    def _offer(self, entry: LabelEntry, times: Sequence[int]) -> LabelEntry:
        if times[-1] < entry.first:
            return entry
        for time in times:
            if entry.first <= time <= entry.end:
                entry = entry._replace(last=max(entry.last, time), frames=entry.frames + 1)
        return self._put(entry)

    def _drop_surplus_entries(self) -> None:
        for number in set(surplus_entries(self.entries(), self._most_entries)) - {self._last_id, *self._open}:
            self._gone.append(self._entries.pop(number).id)
            self._changed.pop(number, None)
        self._cover = None

    def flush(self, sync: bool, *, all_frames: bool = False) -> None:
        """Write the entries that have changed, and their frames. Raises OSError.

        With `sync` the labels and overlaps then survive a power cut. Other frames are written now and then.
        """
        with self._flushing:
            with self._lock:
                lessons, alarms = self.lessons.unwritten(), self.alarms.unwritten(everything=all_frames)
                changes = Changes([*self._changed.values()], [*self._gone], lessons, as_rows(alarms), self.given)
                has_news = bool(changes.entries or lessons or alarms) or changes.given != self.stored
                copy = dict(self._entries) if sync and not self._is_copied else None
                self._is_copied |= sync
            if not (has_news or sync or self.frames.due):
                return
            try:
                self._write_frames(copy, sync, at_once=has_news or all_frames)
            except OSError:
                self._is_copied &= copy is None
                with suppress(OSError):  # A label is written even if its frames cannot be.
                    self._write_labels(changes if has_news else None, sync)
                raise
            self._write_labels(changes if has_news else None, sync)
            self.alarms.written(alarms)
            while sync and self.superseded:
                self.superseded[-1].unlink(missing_ok=True)
                self.superseded.pop()

    def commit(self) -> None:
        """Return once everything so far would survive a power cut."""
        self.flush(sync=True, all_frames=True)
        self.frames.sync(everything=True)

    def _write_frames(self, copy: Mapping[int, LabelEntry] | None, sync: bool, at_once: bool) -> None:
        has_taken_over = self._database.encloses_frames or self.superseded
        if at_once or has_taken_over or copy is not None or self.frames.due or not self.frames.can_wait:
            self.frames.write(copy)
        if sync or self._database.encloses_frames:
            self.frames.sync()
        if self._database.encloses_frames:
            self._database.rewrite()
            self._labels_in_log, self._synced = True, False

    def _write_labels(self, changes: Changes | None, sync: bool) -> None:
        if self._database.needs_rewriting and not self._database.encloses_frames:
            self._database.rewrite()
        if changes:
            self._database.write(changes)
            withdrawn = any(entry.undone or entry.name is None for entry in changes.entries)
            self._labels_in_log |= withdrawn or changes.given != self.stored or bool(changes.lessons)
            self.stored, self._synced = changes.given, False
            self.lessons.written(changes.lessons)
            with self._lock:
                for entry in changes.entries:
                    if self._changed.get(entry.id) is entry:
                        del self._changed[entry.id]
                del self._gone[: len(changes.gone_entries)]
        if sync and not self._synced:
            self._database.sync()
            self._synced = True
            if self._labels_in_log and self.path:
                self._labels_in_log = not all([self._database.empty_log(), self.frames.empty_log()])

    def close(self) -> None:
        self._database.close()
        self.frames.close()
