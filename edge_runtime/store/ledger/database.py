"""The ledger's SQLite file."""

from __future__ import annotations

import logging
import os
import sqlite3
from collections.abc import Iterable, Sequence
from contextlib import closing
from itertools import chain, groupby
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from edge_runtime.store.ledger import damage
from edge_runtime.store.ledger.entries import LabelEntry
from edge_runtime.store.state.sqlite_file import PAGES, SqliteFile, number_of

log = logging.getLogger(__name__)

_SCHEMA = f"""
CREATE TABLE IF NOT EXISTS entries ({", ".join(f'"{field}"' for field in LabelEntry._fields)}, PRIMARY KEY (id))
    WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS declarations (id INTEGER PRIMARY KEY, data BLOB UNIQUE);
CREATE TABLE IF NOT EXISTS frames (time INTEGER PRIMARY KEY, lesson INTEGER, declaration INTEGER, data BLOB);
CREATE INDEX IF NOT EXISTS lessons ON frames (lesson);
CREATE TABLE IF NOT EXISTS taught (id INTEGER PRIMARY KEY, about TEXT, data BLOB);
"""


class FrameRow(NamedTuple):
    time: int
    lesson: int  # the same for the frames of one overlap that had the same prediction, and 0 outside an overlap
    declaration: bytes  # says what the features are. Both are encoded by `wire`.
    data: bytes


class LessonRow(NamedTuple):
    """What another machine has taught."""

    id: int
    about: str
    data: bytes | None  # None leaves it as it is


class Changes(NamedTuple):
    entries: Sequence[LabelEntry]
    frames: Sequence[FrameRow]
    gone_entries: Sequence[int]
    gone_frames: Sequence[int]
    lessons: Sequence[LessonRow] = ()
    given: int = 0  # the count of labels, with these


class Database(SqliteFile):
    """Any thread may use it. Raises OSError, and DamagedFile where an entry or a lesson is lost.

    Damage elsewhere costs only the frames that it has hit, and the next write mends the file.
    """

    def __init__(self, path: Path | None, *, writable: bool = True) -> None:
        """Without a path the file is a temporary one."""
        super().__init__(path, _SCHEMA, writable=writable)
        self._needs_mending = False

    def load(self) -> tuple[list[LabelEntry], NDArray[np.int64]]:
        """The entries, and a row of time and lesson for each frame. Both are oldest first."""
        with self.reading() as connection:
            entries, _ = _labels(connection)
            rows: Iterable[tuple[int, int]]
            if self._is_sound(connection):
                rows = connection.execute("SELECT time, lesson FROM frames INDEXED BY lessons")
            else:
                rows, self._needs_mending = (row[:2] for row in damage.whole_frames(connection)), True
            frames = np.fromiter(chain.from_iterable(rows), np.int64).reshape(-1, 2)
        return entries, frames[frames[:, 0].argsort()]

    def _is_sound(self, connection: sqlite3.Connection) -> bool:
        if not (is_sound := damage.is_sound(connection)):
            log.warning("%s is damaged. All its labels are kept, but some frames may be lost.", self.path)
        return is_sound

    def given(self) -> int:
        """The count of labels. It is in the file's header, where a file of an earlier release has 0."""
        with self.reading() as connection:
            return _given(connection)

    def lessons(self) -> list[str]:
        """What is said about each."""
        with self.reading() as connection:
            return [lesson.about for lesson in _lessons(connection)]

    def lesson_data(self, number: int) -> bytes:
        with self.reading() as connection:
            return damage.lesson_data(connection, number)

    def frames(self, times: Sequence[int]) -> list[FrameRow]:
        """Those that are damaged are left out."""
        query = f"""
            SELECT time, lesson, declarations.data, frames.data FROM frames JOIN declarations ON id = declaration
            WHERE time IN ({", ".join("?" * len(times))})"""
        with self.reading() as connection:
            rows = list(map(FrameRow._make, connection.execute(query, times)))
        whole = [row._replace(data=data) for row in rows if (data := damage.unsealed(row.data))]
        if len(whole) < len(rows):
            log.error("%d frames in %s are damaged, and are not learned", len(rows) - len(whole), self.path)
        return whole

    def write(self, changes: Changes, *, commit: bool) -> None:
        """All of it or none. What is committed survives a kill, and after `sync` a power cut."""
        with self.connected() as connection:
            if self._needs_mending:
                with closing(sqlite3.connect("")) as mended:
                    _copy_what_is_whole(connection, mended)
                    mended.backup(connection)
                self._needs_mending = False
            _apply(changes, connection)
            if commit:
                connection.commit()

    def copy_to(self, path: Path) -> None:
        """A sound copy of one moment, with what is still in the log, also while a service writes."""
        address = f"{path.resolve().as_uri()}?nolock=1"  # A network drive may have no locks.
        with self.reading() as connection, closing(sqlite3.connect(address, uri=True)) as copy:
            connection.execute("BEGIN")
            _labels(connection)
            if self._is_sound(connection):
                connection.backup(copy)
            else:
                _copy_what_is_whole(connection, copy)
            connection.rollback()

    def sync(self) -> None:
        if self.path:
            with self.connected(), Path(f"{self.path}-wal").open("rb") as file:
                os.fdatasync(file.fileno())

    def empty_log(self) -> bool:
        """Move what is in the log into the file. Returns False if the disk is full or another process is reading.

        After a kill, SQLite drops all that follows a lost sector of the log without a word. In the file, it shows.
        """
        with self.connected() as connection:
            (patience,) = connection.execute("PRAGMA busy_timeout").fetchone()
            connection.execute("PRAGMA busy_timeout = 0")
            try:
                return not connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
            except sqlite3.OperationalError:
                return False
            finally:
                connection.execute(f"PRAGMA busy_timeout = {patience:d}")


def _labels(connection: sqlite3.Connection) -> tuple[list[LabelEntry], list[LessonRow]]:
    """The entries and the lessons, checked. A row has its origin after its class and span, so zeros there show."""
    entries = list(map(LabelEntry._make, connection.execute("SELECT * FROM entries ORDER BY id")))
    for entry in entries:
        if not isinstance(entry.origin, str) or "\0" in f"{entry.name}{entry.origin}{entry.note}":
            raise sqlite3.DatabaseError("a label cannot be read")
    return entries, _lessons(connection)


def _lessons(connection: sqlite3.Connection) -> list[LessonRow]:
    """Without their data. A file of an earlier release that cannot be written has no such table."""
    if not connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'taught'").fetchone():
        return []
    lessons = list(map(LessonRow._make, connection.execute("SELECT id, about, NULL FROM taught ORDER BY id")))
    if not all(isinstance(lesson.about, str) and "\0" not in lesson.about for lesson in lessons):
        raise sqlite3.DatabaseError("a lesson cannot be read")
    return lessons


def _copy_what_is_whole(source: sqlite3.Connection, target: sqlite3.Connection) -> None:
    entries, lessons = _labels(source)
    lessons = [lesson._replace(data=damage.lesson_data(source, lesson.id)) for lesson in lessons]
    target.executescript(f"{PAGES} {_SCHEMA}")
    _apply(Changes(entries, (), (), (), lessons), target)
    _put_frames(map(FrameRow._make, damage.whole_frames(source)), target)
    target.commit()


def _put_frames(frames: Iterable[FrameRow], connection: sqlite3.Connection) -> None:
    for declaration, alike in groupby(frames, attrgetter("declaration")):
        number = number_of(connection, "declarations", declaration)
        rows = ((time, lesson, number, damage.sealed(data)) for time, lesson, _, data in alike)
        connection.executemany("REPLACE INTO frames VALUES (?, ?, ?, ?)", rows)


def _given(connection: sqlite3.Connection) -> int:
    return int(connection.execute("PRAGMA user_version").fetchone()[0])


def _apply(changes: Changes, connection: sqlite3.Connection) -> None:
    _put_frames(changes.frames, connection)
    marks = ", ".join("?" * len(LabelEntry._fields))
    connection.executemany(f"REPLACE INTO entries VALUES ({marks})", changes.entries)
    connection.executemany("DELETE FROM frames WHERE time = ?", zip(changes.gone_frames))
    connection.executemany("DELETE FROM entries WHERE id = ?", zip(changes.gone_entries))
    keeping = "REPLACE INTO taught VALUES (:id, :about, ifnull(:data, (SELECT data FROM taught WHERE id = :id)))"
    connection.executemany(keeping, map(LessonRow._asdict, changes.lessons))
    if changes.given > _given(connection):
        connection.execute(f"PRAGMA user_version = {changes.given:d}")
