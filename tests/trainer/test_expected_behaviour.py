"""With the real learner: each channel is held against what the context and the other channels make one expect."""

import csv
from pathlib import Path

import numpy as np
import pytest

from edge_runtime.status.event_text import event_text
from edge_runtime.status.text import warning_lines
from sensor_adapters.readings import Label
from tests.support import run_command
from tests.trainer.machine import Machine
from trainer.interface import Sensor
from trainer.layout import Layout

pytestmark = pytest.mark.torch


class Plant(Machine):
    """`truth` gives the readings of a second. Each gets noise of 0.5."""

    def __init__(self, truth, baseline=400, sensors=None, **task):
        self.truth, own = truth, {}
        for sensor, channel in (name.split(".") for name in truth(0)):
            own.setdefault(sensor, {"channels": []})["channels"].append(channel)
        self.sensors = own | (sensors or {})
        super().__init__({}, self.sensors, learner={"effort": 0.05}, classes=[], baseline=baseline, settle=5, **task)
        self.play(baseline)

    def play(self, seconds, change=None, **how):
        """`change` takes the readings and the share of these seconds that has passed, and gives other ones."""
        said = []
        for second in range(seconds):
            readings = self.truth(self.time)
            self.levels = {"now": readings | (change(readings, (second + 1) / seconds) if change else {})}
            said += self.run("now", 1, **how)
        return np.array(said)

    def events(self, *names):
        return self.bench.events(*names)

    def reasons(self, seconds):
        return {each.reason for each in self.bench.predictions[-seconds:]}

    @property
    def status(self):
        return self.bench.pipeline.status()


def plus(name, amount):
    return lambda readings, _: {name: readings[name] + amount}


def ramp(name, start, end):
    return lambda readings, passed: {name: readings[name] + start + (end - start) * passed}


def swinging(time, period=37):
    return np.sin(2 * np.pi * time / period)


def fan(time, warmer=0, load=None):
    load, room = load or 60 + 20 * swinging(time), 10 + 4 * swinging(time, 91) + warmer
    return {"drive.load": load, "room.temp": room, "bearing.temp": room + load / 2, "bearing.vib": load**2 / 200}


def steady(_):
    return {"pump.temp": 50, "pump.vib": 5, "drive.amps": 10}


def thermometers(time):
    true = 50 + 10 * swinging(time)
    return {"left.temp": true, "middle.temp": true + 1, "right.temp": true - 2, "pump.vib": 5 + true / 2}


CONTEXT = ["drive.load", "room.temp"]


@pytest.mark.parametrize(("name", "found"), [("one_step", 0), ("broken_relation", 0.8)])
def test_logs_with_no_map(tmp_path, name, found):
    """A thermometer that moves by its one step is no fault. A flow that stops following its load is one."""
    run_command("replay", Path(__file__).parent / "samples" / f"{name}.csv", "--out", "out.csv", cwd=tmp_path)
    flagged = [row["unfamiliar"] == "true" for row in csv.DictReader((tmp_path / "out.csv").read_text().splitlines())]
    assert not any(flagged[:-150] if found else flagged)
    assert np.mean(flagged[-150:]) >= found


def test_a_channel_that_follows_an_unmeasured_load_is_flagged_soon_beyond_its_range():
    plant = Plant(lambda time: steady(0) | {"drive.amps": 20 + 10 * swinging(time)})
    assert np.mean(plant.play(1000) == "normal") >= 0.99
    assert set(plant.play(20, lambda *_: {"drive.amps": 38})) == {"unfamiliar"}


@pytest.mark.parametrize("seconds", [1, 400, 3000])
@pytest.mark.slow
def test_a_temperature_that_wandered_from_48_to_52_is_not_normal_between_70_and_90(seconds):
    plant = Plant(lambda time: steady(0) | {"pump.temp": 50 + 1.4 * swinging(time, 310) + 0.6 * swinging(time, 130)})
    assert np.mean(plant.play(400) == "normal") >= 0.98
    plant.play(seconds, ramp("pump.temp", 0, 20))
    assert set(plant.play(600, ramp("pump.temp", 20, 40))) == {"unfamiliar"}


def test_a_new_season_is_normal_and_a_fault_in_it_is_explained_by_what_was_expected():
    plant = Plant(fan, context=CONTEXT)
    assert np.mean(plant.play(1200, lambda _, passed: fan(plant.time, 20 * passed)) == "normal") >= 0.95
    assert plant.events("unfamiliar_started", "drift") == []
    plant.truth = lambda time: fan(time, 20)
    plant.play(400)
    assert set(plant.play(60, plus("bearing.temp", 8))[2:]) == {"unfamiliar"}
    [started] = plant.events("unfamiliar_started")
    [(name, standing)] = started.details["channels"].items()
    assert (name, standing["usual"]) == (
        "bearing.temp",
        pytest.approx(fan(started.time - 1, 20)["bearing.temp"], abs=3),
    )
    assert "was expected" in event_text(started)
    assert plant.events("sensor_suspect") == []


def test_a_fault_within_the_range_of_the_loads_is_found():
    plant = Plant(fan, context=CONTEXT)
    assert np.mean(plant.play(100, plus("bearing.vib", 4)) == "unfamiliar") >= 0.9


def test_at_a_new_load_readings_that_cannot_be_judged_are_neither_normal_nor_an_alarm():
    plant = Plant(fan, context=CONTEXT)
    assert set(plant.play(100, lambda *_: fan(plant.time, load=120))) == {"unknown"}
    assert (plant.reasons(100), plant.events("unfamiliar_started")) == ({"outside"}, [])
    plant.bench.play(Label(plant.time + 0.5, "normal", plant.time - 99, plant.time))
    assert np.mean(plant.play(100, lambda *_: fan(plant.time, load=120)) == "normal") >= 0.9
    assert np.mean(plant.play(100) == "normal") >= 0.9


def test_context_is_never_the_fault_and_says_when_it_is_too_far_out():
    plant = Plant(lambda time: steady(0) | {"room.temp": 20 + 2 * swinging(time)}, context=["room.temp"])
    assert np.mean(plant.play(100, plus("room.temp", 10)) == "normal") >= 0.95
    assert set(plant.play(50, plus("room.temp", 200))) == {"unknown"}
    assert (plant.reasons(50), plant.events("unfamiliar_started")) == ({"outside"}, [])


def test_without_a_channel_of_the_context_nothing_is_normal_and_a_large_fault_is_still_found():
    plant = Plant(fan, context=CONTEXT)
    assert set(plant.play(100, without=["room"])[5:]) == {"unknown"}
    assert plant.events("unfamiliar_started") == []
    assert set(plant.play(30, plus("bearing.vib", 30), without=["room"])) == {"unfamiliar"}


def test_a_missing_channel_breaks_no_relation():
    plant = Plant(thermometers)
    plant.play(200, without=["middle"])
    assert plant.events("unfamiliar_started") == []
    assert set(plant.play(30, plus("left.temp", 8), without=["middle"])) == {"unfamiliar"}


def test_slow_change_is_a_trend_with_its_pace_and_is_unfamiliar_once_it_has_gone_far():
    plant = Plant(steady)
    said = plant.play(4000, ramp("pump.vib", 0, 4))
    [trend], [episode] = plant.events("trend_started"), plant.events("unfamiliar_started")[:1]
    assert trend.time < episode.time
    assert (trend.details["channel"], trend.details["direction"]) == ("pump.vib", "up")
    assert plant.status["trends"][0]["per_day"] == pytest.approx(86400 / 1000, rel=0.3)
    assert "pump.vib has slowly risen" in " ".join(warning_lines(plant.status))
    assert set(said[-500:]) == set(plant.play(1500, plus("pump.vib", 4))) == {"unfamiliar"}
    assert list(episode.details["channels"]) == ["pump.vib"]
    assert set(plant.play(200)[20:]) == {"normal"}  # after a repair
    assert (plant.status["trends"], len(plant.events("trend_ended"))) == ([], 1)


@pytest.mark.slow
def test_a_small_step_is_no_trend_and_never_becomes_normal():
    plant = Plant(steady)
    plant.play(100)
    assert np.mean(plant.play(3000, plus("pump.vib", 1.5))[-1000:] == "unfamiliar") >= 0.98
    assert (plant.events("trend_started"), len(plant.events("unfamiliar_started"))) == ([], 1)


@pytest.mark.slow
def test_slow_change_outlasts_a_restart():
    plant = Plant(steady)
    plant.play(2500, ramp("pump.vib", 0, 1.5))
    trends = plant.status["trends"]
    plant.restart_without_trainer(plant.sensors)
    assert plant.status["trends"] == trends != []
    assert np.mean(plant.play(100, plus("pump.vib", 1.5)) == "normal") >= 0.9


@pytest.mark.slow
def test_a_channel_that_never_settled_is_not_called_normal_once_it_has_drifted_far():
    plant = Plant(lambda time: steady(0) | {"pump.temp": 50 + time / 100})
    assert set(plant.play(6000)[-500:]) == {"unknown"}
    assert plant.reasons(500) == {"drifted"}


@pytest.mark.parametrize("odd", [{"pump.vib": 25}, {"pump.vib": 0, "drive.amps": 0, "pump.temp": 20}])
def test_a_few_faults_or_stops_in_the_baseline_leave_a_useful_level(odd):
    plant = Plant(lambda time: steady(0) | (odd if time < 600 and 100 <= time % 200 < 110 else {}), baseline=600)
    assert np.mean(plant.play(100) == "normal") >= 0.97
    assert np.mean(plant.play(50, plus("pump.vib", 3)) == "unfamiliar") >= 0.9
    assert set(plant.play(20, lambda *_: odd)) == {"unfamiliar"}


@pytest.mark.parametrize("change", [plus("left.temp", 7), plus("pump.vib", 30)])
@pytest.mark.slow
def test_a_short_episode_that_is_called_normal_is_so_from_then_on(change):
    plant = Plant(thermometers, baseline=900)
    assert set(plant.play(30, change)) == {"unfamiliar"}
    plant.bench.play(Label(plant.time + 0.5, "normal", plant.time - 29, plant.time))
    plant.play(40)
    assert np.mean(plant.play(100, change) == "normal") >= 0.95
    assert np.mean(plant.play(50, plus("right.temp", 6)) == "unfamiliar") >= 0.9


def spells(time):
    """The fan, at loads that last."""
    return fan(time, load=40 + (time // 23 * 17) % 41)


@pytest.mark.parametrize("labelled", [True, False])
@pytest.mark.slow
def test_with_a_context_a_second_state_leaves_its_channel_watched(labelled):
    second = plus("bearing.vib", 50)
    plant = Plant(
        lambda t: spells(t) | (second(spells(t), 0) if 100 <= t < 200 and not labelled else {}), context=CONTEXT
    )
    if labelled:
        plant.play(100, second)
        plant.bench.play(Label(plant.time + 0.5, "normal", plant.time - 99, plant.time))
    assert np.mean(plant.play(60, second) == "normal") >= 0.9
    for amount in (25, 100):
        assert set(plant.play(30, plus("bearing.vib", amount))) == {"unfamiliar"}


@pytest.mark.parametrize(("context", "every"), [([], 400), (CONTEXT, 400), (CONTEXT, 90)])
@pytest.mark.slow
def test_wild_readings_in_the_baseline_blind_no_channel(context, every):
    plant = Plant(
        lambda time: fan(time) | ({"bearing.vib": 99999} if time % every == 50 and time < 400 else {}), context=context
    )
    assert np.mean(plant.play(100) == "normal") >= 0.95
    assert set(plant.play(30, plus("bearing.vib", 15))[3:]) == {"unfamiliar"}


@pytest.mark.slow
def test_a_slow_warming_up_under_a_changing_load_hides_no_overheating():
    plant = Plant(
        lambda t: spells(t) | {"bearing.temp": spells(t)["bearing.temp"] - 40 * np.exp(-t / 70)}, baseline=800
    )
    assert np.mean(plant.play(200) == "normal") >= 0.97
    assert np.mean(plant.play(100, plus("bearing.temp", 30)) == "unfamiliar") >= 0.9


@pytest.mark.parametrize("context", [[], CONTEXT])
@pytest.mark.slow
def test_with_a_window_a_change_of_the_load_is_no_fault(context):
    plant = Plant(lambda time: fan(time, load=40 + (time // 47 * 17) % 41), baseline=900, window=6, context=context)
    assert np.mean(plant.play(900) == "unfamiliar") <= 0.02
    assert np.mean(plant.play(60, plus("bearing.vib", 10))[6:] == "unfamiliar") >= 0.8  # but for the changes


def test_a_context_that_is_far_out_hides_no_fault_that_it_cannot_explain():
    plant = Plant(lambda time: steady(0) | {"room.temp": 20 + 2 * swinging(time)}, context=["room.temp"])
    far = plant.play(30, lambda now, _: {"room.temp": 60, "pump.vib": now["pump.vib"] + 30})
    assert set(far) == {"unfamiliar"}


def test_after_a_new_baseline_an_episode_names_the_faulty_channels_and_no_others():
    plant = Plant(thermometers)
    plant.play(50, plus("left.temp", 20))
    plant.bench.pipeline.learn_baseline_again(plant.time)
    plant.truth = lambda time: thermometers(time) | {"left.temp": thermometers(time)["left.temp"] + 20}
    plant.play(500)
    plant.play(20, lambda now, _: {name: now[name] + 40 for name in ("right.temp", "pump.vib")})
    assert set(plant.events("unfamiliar_started")[-1].details["channels"]) == {"right.temp", "pump.vib"}


@pytest.mark.parametrize("seconds", [20, 3000])
@pytest.mark.slow
def test_the_one_thermometer_that_leaves_the_others_is_suspect(seconds):
    plant = Plant(thermometers)
    plant.play(seconds, ramp("middle.temp", 0, 8))
    assert set(plant.play(100, plus("middle.temp", 8))) == {"unfamiliar"}
    [suspect] = plant.events("sensor_suspect")
    assert (suspect.sensor, suspect.details["peers"]) == ("middle", ["left.temp", "right.temp"])
    assert "replace the sensor" in " ".join(warning_lines(plant.status))
    plant.play(200)
    assert plant.status["suspects"] == []


@pytest.mark.parametrize("names", [["pump.vib"], ["left.temp", "middle.temp", "right.temp"]])
def test_a_fault_of_the_machine_makes_no_sensor_suspect(names):
    plant = Plant(thermometers)
    assert set(plant.play(50, lambda now, _: {name: now[name] + 15 for name in names})) == {"unfamiliar"}
    assert plant.events("sensor_suspect") == []


def test_the_plots_have_what_the_context_makes_one_expect():
    plant = Plant(fan, context=CONTEXT)
    plant.bench.pipeline.ledger.frames.history = 10**8
    plant.play(100, plus("bearing.temp", 10))
    past = plant.bench.pipeline.past()
    curves = {each["name"]: each for each in past.view(plant.time - 90, plant.time)["channels"]}
    (low, high), read = np.array(curves["bearing.temp"]["expected"]), np.array(curves["bearing.temp"]["mean"])
    assert curves["drive.load"]["expected"] is None
    assert np.all(read > high)
    assert np.mean((low < read - 10) & (read - 10 < high)) >= 0.95
    [channel] = past.moment(plant.time, 0)["channels"]
    assert np.mean(channel["usual"]) == pytest.approx(channel["value"] - 10, abs=2.5)


def replaced(plant, old, convert):
    """`old` gives way to a sensor called new, with the same channel."""
    truth, sensor, new = plant.truth, old.split(".")[0], "new." + old.split(".")[1]
    plant.truth = lambda time, **how: (now := truth(time, **how)) | {new: convert(now[old])}
    plant.play(300)
    plant.play(100, without=[sensor])
    return sensor


@pytest.mark.slow
def test_a_twin_takes_over_as_context():
    loads = np.random.default_rng(0).uniform(40, 80, 2000)
    plant = Plant(
        lambda time: fan(time, load=loads[time // 3]),
        context=CONTEXT,
        sensors={"new": {"channels": ["load"], "replaces": "drive"}},
    )
    gone = [replaced(plant, "drive.load", lambda load: 14.8 * load)]
    assert np.mean(plant.play(200, without=gone) == "normal") >= 0.95
    assert np.mean(plant.play(60, plus("bearing.vib", 5), without=gone) == "unfamiliar") >= 0.9
    plant.play(100, without=gone)
    plant.play(50, lambda *_: fan(plant.time, load=120) | {"new.load": 14.8 * 120}, without=gone)
    assert plant.reasons(50) == {"outside"}


@pytest.mark.slow
def test_a_trend_goes_on_in_the_twin():
    loads = np.random.default_rng(0).uniform(40, 80, 5000)

    def truth(time):
        return {"drive.load": loads[time // 3], "old.vib": loads[time // 3] / 2 + max(time - 400, 0) / 1200}

    plant = Plant(truth, sensors={"new": {"channels": ["vib"], "replaces": "old"}}, context=["drive.load"])
    plant.play(2000)
    plant.play(300, without=[replaced(plant, "old.vib", lambda vib: -3 * vib)])
    assert [(each["channel"], each["direction"]) for each in plant.status["trends"]] == [("new.vib", "down")]
    assert plant.events("trend_ended") == []


@pytest.mark.slow
def test_a_twin_that_saturates_just_above_the_healthy_range_hides_no_fault():
    def truth(time):
        return {"old.temp": 50 + 4 * swinging(time), "drive.amps": 10}

    plant = Plant(truth, sensors={"new": {"channels": ["temp"], "replaces": "old"}})
    gone = [replaced(plant, "old.temp", lambda temp: temp)]
    for noise in (0, 0.1):  # With none it is stuck.
        assert np.mean(plant.play(100, without=gone)[20:] == "normal") >= 0.95
        saturated = {"new.temp": lambda value, noise=noise: min(value, 55.7) + plant.random.normal(0, noise)}
        assert "normal" not in plant.play(200, plus("new.temp", 30), without=gone, alter=saturated)[25:]


def test_a_newcomer_is_watched_again_once_it_no_longer_follows_the_context():
    from trainer.novelty.familiar import Familiar

    layout = Layout([Sensor("drive", ("drive.load",)), Sensor("new", ("new.load",))])
    familiar = Familiar(context=["drive.load"])
    familiar.inherit_context(layout, {"new.load": "drive.load"}, ["new"])
    familiar.inherit_context(layout, {}, [])  # The overlap is over, and the teacher has gone.
    assert familiar.heirs == {"new.load": "drive.load"}
    familiar.inherit_context(layout, {}, ["new"])
    assert familiar.heirs == {}
