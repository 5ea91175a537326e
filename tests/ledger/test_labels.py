"""No label is lost, and none lands on frames that it was not meant for."""

import itertools
import random
import sys
from collections import Counter

import pytest

from edge_runtime.common.micros import micros
from edge_runtime.link import Declaration, Labelling
from edge_runtime.records import Prediction
from edge_runtime.store.learner_sync import LearnerSync
from edge_runtime.training import saved_stamp
from sensor_adapters.decoders.labels import decode_label
from sensor_adapters.errors import InputError
from sensor_adapters.readings import Label

DAY = 86400


def ok():
    return {"s": {"x": -1.0}}


def worn():
    return {"s": {"x": 1.0}}


def learned(rig):
    assert rig.learner_labels() == rig.ledger_labels()
    return Counter(rig.learner_labels().values())


@pytest.fixture
def rig(rig_for):
    """After 100 s of `ok` and 300 s of `worn`, each labelled afterwards."""
    rig = rig_for()
    rig.spans = [rig.run(100, ok), rig.run(300, worn)]
    rig.ids = [rig.labels.give(name, *span)["id"] for name, span in zip(("ok", "worn"), rig.spans, strict=True)]
    return rig


def test_with_the_clock_behind_the_state_a_span_stops_at_the_restart(rig):
    began = rig.kill(away=-3600).start().run(20, ok)[0]
    answer = rig.labels.give("ok", rig.now - 60, rig.now)
    assert learned(rig) == {"ok": 120, "worn": 300}
    assert answer["from"] == pytest.approx(began, abs=0.01)
    with pytest.raises(InputError, match="clock is behind"):
        rig.labels.give("ok", rig.now - 600, rig.now - 300)

    rig.step_clock(3660)  # put right, so earlier times can be found again
    rig.labels.give("ok", rig.spans[1][0], rig.spans[1][0] + 5)
    assert learned(rig) == {"ok": 125, "worn": 295}


def test_after_a_clock_that_was_set_forward_a_span_reaches_back_over_a_restart(rig):
    rig.step_clock(DAY)
    rig.saver.save()
    rig.kill(away=5).start().run(10, ok)
    assert rig.labels.give("ok", rig.now - 35, rig.now)["frames"] == 30


@pytest.mark.parametrize("way", ["take", "give"])
@pytest.mark.parametrize(
    ("start", "end", "cause", "words"),
    [
        (0, 365 * DAY, "more than a week ahead", "a week ahead"),
        (-1_799_999_000, 0, "more than a year before the first frame", "like -20m"),
        (-7200, -3600, "no frame at that time", "nothing was labelled"),
    ],
)
def test_every_way_in_has_the_same_limits(rig, way, start, end, cause, words):
    span = rig.now + start, rig.now + end
    if way == "take":
        rig.labels.take(Label(rig.now, "ok", *span))
        assert rig.rejects.counts() == {"labels": {cause: 1}}
    else:
        with pytest.raises(InputError, match=words):
            rig.labels.give("ok", *span)
    rig.run(5, worn)
    assert (learned(rig), len(rig.labels.entries())) == ({"ok": 100, "worn": 300}, 2)


@pytest.mark.parametrize("every", [1, "message"])
def test_a_label_in_an_outage_is_refused(rig_for, every):
    rig = rig_for(every=every)
    rig.run(5, ok)
    began = rig.run(100, dict)[0]
    with pytest.raises(InputError, match="no sensor is online"):
        rig.labels.give("ok")
    rig.run(5, worn)
    with pytest.raises(InputError, match="no frame"):
        rig.labels.give("ok", began + 20, began + 30)
    assert (learned(rig), rig.labels.entries()) == ({}, [])


def test_a_label_for_frames_to_come_shows_in_the_status_outlasts_a_kill_and_can_be_undone(rig):
    rig.labels.take(Label(rig.now, "ok", rig.now, rig.now + DAY))
    rig.run(10, worn)
    rig.kill().start().run(10, worn)
    [ahead] = rig.engine.status()["labels_ahead"]
    assert (ahead["frames"], learned(rig)["ok"]) == (20, 120)
    rig.labels.undo(ahead["id"])
    rig.run(10, worn)
    assert (learned(rig), rig.engine.status()["labels_ahead"]) == ({"ok": 100, "worn": 300}, [])


def test_a_label_that_is_for_the_future_or_changes_many_says_so_first(rig):
    future = rig.labels.give("ok", rig.now + 3600, rig.now + 4000, ask=True)
    assert (future["asks"], "begins in 1h" in future["note"]) == (True, True)
    many = rig.labels.give("ok", rig.spans[0][0], rig.now, ask=True)
    assert (many["asks"], many["note"]) == (True, "It changes the labels of 300 frames.")
    assert (learned(rig), len(rig.labels.entries())) == ({"ok": 100, "worn": 300}, 2)
    assert not rig.labels.give("ok", rig.now - 3, rig.now, ask=True)["asks"]


@pytest.mark.parametrize("upset", ["kill", "clock", "kill after the learner's save"])
def test_undo_puts_the_right_labels_back_after_an_upset(rig, upset):
    if upset == "clock":
        rig.step_clock(7200)
    else:
        if upset != "kill":
            rig.save_learner()
        rig.kill().start()
    wrong = rig.labels.give("ok", rig.now - 200, rig.now)
    assert learned(rig)["worn"] == 100
    rig.save_learner()
    rig.labels.undo(wrong["id"])
    assert learned(rig) == {"ok": 100, "worn": 300}
    assert learned(rig.kill().start()) == {"ok": 100, "worn": 300}
    assert [each["id"] for each in rig.labels.entries()] == rig.ids[::-1]


def test_undo_leaves_a_later_label_alone(rig):
    span = rig.run(50, worn)
    mine = rig.labels.give("ok", *span)
    rig.labels.give("worn", span[0], span[0] + 20)
    rig.labels.undo(mine["id"])
    assert learned(rig) == {"ok": 100, "worn": 320}
    with pytest.raises(InputError, match="undone already"):
        rig.labels.undo(mine["id"])


def test_a_withdrawal_is_an_entry_that_can_be_undone(rig):
    withdrawal = rig.labels.give(None, *rig.spans[1])
    assert learned(rig) == {"ok": 100}
    rig.labels.undo(withdrawal["id"])
    assert learned(rig) == {"ok": 100, "worn": 300}


def test_a_message_that_comes_twice_is_one_entry_with_its_note(rig):
    payload = b'{"label": "ok", "from": %d, "to": %d, "note": "new\\u001b seal"}' % (rig.now - 5, rig.now - 1)
    for _ in range(2):
        rig.labels.take(decode_label(rig.now, payload))
    assert [(each["origin"], each["note"], each["frames"]) for each in rig.labels.entries()] == [
        ("source", "new  seal", 5),
        ("output", None, 300),
        ("output", None, 100),
    ]


def test_labels_that_come_with_each_frame_make_an_entry_for_each_spell(rig_for):
    rig = rig_for()
    for name in ["ok"] * 30 + [None] * 3 + ["ok"] * 4 + ["worn"] * 5:
        if name:
            rig.labels.take(Label(rig.now, name))
        rig.run(1, ok)
    assert [(each["label"], each["frames"]) for each in rig.labels.entries()] == [("worn", 5), ("ok", 4), ("ok", 30)]
    assert learned(rig.kill().start()) == {"ok": 34, "worn": 5}


def test_a_renamed_class_keeps_its_entries(rig):
    task = rig.sensor_map.task.model_copy(update={"classes": ("ok", "bearing"), "renamed": {"worn": "bearing"}})
    rig.reload(rig.sensor_map.model_copy(update={"task": task}))
    rig.write()
    rig.sensor_map = rig.sensor_map.model_copy(update={"task": task.model_copy(update={"renamed": {}})})
    assert learned(rig.kill().start()) == {"ok": 100, "bearing": 300}


@pytest.mark.torch
def test_a_label_for_frames_that_the_learner_has_forgotten_teaches_them_all(rig_for):
    rig = rig_for({"effort": 0.05})
    span = rig.run(100, worn)
    rig.run(4500, ok)
    assert rig.labels.give("worn", *span)["frames"] == 100
    assert learned(rig) == {"worn": 100}


@pytest.mark.torch
def test_a_lost_learner_is_rebuilt_through_its_handover(rig_for):
    rig, noise = rig_for({"effort": 0.3}, sensors=("s", "t")), random.Random(0)

    def spell(name, *sensors):
        level = {"s": 1.0, "t": -3.0} if name == "worn" else {"s": -1.0, "t": 2.0}
        return rig.run(30, lambda: {each: {"x": noise.gauss(level[each], 0.3)} for each in sensors})

    for name in ("ok", "worn") * 2:
        rig.labels.give(name, *spell(name, "s"))
    for name in ("ok", "worn") * 3:
        spell(name, "s", "t")
    spell("ok", "t")
    rig.save_learner()
    rig.kill()
    rig.state_dir.remove("learner")
    rig.sensor_map = rig.sensor_map.model_copy(update={"sensors": {"t": rig.sensor_map.sensors["t"]}})
    version = rig.start().engine.status()["model_version"]
    rig.labels.give("ok", *spell("ok", "t"))
    spell("worn", "t")
    last = [each for each in rig.records if isinstance(each, Prediction)][-25:]
    assert {(each.prediction, each.generation, each.model_version > version) for each in last} == {("worn", 2, True)}


@pytest.mark.torch
@pytest.mark.parametrize("fault", ["lost", "damaged"])
@pytest.mark.parametrize("files", [["labels"], ["history"], ["labels", "history"]], ids=" and ".join)
def test_the_labels_and_their_frames_outlast_their_files(rig_for, fault, files):
    rig = rig_for({"effort": 0.05})
    span = rig.run(20, worn)
    for name in ("worn", "ok", "worn"):
        rig.labels.give(name, *span)
    rig.labels.give("ok", *rig.run(30, ok))
    if files != ["labels"]:  # The frames then come from the learner.
        rig.save_learner()
    before = rig.kill().labels.entries()
    for path in (rig.state_dir.path / f"{name}.sqlite" for name in files):
        path.unlink() if fault == "lost" else path.write_bytes(b"no database" * 500)
    for _ in range(2):
        assert learned(rig.start()) == {"worn": 20, "ok": 30}
        if len(files) == 1:
            assert rig.labels.entries() == before
        else:
            assert [(x["label"], x["origin"]) for x in rig.labels.entries()] == [
                ("ok", "recovered"),
                ("worn", "recovered"),
            ]
        rig.saver.save()
        rig.kill()


@pytest.mark.parametrize("how", ["reload", "restart"])
def test_a_fault_is_not_merged_into_ok_by_one_wrong_word(rig, how):
    rig.run(1, ok)
    rig.saver.save()
    good, task = rig.sensor_map, {"classes": ("ok", "hot"), "renamed": {"worn": "ok"}}
    rig.sensor_map = good.model_copy(update={"task": good.task.model_copy(update=task)})
    with pytest.raises(InputError, match="merge worn into ok"):
        rig.reload(rig.sensor_map) if how == "reload" else rig.kill().start()
    rig.sensor_map = good
    assert learned(rig.kill().start()) == {"ok": 100, "worn": 300}


def test_a_label_that_format_1_left_waiting_is_entered_before_any_correction(rig):
    rig.kill()
    state = rig.state_dir.load("runtime")
    first, last = map(micros, rig.spans[0])
    claim = {"given": micros(rig.now + 5), "number": 9, "name": "worn", "first": first, "last": last}
    state.meta["labels"]["waiting"] = [claim]
    rig.state_dir.save("runtime", state)
    assert len(rig.kill(away=10).start().labels.entries()) == 3
    rig.labels.give("ok", *rig.spans[0])
    rig.run(3, ok)
    assert learned(rig) == {"ok": 100, "worn": 300}


def test_a_label_is_counted_once_it_is_written_and_the_count_outlasts_a_kill(rig):
    rig.labels.take(Label(rig.now, "ok", rig.now - 5, rig.now))
    assert rig.engine.status()["labels"] == 2
    rig.ledger.flush(sync=False)  # and the rest of the state is not saved
    assert rig.engine.status()["labels"] == 3
    rig.labels.take(Label(rig.now, "ok", rig.now - 15, rig.now - 10))
    for _ in range(2):
        assert (rig.kill().start().engine.status()["labels"], len(rig.labels.entries())) == (3, 3)
        rig.saver.save()


def test_the_work_for_a_label_does_not_grow_with_the_labels_before_it(rig):
    def calls_for(numbers):
        calls = itertools.count()
        sys.setprofile(lambda *_: next(calls))
        try:
            for number in numbers:
                start = rig.now - 200 + number / 10
                rig.labels.take(Label(rig.now, ("ok", "worn")[number % 2], start, start + 20))
        finally:
            sys.setprofile(None)
        return next(calls)

    first, _, last = calls_for(range(200, 250)), calls_for(range(250, 600)), calls_for(range(600, 650))
    assert last < 1.2 * first


def test_what_a_trainer_is_told_at_its_start_grows_only_with_the_number_of_labels(rig):
    rig.save_learner()
    seen = saved_stamp(rig.state_dir)
    for number in range(200):
        rig.labels.take(Label(rig.now, ("ok", "worn")[number % 2], rig.now - 300 + number, rig.now - 200 + number))
    rig.run(1, ok)
    batches = LearnerSync(rig.ledger).catch_up(Declaration(("ok", "worn"), rig.engine.pipeline.sensors), seen)
    assert sum(isinstance(message, Labelling) for batch in batches for message in batch) < 4 * 200
