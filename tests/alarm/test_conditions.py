"""With the real learner: one condition is one alarm, which says what it is and how it goes on."""

import numpy as np
import pytest

from edge_runtime.alarm.forecast import Forecast
from edge_runtime.status.event_text import event_text
from sensor_adapters.readings import Label
from tests.alarm.test_life import LIFE
from tests.trainer.test_expected_behaviour import Plant, plus, ramp, steady
from trainer.saving import rebuild, snapshot

pytestmark = pytest.mark.torch


def told(plant):
    events = plant.events(*LIFE)
    return [(x.details.get("change", x.event[6:]), x.details["cause"], x.details["level"]) for x in events]


def name_episode(plant, name):
    pipeline = plant.bench.pipeline
    pipeline.admit(name)
    label = Label(plant.time, name, *pipeline.watch.episodes.span("last"))
    return pipeline.labels.give(pipeline.labels.draft(label, "episode", None))


@pytest.mark.parametrize(("task", "level"), [({}, "alarm"), ({"faults": []}, "warning")])
def test_a_name_changes_only_the_cause_and_the_fault_is_an_alarm_when_it_returns(task, level):
    plant, fault = Plant(steady, baseline=200, **task), plus("pump.vib", 20)
    plant.play(60, fault)
    name_episode(plant, "bearing")
    assert set(plant.play(120, fault)[-30:]) == {"bearing"}
    assert told(plant) == [("raised", "unfamiliar", "alarm"), ("named", "bearing", "alarm")]
    plant.play(200)
    plant.play(10, fault)
    assert told(plant)[2:] == [("cleared", "bearing", "alarm"), ("raised", "bearing", "alarm")]
    assert event_text(plant.events(*LIFE)[-1]).startswith("Alarm 2: bearing. pump.vib is 2")


def test_a_name_that_is_undone_leaves_the_alarm_and_one_that_comes_late_is_in_the_history():
    plant, fault = Plant(steady, baseline=200), plus("pump.vib", 20)
    plant.play(40, fault)
    entry = name_episode(plant, "bearing")
    plant.play(60, fault)
    plant.bench.pipeline.labels.undo(entry.id)
    plant.bench.pipeline.review_classes()
    plant.play(60, fault)
    assert [cause for _, cause, _ in told(plant)] == ["unfamiliar", "bearing", "unfamiliar"]
    plant.play(250)
    name_episode(plant, "seal")
    assert [(each["cause"], bool(each["cleared"])) for each in plant.status["alarms"]] == [("seal", True)]


@pytest.mark.parametrize("running", [4, 10])
def test_a_pump_that_runs_for_a_few_frames_at_a_time_has_one_alarm_and_one_episode(running):
    def truth(time):
        return {"drive.amps": 10, "pump.vib": 5} if time % 20 < running else {"drive.amps": 0, "pump.vib": 0}

    plant = Plant(truth, baseline=120, running={"channel": "drive.amps", "above": 5})
    plant.play(2400 // running)
    plant.play(1020, lambda readings, _: {"pump.vib": 10 * readings["pump.vib"]})
    assert told(plant) == [("raised", "unfamiliar", "alarm")]
    assert len(plant.events("unfamiliar_started")) == 1


def test_a_small_change_is_a_warning_and_says_so_each_time_that_it_has_grown():
    plant = Plant(steady)
    plant.play(1500, lambda readings, passed: {"pump.vib": readings["pump.vib"] + 400**passed})
    changes = [x for x in plant.events(*LIFE) if x.details.get("change") != "trend"]
    assert [x.details["alarm"] for x in changes] == [1] * len(changes)
    assert [x.details["level"] for x in changes[:2]] == ["warning", "alarm"]
    assert 4 <= len(changes) <= 8
    assert changes[-1].details["novelty"] > 50 * changes[0].details["novelty"]
    assert "It is getting worse. pump.vib is " in event_text(changes[-1])


def test_a_limit_on_the_same_channel_is_the_same_alarm_and_a_second_channel_needs_a_new_look():
    plant = Plant(steady, baseline=200, limits=[{"channel": "pump.vib", "above": 15}])
    plant.play(100, plus("pump.vib", 20))
    assert told(plant) == [("raised", "limit", "alarm")]
    with plant.bench.pipeline.alarms() as alarms:
        alarms.acknowledge(plant.time * 10**6, 1, None)
    plant.play(130, lambda readings, _: {"pump.vib": readings["pump.vib"] + 20, "pump.temp": 70})
    assert told(plant)[2:] == [("spread", "limit", "alarm")]
    assert plant.status["alarms"][0]["acknowledged"] is None


def test_an_alarm_stands_when_its_sensor_is_taken_out_of_the_map():
    plant = Plant(lambda _: {"bearing.vib": 5, "drive.amps": 10, "drive.temp": 50}, baseline=200)
    plant.play(30, plus("bearing.vib", 20))
    plant.bench.pipeline.reload(plant.map({"drive": plant.sensors["drive"]}))
    assert "normal" not in plant.play(200, without=["bearing"])
    assert plant.events("alarm_cleared") == []


def test_a_shelf_hides_no_burst_on_another_channel():
    plant, fault = Plant(steady, baseline=200), plus("pump.vib", 20)
    plant.play(100, fault)
    with plant.bench.pipeline.alarms() as alarms:
        alarms.shelve(plant.time * 10**6, 1, 10**12, None)
    plant.play(30, lambda readings, _: fault(readings, 0) | {"pump.temp": 110})
    assert [each[0] for each in told(plant)][:3] == ["raised", "shelved", "spread"]
    assert plant.status["alarms"][0]["involved"] == ["pump.vib", "pump.temp"]


@pytest.mark.slow
@pytest.mark.parametrize("overlap", [0, 200])
def test_a_sensor_of_another_kind_does_not_make_a_standing_fault_normal(overlap):
    def truth(vibration):
        return lambda _: {"old.x": vibration, "new.velocity": 3 * vibration, "drive.amps": 10, "drive.temp": 50}

    plant = Plant(
        lambda time: {key: x for key, x in truth(5)(time).items() if key != "new.velocity"},
        200,
        {"new": {"channels": ["velocity"], "replaces": "old"}},
    )
    plant.truth = truth(25)
    plant.play(100, without=["new"])
    plant.play(overlap)
    assert "normal" not in plant.play(900, without=["old"])
    assert (plant.status["alarms"][0]["unread"], plant.events("alarm_cleared")) == (["old.x"], [])
    plant.truth = truth(5)
    plant.bench.pipeline.learn_baseline_again(plant.time)
    assert np.mean(plant.play(400, without=["old"])[-100:] == "normal") >= 0.95
    plant.truth = truth(25)
    assert "normal" not in plant.play(30, without=["old"])[2:]


@pytest.mark.slow
def test_a_trend_outlasts_an_outage_of_its_sensor():
    plant = Plant(lambda _: {"bearing.vib": 5, "drive.amps": 10, "drive.temp": 50})
    plant.play(1500, ramp("bearing.vib", 0, 1.5))
    assert plant.events("trend_started")
    for seconds in (300, 317, 341):
        plant.play(seconds, without=["bearing"])
        plant.play(100, plus("bearing.vib", 1.5))
    assert plant.events("trend_ended") == []


@pytest.mark.slow
def test_a_trend_gives_the_time_that_is_left_until_its_limit():
    plant = Plant(steady, limits=[{"channel": "pump.temp", "above": 70}, {"channel": "pump.temp", "below": 0}])
    plant.play(8000, ramp("pump.temp", 0, 16))
    raised = plant.events("alarm_raised")
    assert [each.details["level"] for each in raised] == ["warning"]
    said = [(x.time, left) for x in plant.events(*LIFE) for left in x.details["time_left"]]
    assert {left["limit"] for _, left in said} == {70}
    reached = 400 + (20 - 1.5) * 500  # by the noise of a single frame
    ranges = [(reached - time, *left["seconds"]) for time, left in said if left["seconds"]]
    assert ranges
    assert all(least <= true <= most for true, least, most in ranges)


def test_a_forecast_is_the_same_after_a_restart():
    forecasts = [Forecast(), Forecast()]
    for time in range(1000):
        forecasts[1] = rebuild(Forecast, snapshot(forecasts[1])) if time == 100 else forecasts[1]
        for each in forecasts:
            each.add(time * 10**6, max(time - 500, 0) / 50, 20)
    assert forecasts[0].time_left(70, True, 10) == forecasts[1].time_left(70, True, 10) is not None


def test_no_time_left_is_told_of_readings_that_wander():
    forecast, readings = Forecast(), 50 + np.random.default_rng(0).normal(0, 2, 240)
    for time, value in enumerate(readings):
        forecast.add(time * 10**6, value, 20)
    assert forecast.time_left(70, True, 3) is None


@pytest.mark.slow
def test_a_second_replacement_raises_no_alarm_on_a_healthy_machine():
    """The labels of the first sensor have left the learner by then, which once made the newcomer watched at once."""
    random = np.random.default_rng(1)
    wander = np.convolve(random.normal(0, 1, 3000), np.ones(60), "same")

    def truth(time):
        return {
            "first.vib": 5 + wander[time] / 8,
            "second.vib": 10 + wander[time] / 4,
            "third.speed": 10 * wander[time],
        }

    sensors = {"second": {"channels": ["vib"], "replaces": "first"}}
    plant = Plant(
        lambda time: {"first.vib": truth(time)["first.vib"]}, sensors=sensors | {"third": {"channels": ["speed"]}}
    )
    plant.truth = truth
    plant.play(400, without=["third"])
    plant.play(200, without=["first", "third"])
    assert np.mean(plant.play(600, without=["first"]) == "normal") >= 0.95
    assert plant.bench.pipeline.predictors.serving.session.listed("novelty_features") == ["second.vib"]
    assert plant.events("alarm_raised") == []
