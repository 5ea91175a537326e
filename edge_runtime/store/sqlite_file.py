"""An SQLite file that any thread may use, and whose faults are OSErrors."""

from __future__ import annotations

import errno
import os
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

# Small pages and a write-ahead log, since most commits change few rows, and an SD card wears out.
PAGES = "PRAGMA page_size = 1024; PRAGMA auto_vacuum = INCREMENTAL;"
_AFTER = "PRAGMA synchronous = NORMAL; PRAGMA journal_size_limit = 2000000; PRAGMA cache_size = -256;"
_LOG_INDEX = 32768  # bytes of a file that SQLite makes before it uses the log
# Python 3.10 gives no error codes, and these come as the same exception as a fault of the disk.
_SIGNS_OF_DAMAGE = ("no such ", "Could not decode", "unsupported file format")


class DamagedFile(OSError):
    """The fault is in the file, and not in the disk."""


def is_damage(error: sqlite3.DatabaseError) -> bool:
    return not isinstance(error, sqlite3.OperationalError) or str(error).startswith(_SIGNS_OF_DAMAGE)


class SqliteFile:
    """Inside `connected` and `reading`, a `sqlite3.DatabaseError` of your own also tells of damage."""

    def __init__(self, path: Path | None, schema: str, *, writable: bool = True) -> None:
        """Without a path the file is a temporary one."""
        self.path, self._schema, self._writable = path, schema, writable
        self._connection: sqlite3.Connection | None = None
        self._lock = threading.RLock()

    @property
    def is_deleted(self) -> bool:
        """Whether the file has gone since it was opened. It can still be read."""
        return bool(self._connection and self.path and not self.path.exists())

    def sync(self) -> None:
        """Make what is committed survive a power cut."""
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

    def close(self) -> None:
        """What was not committed is dropped."""
        with self._lock:
            self._disconnect()

    @contextmanager
    def connected(self) -> Iterator[sqlite3.Connection]:
        """For writing. It makes the file."""
        with self._lock:
            try:
                with self._in_use():
                    self._connection = self._connection or self._connect()
                    yield self._connection
            except OSError:
                self._disconnect()  # which drops what was not committed
                raise

    @contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        """It needs no room on the disk. Where nothing was written yet, the tables are empty."""
        with self._in_use():
            if not self._connection and self.path and self.path.exists():
                with suppress(sqlite3.OperationalError):
                    self._connection = self._connect()
            if self._connection and (self._writable or _has_tables(self._connection)):
                yield self._connection
            else:
                with closing(self._connect_alone()) as connection:
                    yield connection

    @contextmanager
    def _in_use(self) -> Iterator[None]:
        with self._lock:
            try:
                yield
            except sqlite3.DatabaseError as error:
                fault = self._as_fault(error)
                if not is_damage(error):
                    self._disconnect()  # The next try starts afresh, as on a disk that has become writable.
                raise fault from error

    def _as_fault(self, error: sqlite3.DatabaseError) -> OSError:
        name = self.path or "a temporary file"
        if is_damage(error):
            return DamagedFile(f"{name} is damaged: {str(error)[:100]}")
        is_full = self.path and self.path.parent.is_dir() and _is_full(self.path.parent)
        return OSError(f"{name}: {os.strerror(errno.ENOSPC) if is_full else error}")  # SQLite says "disk I/O error"

    def _connect(self) -> sqlite3.Connection:
        if self.path and not self._writable:
            return _opened(f"{self.path.resolve().as_uri()}?mode=ro", "PRAGMA schema_version")
        script = f"{PAGES} PRAGMA journal_mode = WAL; BEGIN; {self._schema} COMMIT; {_AFTER}"
        return _opened(self.path.resolve().as_uri() if self.path else "", script)

    def _connect_alone(self) -> sqlite3.Connection:
        """Without the files through which processes share a database, which a full or read-only disk cannot make.

        Nobody else can be writing then. That may change, so the connection is for one use.
        """
        if self.path and self.path.exists():
            has_log = Path(f"{self.path}-wal").exists()  # In exclusive mode its index is in memory.
            address = f"{self.path.resolve().as_uri()}?{'mode=ro&vfs=unix-none' if has_log else 'immutable=1'}"
            connection = _opened(address, "PRAGMA locking_mode = EXCLUSIVE; PRAGMA schema_version")
            if _has_tables(connection):
                return connection
            connection.close()
        return _opened(":memory:", self._schema)

    def _disconnect(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = None


def _opened(address: str, script: str) -> sqlite3.Connection:
    connection = sqlite3.connect(address, uri=True, check_same_thread=False)
    try:
        connection.executescript(script)
    except sqlite3.Error:
        connection.close()
        raise
    return connection


def _has_tables(connection: sqlite3.Connection) -> bool:
    return bool(connection.execute("SELECT count(*) FROM sqlite_master").fetchone()[0])


def _is_full(folder: Path) -> bool:
    disk = os.statvfs(folder)
    return disk.f_bavail * disk.f_frsize <= _LOG_INDEX or (disk.f_files > 0 and not disk.f_favail)


def has_table(connection: sqlite3.Connection, name: str) -> bool:
    return bool(connection.execute("SELECT 1 FROM sqlite_master WHERE name = ?", [name]).fetchone())


def is_intact(connection: sqlite3.Connection) -> bool:
    """Whether the file has the structure that rows are found by and added to. SQLite checks no row's content."""
    return rows_before_damage(connection, "PRAGMA quick_check(1)") == [("ok",)]


def rows_before_damage(connection: sqlite3.Connection, query: str, *values: int) -> list[Any]:
    rows: list[Any] = []
    try:
        rows.extend(connection.execute(query, values))
    except sqlite3.DatabaseError as error:
        if not is_damage(error):
            raise
    return rows


def number_of(connection: sqlite3.Connection, table: str, data: bytes) -> int:
    """In a table with an `id` and unique `data`. It is entered if it is new."""
    connection.execute(f"INSERT OR IGNORE INTO {table} (data) VALUES (?)", [data])
    match connection.execute(f"SELECT id FROM {table} WHERE data = ?", [data]).fetchone():
        case [int(number)]:
            return number
    raise sqlite3.DatabaseError(f"a row of {table} is missing")
