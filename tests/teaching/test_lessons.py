"""What a lesson does to the answers, and what it must not do."""

import shutil
from dataclasses import replace

import pytest

from edge_runtime.backup import back_up, restore
from edge_runtime.predictor import Predictors
from edge_runtime.status.text import status_text
from edge_runtime.store.state import StateDir
from edge_runtime.store.state.runtime import served_predictor
from edge_runtime.teaching import Refused
from sensor_adapters.rejects import Rejects
from tests.teaching.pumps import START, Pump, map_text, write_log

pytestmark = pytest.mark.torch

FAULTS = ["bearing", "clog"]


def test_a_healthy_pump_names_its_twin_s_faults_and_forgets_them_again(healthy, taught):
    before, status = healthy.status(), taught.status()
    assert (status["carried"], status["unlabelled"]) == (FAULTS, [])
    assert "carried from another machine, and not proven on this one: bearing, clog" in status_text(status)
    [lesson] = taught.lessons()
    assert (lesson["label"], lesson["frames"], lesson["note"]) == ("bearing, clog", 80, "twin.csv")

    assert taught.says("ok", "bearing", "clog", "hot", "ok") == ["ok", "bearing", "clog", "unknown", "ok"]
    status = taught.status()
    assert (status["labels"], status["learner"]["kept_labels"]) == (150, before["learner"]["kept_labels"])
    assert status["accuracy"][0]["labelled"] == before["accuracy"][0]["labelled"]
    assert status["carried"] == FAULTS

    taught.ask("undo", id=lesson["id"])
    assert taught.says("ok", "bearing", "clog") == ["ok", "unknown", "unknown"]
    status = taught.status()
    assert (taught.lessons(), status["carried"], status["lost_classes"]) == ([], [], [])


def test_nothing_more_is_familiar_or_ok_than_before(healthy, taught):
    spells = [("ok", 30), ("hot", 10), ("ok", 30)]
    for pump in (healthy, taught):
        pump.play([("ok", 90)])  # by then both have learned the last labels
    for shift in ({"offset": 2.5}, {"gain": 2.0, "offset": -20.0}):  # the second reads as the healthy twin does
        for before, after in zip(healthy.play(spells, **shift), taught.play(spells, **shift), strict=True):
            assert after.novelty == pytest.approx(before.novelty, abs=0.01)  # their slow levels differ a little
            assert after.prediction != "ok" or before.prediction == "ok"


def test_a_lesson_s_predictor_is_offered_again_after_a_kill_even_if_no_frame_came_between(healthy, taught):
    taught.play([("ok", 1)])
    predictors = Predictors("cpu", Rejects())
    before, after = (predictors.reload(served_predictor(each.state_dir)) for each in (healthy, taught))
    predictors.swap(before, 0.0, 1)
    predictors.swap(
        after._replace(exported=replace(after.exported, stamp=before.exported.stamp, repeated=True)), 0.0, 1
    )
    assert predictors.serving.exported.only_borrowed == tuple(FAULTS)


def test_undo_ends_a_lesson_that_is_served_and_that_the_saved_learner_never_had(taught):
    before = taught.state_dir.load("learner")
    taught.play([("ok", 5)])
    taught.state_dir.save("learner", before)  # as after a kill
    taught.ask("undo", id=taught.lessons()[0]["id"])
    assert (taught.says("ok", "bearing"), taught.status()["lost_classes"]) == (["ok", "unknown"], [])


def test_own_labels_do_not_reach_the_lesson_and_prove_its_classes(taught):
    taught.ask("label", label="ok", **{"from": START - 1e7, "to": START + 150})
    assert taught.says("bearing") == ["bearing"]
    taught.play([("bearing", 15), ("ok", 40, None)], labelled=True)
    assert taught.status()["carried"] == ["clog"]


def test_the_same_frames_teach_nothing_twice_whatever_their_name_and_date(taught, tmp_path):
    entries = taught.ask("labels")
    assert taught.teach(write_log(tmp_path / "copy.csv", start=START + 86400)).id is None
    assert taught.ask("labels") == entries


@pytest.mark.slow
def test_a_class_that_would_raise_false_alarms_is_left_out(healthy, tmp_path):
    log = write_log(tmp_path / "twin.csv", [("ok", 100), ("ok", 300, "bearing"), ("clog", 40)])
    taught = healthy.teach(log)
    assert (list(taught.classes), list(taught.left_out)) == (["clog"], ["bearing"])
    assert "own ok" in taught.left_out["bearing"]
    assert healthy.says("ok", "clog") == ["ok", "clog"]
    assert healthy.teach(log).id is None


def test_a_lesson_that_contradicts_own_faults_is_refused(healthy, tmp_path):
    healthy.play([("bearing", 20), ("ok", 20), ("clog", 20), ("ok", 40, None)], labelled=True)
    swapped = write_log(tmp_path / "twin.csv", [("ok", 100), ("bearing", 200, "clog"), ("clog", 200, "bearing")])
    with pytest.raises(Refused, match=r"own (bearing|clog) frames would be called"):
        healthy.teach(swapped)
    assert (healthy.lessons(), healthy.says("bearing", "clog")) == ([], FAULTS)


@pytest.mark.slow
@pytest.mark.parametrize("lost", ["learner*.state", "runtime*.state", "labels.sqlite*", "the gateway"])
def test_a_lesson_outlasts_a_loss_and_can_still_be_undone(taught, tmp_path, lost):
    taught.play([("ok", 5)])
    for path in taught.state_dir.path.glob(lost):
        path.unlink()
    if lost == "the gateway":
        back_up(taught.state_dir, tmp_path / "pump.tar.gz")
        shutil.rmtree(taught.state_dir.path)
        restore(tmp_path / "pump.tar.gz", taught.state_dir, replace=False)
    if lost.startswith("runtime"):
        taught.play([("ok", 160)])  # The helper then starts from the first second again.
    assert taught.says("ok", "bearing", "clog") == ["ok", *FAULTS]
    [lesson] = taught.lessons()
    taught.ask("undo", id=lesson["id"])
    assert taught.says("bearing") == ["unknown"]


@pytest.mark.slow
def test_a_handover_carries_the_lesson_also_when_it_is_learned_again_and_until_it_is_undone(taught):
    pump = taught._replace(text=map_text(("vib", "new")))
    pump.play([("ok", 150), ("clog", 30), ("ok", 120)], sensors=("vib", "new"))
    pump.play([("ok", 60)], sensors=("new",))
    assert pump.status()["generation"] == 2
    for _ in range(2):
        assert pump.says("ok", "bearing", "clog", sensors=("new",)) == ["ok", *FAULTS]
        assert pump.status()["carried"] == FAULTS
        kept = pump.state_dir.load("learner")
        pump.state_dir.remove("learner")
    pump.state_dir.save("learner", kept)
    pump.ask("undo", id=pump.lessons()[0]["id"])
    assert pump.says("ok", "bearing", "clog", sensors=("new",)) == ["ok", "unknown", "unknown"]


@pytest.mark.slow
def test_a_task_with_only_a_baseline_gets_the_classes_until_they_are_undone(tmp_path):
    pump = Pump(StateDir(tmp_path / "state"), map_text(classes=[], baseline=120))
    pump.play([("ok", 160)])
    spells = [("ok", 130, None), ("bearing", 40), ("ok", 30, None)]
    number = pump.teach(write_log(tmp_path / "twin.csv", spells)).id
    assert pump.says("ok", "bearing", "hot") == ["normal", "bearing", "unfamiliar"]
    pump.ask("undo", id=number)
    assert (pump.says("ok", "bearing"), pump.status()["classes"]) == (["normal", "unfamiliar"], ["normal"])


@pytest.mark.slow
def test_a_lesson_follows_a_renamed_class(taught):
    pump = taught._replace(text=map_text(classes=["ok", "worn", "clog"], renamed={"bearing": "worn"}))
    assert pump.says("bearing") == ["worn"]
    assert (pump.lessons()[0]["label"], pump.status()["carried"]) == ("worn, clog", ["worn", "clog"])
