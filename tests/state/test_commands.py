"""`models`, `export`, `backup` and `restore`."""

import gzip
import json
import subprocess
import tarfile
import tracemalloc
from contextlib import closing

import onnx
import pytest
from typer.testing import CliRunner

from edge_runtime.backup import copy_state, is_backup
from edge_runtime.cli import build_app
from edge_runtime.common.micros import NEVER
from edge_runtime.pipeline.persistence import follow_pin, restore_runtime
from edge_runtime.service.control import ControlServer
from edge_runtime.store.frames import FrameStore
from edge_runtime.store.frames.rows import HISTORY
from edge_runtime.store.recovery import open_ledger
from edge_runtime.store.state import StateDir, archives
from edge_runtime.store.state.runtime import save_runtime
from edge_runtime.store.state.shelf import Shelf
from sensor_adapters.errors import InputError
from tests.ledger.test_damage import contents as ledger_contents
from tests.ledger.test_damage import made_ledger, zero_the_sector_with
from tests.pipeline.parts import Bench, frozen, make_map, reports


def command(state_dir, *arguments):
    arguments = [*map(str, arguments), "--state-dir", str(state_dir.path)]
    result = CliRunner().invoke(build_app(), arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def model(version):
    """Odd versions say high, and even ones low."""
    return frozen([(0, version if version % 2 else -version)])


@pytest.fixture
def state_dir(tmp_path):
    """Versions 1 and 2 are of the first generation, and 3 to 9 of the second."""
    folder, run = StateDir(tmp_path / "state"), Bench(make_map({"a": {}, "b": {}}, longest_overlap=5))
    for version in range(1, 10):
        seconds = (version * 10, version * 10 + 9)
        run.play(*reports("a", *seconds), *(reports("b", *seconds) if version > 2 else []))
        run.updates.append(model(version))
        run.pipeline.advance(run.pipeline.time)
        save_runtime(folder, run.pipeline.state())
    return folder


def started(state_dir):
    run = Bench(make_map({"a": {}, "b": {}}))
    restore_runtime(run.pipeline, state_dir)
    return run


def served(run):
    now = int(run.pipeline.time) + 1
    last = run.play(*reports("a", now, now)).predictions[-1]
    return last.model_version, last.prediction


def test_the_last_few_are_kept_with_the_last_of_an_earlier_generation(state_dir):
    rows = json.loads(command(state_dir, "models", "list", "--json"))
    assert [(row["version"], row["generation"]) for row in rows] == [
        (2, 1),
        *((version, 2) for version in range(5, 10)),
    ]
    assert command(state_dir, "models", "list").splitlines()[-1].split() == [
        "9",
        "2",
        "1970-01-01T00:01:39Z",
        "a",
        "served",
    ]


def test_a_rollback_outlasts_restarts_and_newer_predictors_until_unpinned(state_dir, tmp_path):
    command(state_dir, "models", "rollback")
    run = started(state_dir)
    for version in range(10, 18):
        run.updates.append(model(version))
        assert served(run) == (8, "low")
        save_runtime(state_dir, run.pipeline.state())
    assert 8 not in Shelf(state_dir).versions()
    command(state_dir, "export", "--out", tmp_path / "model.onnx")
    assert onnx.load(tmp_path / "model.onnx").graph == onnx.load_model_from_string(model(8).model).graph
    command(state_dir, "models", "unpin")
    assert json.loads(command(state_dir, "status", "--json"))["model_version"] == 17
    assert served(started(state_dir)) == (17, "high")


def test_a_rollback_does_not_go_to_a_predictor_of_dead_sensors(state_dir):
    run = started(state_dir)
    run.updates.append(frozen(features=["b.x"]))
    save_runtime(state_dir, run.play(*reports("b", 100, 110)).pipeline.state())
    with pytest.raises(InputError, match="knows a live sensor"):
        command(state_dir, "models", "rollback")


def test_a_running_service_is_told_of_a_pin(state_dir):
    run = started(state_dir)

    def answer(request):
        if request["command"] == "models":
            follow_pin(run.pipeline, state_dir)
        return {"running": True, **run.pipeline.status()}

    with closing(ControlServer(state_dir.path, answer)):
        command(state_dir, "models", "pin", 2)
        assert "running\nGeneration 2, steady. Predictor 2." in command(state_dir, "status")
    assert served(run) == (2, "low")


def test_a_process_with_no_socket_still_counts_as_running(state_dir, monkeypatch, caplog):
    monkeypatch.setattr("edge_runtime.service.query.STARTING", 0)
    with state_dir.lock():
        assert json.loads(command(state_dir, "status", "--json"))["running"]
    assert "what it last saved" in caplog.text
    assert not json.loads(command(state_dir, "status", "--json"))["running"]


def test_what_is_not_there_is_named(state_dir, tmp_path):
    with pytest.raises(InputError, match=r"predictor 3 .*kept: 2, 5, 6"):
        command(state_dir, "models", "pin", 3)
    command(state_dir, "models", "pin", 2)
    with pytest.raises(InputError, match="no predictor older"):
        command(state_dir, "models", "rollback")
    for arguments in (["status"], ["export", "--out", tmp_path / "x"], ["models", "unpin"], ["backup", tmp_path / "x"]):
        with pytest.raises(InputError, match="typo holds no"):
            command(StateDir(tmp_path / "typo"), *arguments)
    assert not (tmp_path / "typo").exists()


def contents(state_dir):
    return {
        str(path.relative_to(state_dir.path)): path.read_bytes() for path in state_dir.path.rglob("*") if path.is_file()
    }


def test_a_spare_gateway_takes_over_from_a_backup(state_dir, tmp_path):
    state_dir.archive.mkdir()
    for name in ("journal", "archive/retired"):
        (state_dir.path / name).write_text(name)
    expected = contents(state_dir)
    (state_dir.path / "recordings").mkdir()
    (state_dir.path / "recordings/1.rec.gz").touch()
    command(state_dir, "backup", tmp_path / "backup.tar.gz")
    spare = StateDir(tmp_path / "spare")
    command(spare, "restore", tmp_path / "backup.tar.gz")
    assert contents(spare) == expected
    assert served(started(spare)) == (9, "high")


def test_restore_destroys_nothing(state_dir, tmp_path):
    backup = tmp_path / "backup.tar.gz"
    command(state_dir, "backup", backup)
    command(state_dir, "models", "pin", 2)
    before = contents(state_dir)
    with pytest.raises(InputError, match="--replace"):
        command(state_dir, "restore", backup)
    command(state_dir, "restore", backup, "--replace")
    assert contents(StateDir(state_dir.path / "replaced-1")) == before
    assert served(started(state_dir)) == (9, "high")


@pytest.mark.parametrize("fault", ["cut short", "not an archive", "../outside.state", "archive/../../outside"])
def test_a_bad_backup_changes_nothing(state_dir, tmp_path, fault):
    backup, before = tmp_path / "backup.tar.gz", contents(state_dir)
    command(state_dir, "backup", backup)
    if "outside" in fault:
        with tarfile.open(backup, "w:gz") as archive:
            archive.add(state_dir.path / "runtime.state", fault)
    else:
        backup.write_bytes(backup.read_bytes()[:-4] if fault == "cut short" else b"hello")
    with pytest.raises(InputError, match="not a backup"):
        command(state_dir, "restore", backup, "--replace")
    assert contents(state_dir) == before
    assert not list(tmp_path.glob("outside*"))


def repacked(backup, name, pieces, size):
    """The backup with another member of that name."""
    with tarfile.open(backup) as archive:
        members = [(each, archive.extractfile(each).read()) for each in archive if each.name != name]
    (added := tarfile.TarInfo(name)).size = size
    with backup.open("wb") as file:
        file.write(gzip.compress(b"".join(x.tobuf() + data + bytes(-len(data) % 512) for x, data in members)))
        file.writelines([gzip.compress(added.tobuf()), *pieces, gzip.compress(bytes(2048))])


@pytest.mark.parametrize("fault", ["junk", "zeros", "a label"])
def test_a_backup_whose_ledger_is_damaged_is_refused_and_never_written(state_dir, tmp_path, caplog, fault):
    backup, spare = tmp_path / "backup.tar.gz", StateDir(tmp_path / "spare")
    made_ledger(state_dir)
    command(state_dir, "backup", backup)
    if fault == "a label":
        zero_the_sector_with(state_dir.ledger, b"a note ")
    else:
        state_dir.ledger.write_bytes(b"no database" * 500 * (fault == "junk") or bytes(4096))
    data = state_dir.ledger.read_bytes()
    repacked(backup, "labels.sqlite", [gzip.compress(data)], len(data))
    with pytest.raises(InputError, match=r"backup\.tar\.gz is damaged.*labels\.sqlite"):
        command(spare, "restore", backup)
    assert contents(spare) == {}
    command(state_dir, "backup", backup)
    assert "left out" in caplog.text
    command(spare, "restore", backup)
    assert (spare.ledger.exists(), served(started(spare))) == (False, (9, "high"))


def test_a_backup_has_the_kept_frames_and_so_has_the_state_that_a_restore_sets_aside(state_dir, tmp_path):
    before = made_ledger(state_dir)
    command(state_dir, "backup", tmp_path / "backup.tar.gz")
    command(spare := StateDir(tmp_path / "spare"), "restore", tmp_path / "backup.tar.gz")
    command(state_dir, "restore", tmp_path / "backup.tar.gz", "--replace")
    for each in spare, state_dir, StateDir(state_dir.path / "replaced-1"):
        for _ in ("enclosed in the ledger", "in the frame store"):
            with closing(open_ledger(each, history=0)) as ledger:
                assert ledger_contents(ledger) == before
                ledger.commit()


def test_damaged_frames_keep_no_label_out_of_a_backup(state_dir, tmp_path, caplog):
    entries, *_ = made_ledger(state_dir)
    with closing(FrameStore(state_dir.frames)) as store:
        lost = store.file.read(HISTORY, 0, NEVER)[3].data
    zero_the_sector_with(state_dir.frames, lost[:20])
    command(state_dir, "backup", tmp_path / "backup.tar.gz")
    assert "damaged" in caplog.text
    caplog.clear()
    command(spare := StateDir(tmp_path / "spare"), "restore", tmp_path / "backup.tar.gz")
    with closing(open_ledger(spare)) as ledger:
        assert (ledger.entries(), 140 < ledger.kept.count(0, NEVER) < 210, caplog.text) == (entries, True, "")


@pytest.mark.parametrize("name", ["learner.state", "journal", "a header"])
def test_an_archive_that_unpacks_to_too_much_is_refused_in_little_memory(state_dir, tmp_path, name):
    command(state_dir, "backup", backup := tmp_path / "backup.tar.gz")
    zeros, size = [gzip.compress(bytes(1 << 20))] * 1100, 1100 << 20
    if name == "a header":
        (header := tarfile.TarInfo("runtime.state")).type, header.size = tarfile.XHDTYPE, size
        backup.write_bytes(b"".join([gzip.compress(header.tobuf()), *zeros]))
    else:
        repacked(backup, name, zeros, size)
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match="unpacks to more than"):
            command(StateDir(tmp_path / "spare"), "restore", backup)
        with pytest.raises(InputError, match="unpacks to more than"):  # as `teach` opens it
            is_backup(backup) and copy_state(backup, tmp_path / "copy")
        assert tracemalloc.get_traced_memory()[1] < 20e6
    finally:
        tracemalloc.stop()


def test_a_state_that_packs_too_well_for_the_limit_still_restores(state_dir, tmp_path, monkeypatch):
    monkeypatch.setattr(archives, "ALWAYS_UNPACKED", 100_000)
    (state_dir.path / "journal").write_bytes(bytes(20_000_000))
    command(state_dir, "backup", tmp_path / "backup.tar.gz")
    command(spare := StateDir(tmp_path / "spare"), "restore", tmp_path / "backup.tar.gz")
    assert contents(spare) == contents(state_dir)


def test_a_backup_is_restored_from_a_pipe(state_dir, tmp_path):
    command(state_dir, "backup", tmp_path / "backup.tar.gz")
    with subprocess.Popen(["cat", tmp_path / "backup.tar.gz"], stdout=subprocess.PIPE) as pipe:
        command(spare := StateDir(tmp_path / "spare"), "restore", f"/dev/fd/{pipe.stdout.fileno()}")
    assert contents(spare) == contents(state_dir)
