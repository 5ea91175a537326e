"""When a label from a broker counts as stored."""

import errno
import threading

import pytest

from edge_runtime.service.label_inbox import LabelInbox
from edge_runtime.store.ledger import Ledger
from edge_runtime.store.ledger.database import Database
from sensor_adapters.readings import Label


@pytest.fixture
def rig(rig_for):
    rig = rig_for()
    rig.span = rig.run(10, lambda: {"s": {"x": 1}})
    return rig


@pytest.mark.parametrize("step", ["write", "sync"])
def test_on_a_full_disk_a_label_is_not_reported_stored_until_there_is_room(rig, monkeypatch, step):
    def fail(*_, **__):
        raise OSError(errno.ENOSPC, "full")

    inbox, stored = LabelInbox(rig.labels.take, rig.ledger, rig.rejects), []
    for name in ("worn", "no such class"):
        inbox.put(Label(rig.now, name, *rig.span))
        inbox.when_stored(lambda name=name: stored.append(name))
    inbox.close()
    with monkeypatch.context() as full:
        full.setattr(Database, step, fail)
        with pytest.raises(OSError, match="full"):
            inbox.flush(sync=False)
    assert stored == []
    inbox.flush(sync=False)
    rig.kill()
    ledger = Ledger(rig.state_dir.ledger)
    assert (stored, [each.name for each in ledger.entries()]) == (["worn", "no such class"], ["worn"])
    ledger.close()


def test_a_stop_that_cannot_wait_says_how_many_it_leaves_out_and_does_not_report_them_stored(rig, caplog):
    begun, free, stored = threading.Event(), threading.Event(), []

    def take(label):
        begun.set()
        free.wait(60)
        rig.labels.take(label)

    inbox = LabelInbox(take, rig.ledger, rig.rejects)
    for name in ("worn", "ok", "worn"):
        inbox.put(Label(rig.now, name, *rig.span))
        inbox.when_stored(lambda name=name: stored.append(name))
    begun.wait(60)
    inbox.finish(0)
    free.set()
    inbox.close()
    inbox.flush(sync=False)
    assert (stored, len(rig.labels.entries())) == (["worn"], 1)
    assert "2 labels were not entered" in caplog.text
