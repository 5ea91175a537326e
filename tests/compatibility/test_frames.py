"""The frames of formats 1 and 2 move into the frame store, whatever interrupts that."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from edge_runtime.backup import back_up, restore
from edge_runtime.store.frames import FrameStore
from edge_runtime.store.ledger.database import Database
from edge_runtime.store.migrations.frames import read_journal
from edge_runtime.store.recovery import open_ledger
from edge_runtime.store.state import StateDir
from sensor_adapters.errors import InputError
from tests.compatibility.test_state import FIXTURES
from tests.support.disk import full, small_disk
from tests.support.frames import kept_frames

OLD = ["format-1", "format-1-killed", "format-2"]


def copied(name, folder):
    return StateDir(shutil.copytree(FIXTURES / name, folder, dirs_exist_ok=True))


def contents(state_dir):
    with closing(open_ledger(state_dir)) as ledger:
        return ledger.entries(), kept_frames(ledger.frames)


def has_old_frames(state_dir):
    with closing(sqlite3.connect(state_dir.ledger)) as file:
        return (state_dir.path / "journal").exists() or ("frames",) in file.execute("SELECT name FROM sqlite_master")


class Killed(BaseException):
    pass


@pytest.mark.parametrize("name", OLD)
@pytest.mark.parametrize(
    "step",
    [(FrameStore, "write"), (FrameStore, "sync"), (Database, "rewrite"), (Database, "write"), (Database, "sync")],
)
def test_a_kill_at_any_step_loses_nothing(tmp_path, name, step):
    def kill(*_, **__):
        raise Killed

    before = contents(state_dir := copied(name, tmp_path / "state"))
    assert all(before)
    with closing(open_ledger(state_dir)) as ledger, pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            *step, lambda *_, **__: (shutil.copytree(state_dir.path, tmp_path / "killed"), patch.undo(), kill())
        )
        try:
            ledger.commit()
        except Killed:
            state_dir = StateDir(tmp_path / "killed")
    with closing(open_ledger(state_dir)) as ledger:
        ledger.commit()
    (state_dir.path / "learner.state").unlink(missing_ok=True)
    assert (contents(state_dir), has_old_frames(state_dir)) == (before, False)


@pytest.mark.parametrize("name", OLD)
def test_on_a_full_disk_they_are_read_and_backed_up_and_move_once_there_is_room(tmp_path, name):
    with small_disk(tmp_path / "state") as disk:
        before, state_dir = contents(copied(name, tmp_path / "untouched")), copied(name, disk)
        with full(disk):
            back_up(state_dir, tmp_path / "backup")
            ledger = open_ledger(state_dir)
            with pytest.raises(OSError, match="No space left"):
                ledger.commit()
            assert (ledger.entries(), kept_frames(ledger.frames)) == before
        ledger.commit()
        ledger.close()
        assert (contents(state_dir), has_old_frames(state_dir)) == (before, False)
    restore(tmp_path / "backup", spare := StateDir(tmp_path / "spare"), replace=False)
    assert contents(spare) == before


def test_a_journal_that_is_torn_anywhere_gives_what_came_before(tmp_path):
    def read(data):
        (tmp_path / "journal").write_bytes(data)
        blocks, labels = read_journal(tmp_path / "journal")
        return [time for block in blocks for time in block.times.tolist()], labels

    times, labels = read(data := (FIXTURES / "format-1-killed/journal").read_bytes())
    found = [read(data[:length] + bytes(length % 2 * 64)) for length in range(0, len(data), 7)]
    assert all((own, said) == (times[: len(own)], labels[: len(said)]) for own, said in found)
    assert {len(own) for own, _ in found} >= set(range(len(times)))


def test_a_journal_of_a_newer_format_is_refused(tmp_path):
    (tmp_path / "journal").write_bytes(b"edge-runtime journal 2\n")
    with pytest.raises(InputError, match="newer edge-runtime"):
        open_ledger(StateDir(tmp_path))
