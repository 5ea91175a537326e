"""A label is used as soon as it is given, by the discriminant that answers beside the network."""

import numpy as np
import pytest

from tests.trainer.machine import Machine
from tests.trainer.plant import CENTRES, Plant, commissioned, session
from trainer.interface import ExportedPredictor, Frame
from trainer.methods import create

pytestmark = pytest.mark.torch

CHANNELS = [f"c{number}" for number in range(6)]
SENSORS = {"motor": {"channels": CHANNELS}}


def levels(**changed):
    return {f"motor.{name}": changed.get(name, 0) for name in CHANNELS}


def test_a_new_class_is_answered_while_its_first_labels_still_come():
    machine = Machine({"ok": levels(), "worn": levels(c0=4), "dry": levels(c1=4)}, SENSORS)
    for name in ["ok", "worn"] * 3:
        machine.run(name, 100, labelled=True)
    said = machine.run("dry", 30, labelled=True)
    assert said[10:] == ["dry"] * 20


def test_a_class_that_reads_differently_now_is_learned_again_from_a_few_labels():
    machine = Machine({"idle": levels(), "busy": levels(c0=4)}, SENSORS, smooth=False)
    for name in ["idle", "busy"] * 4:
        machine.run(name, 100, labelled=True)
    machine.levels["busy"] = levels(c1=4)
    assert machine.run("busy", 5).count("busy") == 0
    machine.run("busy", 30, labelled=True)
    assert machine.run("busy", 20).count("busy") >= 18
    assert machine.run("idle", 20).count("idle") >= 18


def test_a_trainer_that_is_behind_serves_a_new_class_before_it_has_trained_on_it():
    plant = Plant()
    plant.run("a", 200, labelled=True, conditions=["ok", "worn"])
    for stamp in range(plant.stamp, plant.stamp + 20):
        plant.learner.observe(Frame(stamp, plant.features("a", "dry")))
        plant.learner.label("dry", stamp, stamp)
    assert plant.learner.learn(10)
    [exported] = [each for each in plant.learner.take_updates() if isinstance(each, ExportedPredictor)]
    plant.served = session(exported.model)
    for name in plant.classes:
        assert [plant.answer(plant.features("a", name)) for _ in range(20)] == [name] * 20


def test_labels_that_the_model_has_right_make_no_more_predictors_than_its_rounds_do():
    machine = Machine({"ok": levels(), "worn": levels(c0=6)}, SENSORS).commission(100)
    before = machine.bench.pipeline.status()["model_version"]
    for name in ["worn", "ok"]:
        machine.run(name, 100, labelled=True)
    assert machine.bench.pipeline.status()["model_version"] - before <= 2


def test_the_discriminant_gives_up_its_lead_when_the_labels_have_long_stopped():
    machine = Machine({"idle": levels(), "busy": levels(c0=4)}, SENSORS, smooth=False)
    for name in ["idle", "busy"] * 4:
        machine.run(name, 100, labelled=True)
    machine.levels["busy"] = levels(c1=4)
    machine.run("busy", 30, labelled=True)
    assert machine.learner.report()["discriminant"] > 0.5
    machine.run("idle", 400)
    assert machine.learner.report()["discriminant"] == pytest.approx(1 / 3)


def with_one_class_inside_another(frames, effort):
    plant, random = Plant(names="a", classes=["inner", "outer"], effort=effort), np.random.default_rng(0)
    for stamp in range(frames):
        values = random.normal(size=4).astype(np.float32)
        plant.learner.observe(Frame(stamp, {"a": values}))
        plant.learner.label("inner" if abs(values[0]) < 0.7 else "outer", stamp, stamp)
        plant.learner.learn()
    return plant


def test_the_discriminant_has_little_say_where_no_straight_line_parts_the_classes():
    plant = with_one_class_inside_another(1500, effort=1)
    assert plant.learner.report()["discriminant"] < 0.1


def test_a_frame_that_lacks_a_feature_is_left_to_the_network():
    both, alone = (commissioned(recipe={"discriminant": each, "calibrate": False}) for each in (True, False))
    whole = both.features("a", "worn")
    lacking = {"a": np.where([True, False, False, False], np.float32("nan"), whole["a"])}
    assert both.ask(both.served, lacking) == pytest.approx(alone.ask(alone.served, lacking), abs=1e-5)
    assert both.ask(both.served, whole) != pytest.approx(alone.ask(alone.served, whole), abs=1e-5)


def test_the_discriminants_of_an_overlap_outlast_a_restart():
    plant = commissioned()
    plant.run("ab", 100, new="b")
    restored = create("old3s-l", plant.options)
    restored.restore(plant.learner.state())
    restored.declare(plant.classes, plant.sensors)
    assert restored.report()["discriminant"] == plant.learner.report()["discriminant"] > 0
    for names in ("ab", "b"):
        features = plant.features(names, "dry")
        np.testing.assert_array_equal(restored.predict(features), plant.learner.predict(features))


def with_a_known_fault():
    machine = Machine({"ok": levels(), "worn": levels(c0=2.5)}, SENSORS, learner={"effort": 1})
    for name, frames in [("ok", 300), ("worn", 60), ("ok", 600)]:
        machine.run(name, frames, labelled=True)
    return machine


def test_a_healthy_label_that_runs_on_into_a_fault_does_not_make_the_fault_healthy():
    machine = with_a_known_fault()
    healthy, machine.levels["ok"] = machine.levels["ok"], machine.levels["worn"]
    machine.run("ok", 25, labelled=True)
    machine.levels["ok"] = healthy
    assert machine.run("worn", 100).count("ok") <= 15


def test_a_second_form_of_a_fault_does_not_push_out_the_first():
    machine = with_a_known_fault()
    first, machine.levels["worn"] = machine.levels["worn"], levels(c0=-2.5)
    machine.run("worn", 80, labelled=True)
    machine.run("ok", 40)
    machine.levels["worn"] = first
    assert machine.run("worn", 100).count("worn") >= 90


def test_shuffled_classes_that_change_are_learned_again_long_before_the_next_round(monkeypatch):
    plant, both = Plant(names="a", classes=["ok", "worn"]), {"labelled": True, "conditions": ["ok", "worn"]}
    plant.run("a", 3000, **both)
    monkeypatch.setitem(CENTRES, "worn", [-1, 1.5, 0])
    assert plant.run("a", 30, **both) < 0.7
    plant.run("a", 150, **both)
    assert plant.run("a", 150, **both) > 0.9


def test_a_lead_that_was_won_on_wrong_labels_ends_when_they_are_undone():
    machine = Machine({"idle": levels(), "busy": levels(c0=4)}, SENSORS, smooth=False)
    for name in ["idle", "busy"] * 4:
        machine.run(name, 100, labelled=True)
    machine.levels["busy"], first = levels(c1=4), machine.time + 1
    machine.run("busy", 30, labelled=True)
    assert machine.learner.report()["discriminant"] > 0.5
    machine.learner.label(None, first, machine.time)
    machine.learner.learn()
    assert machine.learner.report()["discriminant"] == pytest.approx(1 / 3, abs=0.02)


def test_a_discriminant_that_mixes_up_two_classes_is_dropped_when_one_is_declared_healthy():
    plant = with_one_class_inside_another(300, effort=0.2)
    assert plant.learner.report()["discriminant"] > 0
    plant.learner.declare_healthy(["inner"])
    assert plant.learner.report()["discriminant"] == 0
