"""A state directory: named parts, each written atomically with its previous copy kept."""

from __future__ import annotations

import errno
import fcntl
import logging
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from edge_runtime.store.damaged import set_aside
from edge_runtime.store.migrations.parts import migrate
from edge_runtime.store.state.encoding import FORMAT, Damaged, decode, encode, format_of, refuse_newer
from sensor_adapters.errors import InputError
from trainer.atomic_files import write_atomically
from trainer.interface import State

log = logging.getLogger(__name__)

INSTALLED = Path("/var/lib/edge-runtime")
LEDGER = "labels.sqlite"
LEDGER_LOGS = (f"{LEDGER}-wal", f"{LEDGER}-shm")  # which SQLite keeps beside it
_LOCK_TRIES = 10  # `in_use` holds the lock for an instant, which must not turn a starting service away


def default_state_dir() -> Path:
    """The one that the environment names, or else the user's own, or the installed service's if only that exists."""
    if given := os.environ.get("EDGE_RUNTIME_STATE_DIR") or os.environ.get("STATE_DIRECTORY", "").split(":")[0]:
        return Path(given)
    own = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state") / "edge-runtime"
    return INSTALLED if INSTALLED.is_dir() and not own.exists() else own


@contextmanager
def _opened(folder: Path) -> Iterator[int]:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _try_lock(descriptor: int, kind: int) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


class StateDir:
    """A state directory. It holds only a path, so any thread or process may have one. Each part has one writer."""

    def __init__(self, path: Path) -> None:
        self.path = path

    @property
    def archive(self) -> Path:
        """Where the learner keeps what it knows of retired sensors."""
        return self.path / "archive"

    @property
    def ledger(self) -> Path:
        return self.path / LEDGER

    @property
    def frames(self) -> Path:
        """The frame store's file."""
        return self.path / "history.sqlite"

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Create the directory and keep other processes out. Refuses state of a newer format."""
        try:
            self.path.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            kind = OSError if error.errno in (errno.ENOSPC, errno.EDQUOT) else InputError  # systemd retries the first
            raise kind(f"cannot create the state directory {self.path}: {error.strerror}") from error
        # The lock is on the directory itself, so it works on a read-only disk and ends with the process.
        with _opened(self.path) as descriptor:
            for _ in range(_LOCK_TRIES):
                if _try_lock(descriptor, fcntl.LOCK_EX):
                    break
                time.sleep(0.02)
            else:
                raise InputError(f"another edge-runtime is using {self.path}. Stop it, or give another --state-dir.")
            for path in self.path.glob("*.state"):
                with path.open("rb") as file:
                    refuse_newer(file.read(256), str(path))
            yield

    def in_use(self) -> bool:
        """Whether a process holds the lock."""
        if not self.path.is_dir():
            return False
        with _opened(self.path) as descriptor:
            return not _try_lock(descriptor, fcntl.LOCK_SH)

    def save(self, part: str, state: State) -> None:
        """Raises OSError on a full or read-only disk, and leaves the copies that were there."""
        current, previous = self._copies(part)
        current.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(current, encode(state), previous)

    def load(self, part: str, *, repair: bool = True) -> State | None:
        """The newest good copy, if any, in today's format.

        With `repair`, which is for the part's writer, damaged ones are set aside.
        """
        for path in self._copies(part):
            try:
                state = decode(data := path.read_bytes(), str(path))
                return state if format_of(data) == FORMAT else migrate(part, state)
            except (FileNotFoundError, NotADirectoryError):
                continue
            except Damaged as error:
                where = set_aside(path, self.path) if repair else ""
                log.warning("%s is damaged (%s)%s. Falling back to an earlier copy, if any.", path, error, where)
        return None

    def remove(self, part: str) -> None:
        for path in reversed(self._copies(part)):
            path.unlink(missing_ok=True)

    def _copies(self, part: str) -> tuple[Path, Path]:
        return self.path / f"{part}.state", self.path / f"{part}.previous.state"
