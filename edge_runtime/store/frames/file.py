"""The frame store's SQLite file, as it is read. Times are the pipeline's microseconds.

| table     | holds                                                                                              |
|-----------|----------------------------------------------------------------------------------------------------|
| `rows`    | blocks of frames, summaries and events, each in its tier                                           |
| `tail`    | the newest frames and events in small rows, which are cheap to add, until they are moved to `rows` |
| `kept`    | the times of the frames that are kept for labels                                                   |
| `labels`  | a copy of the ledger's entries, for when its own file is lost                                      |
| `layouts` | what the columns of a row are                                                                      |
| `tiers`   | the size of each tier, and the time before which it has lost rows                                  |
"""

from __future__ import annotations

import json
import logging
import sqlite3
from pathlib import Path
from typing import Any, NamedTuple

from edge_runtime.common.micros import LONG_AGO, micros
from edge_runtime.store.frames.blocks import Block
from edge_runtime.store.frames.rows import BEYOND_HISTORY, HISTORY, SHARES, Row
from edge_runtime.store.sqlite_file import DamagedFile, SqliteFile, has_table, rows_before_damage

log = logging.getLogger(__name__)

_SCHEMA = """
CREATE TABLE IF NOT EXISTS layouts (id INTEGER PRIMARY KEY, data BLOB UNIQUE);
CREATE TABLE IF NOT EXISTS rows (tier INTEGER, first INTEGER, last INTEGER, count INTEGER, layout INTEGER, data BLOB);
CREATE INDEX IF NOT EXISTS by_time ON rows (tier, last, first, count);
CREATE TABLE IF NOT EXISTS tiers (tier INTEGER PRIMARY KEY, bytes INTEGER, since INTEGER);
CREATE TABLE IF NOT EXISTS tail (tier INTEGER, first INTEGER, last INTEGER, count INTEGER, layout INTEGER, data BLOB);
CREATE TABLE IF NOT EXISTS kept (data BLOB);
CREATE TABLE IF NOT EXISTS labels (id INTEGER PRIMARY KEY, data TEXT);
"""
_LONGEST_ROW = micros(86400)  # of frames. It bounds a search.
_WITHIN = "last BETWEEN ? AND ? AND first <= ?"
_OF_FRAMES = f"tier IN ({HISTORY}, {BEYOND_HISTORY})"
_ROWS = "SELECT tier, first, last, count, layouts.data, own.data FROM {} AS own LEFT JOIN layouts ON id = layout"


class Place(NamedTuple):
    """Where a block of frames is in the file."""

    last: int
    first: int
    frames: int
    tier: int
    number: int


class FrameFile(SqliteFile):
    """Raises OSError. Where its structure is damaged, the blocks that are whole can still be read."""

    def __init__(self, path: Path | None, *, writable: bool = True) -> None:
        super().__init__(path, _SCHEMA, writable=writable)
        self._index_checked = False
        self._survivors: list[Place] | None = None  # once damage has been found

    @property
    def is_damaged(self) -> bool:
        """Whether its blocks can no longer be found in the usual way."""
        return self._survivors is not None

    def select(self, query: str, *values: int) -> list[Any]:
        with self.reading() as connection:
            if not self._index_checked:  # A search passes over a damaged part of it, as if there were no rows.
                whole(connection.execute("SELECT tier FROM rows INDEXED BY by_time WHERE +tier IS NULL"))
                self._index_checked = True
            return whole(connection.execute(query, values))

    def read(self, tier: int, first: int, last: int, newest: int = -1) -> list[Row]:
        """The rows of a tier that touch a span, oldest first."""
        query = f"{_ROWS.format('rows')} WHERE tier = ? AND {_WITHIN} ORDER BY last DESC, own.rowid DESC LIMIT ?"
        return [Row(*row) for row in self.select(query, tier, first, last + _LONGEST_ROW, last, newest)[::-1]]

    def places(self, first: int, last: int) -> list[Place]:
        """Of the blocks that touch a span, oldest first."""
        if self._survivors is None:
            query = f"SELECT last, first, count, tier, rowid FROM rows WHERE {_OF_FRAMES} AND {_WITHIN}"
            try:
                return sorted(map(Place._make, self.select(query, first, last + _LONGEST_ROW, last)))
            except DamagedFile as error:
                self.note_damage(error)
        return [each for each in self._survivors or () if each.last >= first and each.first <= last]

    def newest(self) -> int:
        """The time of the last frame in any block."""
        query = f"SELECT ifnull(max(last), {LONG_AGO}) FROM rows WHERE tier = ?"
        try:
            return int(max(self.select(query, tier)[0][0] for tier in (HISTORY, BEYOND_HISTORY)))
        except DamagedFile as error:
            self.note_damage(error)
        return max((each.last for each in self._survivors or ()), default=LONG_AGO)

    def note_damage(self, error: Exception) -> None:
        """From now on the blocks are those that a search finds. It ends at the damage, so it runs from both ends."""
        if self._survivors is not None:
            return
        log.warning("%s. No label is lost by that, but some frames may be.", error)
        searches = (
            ("NOT INDEXED", "rowid"),
            ("NOT INDEXED", "rowid DESC"),
            ("", "tier, last"),
            ("", "tier DESC, last DESC"),
        )
        found: set[Any] = set()
        try:
            with self.reading() as connection:
                for way, order in searches:
                    query = (
                        f"SELECT last, first, count, tier, rowid FROM rows {way} WHERE {_OF_FRAMES} ORDER BY {order}"
                    )
                    found.update(rows_before_damage(connection, query))
        except DamagedFile:
            pass  # not even its list of tables can be read
        self._survivors = sorted(Place._make(row) for row in found if all(isinstance(each, int) for each in row))

    def block(self, place: Place) -> Block | None:
        """None where it has gone since, and with a message where it is damaged."""
        try:
            with self.reading() as connection:
                row = connection.execute(f"{_ROWS.format('rows')} WHERE own.rowid = ?", [place.number]).fetchone()
            if row is None and place in self.places(place.first, place.last):
                raise DamagedFile("a row is missing")
            if row is None or row[0] not in (HISTORY, BEYOND_HISTORY, None):
                return None
            block = Block.from_row(Row(*row))
        except (DamagedFile, ValueError) as error:
            log.error("%d frames in %s are damaged, and are left out: %s", place.frames, self.path, error)
            return None
        return block if place.first <= block.first <= place.last else None

    def layouts(self, first: int, last: int) -> list[bytes]:
        """Those of the blocks in a span."""
        used = f"SELECT layout FROM rows WHERE {_OF_FRAMES} AND {_WITHIN}"
        query = f"SELECT data FROM layouts WHERE id IN ({used}) ORDER BY id"
        return [data for (data,) in self.select(query, first, last + _LONGEST_ROW, last)]

    def since(self) -> dict[int, int]:
        """For each tier, the time before which it has lost rows."""
        return dict.fromkeys(SHARES, LONG_AGO) | dict(self.select("SELECT tier, since FROM tiers"))

    def tail(self) -> list[Row]:
        return list(map(Row._make, self._every_row("tail", f"{_ROWS.format('tail')} ORDER BY own.rowid")))

    def kept(self) -> list[bytes]:
        return [data for (data,) in self._every_row("kept", "SELECT data FROM kept ORDER BY rowid")]

    def labels(self) -> dict[int, tuple[Any, ...]]:
        rows = self._every_row("labels", "SELECT id, data FROM labels ORDER BY id")
        try:
            return {number: tuple(json.loads(data)) for number, data in rows}
        except (ValueError, TypeError) as error:
            raise DamagedFile(f"{self.path} is damaged: its copy of a label cannot be read") from error

    def _every_row(self, table: str, query: str) -> list[Any]:
        """A file of format 2 that cannot be written lacks these tables."""
        with self.reading() as connection:
            return whole(connection.execute(query)) if has_table(connection, table) else []


def whole(cursor: sqlite3.Cursor) -> list[Any]:
    """Its rows. No NULL is ever stored, but a lost sector reads as one."""
    rows = cursor.fetchall()
    if any(None in row for row in rows):
        raise sqlite3.DatabaseError("a row is empty")
    return rows
