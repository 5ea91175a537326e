"""The changes that are made to the frame store's file, all in one transaction or none."""

from __future__ import annotations

import json
import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from edge_runtime.common.micros import LONG_AGO, NEVER
from edge_runtime.store.frames.blocks import Block
from edge_runtime.store.frames.file import FrameFile, Place, whole
from edge_runtime.store.frames.kept import KeptFrames
from edge_runtime.store.frames.rows import BEYOND_HISTORY, HISTORY, SHARES, STEPS, Row
from edge_runtime.store.frames.summaries import Summary
from edge_runtime.store.sqlite_file import number_of

_OVERHEAD = 0.12, 80  # of SQLite: a share of a row, and bytes for each


def _size(length: int) -> int:
    return round(length * (1 + _OVERHEAD[0])) + _OVERHEAD[1]


@contextmanager
def writing(file: FrameFile, kept: KeptFrames, limit: int, *, commit: bool) -> Iterator[Transaction]:
    """At the end the tiers are cut back to their shares of `limit` bytes, unless that is 0. Raises OSError."""
    with file.connected() as connection:
        transaction = Transaction(file, connection, kept)
        try:
            yield transaction
        except ValueError as error:  # a row could not be decoded
            raise sqlite3.DatabaseError(str(error)) from error
        resized = transaction.make_room(limit)
        if commit:
            connection.commit()
            if resized and connection.execute("PRAGMA page_count").fetchone()[0] * 1024 > limit:
                connection.executescript("PRAGMA incremental_vacuum")


class Transaction:
    def __init__(self, file: FrameFile, connection: sqlite3.Connection, kept: KeptFrames) -> None:
        self._file, self._connection, self._kept = file, connection, kept
        self._grown: Counter[int] = Counter()  # bytes, by tier

    def add_to_tail(self, rows: Iterable[Row]) -> None:
        for row in rows:
            self._insert(row, "tail")

    def empty_tail(self) -> None:
        self._connection.execute("DELETE FROM tail")

    def add(self, rows: Iterable[Row]) -> None:
        for row in rows:
            self._insert(row, "rows")
            self._grown[row.tier] += _size(len(row.data))

    def put_blocks(self, blocks: Iterable[Block], tier: int) -> None:
        """Blocks never overlap: frames within the span of a stored block go into that one, as after a restore."""
        for block in blocks:
            rest = block
            for place in self._file.places(block.first, block.last):
                self._add_blocks([rest.between(LONG_AGO, place.first - 1)], tier)
                inside, rest = rest.between(place.first, place.last), rest.between(place.last + 1, NEVER)
                if inside.size:
                    stored = self._file.block(place)
                    if replacement := stored.updated(inside) if stored else [inside]:
                        self._delete_block(place)
                        self._add_blocks(replacement, HISTORY if HISTORY in (tier, place.tier) else tier)
            self._add_blocks([rest], tier)

    def summarise(self, blocks: Sequence[Block]) -> None:
        """Add their frames to the summaries of each tier."""
        summary = Summary.joined([Summary.of(block).in_steps(STEPS[1]) for block in blocks])
        for tier, step in STEPS.items() if blocks else ():
            summary = summary.in_steps(step)
            first, last = int(summary.times[0]), int(summary.times[-1])
            begun = list(Summary.from_rows(self._file.read(tier, first, last)))
            self._delete(tier, first, last)
            self.add(Summary.joined([*begun, summary]).in_steps(step).rows(tier))

    def list_kept(self, first: int, last: int) -> None:
        """Add the times of the kept frames in a span. From LONG_AGO, they replace all that were listed."""
        if first == LONG_AGO:
            self._connection.execute("DELETE FROM kept")
        self._connection.executemany("INSERT INTO kept VALUES (?)", zip(self._kept.packed(first, last)))

    def copy_labels(self, labels: Mapping[int, tuple[Any, ...]], before: Mapping[int, tuple[Any, ...]]) -> None:
        """`before` is what the file has."""
        gone = zip(before.keys() - labels.keys())
        self._connection.executemany("DELETE FROM labels WHERE id = ?", gone)
        changed = ((number, json.dumps(label)) for number, label in labels.items() if before.get(number) != label)
        self._connection.executemany("REPLACE INTO labels VALUES (?, ?)", changed)

    def drop_unkept_frames(self) -> None:
        """Beyond the history. A block is written again only once half of it is no longer kept, to spare the disk."""
        query = "SELECT last, first, count, tier, rowid FROM rows WHERE tier = ?"
        for place in map(Place._make, self._file.select(query, BEYOND_HISTORY)):
            if 2 * (count := self._kept.count(place.first, place.last)) <= place.frames:
                block = self._file.block(place) if count else None
                self._delete_block(place)
                self._add_blocks([self._kept.part_of(block)] if block else [], BEYOND_HISTORY)

    def make_room(self, limit: int) -> bool:
        """Returns whether any tier has changed its size."""
        if not self._grown:
            return False
        held = {tier: (size, since) for tier, size, since in self._file.select("SELECT * FROM tiers")}
        for tier, share in SHARES.items():
            size, since = held.get(tier, (0, LONG_AGO))
            oldest = "SELECT first, last FROM rows WHERE tier = ? ORDER BY last LIMIT 1"
            while limit and size + self._grown[tier] > share * limit and (found := self._file.select(oldest, tier)):
                [(first, last)] = found
                is_pinned = tier == HISTORY and self._kept.count(first, last) > 0
                if not self._delete(tier, LONG_AGO, last, move_to=BEYOND_HISTORY if is_pinned else None):
                    raise sqlite3.DatabaseError("a row is missing")
                since = max(since, last + STEPS.get(tier, 1))
            self._connection.execute("REPLACE INTO tiers VALUES (?, ?, ?)", (tier, size + self._grown[tier], since))
        return True

    def _add_blocks(self, blocks: Iterable[Block], tier: int) -> None:
        is_brief = self._file.path is None and tier == BEYOND_HISTORY  # and so not worth compressing
        self.add(each.row(tier, compression=0) if is_brief else each.row(tier) for each in blocks if each.size)

    def _insert(self, row: Row, table: str) -> None:
        layout = number_of(self._connection, "layouts", row.layout)
        self._connection.execute(f"INSERT INTO {table} VALUES (?, ?, ?, ?, ?, ?)", (*row[:4], layout, row.data))

    def _delete_block(self, place: Place) -> None:
        self._remove(place.tier, "rowid = ?", [place.number])

    def _delete(self, tier: int, first: int, last: int, move_to: int | None = None) -> int:
        return self._remove(tier, "tier = ? AND last BETWEEN ? AND ?", [tier, first, last], move_to)

    def _remove(self, tier: int, where: str, values: Sequence[int], move_to: int | None = None) -> int:
        """Take rows out of their tier, and return how many there were."""
        lengths = whole(self._connection.execute(f"SELECT length(data) FROM rows WHERE {where}", values))
        change = "DELETE FROM rows" if move_to is None else f"UPDATE rows SET tier = {move_to:d}"
        self._connection.execute(f"{change} WHERE {where}", values)
        self._grown[tier] -= sum(_size(length) for (length,) in lengths)
        return len(lengths)
