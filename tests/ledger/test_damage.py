"""Each sector of a ledger is lost in turn."""

import shutil
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from edge_runtime import wire
from edge_runtime.common.micros import LONG_AGO, NEVER, micros
from edge_runtime.link import Declaration
from edge_runtime.store.ledger import LabelEntry, Ledger
from edge_runtime.store.ledger.lessons import Content, Lesson
from edge_runtime.store.ledger.recovery import open_ledger
from edge_runtime.store.state import StateDir
from tests.support.disk import each_sector_zeroed, full, small_disk
from trainer.interface import Frame, Sensor
from trainer.layout import Layout

START = 1_767_225_600


def add_frames(ledger, seconds, width):
    ledger.declare(Declaration(("ok", "worn"), (sensor := Sensor("s", tuple(f"s.{n}" for n in range(width))),)))
    for second in seconds:
        ledger.add_frame(Frame(START + second, {"s": np.full(width, second + 0.1, np.float32)}))
    return sensor


def made_ledger(path):
    """It has rows that share a page, and rows that take several."""
    with closing(Ledger(path)) as ledger:
        sensor = add_frames(ledger, range(200), 3)
        add_frames(ledger, range(200, 206), 150)
        add_frames(ledger, range(206, 210), 600)
        for number in range(30):
            span = micros(START + 7 * number), micros(START + 7 * number + 5)
            ledger.add(LabelEntry(span[1], ("ok", "worn")[number % 2], *span, "page", "a note " * 2 * number or None))
        ledger.undo(5)
        content = Content(Layout([sensor]), np.ones((100, 3), np.float32), np.zeros(0, np.uint64))
        ledger.add_lesson(Lesson("a twin", (("worn", 100),), 0.0, 9.0), content.encoded())
        ledger.commit()
        return contents(ledger)


def contents(ledger):
    frames = ledger.frames(ledger.times(LONG_AGO, NEVER))
    values = {frame.stamp: (then, frame.features["s"].tobytes()) for then, frame in frames}
    return ledger.entries(), ledger.lessons.every(), values


@pytest.mark.parametrize("size", [512, 4096])
def test_it_opens_whole_or_says_what_is_lost_and_can_be_written_again(tmp_path, caplog, monkeypatch, size):
    monkeypatch.setattr("os.fdatasync", lambda _: None)
    entries, lessons, frames = made_ledger(tmp_path / "whole")
    state_dir, outcomes = StateDir(tmp_path / "state"), []
    for start, data in each_sector_zeroed((tmp_path / "whole").read_bytes(), size):
        shutil.rmtree(state_dir.path, ignore_errors=True)
        state_dir.path.mkdir()
        state_dir.ledger.write_bytes(data)
        caplog.clear()
        with closing(open_ledger(state_dir)) as ledger:
            *labels, kept = contents(ledger)
            assert labels in ([entries, lessons], [[], []]), start
            assert kept.items() <= frames.items(), start
            assert (labels, kept) == ([entries, lessons], frames) or "damaged" in caplog.text, start
            outcomes.append((bool(labels[0]), len(kept)))
            add_frames(ledger, range(300, 400), 3)
            ledger.add(LabelEntry(0, "ok", micros(START + 300), micros(START + 399), "page"))
            ledger.commit()
            written = contents(ledger)
        with closing(open_ledger(state_dir)) as ledger:
            assert contents(ledger) == written, start
        assert len(written[2]) == len(kept) + 100, start
        assert labels[0] or (state_dir.path / "damaged/labels.sqlite.1").exists()
    # A sector of frames costs some frames, and no label.
    assert sum(has_labels and len(frames) / 2 < count < len(frames) for has_labels, count in outcomes) >= 3


def test_frames_that_a_release_stored_without_a_checksum_are_whole_or_left_out(tmp_path):
    def read(data):
        for path in tmp_path.glob("labels.sqlite*"):
            path.unlink()
        (tmp_path / "labels.sqlite").write_bytes(data)
        with closing(open_ledger(StateDir(tmp_path))) as ledger:
            return {wire.encode(frame) for _, frame in ledger.frames(ledger.times(LONG_AGO, NEVER))}

    whole = read(data := (Path(__file__).parents[1] / "state/fixtures/format-2/labels.sqlite").read_bytes())
    assert len(whole) > 100
    assert [start for start, damaged in each_sector_zeroed(data) if not read(damaged) <= whole] == []


def zero_the_sector_with(path, text):
    data = path.read_bytes()
    path.write_bytes(dict(each_sector_zeroed(data))[data.index(text) // 512 * 512])


@pytest.mark.parametrize(
    ("lost", "entries"), [(np.float32(100.1).tobytes() * 3, 31), (b"SQLite format", 1)], ids=["frame", "header"]
)
def test_on_a_full_disk_a_damaged_one_takes_no_label_until_there_is_room(tmp_path, lost, entries):
    with small_disk(tmp_path / "state") as disk:
        made_ledger((state_dir := StateDir(disk)).ledger)
        zero_the_sector_with(state_dir.ledger, lost)
        with full(disk, of_files=True):
            ledger = open_ledger(state_dir)
            ledger.add(LabelEntry(0, "ok", 0, 1, "page"))
            with pytest.raises(OSError, match="No space left"):
                ledger.commit()
        ledger.commit()
        ledger.close()
        with closing(open_ledger(state_dir)) as ledger:
            assert len(ledger.entries()) == entries


@pytest.mark.parametrize("confirm", [Ledger.commit, lambda ledger: ledger.flush(sync=True)], ids=["command", "broker"])
def test_a_lost_sector_of_the_log_after_a_kill_costs_no_confirmed_label(tmp_path, confirm):
    (running := tmp_path / "running").mkdir()
    with closing(Ledger(running / "labels.sqlite")) as ledger:
        for number in range(4):
            add_frames(ledger, range(5 * number, 5 * number + 5), 3)
            span = micros(START + 5 * number), micros(START + 5 * number + 4)
            ledger.add(LabelEntry(span[1], "worn", *span, "page"))
            ledger.count_label()
            confirm(ledger)
        confirmed = contents(ledger)[0]
        add_frames(ledger, range(20, 25), 3)
        ledger.add(LabelEntry(micros(START + 24), "ok", micros(START + 24), micros(START + 24), "source"))
        ledger.flush(sync=False)
        log = (running / "labels.sqlite-wal").read_bytes()
        for start, damaged in each_sector_zeroed(log):
            killed = shutil.copytree(running, tmp_path / str(start))
            (killed / "labels.sqlite-wal").write_bytes(damaged)
            with closing(Ledger(killed / "labels.sqlite")) as again:
                assert again.entries()[:4] == confirmed
