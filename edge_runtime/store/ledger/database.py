"""The ledger's SQLite file."""

from __future__ import annotations

import logging
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from edge_runtime.store.frames.blocks import Block
from edge_runtime.store.frames.rows import BEYOND_HISTORY, Row
from edge_runtime.store.ledger.entries import LabelEntry
from edge_runtime.store.migrations.frames import has_ledger_frames, ledger_frames
from edge_runtime.store.sqlite_file import PAGES, DamagedFile, SqliteFile, has_table, is_intact, rows_before_damage

log = logging.getLogger(__name__)

_SCHEMA = f"""
CREATE TABLE IF NOT EXISTS entries ({", ".join(f'"{field}"' for field in LabelEntry._fields)}, PRIMARY KEY (id))
    WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS taught (id INTEGER PRIMARY KEY, about TEXT, data BLOB);
CREATE TABLE IF NOT EXISTS alarms (number INTEGER PRIMARY KEY, about TEXT);
"""
_ENCLOSED = "CREATE TABLE enclosed (tier, first, last, count, layout, data)"
_UNREADABLE = b"damaged"  # in place of a lesson's frames. Whoever needs them is then told to teach it again.


AlarmRow = tuple[int, str]


class LessonRow(NamedTuple):
    """What another machine has taught."""

    id: int
    about: str
    data: bytes | None  # None leaves it as it is


class Changes(NamedTuple):
    entries: Sequence[LabelEntry]
    gone_entries: Sequence[int]
    lessons: Sequence[LessonRow]
    alarms: Sequence[AlarmRow]
    given: int  # the count of labels, with these


class Database(SqliteFile):
    """Any thread may use it. Raises OSError, and DamagedFile where an entry or a lesson is lost.

    The file of a backup, or of format 2, also encloses the frames that were kept for its labels.
    """

    def __init__(self, path: Path | None, *, writable: bool = True) -> None:
        """Without a path the file is a temporary one."""
        super().__init__(path, _SCHEMA, writable=writable)
        self.encloses_frames = self.needs_rewriting = False

    def load(self) -> list[LabelEntry]:
        """The entries, oldest first. It checks the whole file."""
        with self.reading() as connection:
            entries, _ = _labels(connection)
            self.encloses_frames = has_table(connection, "enclosed") or has_ledger_frames(connection)
            if is_damaged := not is_intact(connection):
                remark = ", but some frames may be lost" if self.encloses_frames else ""
                log.warning("%s is damaged. All its labels are kept%s.", self.path, remark)
            self.needs_rewriting = is_damaged or self.encloses_frames
        return entries

    def given(self) -> int:
        """The count of labels. It is in the file's header, where format 2 has 0."""
        with self.reading() as connection:
            return _given(connection)

    def lessons(self) -> list[str]:
        """What is said about each."""
        with self.reading() as connection:
            return [lesson.about for lesson in _lessons(connection)]

    def alarms(self) -> list[AlarmRow]:
        with self.reading() as connection:
            return _alarms(connection)

    def lesson_data(self, number: int) -> bytes:
        with self.reading() as connection:
            return _lesson_data(connection, number)

    def enclosed_frames(self) -> Iterator[Block]:
        """Those that are whole, oldest first."""
        try:
            with self.reading() as connection:
                yield from ledger_frames(connection)
                rows = rows_before_damage(connection, "SELECT * FROM enclosed ORDER BY rowid")
        except (DamagedFile, ValueError) as error:
            log.error("the frames in %s are damaged, and some are left out: %s", self.path, error)
            return
        for row in rows:
            try:
                yield Block.from_row(Row(*row))
            except ValueError as error:
                log.error("a block of frames in %s is damaged, and is left out: %s", self.path, error)

    def write(self, changes: Changes) -> None:
        """All of it or none. It then survives a kill, and after `sync` a power cut."""
        with self.connected() as connection:
            _apply(changes, connection)
            connection.commit()

    def forget_alarms(self) -> None:
        with self.connected() as connection:
            connection.execute("DELETE FROM alarms")
            connection.commit()

    def rewrite(self) -> None:
        """Make the file anew, all at once. That mends it, and drops the frames that it encloses."""
        with self.connected() as connection, closing(sqlite3.connect("")) as new:
            _copy_labels(connection, new)
            new.backup(connection)
        self.encloses_frames = self.needs_rewriting = False

    def copy_to(self, path: Path) -> None:
        """A sound copy of the labels at one moment, with what is still in the log, also while a service writes."""
        with self.reading() as connection, closing(_unlocked(path)) as copy:
            connection.execute("BEGIN")
            _copy_labels(connection, copy)
            connection.rollback()


def enclose_frames(path: Path, blocks: Iterable[Block]) -> None:
    """In a file that `copy_to` has made. They are not compressed, since a backup is as a whole."""
    with closing(_unlocked(path)) as connection:
        connection.execute(_ENCLOSED)
        rows = (block.row(BEYOND_HISTORY, compression=0) for block in blocks)
        connection.executemany("INSERT INTO enclosed VALUES (?, ?, ?, ?, ?, ?)", rows)
        connection.commit()


def _unlocked(path: Path) -> sqlite3.Connection:
    """A network drive may have no locks."""
    return sqlite3.connect(f"{path.resolve().as_uri()}?nolock=1", uri=True)


def _labels(connection: sqlite3.Connection) -> tuple[list[LabelEntry], list[LessonRow]]:
    """The entries and the lessons, checked. A row has its origin after its class and span, so zeros there show."""
    entries = list(map(LabelEntry._make, connection.execute("SELECT * FROM entries ORDER BY id")))
    for entry in entries:
        if not isinstance(entry.origin, str) or "\0" in f"{entry.name}{entry.origin}{entry.note}":
            raise sqlite3.DatabaseError("a label cannot be read")
    return entries, _lessons(connection)


def _lessons(connection: sqlite3.Connection) -> list[LessonRow]:
    """Without their data. A file of an earlier release that cannot be written has no such table."""
    if not has_table(connection, "taught"):
        return []
    lessons = list(map(LessonRow._make, connection.execute("SELECT id, about, NULL FROM taught ORDER BY id")))
    if not all(isinstance(lesson.about, str) and "\0" not in lesson.about for lesson in lessons):
        raise sqlite3.DatabaseError("a lesson cannot be read")
    return lessons


def _alarms(connection: sqlite3.Connection) -> list[AlarmRow]:
    """Damage to them costs no label."""
    query = "SELECT number, about FROM alarms WHERE typeof(about) = 'text' ORDER BY number"
    return rows_before_damage(connection, query)


def _lesson_data(connection: sqlite3.Connection, number: int) -> bytes:
    """It has a checksum of its own."""
    rows = rows_before_damage(connection, "SELECT data FROM taught WHERE id = ?", number)
    return next((data for (data,) in rows if isinstance(data, bytes)), _UNREADABLE)


def _copy_labels(source: sqlite3.Connection, target: sqlite3.Connection) -> None:
    entries, lessons = _labels(source)
    lessons = [lesson._replace(data=_lesson_data(source, lesson.id)) for lesson in lessons]
    target.executescript(f"{PAGES} {_SCHEMA}")
    _apply(Changes(entries, (), lessons, _alarms(source), _given(source)), target)
    target.commit()


def _given(connection: sqlite3.Connection) -> int:
    return int(connection.execute("PRAGMA user_version").fetchone()[0])


def _apply(changes: Changes, connection: sqlite3.Connection) -> None:
    marks = ", ".join("?" * len(LabelEntry._fields))
    connection.executemany(f"REPLACE INTO entries VALUES ({marks})", changes.entries)
    connection.executemany("DELETE FROM entries WHERE id = ?", zip(changes.gone_entries))
    keeping = "REPLACE INTO taught VALUES (:id, :about, ifnull(:data, (SELECT data FROM taught WHERE id = :id)))"
    connection.executemany(keeping, map(LessonRow._asdict, changes.lessons))
    connection.executemany("REPLACE INTO alarms VALUES (?, ?)", changes.alarms)
    if changes.given > _given(connection):
        connection.execute(f"PRAGMA user_version = {changes.given:d}")
