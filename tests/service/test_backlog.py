"""What a trainer is given, when it keeps up and when it does not."""

from contextlib import closing

import pytest

from edge_runtime.common.micros import micros
from edge_runtime.link import Declaration, Labelling
from edge_runtime.service.trainer_process.backlog import Backlog
from edge_runtime.store.ledger import LabelEntry, Ledger
from tests.support.frames import add_frames
from trainer.interface import Frames, Sensor

OLD = Declaration(("a", "b"), (Sensor("s", ("s.0",)),))
NEW = OLD._replace(classes=("a", "b", "c"))


@pytest.fixture
def ledger():
    with closing(Ledger()) as ledger:
        yield ledger


def started(ledger, limit=10**6):
    backlog = Backlog(ledger, limit)
    backlog.add(OLD)
    list(backlog.for_a_new_trainer(0.0))
    return backlog


def label(ledger, backlog, name, first, last):
    ledger.add(LabelEntry(micros(last), name, micros(first), micros(last), "command"))
    backlog.add(Labelling(name, first, last))


def given(batches):
    """The messages, with frames as their stamps."""
    messages = (message for batch in batches for message in batch.messages)
    return [each for x in messages for each in (x.stamps.tolist() if isinstance(x, Frames) else [x])]


def test_frames_labels_and_declarations_come_once_and_in_their_order(ledger):
    backlog = started(ledger)
    backlog.add(add_frames(ledger.frames, [1, 2]))
    label(ledger, backlog, "a", 1, 2)
    backlog.add(NEW)
    backlog.add(add_frames(ledger.frames, [3]))
    ledger.frames.write(pack=True)
    backlog.add(add_frames(ledger.frames, [4]))
    label(ledger, backlog, "c", 4, 4)
    news = list(backlog.news())
    assert given(news) == [1, 2, Labelling("a", 1, 2), NEW, 3, 4, Labelling("c", 4, 4)]
    assert (news[-1].number, list(backlog.news()), backlog.dropped) == (backlog.number, [], 0)


def test_a_new_trainer_goes_on_from_the_last_frame_that_its_learner_has_seen(ledger):
    backlog = started(ledger)
    backlog.add(add_frames(ledger.frames, [1, 2, 3]))
    backlog.add(NEW)
    label(ledger, backlog, "c", 3, 3)
    assert given(backlog.for_a_new_trainer(2.0)) == [NEW, Labelling(None, 1, 2), 3, Labelling("c", 3, 3), NEW]
    backlog.add(add_frames(ledger.frames, [4]))
    assert given(backlog.news()) == [4]


def test_a_trainer_that_is_far_behind_misses_the_oldest_plain_frames_and_they_are_counted(ledger):
    backlog = started(ledger, limit=100_000)
    for first in range(1, 5001, 100):
        backlog.add(add_frames(ledger.frames, range(first, first + 100), overlap=first == 201))
    label(ledger, backlog, "b", 10, 19)
    messages = given(backlog.news())
    stamps = [each for each in messages if isinstance(each, float)]
    assert stamps == [*range(10, 20), *range(201, 301), *range(5001 - len(stamps) + 110, 5001)]
    assert (Labelling("b", 10, 19) in messages, backlog.dropped, len(stamps) < 500) == (True, 5000 - len(stamps), True)


def test_labels_that_wait_are_bounded_and_none_is_lost(ledger):
    backlog = started(ledger, limit=100_000)
    backlog.add(add_frames(ledger.frames, [1, 2]))
    for number in range(2000):
        label(ledger, backlog, "ab"[number % 2], 1, 1)
    messages = given(backlog.news())
    assert (messages[:5], messages[-1], len(messages) < 10) == (
        [OLD, 1, 2, Labelling("b", 1, 1), OLD],
        Labelling("b", 1, 1),
        True,
    )
