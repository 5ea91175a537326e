"""The history's file: rows in tiers, each of which has its share of the size and loses its oldest rows first."""

from __future__ import annotations

import sqlite3
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from edge_runtime.common.micros import LONG_AGO, micros
from edge_runtime.store.state.sqlite_file import SqliteFile, number_of

FRAMES, EVENTS = 0, -1
STEPS = {tier: micros(8 * 4**tier) for tier in range(1, 8)}  # of the summaries: from 32 s to a day and a half
_SHARES = {FRAMES: 0.68, 1: 0.11, 2: 0.04, 3: 0.09, 4: 0.03, 5: 0.01, 6: 0.005, 7: 0.005, EVENTS: 0.02}
_OVERHEAD = 0.12, 64  # of SQLite: a share of a row, and bytes for each
_SCHEMA = """
CREATE TABLE IF NOT EXISTS layouts (id INTEGER PRIMARY KEY, data BLOB UNIQUE);
CREATE TABLE IF NOT EXISTS rows (tier INTEGER, first INTEGER, last INTEGER, count INTEGER, layout INTEGER, data BLOB);
CREATE INDEX IF NOT EXISTS by_time ON rows (tier, last, first, count);
CREATE TABLE IF NOT EXISTS tiers (tier INTEGER PRIMARY KEY, bytes INTEGER, since INTEGER);
"""
_LONGEST_ROW = micros(86400)  # of frames. It bounds a search.
_WITHIN = "tier = ? AND last BETWEEN ? AND ? AND first <= ?"


class Row(NamedTuple):
    tier: int
    first: int
    last: int  # the same as `first`, except for frames
    frames: int  # A summary has its checksum here, or 1 if it was stored without one.
    layout: bytes  # says what the data's columns are
    data: bytes


def _size(length: int) -> int:
    return round(length * (1 + _OVERHEAD[0])) + _OVERHEAD[1]


class Tiers(SqliteFile):
    """Raises OSError."""

    def __init__(self, path: Path | None, *, writable: bool = True) -> None:
        super().__init__(path, _SCHEMA, writable=writable)
        self._index_checked = False

    def _select(self, query: str, *values: int) -> list[Any]:
        with self.reading() as connection:
            if not self._index_checked:  # A search passes over a damaged part of it, as if there were no rows.
                _whole(connection.execute("SELECT tier FROM rows INDEXED BY by_time WHERE +tier IS NULL"))
                self._index_checked = True
            return _whole(connection.execute(query, values))

    def read(self, tier: int, first: int, last: int, newest: int = -1) -> list[Row]:
        """Those that touch a span, oldest first."""
        query = f"""SELECT tier, first, last, count, layouts.data, rows.data FROM rows LEFT JOIN layouts ON id = layout
            WHERE {_WITHIN} ORDER BY last DESC, rows.rowid DESC LIMIT ?"""
        return [Row(*row) for row in self._select(query, tier, first, last + _LONGEST_ROW, last, newest)[::-1]]

    def blocks(self, first: int, last: int) -> list[tuple[int, int, int]]:
        """Of the rows of frames that touch a span: each one's first and last time, and its number of frames."""
        query = f"SELECT first, last, count FROM rows WHERE {_WITHIN} ORDER BY last"
        return self._select(query, FRAMES, first, last + _LONGEST_ROW, last)

    def layouts(self, first: int, last: int) -> list[bytes]:
        """Those of the frames in a span."""
        query = f"SELECT data FROM layouts WHERE id IN (SELECT layout FROM rows WHERE {_WITHIN}) ORDER BY id"
        return [data for (data,) in self._select(query, FRAMES, first, last + _LONGEST_ROW, last)]

    def since(self) -> dict[int, int]:
        """For each tier, the time before which it has lost rows."""
        return dict.fromkeys(_SHARES, LONG_AGO) | dict(self._select("SELECT tier, since FROM tiers"))

    def write(self, rows: Sequence[Row], limit: int, commit: bool) -> None:
        """All or none. A summary takes the place of the one for its time."""
        if self.path and not self.path.exists():
            self.close()  # It may have been deleted, to make room.
        with self.connected() as connection:
            layouts = {data: number_of(connection, "layouts", data) for data in {row.layout for row in rows}}
            grown: Counter[int] = Counter()
            for row in rows:
                if row.tier in STEPS:
                    grown[row.tier] -= _delete(connection, row.tier, row.last, row.last)
                connection.execute(
                    "INSERT INTO rows VALUES (?, ?, ?, ?, ?, ?)", (*row[:4], layouts[row.layout], row.data)
                )
                grown[row.tier] += _size(len(row.data))
            held = {tier: (size, since) for tier, size, since in _whole(connection.execute("SELECT * FROM tiers"))}
            for tier, share in _SHARES.items():
                size, since = held.get(tier, (0, LONG_AGO))
                size += grown[tier]
                oldest = "SELECT last FROM rows WHERE tier = ? ORDER BY last LIMIT 1"
                while size > share * limit and (found := _whole(connection.execute(oldest, [tier]))):
                    [(last,)] = found
                    if not (freed := _delete(connection, tier, LONG_AGO, last)):
                        raise sqlite3.DatabaseError("a row is missing")
                    size, since = size - freed, last + STEPS.get(tier, 1)
                connection.execute("REPLACE INTO tiers VALUES (?, ?, ?)", (tier, size, since))
            if commit:
                connection.commit()
                if connection.execute("PRAGMA page_count").fetchone()[0] * 1024 > limit:  # the limit may be lower now
                    connection.executescript("PRAGMA incremental_vacuum")


def _whole(cursor: sqlite3.Cursor) -> list[Any]:
    """Its rows. No NULL is ever stored, but a lost sector reads as one."""
    rows = cursor.fetchall()
    if any(None in row for row in rows):
        raise sqlite3.DatabaseError("a row is empty")
    return rows


def _delete(connection: sqlite3.Connection, tier: int, first: int, last: int) -> int:
    """Returns the bytes that this frees."""
    where, values = "FROM rows WHERE tier = ? AND last BETWEEN ? AND ?", (tier, first, last)
    freed = sum(_size(length) for (length,) in _whole(connection.execute(f"SELECT length(data) {where}", values)))
    connection.execute(f"DELETE {where}", values)
    return freed
