"""How a lesson gets from the command to the holder of the ledger. It is too large for the socket, so it is a file."""

from __future__ import annotations

import re
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from edge_runtime.store.ledger.lessons import ROOM, Content, Lesson
from edge_runtime.store.state.encoding import Damaged
from sensor_adapters.errors import InputError

_NAME = re.compile(r"lesson-[0-9a-f]+\.tmp")
ABANDONED = 3600.0  # seconds, after which such a file is from a command that was killed


@contextmanager
def leave(folder: Path, lesson: Lesson, content: Content) -> Iterator[str]:
    """Gives the file's name, for as long as it is there."""
    for each in folder.glob("lesson-*.tmp"):
        with suppress(OSError):
            if time.time() - each.stat().st_mtime > ABANDONED:
                each.unlink()
    path = folder / f"lesson-{secrets.token_hex(8)}.tmp"
    try:
        path.write_bytes(lesson.as_text().encode() + b"\n" + content.encoded())
        path.chmod(0o644)  # the service may be another user
        yield path.name
    finally:
        path.unlink(missing_ok=True)


def take(ledger: Path | None, name: str) -> tuple[Lesson, bytes]:
    """With its encoded content. Raises InputError."""
    if ledger is None or not _NAME.fullmatch(name):
        raise InputError(f"there is no lesson {name[:40]!r}")
    try:
        about, _, data = ledger.with_name(name).read_bytes().partition(b"\n")
        lesson = Lesson.parsed(about.decode())._replace(id=0, undone=False)
        if not 0 < lesson.frames == len(Content.decoded(data).values) <= ROOM:
            raise Damaged("it has the wrong number of frames")
    except (FileNotFoundError, Damaged, ValueError, TypeError, KeyError) as error:
        raise InputError(f"the lesson {name} cannot be read: {error}") from error
    return lesson, data
