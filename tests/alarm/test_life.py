"""An alarm from raised to cleared, through the pipeline. To the model a high `x` is `worn`, and a high `y` is `hot`."""

import pytest

from edge_runtime.status.alarm_text import readings
from edge_runtime.status.attention import assess
from edge_runtime.status.event_text import event_text
from edge_runtime.store.ledger import Ledger
from sensor_adapters.errors import InputError
from sensor_adapters.readings import Reading
from tests.pipeline.parts import Bench, frozen, make_map

LIFE = ("alarm_raised", "alarm_changed", "alarm_acknowledged", "alarm_cleared")
WELL, WORN, HOUR = -5, 5, 3600


class Pump:
    def __init__(self, ledger=None, **task):
        sensors = {"a": {"channels": ["x", "y", "amps", "oil"]}}
        task = {"classes": ["ok", "worn", "hot"], "running": {"channel": "a.amps", "above": 1}, **task}
        self.sensor_map, self.time = make_map(sensors, **task), 0
        model = frozen([[-1, 1, 0], [0, 0, 1]], ("a.x", "a.y"), ("ok", "worn", "hot"))
        self.bench = Bench(self.sensor_map, updates=[model], ledger=ledger)

    def run(self, seconds, x=WELL, y=0, amps=9, oil=5):
        times, self.time = range(self.time + 1, self.time + seconds + 1), self.time + seconds
        self.bench.play(*(Reading(float(time), "a", {"x": x, "y": y, "amps": amps, "oil": oil}) for time in times))
        return self

    def wait(self, seconds):
        self.time += seconds
        self.bench.pipeline.advance(self.time)
        return self

    def restart(self, after, ledger=None):
        state, ledger = self.bench.pipeline.state(), ledger or self.bench.pipeline.ledger
        self.bench, self.time = Bench(self.sensor_map, ledger=ledger), self.time + after
        self.bench.pipeline.restore(state)
        self.bench.pipeline.resume(self.time)
        return self

    def answer(self, how, *arguments):
        with self.bench.pipeline.alarms() as alarms:
            getattr(alarms, how)(self.time * 10**6, *arguments)
        return self

    def shelve(self, seconds):
        return self.answer("shelve", 1, (self.time + seconds) * 10**6, None)

    @property
    def told(self):
        """Each event as its last word or its change, with the number."""
        return [f"{x.details.get('change', x.event[6:])} {x.details['alarm']}" for x in self.bench.events(*LIFE)]

    @property
    def status(self):
        pipeline = self.bench.pipeline
        current = pipeline.current(self.time)
        return {**pipeline.status(), "running": True, "current": current and current.as_json()}

    @property
    def level(self):
        return assess(self.status)["level"]


def test_a_named_fault_raises_an_alarm_with_no_setting_and_clears_after_healthy_running():
    pump = Pump().run(50).run(4, WORN)
    assert (pump.told, pump.level) == ([], "attention")
    [raised] = pump.run(96, WORN).bench.events(*LIFE)
    assert (raised.time, raised.details["cause"], raised.details["level"]) == (55, "worn", "alarm")
    assert pump.run(90).level == "alarm"
    assert (pump.run(10).told, pump.level) == (["raised 1", "cleared 1"], "ok")
    assert pump.run(HOUR).run(10, WORN).told[2:] == ["raised 2"]


def test_stray_frames_neither_raise_an_alarm_nor_keep_it_up():
    pump = Pump()
    for _ in range(30):
        pump.run(2, WORN).run(60)
    assert pump.told == []
    pump.run(200, WORN)
    for _ in range(5):
        pump.run(60).run(1, WORN)
    assert pump.told == ["raised 1", "cleared 1"]


def test_a_fault_in_one_frame_of_five_is_an_alarm():
    pump = Pump()
    for _ in range(100):
        pump.run(1, WORN).run(4)
    assert pump.told == ["raised 1"]


def test_a_fault_that_comes_and_goes_does_not_chatter():
    pump = Pump()
    for _ in range(40):
        pump.run(10, WORN).run(100)
    assert pump.told == ["raised 1", "cleared 1", "raised 2", "cleared 2", "raised 3"]


def test_two_faults_that_take_turns_are_one_alarm_with_few_changes():
    pump = Pump()
    for _ in range(50):
        pump.run(20, WORN).run(20, WORN, y=30)
    assert pump.told[:2] == ["raised 1", "spread 1"]
    assert len(pump.told) <= 5
    assert pump.run(400, WORN).status["alarms"][0]["cause"] == "worn"


def test_a_stop_a_silence_and_a_restart_clear_nothing():
    pump = Pump().run(100, WORN).run(HOUR, amps=0)
    assert (pump.status["current"]["prediction"], pump.level) == ("off", "alarm")
    pump.bench.pipeline.watch.silence(pump.time * 10**6, (pump.time + 500) * 10**6)
    assert pump.run(500).told == ["raised 1"]
    assert (pump.restart(10 * HOUR).run(20, WORN).told, pump.level) == ([], "alarm")
    assert pump.run(200).told == ["cleared 1"]


def test_an_alarm_outlasts_the_loss_of_the_state_and_its_number_that_of_the_ledger(tmp_path):
    pump = Pump(Ledger(tmp_path / "labels.sqlite")).run(20, WORN).answer("acknowledge", 1, "seen")
    pump.bench.pipeline.ledger.commit()
    fresh = Pump(Ledger(tmp_path / "labels.sqlite")).run(50, amps=0)
    assert (fresh.level, [each["note"] for each in fresh.status["alarms"][0]["notes"]]) == ("alarm", ["seen"])
    assert fresh.run(20, WORN).run(100).told == ["cleared 1"]
    assert pump.restart(5, Ledger()).run(20, WORN).told == ["raised 2"]
    for each in (pump, fresh):
        each.bench.pipeline.ledger.close()


def test_an_acknowledgement_lasts_until_more_is_wrong():
    pump = Pump().run(20, WORN).answer("acknowledge", 1, "part ordered").answer("acknowledge", 1, None).run(100, WORN)
    assert (pump.told, pump.level) == (["raised 1", "acknowledged 1"], "alarm")
    assert event_text(pump.bench.events(*LIFE)[-1]) == 'Alarm 1: worn. It is acknowledged. Note: "part ordered"'
    assert pump.run(10, y=30).told[-1] == "spread 1"
    assert pump.status["alarms"][0]["acknowledged"] is None
    with pytest.raises(InputError, match="there is no alarm 2"):
        pump.answer("acknowledge", 2, None)


def test_a_shelved_alarm_is_quiet_until_its_time_is_over():
    pump = Pump().run(20, WORN).shelve(1000)
    for _ in range(3):
        pump.run(200).run(20, WORN)
    assert (pump.told, pump.level) == (["raised 1", "shelved 1"], "attention")
    assert (pump.run(400, amps=0).told[2:], pump.level) == (["unshelved 1"], "alarm")
    assert pump.bench.events(*LIFE)[-1].time == 1020
    assert pump.shelve(2000).run(2001).told[3:] == ["shelved 1", "cleared 1"]


def test_a_shelf_hides_no_other_fault_and_no_other_limit():
    pump = Pump(limits=[{"channel": "a.oil", "below": 1}]).run(20, WORN).shelve(HOUR)
    assert (pump.run(5, WORN, oil=0).told[2:], pump.level) == (["raised 2"], "alarm")
    assert pump.run(10, y=30).told[3:] == ["spread 1"]
    assert pump.status["alarms"][0]["shelved_until"] is None


def test_a_limit_is_one_alarm_through_many_stops():
    pump = Pump(limits=[{"channel": "a.oil", "below": 1}])
    for _ in range(10):
        pump.run(40, oil=0).run(160, amps=0)
    assert (pump.told, len(pump.bench.events("limit_exceeded"))) == (["raised 1"], 10)
    assert event_text(pump.bench.events(*LIFE)[0]) == "Alarm 1: limit exceeded. a.oil went below 1, to 0."
    pump.bench.pipeline.reload(make_map({"a": {"channels": ["x", "y", "amps", "oil"]}}, classes=["ok", "worn", "hot"]))
    assert pump.run(1).told == ["raised 1", "cleared 1"]


def test_a_limit_that_is_tightened_is_the_same_alarm_and_one_with_no_reading_says_so():
    pump = Pump(limits=[{"channel": "a.oil", "below": 1}]).run(20, oil=0).run(5, oil=-3)
    pump.bench.pipeline.reload(Pump(limits=[{"channel": "a.oil", "below": 2, "hold": "10m"}]).sensor_map)
    assert (pump.run(500, oil=0).told, pump.level) == (["raised 1"], "alarm")
    assert list(readings(pump.run(50, oil=float("nan")).status["alarms"][0])) == [
        "a.oil went below 1, to -3.",
        "This cannot clear without a.oil, which is not watched now.",
    ]


def test_a_renamed_class_changes_only_the_cause():
    pump = Pump().run(20, WORN).answer("acknowledge", 1, None)
    pump.bench.pipeline.reload(Pump(classes=["ok", "bearing", "hot"], renamed={"worn": "bearing"}).sensor_map)
    assert pump.run(5, amps=0).run(100, WORN).told[2:] == ["named 1"]
    assert [(each["cause"], bool(each["acknowledged"])) for each in pump.status["alarms"]] == [("bearing", True)]


def test_faults_that_take_turns_under_hold_are_an_alarm():
    pump = Pump(hold="30s").run(40)
    for _ in range(10):
        pump.run(10, WORN).run(10, WORN, y=30)
    assert (pump.status["current"]["prediction"], pump.level) == ("unknown", "alarm")


def test_with_hold_a_fault_is_an_alarm_as_soon_as_it_is_published():
    assert Pump(hold="0s").run(10).run(1, WORN).told == ["raised 1"]


def test_an_outage_is_a_warning_after_ten_minutes():
    pump = Pump().run(10).wait(500).run(600).wait(500)
    assert pump.told == []
    [raised] = pump.wait(HOUR).bench.events(*LIFE)
    assert raised.time == pytest.approx(pump.time - HOUR - 500 + 600, abs=10)
    assert event_text(raised) == "Warning 1: no answer for too long. Nothing comes from a."
    assert pump.run(700, amps=0).told == ["raised 1", "cleared 1"]


def test_a_service_that_was_stopped_or_is_silenced_is_not_blind_meanwhile():
    pump = Pump().run(10).restart(10 * HOUR).wait(500)
    pump.bench.pipeline.watch.silence(pump.time * 10**6, (pump.time + HOUR) * 10**6)
    assert pump.wait(HOUR + 500).told == []
    assert pump.wait(200).told == ["raised 1"]


def test_unknown_answers_are_a_warning_that_outlasts_stops():
    pump = Pump(blind_after="1m").run(20)
    for _ in range(3):
        pump.run(100, x=float("nan"), y=float("nan")).run(200, amps=0)
    [raised] = pump.bench.events(*LIFE)
    assert (raised.details["cause"], raised.details["reason"]) == ("blind", "missing")
    assert pump.run(700).told == ["raised 1", "cleared 1"]
