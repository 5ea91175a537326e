"""Labels as they really come."""

import numpy as np
import pytest

from tests.trainer.plant import CLASSES, Plant, commissioned
from trainer.interface import Frame, Options, Sensor
from trainer.methods import create

pytestmark = pytest.mark.torch


def spans(plant, frames):
    """Runs each class in turn without labels, and returns the stamps of each."""
    for name in CLASSES:
        plant.run("a", frames, conditions=[name])
    return {name: (number * frames, (number + 1) * frames - 1) for number, name in enumerate(CLASSES)}


def test_late_labels_for_intervals():
    plant = Plant()
    assert [plant.learner.label(name, *span) for name, span in spans(plant, 80).items()] == [80] * 3
    plant.learn()
    assert plant.run("a", 100) > 0.95


@pytest.mark.parametrize("frames", [20, 300])
def test_classes_labelled_one_span_after_another_are_learned_with_confidence(frames):
    plant = Plant(effort=0.5)
    for name in CLASSES:
        plant.run("a", frames, conditions=[name])
        plant.learner.label(name, plant.stamp - frames, plant.stamp - 1)
        plant.learn()
    sureness = [[plant.ask(plant.served, plant.features("a", c))[n] for _ in range(20)] for n, c in enumerate(CLASSES)]
    assert np.mean(sureness, axis=1).min() > 0.85


def test_one_tap_for_each_class_is_enough():
    plant = Plant()
    for name in CLASSES:
        plant.run("a", 1, labelled=True, conditions=[name])
        plant.run("a", 31, conditions=[name])
    assert plant.run("a", 100) > 0.9


def test_a_label_long_after_still_finds_a_sample_of_its_frames():
    plant = Plant()
    intervals = spans(plant, 640)
    plant.run("a", 4200)
    assert [plant.learner.label(name, *span) for name, span in intervals.items()] == [20] * 3
    plant.run("a", 40)
    assert plant.run("a", 100) > 0.9


def test_a_label_given_twice_is_no_news():
    plant = commissioned()
    plant.run("a", 40)
    before = plant.learner.report()
    for stamp in range(240):
        plant.learner.label(plant.truth[stamp], stamp, stamp)
    plant.run("a", 40)
    assert plant.learner.report() == before


def test_a_corrected_label_is_unlearned():
    plant = Plant()
    intervals = spans(plant, 80)
    for name, wrong in zip(CLASSES, ["ok", "dry", "worn"], strict=True):
        plant.learner.label(wrong, *intervals[name])
    assert plant.run("a", 60) < 0.6
    for name in CLASSES:
        plant.learner.label(name, *intervals[name])
    plant.learn()
    assert plant.run("a", 100) > 0.95
    assert plant.learner.report()["kept_labels"] == dict.fromkeys(CLASSES, 80)


def test_a_withdrawn_label_leaves_no_trace():
    plant = commissioned(classes=[*CLASSES, "jammed"])
    plant.run("a", 50)
    plant.learner.label("jammed", 250, 280)
    plant.run("a", 40)
    plant.learner.label(None, 250, 280)
    plant.swap("a", "b")
    assert plant.learner.report()["kept_labels"]["jammed"] == 0
    assert plant.learner.report()["untested"] == []
    assert plant.run("b", 100) > 0.95


def test_a_fault_of_one_in_a_hundred_is_learned():
    plant = Plant()
    plant.run("a", 1200, labelled=True, conditions=["ok"] * 99 + ["dry"])
    assert plant.run("a", 50, conditions=["dry"]) > 0.9
    assert plant.run("a", 200, conditions=["ok"]) > 0.99


def test_the_store_thins_out_the_common_class_only(monkeypatch):
    monkeypatch.setattr("trainer.memory.store.KEPT_FRAMES", 300)
    plant = Plant(effort=0.05)
    plant.run("a", 1500, labelled=True, conditions=["ok"] * 49 + ["dry"])
    plant.run("a", 40)
    arrays = plant.learner.state().arrays
    assert len(arrays["memory/kept/label"]) == 300
    assert (arrays["memory/kept/label"] == CLASSES.index("dry")).sum() == plant.truth[:1500].count("dry")


def test_a_class_is_added_after_a_swap_and_the_others_are_kept():
    plant = commissioned()
    plant.swap("a", "b")
    plant.declare(["jammed", *CLASSES])
    assert plant.run("b", 60) > 0.95
    plant.run("b", 40, labelled=True, conditions=["jammed"])
    plant.run("b", 40)
    assert plant.run("b", 200, conditions=plant.classes) > 0.95


def test_spikes_and_gaps_do_no_harm():
    plant = Plant()
    for bad in (1e30, -3e38, np.inf, np.nan):
        plant.run("a", 80, labelled=True)
        plant.learner.observe(Frame(plant.stamp - 0.5, {"a": np.float32([bad, 10, 10, 10])}))
        plant.learner.label("ok", plant.stamp - 0.5, plant.stamp - 0.5)
    assert plant.run("a", 200) > 0.95
    assert np.isfinite(plant.ask(plant.served, {"a": np.float32([3e38, -np.inf, np.nan, 0])})).all()


def same(one, other):
    return one.meta == other.meta and all(one.arrays[key].tobytes() == a.tobytes() for key, a in other.arrays.items())


def test_recalled_frames_can_be_labelled_and_saying_it_all_again_changes_nothing():
    plant = Plant()
    plant.stamp = 1000
    plant.run("a", 100, labelled=True, conditions=["ok", "worn"])
    old = [Frame(stamp, plant.features("ab", "dry"), 7, frozenset("b")) for stamp in range(60)]
    roles = plant.learner.state().meta["parts"]["state"]["roles"]
    plant.learner.recall(old[::-1])
    assert plant.learner.label("dry", 0, 59) == 60
    plant.learn()
    assert plant.run("a", 60) > 0.95
    before = plant.learner.state()
    plant.learner.recall(old)
    assert [plant.learner.label("dry", 0, 59), plant.learner.label(None, 1100, 2000)] == [60, 60]
    assert same(before, plant.learner.state())
    assert before.meta["parts"]["state"]["roles"] == roles


def test_recalling_without_end_takes_bounded_memory(monkeypatch):
    monkeypatch.setattr("trainer.memory.store.KEPT_FRAMES", 300)
    plant = commissioned(frames=30)
    for start in range(-2000, 0, 100):
        plant.learner.recall([Frame(start + n, plant.features("a", "ok")) for n in range(100)])
        assert plant.learner.label("ok", start, start + 99) == 100
    assert plant.learner.report()["kept_frames"] <= 400


@pytest.mark.parametrize("declared_first", [False, True])
def test_a_renamed_class_keeps_its_labels_its_taught_frames_and_its_archive(declared_first):
    plant = commissioned()
    plant.swap("a", "b")
    plant.swap("b", "c")
    plant.run("c", 40)
    if declared_first:
        plant.declare(["ok", "old", "dry"])
        plant.run("c", 40)
    for _ in range(2):
        plant.learner.rename("worn", "old")
        plant.declare(["ok", "old", "dry"])
    plant.learn()
    for sensor in "ca":
        plant.run(sensor, 60)
        assert [plant.answer(plant.features(sensor, name)) for name in CLASSES] == ["ok", "old", "dry"]
    assert "worn" not in plant.learner.report()["kept_labels"]


def test_a_class_is_merged_into_another():
    plant = commissioned()
    plant.learner.rename("worn", "dry")
    plant.declare(["ok", "dry"])
    plant.learn()
    assert [plant.answer(plant.features("a", name)) for name in CLASSES] == ["ok", "dry", "dry"]
    assert plant.learner.report()["kept_labels"]["dry"] == 240 - plant.truth.count("ok")


@pytest.mark.parametrize("first_round", [259, 267])
def test_taps_that_reach_a_busy_trainer_in_two_lots_are_learned(first_round):
    """The second lot renews the scaling, which the first lot's training was fitted to."""
    random, learner = np.random.default_rng(1), create("old3s-l", Options(effort=0.3, device="cpu"))
    learner.declare(["ok", "worn"], [Sensor("s", ("s.x", "s.y"))])
    taps = dict.fromkeys(range(128, 240, 14), "ok") | dict.fromkeys(range(256, 350, 12), "worn")
    for stamp in range(600):
        level = 1 if 243 < stamp < 345 else -1
        learner.observe(Frame(stamp, {"s": np.float32(random.normal([level, -level], 0.1))}))
        if stamp in taps:
            learner.label(taps[stamp], stamp, stamp)
        if stamp == first_round or stamp > 520:
            learner.learn(20 if stamp == first_round else None)
    assert learner.predict({"s": np.float32([1, -1])})[1] > 0.8


@pytest.mark.parametrize("seed", [0, 4, 10])
def test_a_fault_with_few_labels_is_not_taught_as_ok_just_outside_its_examples(seed):
    chance, learner = np.random.default_rng(seed), create("old3s-l", Options(seed, "cpu", effort=0.3))
    learner.declare(["ok", "worn"], [Sensor(name, (f"{name}.x", f"{name}.y")) for name in ("old", "new")])
    stamps = iter(range(1000))

    def observe(level, *newcomers):
        features = {name: np.float32(chance.normal([level, -level], 0.1)) for name in ("old", *newcomers)}
        learner.observe(Frame(stamp := next(stamps), features, 1, frozenset(newcomers)))
        learner.learn()
        return stamp

    for name, level in [("ok", -1)] * 8 + [("worn", 1)] * 8:
        *_, stamp = [observe(level) for _ in range(8)]
        learner.label(name, stamp, stamp)
    for newcomers in [()] * 40 + [("new",)] * 12:
        observe(1, *newcomers)
    assert learner.predict({"old": np.float32([0.75, -0.75])})[0] < 0.3
