"""The ledger's SQLite file."""

from __future__ import annotations

import os
from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from edge_runtime.ledger.entries import LabelEntry
from edge_runtime.state.sqlite_file import SqliteFile, number_of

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


class Database(SqliteFile):
    """Any thread may use it. Raises OSError."""

    def __init__(self, path: Path | None) -> None:
        """Without a path the file is a temporary one."""
        super().__init__(path, _SCHEMA)

    def load(self) -> tuple[list[LabelEntry], NDArray[np.int64]]:
        """The entries, and a row of time and lesson for each frame. Both are oldest first."""
        if not (self.path and self.path.exists()):
            return [], np.empty((0, 2), np.int64)
        with self.connected() as connection:
            entries = list(map(LabelEntry._make, connection.execute("SELECT * FROM entries ORDER BY id")))
            rows = connection.execute("SELECT time, lesson FROM frames INDEXED BY lessons")
            frames = np.fromiter(chain.from_iterable(rows), np.int64).reshape(-1, 2)
        return entries, frames[frames[:, 0].argsort()]

    def lessons(self) -> list[str]:
        """What is said about each. A file of an earlier release on a read-only disk has no such table."""
        if not (self.path and self.path.exists()):
            return []
        with self.connected() as connection:
            if not connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'taught'").fetchone():
                return []
            return [about for (about,) in connection.execute("SELECT about FROM taught ORDER BY id")]

    def lesson_data(self, number: int) -> bytes:
        with self.connected() as connection:
            return b"".join(data for (data,) in connection.execute("SELECT data FROM taught WHERE id = ?", [number]))

    def frames(self, times: Sequence[int]) -> list[FrameRow]:
        query = f"""
            SELECT time, lesson, declarations.data, frames.data FROM frames JOIN declarations ON id = declaration
            WHERE time IN ({", ".join("?" * len(times))})"""
        with self.connected() as connection:
            return list(map(FrameRow._make, connection.execute(query, times)))

    def write(self, changes: Changes, *, commit: bool) -> None:
        """All of it or none. What is committed survives a kill, and after `sync` a power cut."""
        declarations = {frame.declaration for frame in changes.frames}
        with self.connected() as connection:
            ids = {data: number_of(connection, "declarations", data) for data in declarations}
            rows = ((time, lesson, ids[declaration], data) for time, lesson, declaration, data in changes.frames)
            connection.executemany("REPLACE INTO frames VALUES (?, ?, ?, ?)", rows)
            marks = ", ".join("?" * len(LabelEntry._fields))
            connection.executemany(f"REPLACE INTO entries VALUES ({marks})", changes.entries)
            connection.executemany("DELETE FROM frames WHERE time = ?", zip(changes.gone_frames))
            connection.executemany("DELETE FROM entries WHERE id = ?", zip(changes.gone_entries))
            keeping = (
                "REPLACE INTO taught VALUES (:id, :about, ifnull(:data, (SELECT data FROM taught WHERE id = :id)))"
            )
            connection.executemany(keeping, map(LessonRow._asdict, changes.lessons))
            if commit:
                connection.commit()

    def sync(self) -> None:
        if self.path:
            with self.connected(), Path(f"{self.path}-wal").open("rb") as log:
                os.fdatasync(log.fileno())
