"""Labels for frames that the ledger has given up, as the service takes them."""

import threading
from collections import Counter

import pytest

from edge_runtime.sensor_map import parse_map
from edge_runtime.service.label_inbox import LabelInbox
from edge_runtime.store.ledger import ledger as ledger_module
from sensor_adapters.readings import Label


@pytest.fixture
def after_a_fault(rig_for, monkeypatch):
    """Makes a rig, and the span of a fault of 100 frames that only its history still has."""
    monkeypatch.setattr(ledger_module, "RECENT_FRAMES", 300)
    monkeypatch.setattr(ledger_module, "SIFT_EVERY", 100)

    def make(**task):
        rig = rig_for(**task)
        rig.run(20, lambda: {"s": {"x": -1}})
        fault = rig.run(100, lambda: {"s": {"x": 1}})
        rig.run(1500, lambda: {"s": {"x": -1}})
        return rig, fault

    return make


def test_readings_do_not_wait_for_a_late_label_from_a_broker_and_labels_keep_their_order(after_a_fault):
    rig, (start, end) = after_a_fault()
    free = threading.Event()
    inbox = LabelInbox(lambda label: free.wait(60) and rig.desk.take(label), rig.ledger, rig.rejects)
    inbox.put(Label(rig.now, "worn", start, end))
    inbox.put(Label(rig.now, "ok", rig.now - 10, rig.now - 0.25))
    meanwhile = rig.desk.entries()
    free.set()
    inbox.close()
    assert meanwhile == []
    assert [(each["label"], each["frames"]) for each in rig.desk.entries()] == [("ok", 10), ("worn", 100)]


def test_a_label_given_again_takes_the_frames_that_the_history_could_not_give_before(after_a_fault, monkeypatch):
    rig, (start, _) = after_a_fault()
    end = rig.now - 0.25
    with monkeypatch.context() as unreadable:
        unreadable.setattr(rig.engine.pipeline.history, "frames", lambda *_: iter(()))
        first = rig.desk.give("worn", start, end)
    again = rig.desk.give("worn", start, end)
    assert (again["id"], first["frames"] < again["frames"], again["frames"]) == (first["id"], True, 1600)
    assert Counter(rig.ledger_labels().values()) == {"worn": 1600}


@pytest.mark.parametrize("every", [1, "message"])
def test_a_late_label_of_an_instant_between_frames_takes_the_next(after_a_fault, every):
    rig, (start, _) = after_a_fault(every=every)
    for second in range(10, 15):
        assert rig.desk.give("worn", start + second + 0.1)["frames"] == 1
    assert [int(stamp - start - 0.1) for stamp in rig.learner_labels()] == list(range(10, 15))


def test_a_label_says_when_its_frames_have_only_features_that_are_gone(after_a_fault):
    rig, (start, end) = after_a_fault()
    assert rig.desk.give("worn", start, start + 10)["note"] is None
    rig.reload(parse_map("task: {classes: [ok, worn]}\nlearner: {method: centroids}\nsensors: {s: {channels: [y]}}"))
    rig.run(30, lambda: {"s": {"y": -1}})
    assert "no longer in use" in rig.desk.give("worn", start + 20, end)["note"]
