"""A ledger that is made again still knows where its labels came from."""

from collections import Counter

import pytest

from tests.ledger.test_classes import answer_an_episode, level

pytestmark = pytest.mark.torch


def lose_the_ledger(rig):
    rig.ledger.flush(sync=True)  # as every three seconds
    rig.kill().state_dir.ledger.unlink()
    return rig.start()


@pytest.fixture
def rig(rig_for):
    return rig_for({"effort": 0.05}, baseline=40)


@pytest.mark.parametrize("learner_saved", [True, False])
def test_a_new_baseline_replaces_the_old_one_and_leaves_what_people_said(rig, learner_saved):
    start, _ = rig.run(50, level(-1))
    rig.labels.give("ok", start + 10, start + 15, note="checked")
    rig.labels.give("ok", *rig.run(7, level(-1)))
    if learner_saved:
        rig.save_learner()
    lose_the_ledger(rig).labels.learn_baseline_again()
    assert Counter(rig.learner_labels().values()) == Counter(rig.ledger_labels().values()) == {"ok": 12}
    assert [(each["origin"], each["note"]) for each in rig.labels.entries()] == [
        ("output", None),
        ("output", "checked"),
    ]


def test_a_baseline_that_was_under_way_is_known_to_its_end(rig):
    rig.run(10, level(-1))
    rig.save_learner()
    rig.saver.flush = lambda sync: None
    rig.run(10, level(-1))
    lose_the_ledger(rig)
    assert len(rig.ledger_labels()) == 20
    rig.labels.learn_baseline_again()
    assert rig.ledger_labels() == {}


@pytest.mark.parametrize("undone", [False, True])
def test_a_class_that_an_answer_named_stays(rig, undone):
    rig.run(50, level(-1))
    answer = answer_an_episode(rig, "bearing", rig.run(10, level(3)))
    rig.labels.give("bearing", *rig.run(20, level(3)))
    if undone:
        rig.labels.undo(answer["id"])
    rig.save_learner()
    status = lose_the_ledger(rig).engine.status()
    assert status["classes"] == ["ok", "worn", "bearing"]
    assert Counter(rig.learner_labels().values()) == {"ok": 40, "bearing": 20 if undone else 30}
    assert status["episodes"][0]["label"] == (None if undone else "bearing")
