"""Reads the frames that formats 1 and 2 kept one by one: in the journal, and in a table of the ledger's file.

Nothing here writes. The frame store takes the frames in, and the old places are cleared once it has synced them. So
after a kill or a full disk, the next start reads them again. The history's file needs no migration.
"""

from __future__ import annotations

import itertools
import json
import logging
import re
import sqlite3
import struct
import zlib
from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from edge_runtime.common.micros import micros
from edge_runtime.records import OFF, UNFAMILIAR, UNKNOWN
from edge_runtime.store.frames.blocks import Block, sensors_of
from edge_runtime.store.sqlite_file import has_table, is_intact, rows_before_damage
from sensor_adapters.errors import InputError
from trainer.interface import Frames

log = logging.getLogger(__name__)

JOURNAL = "journal"
_JOURNAL_HEADER = b"edge-runtime journal 1\n"
_CHECK = struct.Struct("<II")  # length and CRC-32 of the rest of a record
_HEAD = struct.Struct("<Bdd")  # of a record, before its message
_LEDGER_FRAMES = "SELECT lesson, declarations.data, frames.data FROM frames JOIN declarations ON id = declaration"


class _OldFrame(NamedTuple):
    overlap_group: int
    declaration: bytes  # a line of JSON, which says what the features are
    message: bytes  # a line of JSON, and then the stamp and the features


class Journal(NamedTuple):
    blocks: list[Block]
    labels: list[tuple[str | None, int, int]]  # each with its span in microseconds


def read_journal(path: Path) -> Journal:
    """Up to any damage. It is empty where there is no such file."""
    frames, labels, declaration = [], [], b""
    for message in _journal_messages(path):
        if message.startswith(b'["declare"'):
            declaration = message
        elif message.startswith(b'["label"'):
            _, name, first, last = json.loads(message)
            labels.append((name, micros(first), micros(last)))
        else:
            frames.append(_OldFrame(0, declaration, message))
    return Journal(list(_as_blocks(frames)), labels)


def _journal_messages(path: Path) -> Iterator[bytes]:
    try:
        data = path.read_bytes()
    except FileNotFoundError:
        return
    if (header := re.match(rb"edge-runtime journal (\d{1,6})\n", data)) and int(header[1]) > 1:
        raise InputError(f"{path} was written by a newer edge-runtime. Upgrade, or use another --state-dir.")
    position = len(_JOURNAL_HEADER)
    while position + _CHECK.size <= len(data):
        length, checksum = _CHECK.unpack_from(data, position)
        body = data[position + _CHECK.size : position + _CHECK.size + length]
        if len(body) < _HEAD.size or zlib.crc32(body) != checksum:
            break
        yield body[_HEAD.size :]
        position += _CHECK.size + length
    if position < len(data):
        log.warning("%s ends in %d damaged bytes, as after a power cut", path, len(data) - position)


def has_ledger_frames(connection: sqlite3.Connection) -> bool:
    return has_table(connection, "frames")


def ledger_frames(connection: sqlite3.Connection) -> Iterator[Block]:
    """Of a damaged file, those that are whole."""
    if has_ledger_frames(connection):
        rows = connection.execute(f"{_LEDGER_FRAMES} ORDER BY time") if is_intact(connection) else _search(connection)
        yield from _as_blocks(_without_damaged(rows))


def _search(connection: sqlite3.Connection) -> Iterator[Any]:
    """A search ends at the damage, so the table and its index are each searched from both ends."""
    orders = "time", "time DESC", "lesson, time", "lesson DESC, time DESC"
    found = (rows_before_damage(connection, f"SELECT time FROM frames ORDER BY {order}") for order in orders)
    for time in sorted({time for rows in found for (time,) in rows if isinstance(time, int)}):
        yield next(iter(rows_before_damage(connection, f"{_LEDGER_FRAMES} WHERE time = ?", time)), (0, None, None))


def _without_damaged(rows: Iterable[Any]) -> Iterator[_OldFrame]:
    """These rows have no checksum. A lost sector reads as zeros, which JSON never holds."""
    after_a_loss = False
    for row in map(_OldFrame._make, rows):
        is_whole = all(isinstance(each, bytes) and each.startswith(b"[") for each in row[1:])
        is_whole = is_whole and b"\0" not in row.declaration and b"\0" not in row.message.partition(b"\n")[0]
        # The zeros may reach into the end of the next row.
        if is_whole and not (after_a_loss and row.message.endswith(b"\0")):
            yield row
        after_a_loss = not is_whole


def _as_blocks(frames: Iterable[_OldFrame]) -> Iterator[Block]:
    alike = itertools.groupby(frames, lambda x: (x.overlap_group, x.declaration, x.message[: x.message.find(b"\n")]))
    for (group, declaration, line), own in alike:
        _, generation, newcomers, widths = json.loads(line)
        ends = list(itertools.accumulate(widths.values(), initial=0))
        body = b"".join(each.message[len(line) + 1 :] for each in own)
        table = np.frombuffer(body, [("stamp", "<f8"), ("values", "<f4", (ends[-1],))])
        features = {
            name: table["values"][:, start:end] for name, start, end in zip(widths, ends, ends[1:], strict=False)
        }
        block = Block.unanswered(
            sensors_of(declaration), Frames(table["stamp"], features, generation, frozenset(newcomers))
        )
        # An overlap's frames are thinned by their prediction, which their group gives away.
        kinds = (block.kinds[0]._replace(prediction=name) for name in _predictions(declaration) if group)
        yield block._replace(kinds=[next((each for each in kinds if each.overlap_group == group), block.kinds[0])])


@lru_cache(maxsize=4)
def _predictions(declaration: bytes) -> list[str]:
    return [*json.loads(declaration)[1], UNKNOWN, UNFAMILIAR, OFF]
