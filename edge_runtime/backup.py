"""A state directory as one file, to keep or to move to a spare gateway."""

from __future__ import annotations

import gzip
import io
import itertools
import logging
import os
import shutil
import sqlite3
import sys
import tarfile
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path, PurePosixPath

from edge_runtime.common.micros import LONG_AGO, NEVER
from edge_runtime.store.frames import FrameStore
from edge_runtime.store.ledger.database import Database, enclose_frames
from edge_runtime.store.migrations.frames import JOURNAL
from edge_runtime.store.sqlite_file import DamagedFile
from edge_runtime.store.state.archives import pack, unpacking
from edge_runtime.store.state.copies import for_another_machine
from edge_runtime.store.state.directory import LEDGER, LEDGER_LOGS, StateDir
from edge_runtime.store.state.encoding import Damaged, decode
from edge_runtime.store.state.runtime import RUNTIME, read_runtime
from sensor_adapters.errors import InputError
from trainer.atomic_files import sync_folder

log = logging.getLogger(__name__)

# The history, recordings and the spool are this gateway's own, and stay. The kept frames go into the ledger's copy.
_NAMED = (JOURNAL, "archive", "predictors", LEDGER, *LEDGER_LOGS)


def _is_state(name: PurePosixPath) -> bool:
    inside = bool(name.parts) and (name.parts[0] in _NAMED or (len(name.parts) == 1 and name.suffix == ".state"))
    return inside and ".." not in name.parts and name.suffix != ".tmp"


def _entries(folder: Path) -> list[Path]:
    """The journal of format 2 comes before the parts that may absorb it, so a copy can repeat them but leave no gap.

    The ledger comes last, since a learner must not have labels that it lacks.
    """
    named = [folder / name for name in _NAMED]
    return [path for path in (*named[:3], *sorted(folder.glob("*.state")), *named[3:]) if path.exists()]


def _files(folder: Path) -> Iterator[tuple[str, Path]]:
    for entry in _entries(folder):
        for path in sorted(entry.rglob("*")) if entry.is_dir() else [entry]:
            name = PurePosixPath(path.relative_to(folder))
            if path.is_file() and _is_state(name) and str(name) not in (LEDGER, *LEDGER_LOGS):
                yield str(name), path
    if _has_labels_or_frames(StateDir(folder)):
        yield LEDGER, folder / LEDGER


def _has_labels_or_frames(state_dir: StateDir) -> bool:
    """Before the first label the ledger has no file, but a copy of it is still needed for the frames."""
    return state_dir.ledger.exists() or state_dir.frames.exists()


def back_up(state_dir: StateDir, target: Path) -> None:
    """It needs room only on the target's disk."""
    read_runtime(state_dir)
    try:
        with tempfile.TemporaryDirectory(dir=target.parent, prefix="backing-up-") as temporary:
            packed = Path(temporary) / "backup"
            pack(packed, lambda archive: _add_all(archive, state_dir, Path(temporary) / LEDGER))
            packed.replace(target)
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError) as error:
        raise InputError(f"cannot write {target}: {error.strerror}") from error
    sync_folder(target.parent)


def _add_all(archive: tarfile.TarFile, state_dir: StateDir, ledger_copy: Path) -> None:
    for name, path in _files(state_dir.path):
        with suppress(FileNotFoundError):  # a running service may drop a file meanwhile
            if name != LEDGER:
                _add(archive, name, path)
            elif _copy_ledger(path, ledger_copy):
                _add(archive, name, ledger_copy)


def _add(archive: tarfile.TarFile, name: str, path: Path) -> None:
    data, member = path.read_bytes(), tarfile.TarInfo(name)
    if path.suffix == ".state":
        try:
            decode(data, str(path))
        except Damaged as error:
            log.warning("%s is damaged (%s), and is left out", path, error)
            return
    member.size, member.mtime = len(data), int(path.stat().st_mtime)
    archive.addfile(member, io.BytesIO(data))


def _copy_ledger(path: Path, target: Path) -> bool:
    """With the frames that are kept for its labels. Returns whether there is a copy."""
    target.unlink(missing_ok=True)
    try:
        with closing(Database(path, writable=False)) as database:
            database.load()
            database.copy_to(target)  # first, so that no label lacks its frames
            with closing(FrameStore(StateDir(path.parent).frames, writable=False)) as frames:
                frames.take_in(database.enclosed_frames())
                enclose_frames(target, frames.read(frames.kept.times(LONG_AGO, NEVER)))
    except sqlite3.OperationalError as error:
        raise OSError(f"{target}: {error}") from error
    except DamagedFile as error:
        log.warning("%s. It is left out, and the learner's labels will make a new one.", error)
        target.unlink(missing_ok=True)
    return target.exists()


def copy_state(source: Path, folder: Path) -> StateDir:
    """From a backup, or from a state directory whose service may be running, into a new folder."""
    folder.mkdir()
    if source.is_dir():
        read_runtime(StateDir(source))
        for name, path in _files(source):
            with suppress(FileNotFoundError):
                (folder / name).parent.mkdir(exist_ok=True)
                (_copy_ledger if name == LEDGER else shutil.copyfile)(path, folder / name)
    else:
        _unpack(source, folder)
    return StateDir(folder)


def is_backup(path: Path) -> bool:
    """By its first member, so also where the rest is damaged. Other archives may hold logs."""
    if not path.is_file():
        return False  # Looking into a pipe would use it up.
    try:
        with unpacking(path) as members:
            first = next(members, None)
    except (tarfile.TarError, OSError, EOFError, zlib.error):
        return False
    return first is not None and _is_state(PurePosixPath(first[0]))


def restore(source: Path, state_dir: StateDir, *, replace: bool, another_machine: bool = False) -> Path | None:
    """Nothing changes unless the whole backup is good. Returns where the state that was there has gone."""
    with state_dir.lock(), tempfile.TemporaryDirectory(dir=state_dir.path, prefix="restoring-") as temporary:
        present = _entries(state_dir.path)
        if present and not replace:
            raise InputError(f"{state_dir.path} already holds state. With --replace that is set aside.")
        _unpack(source, Path(temporary))
        if another_machine:
            copy = StateDir(Path(temporary))
            state = for_another_machine(read_runtime(copy))
            state.meta["status"]["alarms"] = []
            copy.remove(RUNTIME)  # its previous copy too
            copy.save(RUNTIME, state)
            if copy.ledger.exists():
                with closing(Database(copy.ledger)) as database:
                    database.forget_alarms()
        aside, ledger_copy = None, Path(temporary) / "replaced-ledger"
        has_ledger_copy = _has_labels_or_frames(state_dir) and _copy_ledger(state_dir.ledger, ledger_copy)
        if present:
            names = (state_dir.path / f"replaced-{number}" for number in itertools.count(1))
            aside = next(name for name in names if not name.exists())
            aside.mkdir()
            for path in present:
                path.replace(aside / path.name)
            if has_ledger_copy:  # so that what is set aside has its frames too
                for name in LEDGER_LOGS:
                    (aside / name).unlink(missing_ok=True)
                ledger_copy.replace(aside / LEDGER)
        if state_dir.frames.exists():
            with closing(FrameStore(state_dir.frames, sys.maxsize)) as frames:
                frames.release_all()
        for path in _entries(Path(temporary)):
            path.replace(state_dir.path / path.name)
        _hand_to_owner(state_dir.path)
        return aside


def _unpack(source: Path, folder: Path) -> None:
    try:
        with unpacking(source) as members:
            for name, content in members:
                if not (content and _is_state(PurePosixPath(name))):
                    raise InputError(f"{source} is not a backup of edge-runtime: it holds {name[:200]!r}")
                (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
                with path.open("wb") as file:
                    shutil.copyfileobj(content, file)
                    file.flush()
                    os.fsync(file.fileno())
                sync_folder(path.parent)
                if path.suffix == ".state":
                    decode(path.read_bytes(), f"{name} in {source}")
        with closing(Database(folder / LEDGER)) as database:
            database.load()
    except DamagedFile as error:
        raise InputError(f"{source} is damaged: the labels in its {LEDGER} cannot be read") from error
    except (FileNotFoundError, IsADirectoryError) as error:
        raise InputError(f"cannot read {source}: {error.strerror}") from error
    except (tarfile.TarError, gzip.BadGzipFile, EOFError, zlib.error, Damaged) as error:
        raise InputError(f"{source} is damaged, or not a backup of edge-runtime ({error})") from error
    if StateDir(folder).load(RUNTIME) is None:
        raise InputError(f"{source} is not a backup of edge-runtime: it holds no state")


def _hand_to_owner(folder: Path) -> None:
    """What root restores must be writable by the service's user."""
    owner = folder.stat()
    for entry in [*_entries(folder), *folder.glob(f"{StateDir(folder).frames.name}*")]:
        for path in (entry, *entry.rglob("*")):
            with suppress(PermissionError):
                shutil.chown(path, owner.st_uid, owner.st_gid)
