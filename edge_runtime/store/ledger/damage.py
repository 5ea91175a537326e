"""Finds what a lost sector has done to the ledger's file, and saves the rest. SQLite checks no row's content."""

from __future__ import annotations

import sqlite3
import zlib
from collections.abc import Iterator
from typing import Any

from edge_runtime.store.state.sqlite_file import is_damage

_SEALED = b" "  # `wire` passes over this and the sum, and no frame that was stored without a sum starts so
_UNREADABLE = b"damaged"  # in place of a lesson's frames. Whoever needs them is then told to teach it again.


def sealed(frame: bytes) -> bytes:
    """A frame's data with a checksum."""
    return _SEALED + frame + zlib.crc32(frame).to_bytes(4, "little")


def unsealed(data: object) -> bytes | None:
    """None where it is damaged."""
    if not isinstance(data, bytes):
        return None
    return data if data.startswith(b"[") else frame if sealed(frame := data[1:-4]) == data else None


def _is_declaration(data: object) -> bool:
    """It was stored as JSON, which never holds a zero."""
    return isinstance(data, bytes) and b"\0" not in data


def is_sound(connection: sqlite3.Connection) -> bool:
    """Whether the file has the structure that frames are found by and added to."""
    if _rows(connection, "PRAGMA quick_check(1)") != [("ok",)]:
        return False
    return all(_is_declaration(data) for (data,) in connection.execute("SELECT data FROM declarations NOT INDEXED"))


def whole_frames(connection: sqlite3.Connection) -> Iterator[tuple[int, int, bytes, bytes]]:
    """Time, lesson, declaration and data of each frame that a damaged file still has, oldest first."""
    # A search ends at the damage, so the table and its index are each searched from both ends.
    orders = "time", "time DESC", "lesson, time", "lesson DESC, time DESC"
    times = {time for order in orders for (time,) in _rows(connection, f"SELECT time FROM frames ORDER BY {order}")}
    query = """SELECT time, lesson, declarations.data, frames.data FROM frames JOIN declarations ON id = declaration
        WHERE time = ?"""
    after_a_loss = False
    for wanted in sorted(time for time in times if isinstance(time, int)):
        time, lesson, declaration, data = next(iter(_rows(connection, query, wanted)), (wanted, 0, b"", None))
        frame = unsealed(data) if _is_declaration(declaration) else None
        # The zeros may reach into the end of the next row, and one that was stored without a sum would not show it.
        if frame and not (after_a_loss and frame == data and frame.endswith(b"\0")):
            yield time, lesson, declaration, frame
        after_a_loss = not frame


def lesson_data(connection: sqlite3.Connection, number: int) -> bytes:
    """It has a checksum of its own."""
    rows = _rows(connection, "SELECT data FROM taught WHERE id = ?", number)
    return next((data for (data,) in rows if isinstance(data, bytes)), _UNREADABLE)


def _rows(connection: sqlite3.Connection, query: str, *values: int) -> list[Any]:
    """Those before any damage."""
    rows: list[Any] = []
    try:
        rows.extend(connection.execute(query, values))
    except sqlite3.DatabaseError as error:
        if not is_damage(error):
            raise
    return rows
