"""Labels for frames that only the history still has, as the service takes them."""

import threading
from collections import Counter

import pytest

from edge_runtime.backup import back_up, restore
from edge_runtime.common.micros import LONG_AGO, NEVER
from edge_runtime.sensor_map import parse_map
from edge_runtime.service.label_inbox import LabelInbox
from edge_runtime.store.frames import Limits
from edge_runtime.store.state import StateDir
from sensor_adapters.readings import Label


@pytest.fixture
def after_a_fault(rig_for):
    """Makes a rig, and the span of a fault of 100 frames that only its history still has."""

    def make(**task):
        rig = rig_for(**task)
        rig.ledger.frames.limits = Limits(recent_frames=300, thin_every=100)
        rig.run(20, lambda: {"s": {"x": -1}})
        fault = rig.run(100, lambda: {"s": {"x": 1}})
        rig.run(1500, lambda: {"s": {"x": -1}})
        return rig, fault

    return make


def test_readings_do_not_wait_for_a_late_label_from_a_broker_and_labels_keep_their_order(after_a_fault):
    rig, (start, end) = after_a_fault()
    free = threading.Event()
    inbox = LabelInbox(lambda label: free.wait(60) and rig.labels.take(label), rig.ledger, rig.rejects)
    inbox.put(Label(rig.now, "worn", start, end))
    inbox.put(Label(rig.now, "ok", rig.now - 10, rig.now - 0.25))
    meanwhile = rig.labels.entries()
    free.set()
    inbox.close()
    assert meanwhile == []
    assert [(each["label"], each["frames"]) for each in rig.labels.entries()] == [("ok", 10), ("worn", 100)]


def test_a_label_given_again_takes_the_frames_that_the_history_could_not_give_before(after_a_fault, monkeypatch):
    rig, (start, _) = after_a_fault()
    end = rig.now - 0.25
    with monkeypatch.context() as unreadable:
        unreadable.setattr(rig.ledger.frames, "blocks", lambda *_: iter(()))
        first = rig.labels.give("worn", start, end)
    again = rig.labels.give("worn", start, end)
    assert (again["id"], first["frames"] < again["frames"], again["frames"]) == (first["id"], True, 1600)
    assert Counter(rig.ledger_labels().values()) == {"worn": 1600}


@pytest.mark.parametrize("every", [1, "message"])
def test_a_late_label_of_an_instant_between_frames_takes_the_next(after_a_fault, every):
    rig, (start, _) = after_a_fault(every=every)
    for second in range(10, 15):
        assert rig.labels.give("worn", start + second + 0.1)["frames"] == 1
    assert [int(stamp - start - 0.1) for stamp in rig.learner_labels()] == list(range(10, 15))


def test_a_label_says_when_its_frames_have_only_features_that_are_gone(after_a_fault):
    rig, (start, end) = after_a_fault()
    assert rig.labels.give("worn", start, start + 10)["note"] is None
    rig.reload(parse_map("task: {classes: [ok, worn]}\nlearner: {method: centroids}\nsensors: {s: {channels: [y]}}"))
    rig.run(30, lambda: {"s": {"y": -1}})
    assert "no longer in use" in rig.labels.give("worn", start + 20, end)["note"]


def test_frames_that_a_late_label_has_pinned_outlast_the_history_and_a_kill(after_a_fault):
    rig, fault = after_a_fault()
    rig.labels.give("worn", *fault)
    for _ in range(2):
        rig.ledger.frames.history, rig.ledger.frames.limits = 1000, Limits(recent_frames=300, thin_every=100)
        rig.run(700, lambda: {"s": {"x": -1}})
        rig.kill().start()
    blocks = list(rig.ledger.frames.blocks(LONG_AGO, NEVER))
    assert Counter(value for block in blocks for value in block.values[:, 0].tolist())[1] == 100
    assert sum(block.size for block in blocks) < 1000  # of 3020
    assert Counter(rig.learner_labels().values()) == {"worn": 100}


@pytest.mark.torch
@pytest.mark.parametrize("is_killed", [False, True])
def test_frames_from_between_a_backup_and_its_restore_are_learned_with_their_label(rig_for, tmp_path, is_killed):
    rig = rig_for({"effort": 0.1})
    rig.labels.give("ok", *rig.run(300, lambda: {"s": {"x": -1 - rig.uptime % 7 / 10}}))
    rig.save_learner()
    back_up(rig.state_dir, tmp_path / "backup")
    fault = rig.run(60, lambda: {"s": {"x": 1 + rig.uptime % 7 / 10}})
    rig.saver.save()
    restore(tmp_path / "backup", rig.kill().state_dir, replace=True)
    rig.start().run(10, lambda: {"s": {"x": -1}})
    rig.save_learner()
    assert rig.labels.give("worn", *fault)["frames"] == 60
    if is_killed:
        rig.kill().start()
    assert Counter(rig.learner_labels().values()) == {"ok": 300, "worn": 60}


@pytest.mark.parametrize("copy", ["backup", "set aside"])
def test_a_copy_of_a_state_with_no_label_yet_has_its_frames(rig_for, tmp_path, copy):
    rig = rig_for()
    fault = rig.run(100, lambda: {"s": {"x": 1}})
    rig.saver.save()
    back_up(rig.kill().state_dir, tmp_path / "backup")
    if copy == "backup":
        rig.state_dir = StateDir(tmp_path / "spare")
        restore(tmp_path / "backup", rig.state_dir, replace=False)
    else:
        rig.state_dir = StateDir(restore(tmp_path / "backup", rig.state_dir, replace=True))
    assert rig.start().labels.give("worn", *fault)["frames"] == 100
