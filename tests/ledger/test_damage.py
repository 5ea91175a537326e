"""Each sector of the ledger, and of the frames that its labels are for, is lost in turn."""

import shutil
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from edge_runtime.common.micros import micros
from edge_runtime.store.ledger import LabelEntry, Ledger
from edge_runtime.store.ledger.lessons import Content, Lesson
from edge_runtime.store.recovery import open_ledger
from edge_runtime.store.state import StateDir
from tests.support.disk import each_sector_zeroed, full, small_disk
from tests.support.frames import add_frames, kept_frames
from trainer.interface import Sensor
from trainer.layout import Layout

START = 1_767_225_600


def add_seconds(ledger, seconds, width=3):
    add_frames(ledger.frames, START + np.array(seconds), width)


def made_ledger(state_dir):
    """It has rows that share a page, rows that take several, and a tail."""
    state_dir.path.mkdir(exist_ok=True)
    with closing(open_ledger(state_dir)) as ledger:
        for first in range(0, 200, 20):
            add_seconds(ledger, range(first, first + 20))
            ledger.frames.write(pack=True)
        add_seconds(ledger, range(200, 206), 150)
        ledger.frames.write(pack=True)
        add_seconds(ledger, range(206, 210), 60)
        for number in range(30):
            span = micros(START + 7 * number), micros(START + 7 * number + 5)
            ledger.add(LabelEntry(span[1], ("ok", "worn")[number % 2], *span, "page", "a note " * 2 * number or None))
        ledger.undo(5)
        layout = Layout([Sensor("s", ("s.0", "s.1", "s.2"))])
        content = Content(layout, np.ones((100, 3), np.float32), np.zeros(0, np.uint64))
        ledger.add_lesson(Lesson("a twin", (("worn", 100),), 0.0, 9.0), content.encoded())
        ledger.commit()
        return contents(ledger)


def contents(ledger):
    return ledger.entries(), ledger.lessons.every(), kept_frames(ledger.frames)


@pytest.mark.parametrize("size", [512, 4096])
@pytest.mark.parametrize("name", ["labels.sqlite", "history.sqlite"])
def test_no_label_is_lost_any_other_loss_is_told_and_writing_goes_on(tmp_path, caplog, monkeypatch, name, size):
    monkeypatch.setattr("os.fdatasync", lambda _: None)
    entries, lessons, frames = made_ledger(whole := StateDir(tmp_path / "whole"))
    state_dir, counts = StateDir(tmp_path / "state"), []
    for start, data in each_sector_zeroed((whole.path / name).read_bytes(), size):
        shutil.rmtree(state_dir.path, ignore_errors=True)
        (shutil.copytree(whole.path, state_dir.path) / name).write_bytes(data)
        caplog.clear()
        with closing(open_ledger(state_dir)) as ledger:
            found = _, taught, kept = contents(ledger)
            assert ledger.entries() == entries, start
            if name == "labels.sqlite":
                assert (kept, taught in (lessons, [])) == (frames, True), start
            else:
                assert (kept.items() <= frames.items(), taught) == (True, lessons), start
            assert found == (entries, lessons, frames) or "damaged" in caplog.text, start
            counts.append(len(kept))
            add_seconds(ledger, range(300, 400))
            ledger.add(LabelEntry(0, "ok", micros(START + 300), micros(START + 399), "page"))
            ledger.frames.write(pack=True)
            ledger.commit()
            written = contents(ledger)
        with closing(open_ledger(state_dir)) as ledger:
            assert contents(ledger) == written, start
        assert len(written[2]) == len(kept) + 100, start
        assert taught or (state_dir.path / "damaged/labels.sqlite.1").exists()
    if name == "history.sqlite" and size == 512:  # Most sectors cost a few frames at most.
        assert sum(count > len(frames) / 2 for count in counts) > 0.8 * len(counts)


def test_frames_that_a_release_stored_without_a_checksum_are_whole_or_left_out(tmp_path):
    def read(data):
        for path in tmp_path.glob("labels.sqlite*"):
            path.unlink()
        (tmp_path / "labels.sqlite").write_bytes(data)
        with closing(open_ledger(StateDir(tmp_path))) as ledger:
            return kept_frames(ledger.frames).items()

    whole = read(data := (Path(__file__).parents[1] / "state/fixtures/format-2/labels.sqlite").read_bytes())
    found = {start: read(damaged) for start, damaged in each_sector_zeroed(data)}
    assert (len(whole) > 100, [start for start, frames in found.items() if not frames <= whole]) == (True, [])
    assert sum(len(whole) / 2 < len(frames) < len(whole) for frames in found.values()) >= 3


def zero_the_sector_with(path, text):
    data = path.read_bytes()
    path.write_bytes(dict(each_sector_zeroed(data))[data.index(text) // 512 * 512])


@pytest.mark.parametrize("name", ["labels.sqlite", "history.sqlite"])
def test_on_a_full_disk_a_damaged_one_takes_no_label_until_there_is_room(tmp_path, name):
    with small_disk(tmp_path / "state") as disk:
        made_ledger(state_dir := StateDir(disk))
        zero_the_sector_with(disk / name, b"SQLite format")
        with full(disk, of_files=True):
            ledger = open_ledger(state_dir)
            ledger.add(LabelEntry(0, "ok", 0, 1, "page"))
            with pytest.raises(OSError, match="No space left"):
                ledger.commit()
        ledger.commit()
        ledger.close()
        with closing(open_ledger(state_dir)) as ledger:
            assert len(ledger.entries()) == 31


@pytest.mark.parametrize("confirm", [Ledger.commit, lambda ledger: ledger.flush(sync=True)], ids=["command", "broker"])
def test_a_lost_sector_of_a_log_after_a_kill_costs_no_confirmed_label(tmp_path, confirm):
    (running := tmp_path / "running").mkdir()
    with closing(open_ledger(StateDir(running))) as ledger:
        for number in range(4):
            add_seconds(ledger, range(5 * number, 5 * number + 5))
            span = micros(START + 5 * number), micros(START + 5 * number + 4)
            ledger.add(LabelEntry(span[1], "worn", *span, "page"))
            ledger.count_label()
            confirm(ledger)
        confirmed, _, frames = contents(ledger)
        add_seconds(ledger, range(20, 25))
        ledger.add(LabelEntry(micros(START + 24), "ok", micros(START + 24), micros(START + 24), "source"))
        ledger.flush(sync=False)
        for log in running.glob("*-wal"):
            for start, damaged in each_sector_zeroed(log.read_bytes()):
                killed = shutil.copytree(running, tmp_path / f"{log.name}{start}")
                (killed / log.name).write_bytes(damaged)
                with closing(open_ledger(StateDir(killed))) as again:
                    assert again.entries()[:4] == confirmed
                    assert kept_frames(again.frames).items() >= frames.items()
