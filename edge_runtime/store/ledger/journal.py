"""Frames and labels that the trainer has not saved yet, in memory and on disk.

The journal is the queue to the trainer. After a kill it also has the frames that the ledger, which writes them in
large batches, had yet to write.
"""

from __future__ import annotations

import bisect
import enum
import itertools
import logging
import math
import re
import struct
import threading
import zlib
from collections.abc import Callable, Iterator, Sequence
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

from edge_runtime import wire
from edge_runtime.common.appending import append
from edge_runtime.link import Declaration, Labelling, PipelineMessage
from sensor_adapters.errors import InputError
from trainer.atomic_files import write_atomically
from trainer.interface import Frame

log = logging.getLogger(__name__)

NAME = "journal"
VERSION = 1
HEADER = b"edge-runtime journal %d\n" % VERSION
OVERHEAD = 200  # bytes that Python needs for an entry, beside its data
_CHECK = struct.Struct("<II")  # length and CRC-32 of the rest of a record
_HEAD = struct.Struct("<Bdd")


class Kind(enum.IntEnum):
    FRAME = 0
    OVERLAP_FRAME = 1
    LABELLING = 2
    DECLARATION = 3


class JournalEntry(NamedTuple):
    number: int  # rises through one run of the service
    kind: Kind
    first: float  # the stamps that it is about
    last: float
    data: bytes

    @property
    def is_frame(self) -> bool:
        return self.kind <= Kind.OVERLAP_FRAME


_number = attrgetter("number")


def _size(entries: Sequence[JournalEntry]) -> int:
    return sum(len(entry.data) for entry in entries) + OVERHEAD * len(entries)


def _packed(entries: Sequence[JournalEntry]) -> bytes:
    bodies = (_HEAD.pack(entry.kind, entry.first, entry.last) + entry.data for entry in entries)
    return b"".join(_CHECK.pack(len(body), zlib.crc32(body)) + body for body in bodies)


def _labelled(entries: Sequence[JournalEntry]) -> set[int]:
    """The numbers of the frames that a label among `entries` is for."""
    spans = sorted((entry.first, entry.last) for entry in entries if entry.kind is Kind.LABELLING)
    firsts = [first for first, _ in spans]
    reaches = [-math.inf, *itertools.accumulate((last for _, last in spans), max)]
    return {e.number for e in entries if e.is_frame and e.first <= reaches[bisect.bisect_right(firsts, e.first)]}


class Journal:
    """`add` and `after` are quick and touch no file. Any thread may call any method."""

    def __init__(self, state_dir: Path, limit: int) -> None:
        self.limit = limit
        self.size = 0
        self.unsaved = 0  # bytes added since the trainer last saved
        self.number = 0  # of the newest entry
        self.saves = 0  # by the trainer
        self.given = 0  # the number of the last entry that the present trainer was sent
        self.dropped = 0  # before any trainer had them
        self._path = state_dir / NAME
        self._entries: list[JournalEntry] = []
        self._lock = threading.Lock()
        self._writing = threading.Lock()
        self._written = self._synced = self._precious = 0  # numbers of entries
        self._saved = self._released = 0
        self._appendable = self._load()
        self._written = self._synced = self.number

    def add(self, message: PipelineMessage) -> None:
        if isinstance(message, Frame):
            kind, first, last = Kind.OVERLAP_FRAME if message.newcomers else Kind.FRAME, message.stamp, message.stamp
        elif isinstance(message, Labelling):
            kind, first, last = Kind.LABELLING, message.first, message.last
        else:
            kind, first, last = Kind.DECLARATION, 0.0, 0.0
        # Thinning is the writer's work, so it stops where a write hangs.
        if kind is not Kind.DECLARATION and self.size > self.limit * (3 if kind is Kind.LABELLING else 2):
            self.dropped += 1
        else:
            self._add(kind, first, last, wire.encode(message))

    @property
    def urgent(self) -> bool:
        """Whether a label or a part of an overlap has yet to be written."""
        return self._precious > self._written or self.size > self.limit

    def after(self, number: int, most: int) -> list[JournalEntry]:
        with self._lock:
            start = bisect.bisect_right(self._entries, number, key=_number)
            return self._entries[start : start + most]

    def messages(self) -> Iterator[PipelineMessage]:
        return (wire.decode(entry.data) for entry in self.after(0, self.number))

    def present(self) -> tuple[Declaration, int]:
        """The newest declaration, and the number of the newest entry."""
        with self._lock:
            newest = next(entry for entry in reversed(self._entries) if entry.kind is Kind.DECLARATION)
            return wire.decode_as(Declaration, newest.data), self.number

    def saved(self, number: int) -> None:
        """The trainer has saved a learner that was given the entries up to `number`."""
        with self._lock:
            self._saved = number
            self.saves += 1
            self.unsaved = _size(self._entries[bisect.bisect_right(self._entries, number, key=_number) :])

    def flush(self, sync: bool) -> None:
        """Write what is new. Only labels and overlaps are worth the wear of an fsync."""
        with self._writing:
            if self._released != self._saved:
                self._released = self._saved
                self._keep(self._without_saved)
            if self.size > self.limit:
                self._keep(self._thinned)
            if sync or self.urgent:
                self._write(sync and self._precious > self._synced)

    def commit(self) -> None:
        """Return once everything added so far would survive a power cut."""
        self._precious = self.number
        self.flush(sync=True)

    def _add(self, kind: Kind, first: float, last: float, data: bytes) -> None:
        with self._lock:
            if kind is Kind.DECLARATION and self._entries and self._entries[-1].kind is kind:
                self.size -= _size([self._entries.pop()])
            self.number += 1
            self._entries.append(JournalEntry(self.number, kind, first, last, data))
            self.size += len(data) + OVERHEAD
            self.unsaved += len(data) + OVERHEAD
            if kind is not Kind.FRAME:
                self._precious = self.number

    def _keep(self, choose: Callable[[list[JournalEntry]], list[JournalEntry]]) -> None:
        with self._lock:
            before = list(self._entries)
        gone = {entry.number for entry in before} - {entry.number for entry in choose(before)}
        with self._lock:
            self._entries = [entry for entry in self._entries if entry.number not in gone]
            self.size = _size(self._entries)
        self._appendable = False

    def _without_saved(self, entries: list[JournalEntry]) -> list[JournalEntry]:
        needed = [entry for entry in entries if entry.kind is Kind.DECLARATION or entry.number > self._saved]
        pairs = itertools.zip_longest(needed, needed[1:])
        return [one for one, then in pairs if not (then and one.kind is then.kind is Kind.DECLARATION)]

    def _thinned(self, entries: list[JournalEntry]) -> list[JournalEntry]:
        """Give up what is saved, then the oldest plain frames, then frames throughout an overlap, and labels last."""
        labelled = _labelled(entries)
        unlabelled = [entry for entry in entries if entry.is_frame and entry.number not in labelled]
        overlap = [entry for entry in unlabelled if entry.kind is Kind.OVERLAP_FRAME]
        order = itertools.chain(
            (entry for entry in entries if entry.number <= self._saved and entry.kind is not Kind.DECLARATION),
            (entry for entry in unlabelled if entry.kind is Kind.FRAME),
            overlap[::2],
            overlap[1::2],
            (entry for entry in entries if entry.number in labelled or entry.kind is Kind.LABELLING),
        )
        excess, gone = _size(entries) - self.limit * 3 // 4, set()
        for entry in order:
            if excess <= 0:
                break
            if entry.number not in gone:
                gone.add(entry.number)
                excess -= len(entry.data) + OVERHEAD
                self.dropped += entry.number > max(self._saved, self.given)
        return [entry for entry in entries if entry.number not in gone]

    def _write(self, sync: bool) -> None:
        whole = not (self._appendable and self._path.exists())
        number = self.number
        entries = [entry for entry in self.after(0 if whole else self._written, number) if entry.number <= number]
        if whole:
            write_atomically(self._path, HEADER + _packed(entries))
            self._appendable = True
        elif entries or sync:
            append(self._path, _packed(entries), sync=sync)
        self._written = number
        if whole or sync:
            self._synced = number

    def _load(self) -> bool:
        """Read the file up to any damage, and return whether it can be added to."""
        try:
            data = self._path.read_bytes()
        except FileNotFoundError:
            return False
        if (header := re.match(rb"edge-runtime journal (\d{1,6})\n", data)) and int(header[1]) > VERSION:
            raise InputError(f"{self._path} was written by a newer edge-runtime. Upgrade, or use another --state-dir.")
        position = len(HEADER)
        while position + _CHECK.size <= len(data):
            length, checksum = _CHECK.unpack_from(data, position)
            body = data[position + _CHECK.size : position + _CHECK.size + length]
            if len(body) < _HEAD.size or zlib.crc32(body) != checksum:
                break
            kind, first, last = _HEAD.unpack_from(body)
            self._add(Kind(kind), first, last, body[_HEAD.size :])
            position += _CHECK.size + length
        if position < len(data):
            log.warning("%s ends in %d damaged bytes, as after a power cut", self._path, len(data) - position)
        return position == len(data) and data.startswith(HEADER)
