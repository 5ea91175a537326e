"""With the real learner: the machine is healthy while its sensor is replaced."""

import numpy as np
import pytest

from edge_runtime.status.event_text import event_text
from edge_runtime.status.text import warning_lines
from edge_runtime.store.state import StateDir
from edge_runtime.store.state.shelf import KEPT, Shelf
from tests.trainer.loop import Loop, same
from trainer.saving import snapshot

pytestmark = [pytest.mark.torch, pytest.mark.slow]


def other_units(flow):
    return {"flow": 900 - 16.7 * flow}


def words(loop):
    return " ".join(warning_lines(loop.status))


def verdicts(loop):
    return loop.bench.events("handover_ready", "handover_withdrawn")


@pytest.mark.parametrize("meter", [same, other_units])
def test_a_twin_among_other_sensors_carries_the_faults_with_no_hint(meter):
    loop = Loop({"new": meter})
    loop.play("ok", 260, "old", "new")
    [ready] = verdicts(loop)
    expected = {"unplug": ["old"], "keep": ["motor", "room"], "ready": ["ok"], "carried": ["valve", "hot"]}
    assert {key: ready.details[key] for key in expected} == expected
    assert "carried over from the old sensor's history: valve, hot" in event_text(ready)
    assert min(loop.found("new").values()) >= 0.9
    assert (loop.status["generation"], loop.status["unproven"], loop.status["untested"]) == (2, [], ["valve", "hot"])


def test_the_faults_are_carried_through_several_generations_and_orders_of_axes():
    random = np.random.default_rng(1)
    meters = {
        "second": other_units,
        "third": lambda flow: {"x": random.normal(), "y": 3 * flow},
        "fourth": lambda flow: {"a": -5 * flow, "b": random.normal()},
    }
    loop = Loop(meters, motor=False, replaces={"third": "second", "fourth": "third"})
    for old, new in zip(["old", *meters], meters, strict=False):
        loop.play("ok", 260, old, new)
        assert loop.status["handover"]["classes"]["valve"]["state"] == "carried"
        loop.play("ok", 40, new)
    assert loop.status["generation"] == 4
    assert min(loop.found("fourth").values()) >= 0.9


@pytest.mark.parametrize("named", [True, False])
def test_a_channel_that_stayed_flat_is_never_ready_and_is_carried_only_on_the_map_s_word(named):
    loop = Loop({"new": same}, ripple=0, replaces={"new": "old"} if named else None)
    loop.play("ok", 260, "old", "new")
    assert verdicts(loop) == []
    assert ("say in the map which sensor new `replaces`" in words(loop)) != named
    found = loop.found("new")
    assert min(found.values()) >= 0.9 if named else (found["ok"], found["hot"]) == (0, 1)
    assert "valve" in loop.status["unproven"]


def strangers():
    random, walk = np.random.default_rng(2), [32.0]

    def wandering(_):
        walk.append(walk[-1] + random.normal(0, 0.5))
        return {"flow": walk[-1]}

    return {"noise": lambda _: {"flow": random.normal(32, 1.5)}, "wandering": wandering}


@pytest.mark.parametrize("kind", strangers())
def test_a_sensor_that_is_no_twin_is_never_ready_and_the_loss_is_told_before_and_after(kind):
    loop = Loop({"new": strangers()[kind]})
    loop.play("ok", 400, "old", "new")
    assert verdicts(loop) == []
    assert "has not shown valve, hot, which may be lost" in words(loop)
    loop.play("ok", 30, "new")
    assert "valve" in loop.status["unproven"]


def test_the_map_s_word_does_not_vouch_for_a_sensor_that_fails_to_follow_the_old_one():
    loop = Loop({"new": strangers()["noise"]}, replaces={"new": "old"})
    loop.play("ok", 300, "old", "new")
    assert verdicts(loop) == []


@pytest.mark.parametrize("replaces", [{"new": "old"}, None])
def test_a_newcomer_with_a_fraction_of_the_gain_never_calls_the_fault_ok(replaces):
    loop = Loop({"new": lambda flow: {"flow": 32 + 0.2 * (flow - 32)}}, replaces=replaces, motor=False)
    loop.play("ok", 200, "old", "new")
    loop.play("ok", 60, "new")
    assert "ok" not in loop.play("valve", 40, "new")[5:]


def test_with_no_overlap_a_replacement_that_sends_only_faint_noise_gives_no_ok_until_it_is_mended():
    loop = Loop({"new": lambda _: {"flow": 32}}, replaces={"new": "old"}, motor=False)
    loop.alter = {"new.flow": lambda value: 32 + 0.1 * (value - 32)}
    loop.play("ok", 10)
    loop.play("ok", 100, "new")
    assert loop.bench.events("sensor_changed")
    assert "ok" not in loop.play("valve", 40, "new")
    loop.alter, loop.meters["new"] = None, same
    loop.play("ok", 150, "new")
    assert min(loop.found("new").values()) >= 0.9


def test_false_alarms_are_not_sightings_of_a_fault():
    loop = Loop({"new": same})
    for _ in range(8):
        loop.play("ok", 40, "old", "new")
        loop.play("ok", 3, "old", "new", flow=24)
    loop.play("ok", 70, "old", "new")
    assert loop.status["handover"]["classes"]["valve"]["state"] == "carried"


def test_unplugging_a_sensor_that_was_to_be_kept_is_a_loss():
    loop = Loop({"new": same})
    loop.play("ok", 260, "old", "new")
    loop.others = []
    loop.play("ok", 20, "new")
    said = loop.play("hot", 20, "new")
    assert set(said) == {"unknown"}


def test_labels_that_tell_against_a_carried_class_bring_a_warning():
    loop = Loop({"new": lambda flow: {"flow": flow if flow > 25 else flow + 12}})
    loop.play("ok", 260, "old", "new")
    loop.play("ok", 20, "new")
    assert loop.status["unproven"] == []
    loop.play("valve", 8, "new", labelled=True)
    assert "valve" in loop.status["unproven"]


def died(meter, **how):
    loop = Loop({"new": meter}, replaces={"new": "old"}, **how)
    loop.play("ok", 60)
    return loop


@pytest.mark.parametrize("motor", [True, False])
def test_with_no_overlap_a_named_replacement_inherits_the_model(motor):
    loop = died(same, motor=motor)
    loop.play("ok", 30, "new")
    assert min(loop.found("new").values()) >= 0.9
    assert loop.bench.events("sensor_changed") == []


def test_one_that_is_fitted_during_a_fault_never_says_ok_and_then_finds_it():
    loop = died(same)
    said = loop.play("valve", 80, "new")
    assert "ok" not in said
    assert set(said[40:]) == {"valve"}


@pytest.mark.parametrize("meter", [lambda flow: {"flow": 1.5 * flow}, lambda flow: {"flow": flow + 12}])
def test_another_gain_or_offset_is_reported_and_gives_no_ok_until_it_is_mended(meter):
    loop = died(meter)
    said = [*loop.play("ok", 100, "new"), *loop.play("hot", 20, "new"), *loop.play("ok", 30, "new")]
    assert "ok" not in said
    [changed] = loop.bench.events("sensor_changed")
    assert changed.details["readings"]["flow"]["old_level"] == pytest.approx(32, abs=1)
    assert "new does not read as old usually did. flow is 4" in event_text(changed)
    loop.meters["new"] = same
    loop.play("ok", 90, "new")
    assert min(loop.found("new").values()) >= 0.9


def test_the_only_sensor_s_replacement_is_checked_too():
    loop = died(lambda flow: {"flow": 16.7 * flow}, motor=False)
    loop.play("ok", 100, "new")
    assert [each.details["inherits"] for each in loop.bench.events("sensor_changed")] == [False]


def test_the_last_predictor_from_before_the_overlap_stays_on_the_shelf(tmp_path):
    loop, shelf = Loop({"new": same}), Shelf(StateDir(tmp_path))
    predictors = loop.bench.pipeline.predictors
    before = predictors.version
    for meters in [("old", "new")] * 40 + [("new",)] * 10:
        shelf.put(snapshot(predictors.newest))
        loop.play("ok", 5, *meters)
    assert predictors.version > before + 2 * KEPT
    assert shelf.require(before).meta["sensors"] == ["old", "motor", "room"]


def test_of_two_old_sensors_that_follow_the_same_load_none_is_named():
    loop = Loop({"other": same, "new": same}, first=("old", "other"))
    loop.play("ok", 300, "old", "other", "new")
    assert verdicts(loop) == []


@pytest.mark.parametrize("failure", ["misses a fault", "freezes"])
def test_a_twin_that_stops_following_is_withdrawn_before_long(failure):
    loop = Loop({"new": lambda flow: {"flow": flow if flow > 25 else flow + 12}})
    loop.play("ok", 700, "old", "new")
    if failure == "freezes":
        loop.alter = {"new.flow": lambda _: 32.0}
    loop.play("valve" if failure == "misses a fault" else "ok", 12, "old", "new")
    loop.play("ok", 80, "old", "new")
    assert [each.event for each in verdicts(loop)] == ["handover_ready", "handover_withdrawn"]


def test_a_frozen_replacement_does_not_inherit():
    loop = died(same)
    loop.alter = {"new.flow": lambda _: 32.0}
    assert "ok" not in loop.play("valve", 80, "new")


def test_a_history_that_was_carried_can_be_inherited():
    loop = Loop({"second": same, "third": same}, replaces={"third": "second"}, motor=False)
    loop.play("ok", 260, "old", "second")
    loop.play("ok", 100, "second")
    loop.play("ok", 60)
    assert min(loop.found("third").values()) >= 0.9
    assert loop.status["learner"]["untested"] == []


def test_features_that_a_sensor_never_has_are_not_made_up_for_its_history():
    loop = Loop({"new": same}, replaces={"new": "old"}, ripple=0, motor=False, rate=8, window="2s", features="auto")
    loop.play("ok", 200, "old", "new")
    assert min(loop.found("new").values()) >= 0.9
