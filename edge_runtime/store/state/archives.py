"""A .tar.gz file that cannot unpack to much more than its own size."""

from __future__ import annotations

import gzip
import io
import os
import shutil
import tarfile
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO

from sensor_adapters.errors import InputError

ALWAYS_UNPACKED = 256_000_000  # bytes
MOST_GROWTH = 50  # times the archive's size, which it may unpack to besides
_EACH_FILE = 4096  # bytes that even an empty one takes


def _limit(packed: int) -> int:
    return ALWAYS_UNPACKED + MOST_GROWTH * packed


def _room_for(member: tarfile.TarInfo) -> int:
    return member.size + _EACH_FILE


def pack(path: Path, fill: Callable[[tarfile.TarFile], None]) -> None:
    """What packs so well that `unpacking` would refuse it is packed again, without compression."""
    for level in (3, 0):
        with path.open("wb") as file:
            with tarfile.open("", "w:gz", file, compresslevel=level) as archive:
                fill(archive)
                unpacked = sum(map(_room_for, archive.getmembers())) + tarfile.RECORDSIZE
            file.flush()
            os.fsync(file.fileno())
        if unpacked <= _limit(path.stat().st_size):
            return


class _Bounded(gzip.GzipFile):
    """`tarfile` reads an extended header at once, however long that claims to be."""

    def __init__(self, file: IO[bytes], name: Path) -> None:
        super().__init__(fileobj=file, mode="rb")
        self._name, self._most = name, _limit(os.fstat(file.fileno()).st_size)

    def check(self, size: int) -> None:
        if size > self._most:
            raise InputError(
                f"{self._name} unpacks to more than {self._most / 1e6:,.0f} MB. The limit for a backup is "
                f"{ALWAYS_UNPACKED / 1e6:.0f} MB and {MOST_GROWTH} times its own size."
            )

    def read(self, size: int | None = -1) -> bytes:
        self.check(self.tell() + (size or 0))
        return super().read(size)


@contextmanager
def unpacking(path: Path) -> Iterator[Iterator[tuple[str, IO[bytes] | None]]]:
    """The name and content of each member, with None for what is no plain file. Raises InputError past the limit."""
    with ExitStack() as stack:
        file: IO[bytes] = stack.enter_context(path.open("rb"))
        if not path.is_file():  # A pipe has no size.
            pipe, file = file, stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(pipe, file)
            file.seek(0)
        yield _members(stack.enter_context(_Bounded(file, path)))


def _members(stream: _Bounded) -> Iterator[tuple[str, IO[bytes] | None]]:
    total = 0
    with tarfile.open(fileobj=stream, mode="r:") as archive:
        for member in archive:
            stream.check(total := total + _room_for(member))
            yield member.name, archive.extractfile(member) if member.isfile() else None
    while stream.read(io.DEFAULT_BUFFER_SIZE):
        pass  # gzip checks its sum only at the end
