"""Writes recordings: gzip files that are readable up to their last sync, whenever the power goes."""

from __future__ import annotations

import json
import threading
import time
import zlib
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from edge_runtime.common.appending import append
from edge_runtime.recording.entries import HEADER_KEY, SUFFIX, VERSION, Entry, encode
from edge_runtime.recording.reader import file_number, recording_files
from edge_runtime.recording.thinning import Thinning
from sensor_adapters.readings import Block, Label
from trainer.atomic_files import sync_folder

FILES = 16  # the cap is shared among about this many files, so rotation gives up a sixteenth of the history
THINNED_SHARE = 0.75  # of the cap. The rest is for the newest history, which a late label may still be for.
AROUND = 10.0  # seconds of samples that are kept on both sides of a label or an event
IN_MEMORY = 50_000
SAMPLES_IN_MEMORY = 4_000_000
SAMPLES_DUE = 100_000  # so many wake the writer
CHUNK = 200  # entries encoded at once
GZIP = 31  # zlib's name for the gzip container


class Recorder:
    """`add` and `keep` may be called from any thread and touch no file. The rest belongs to one thread."""

    def __init__(self, folder: Path, limit: int, wake: Callable[[], None] = lambda: None) -> None:
        self.limit = limit
        self.reach = 0.0  # seconds from a label's time to the furthest sample that its frame uses
        self.dropped = 0
        self.written = 0  # bytes
        self._folder, self._wake = folder, wake
        self._entries: deque[Entry] = deque()
        self._path: Path | None = None
        self._packer = zlib.compressobj(wbits=GZIP)
        self._packed = bytearray()
        self._unsynced = 0  # entries
        self._size = 0
        self._thinning = Thinning(folder)
        self._samples = 0  # of the blocks that wait
        self._counting = threading.Lock()

    def add(self, entry: Entry) -> None:
        if not self.limit:
            return
        if len(self._entries) >= IN_MEMORY or (isinstance(entry, Block) and not self._admit(entry)):
            self.dropped += 1
            return
        self._entries.append(entry)
        if len(self._entries) == 5 * CHUNK:
            self._wake()
        if isinstance(entry, Label):
            self.keep(entry.time)
            if entry.start is not None:
                self.keep(entry.start, entry.end)

    def keep(self, first: float, last: float | None = None) -> None:
        """The samples around this instant or span are among the last to be given up."""
        margin = AROUND + self.reach
        self._thinning.keep(first - margin, (first if last is None else last) + margin)

    def _admit(self, block: Block) -> bool:
        with self._counting:
            if self._samples > SAMPLES_IN_MEMORY:
                return False
            self._samples += block.values.size
        if self._samples > SAMPLES_DUE:
            self._wake()
        return True

    def _take(self) -> list[Entry]:
        """A block alone, or the entries up to the next."""
        entries = [self._entries.popleft()]
        if isinstance(entries[0], Block):
            with self._counting:
                self._samples -= entries[0].values.size
            return entries
        while self._entries and len(entries) < CHUNK and not isinstance(self._entries[0], Block):
            entries.append(self._entries.popleft())
        return entries

    def flush(self, sync: bool) -> None:
        if not self.limit:
            while self._entries:
                self._take()
            self._path, self._unsynced = None, 0
        left = len(self._entries)
        while left > 0:
            self._thinning.in_use |= isinstance(self._entries[0], Block)
            if self._path is None:
                self._begin()
            entries = self._take()
            self._packed += self._packer.compress("".join(encode(entry) + "\n" for entry in entries).encode())
            self._unsynced, left = self._unsynced + len(entries), left - len(entries)
            if self._size + len(self._packed) >= self.limit // FILES:
                self._write(zlib.Z_FINISH)
        if len(self._entries) >= 5 * CHUNK:
            self._wake()
        if sync and self._unsynced:
            self._write(zlib.Z_FINISH if self._size >= self.limit // FILES else zlib.Z_SYNC_FLUSH)

    def close(self) -> None:
        self.flush(sync=False)
        if self._path is not None:
            self._write(zlib.Z_FINISH)

    def _begin(self) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        # Numbers give the order, since the wall clock may go back.
        number = max(map(file_number, recording_files(self._folder)), default=0) + 1
        self._thinning.done = min(self._thinning.done, number - 1)  # somebody may have emptied the folder
        path = self._folder / f"{number:08d}-{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime())}{SUFFIX}"
        self._packer = zlib.compressobj(wbits=GZIP)
        header = self._packer.compress(json.dumps({HEADER_KEY: VERSION}).encode() + b"\n")
        self._path, self._size, self._packed = path, 0, bytearray(header)

    def _write(self, mode: int) -> None:
        assert self._path is not None
        path, entries, data = self._path, self._unsynced, bytes(self._packed) + self._packer.flush(mode)
        # A stream with a hole cannot be read past it, so after a failure the next entry begins another file.
        self._path, self._unsynced, self._packed = None, 0, bytearray()
        try:
            if not self._size or self._size + len(data) >= self.limit // FILES:
                self._make_room(path, max(self._size + len(data), self.limit // FILES))
            if self._size and not path.exists():
                raise OSError(f"{path.name} was removed")
            size = append(path, data, sync=True)
            if not self._size:
                sync_folder(self._folder)
        except OSError:
            self.dropped += entries
            if not self._size:
                with suppress(OSError):
                    path.unlink()
            raise
        self._size = size
        self.written += len(data)
        if mode != zlib.Z_FINISH:
            self._path = path
        self._thinning.save()

    def _make_room(self, current: Path, needed: int) -> None:
        sizes = {path: path.stat().st_size for path in recording_files(self._folder) if path != current}
        while sizes and needed + sum(sizes.values()) > self.limit:
            whole = [path for path in sizes if file_number(path) > self._thinning.done]
            thinned = sum(sizes.values()) - sum(sizes[path] for path in whole)
            if self._thinning.in_use and whole and thinned <= THINNED_SHARE * self.limit:
                self._thinning.thin(path := whole[0])
            else:
                (path := next(iter(sizes))).unlink()
            if path.exists():
                sizes[path] = path.stat().st_size
            else:
                del sizes[path]
