"""The history's file, and labels for frames that only it still has."""

import csv
import io

import numpy as np
import pytest

from edge_runtime.common.micros import LONG_AGO, NEVER, micros
from edge_runtime.records import Event, Prediction
from edge_runtime.replay import open_input, replay
from edge_runtime.sensor_map import load_map
from edge_runtime.store.frames import FrameStore, Limits
from edge_runtime.store.frames.summaries import COUNT, HIGH, LOW
from edge_runtime.store.history import History
from edge_runtime.store.state import StateDir
from sensor_adapters.rejects import Rejects
from tests.support import run_command
from trainer.interface import Frames, Sensor

START, DAY = 1_767_225_600, 86400
SENSORS = Sensor("a", ("a.x", "a.y")), Sensor("b", ("b.z",))
NONE_KEPT = Limits(recent_frames=1, thin_every=2000)


def filled(path, values, every=1, limit=10**9, start=START, store=None):
    store = store or FrameStore(path, limit)
    store.when_due, store.limits = store.write, NONE_KEPT
    store.declare(SENSORS)
    for number, row in enumerate(np.float32(values)):
        time = start + number * every
        said = Prediction(time, "worn" if row[0] > 50 else "ok", 0.9, 1, "steady", 3, 0.25)
        features = {"a": row[None, :2]} | ({} if np.isnan(row[2]) else {"b": row[None, 2:]})
        store.add([micros(time)], Frames(np.array([time]), features), [said], learnable=number % 100 != 7)
    return store


def noise(count):
    return np.random.default_rng(0).normal(size=(count, 3)).astype(np.float32)


def everything(store):
    """The frames that may be learned."""
    blocks = (block.only(block.column("learnable")) for block in store.blocks(LONG_AGO, NEVER))
    return [each.frame(place) for block in blocks for each in block.frames() for place in range(len(each.stamps))]


def test_frames_come_back_exactly_whether_written_or_not(tmp_path):
    values = noise(3000)
    values[500:700, 2], values[3, 0], values[4, 1] = np.nan, np.nan, 3e38
    store = filled(tmp_path / "history", values)
    for _ in ("some unwritten", "after a restart"):
        frames, kept = everything(store), np.arange(3000) % 100 != 7
        assert [frame.stamp - START for frame in frames] == np.flatnonzero(kept).tolist()
        np.testing.assert_array_equal([frame.features["a"] for frame in frames], values[kept, :2])
        assert ["b" in frame.features for frame in frames] == np.isfinite(values[kept, 2]).tolist()
        store.write()
        store.close()
        store = FrameStore(tmp_path / "history")
    assert 90 <= sum(len(block.times) for block in store.blocks(LONG_AGO, NEVER, most=100)) <= 100


@pytest.mark.parametrize("span", [600, 3600, DAY, 30 * DAY, 365 * DAY])
def test_one_frame_s_peak_and_prediction_survive_any_view(tmp_path, span):
    values = noise(20_000)
    values[19_990, 0] = 99
    store, end = filled(tmp_path / "history", values, every=10), micros(START + 200_000)
    for _ in ("some unwritten", "written"):
        summary, _ = History(store).summary(end - micros(span), end, micros(span) // 300)
        columns = dict(zip(summary.curves, summary.table.transpose(2, 1, 0), strict=True))
        assert len(summary.times) <= 302
        assert np.nanmax(columns["channel", "a", "x"][HIGH]) == 99
        assert np.nansum(columns["class", "worn"][COUNT]) == 1
        if span > 200_000:
            assert np.nanmin(columns["channel", "b", "z"][LOW]) == values[:, 2].min()
            assert np.nansum(columns["class", "ok"][COUNT]) == 19_999
        store.write()


def test_it_stays_under_its_size_and_keeps_the_oldest_time_coarsely(tmp_path):
    values = noise(60_000)
    values[100, 0] = 99
    store = filled(tmp_path / "history", values, every=4, limit=600_000)
    store.add_event(Event(START, "outage"))
    store.write()
    frames = everything(store)
    assert (frames[0].stamp > START + DAY, frames[-1].stamp) == (True, START + 4 * 59_999)
    summary, step = History(store).summary(micros(START), micros(START + 3600), micros(12))
    assert (step > micros(12), np.nanmax(summary.table[:, HIGH, 0])) == (True, 99)
    assert History(store).events(micros(START), micros(START), 5) == [Event(START, "outage", None, {})]
    store.close()
    assert (tmp_path / "history").stat().st_size <= 600_000
    store = filled(tmp_path / "history", noise(10), limit=200_000, start=START + 9 * DAY)
    store.write(pack=True)
    store.close()
    assert (tmp_path / "history").stat().st_size <= 200_000


def test_a_damaged_file_is_set_aside_and_a_new_one_begun(tmp_path, caplog):
    (tmp_path / "history").write_bytes(b"no database" * 500)
    store = filled(tmp_path / "history", noise(5))
    store.write()
    assert ("The history is damaged" in caplog.text, len(everything(store))) == (True, 5)
    assert [each.name for each in (tmp_path / "damaged").iterdir()] == ["history.1"]


@pytest.fixture
def replayed(tmp_path, monkeypatch):
    """Only the newest 2,000 frames are kept for labels, so the fault is given up as a two-day-old one would be."""
    monkeypatch.setattr("edge_runtime.store.frames.store.Limits", lambda: Limits(recent_frames=2000, thin_every=1000))
    values = np.random.default_rng(0).normal([5, 50], 0.3, (9000, 2))
    values[1000:1600, 0] += 6
    values[8900:, 0] += 6
    rows = [f"{START + n},{x:.3f},{y:.3f},{'=ok' * (n < 100)}\n" for n, (x, y) in enumerate(values)]
    for name, own in ("log", rows[:8800]), ("later", rows[8800:]):
        (tmp_path / f"{name}.csv").write_text("time,pump.vib,pump.temp,label\n" + "".join(own))
    text = (
        "version: 1\ntask: {classes: ['=ok', worn]}\nlearner: {effort: 0.3}\nsensors: {pump: {channels: [vib, temp]}}"
    )
    (tmp_path / "map.yaml").write_text(text)

    def play(name):
        with open_input([tmp_path / f"{name}.csv"], load_map(tmp_path / "map.yaml"), Rejects()) as (log, sensor_map):
            return replay(log, sensor_map, state_dir=StateDir(tmp_path / "state"))

    play("log")
    return play


@pytest.mark.torch
def test_a_late_label_teaches_all_its_frames_and_the_csv_shows_it(tmp_path, replayed):
    def command(*arguments, status=0):
        return run_command(*arguments, "--state-dir", tmp_path / "state", status=status)

    span = "--from", str(START + 1000), "--to", str(START + 1599)
    assert "That is 600 frames" in command("label", "worn", *span).stderr
    status = replayed("later")
    assert (status["learner"]["kept_labels"]["worn"], status["prediction"]["prediction"]) == (600, "worn")

    rows = list(csv.DictReader(io.StringIO(command("history", "--to", str(START + 1000)).stdout)))
    assert (len(rows), rows[0]["label"], rows[0]["prediction"], rows[500]["prediction"]) == (1001, "'=ok", "", "'=ok")
    last = rows[-1]
    assert (last["time"], last["label"], last["unfamiliar"]) == ("2026-01-01T00:16:40Z", "worn", "true")
    assert (rows[500]["reason"], last["reason"], list(last)[-1]) == ("", "unfamiliar", "reason")
    assert f"{START + 1000},{float(last['pump.vib']):.3f}," in (tmp_path / "log.csv").read_text()
    assert "no frame" in command("history", "--from", "-1h").stderr
    assert "after --to" in command("history", "--from", "now", "--to", "-1h", status=2).stderr


def test_a_deleted_file_is_begun_again_with_the_kept_frames_and_what_was_not_committed_is_dropped(tmp_path):
    store = filled(tmp_path / "history", noise(5))
    store.write(pack=True)
    for path in tmp_path.iterdir():
        path.unlink()
    filled(None, noise(3), start=START + 9, store=store).write()
    filled(None, noise(4), start=START + 20, store=store).write(commit=False)
    assert len(everything(store)) == 12
    store.close()
    assert len(everything(FrameStore(tmp_path / "history"))) == 8


def test_a_write_with_nothing_new_commits_what_was_written_before(tmp_path):
    """As a replay does whose very last frame made the store due."""
    store = filled(tmp_path / "history", noise(5))
    store.write(pack=True, commit=False)
    store.write()
    store.close()
    assert len(everything(FrameStore(tmp_path / "history"))) == 5


def test_frames_from_a_backup_take_the_place_of_others_at_their_times(tmp_path):
    store, other = filled(tmp_path / "history", noise(600), every=2), filled(None, noise(7) + 100, every=3)
    store.write(pack=True)
    store.take_in(other.blocks(LONG_AGO, NEVER))
    for _ in ("in memory", "written"):
        values = np.concatenate([block.values for block in store.read(other.kept.times(LONG_AGO, NEVER))])
        np.testing.assert_array_equal(values, noise(7) + 100)
        store.write()
    assert sum(block.size for block in store.blocks(LONG_AGO, NEVER)) == 603


@pytest.mark.torch
def test_frames_that_are_newer_than_a_restored_backup_can_be_labelled(tmp_path, replayed):
    def command(*arguments):
        return run_command(*arguments, "--state-dir", tmp_path / "state")

    command("backup", tmp_path / "backup")
    replayed("later")
    command("restore", tmp_path / "backup", "--replace")
    assert (
        "That is 100 frames" in command("label", "worn", "--from", str(START + 8900), "--to", str(START + 8999)).stderr
    )
