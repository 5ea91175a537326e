"""Limits, `running` and silence, which need no learner."""

import pytest

from edge_runtime.common.micros import micros
from edge_runtime.status.event_text import event_text
from edge_runtime.status.text import warning_lines
from sensor_adapters.errors import InputError
from sensor_adapters.readings import Reading
from tests.pipeline.parts import Bench, frozen, make_map

LIMIT = {"limits": [{"channel": "a.x", "above": 80, "below": -5}]}


def played(values, run=None, start=0, **task):
    run = run or Bench(make_map(**task), updates=[frozen()])
    return run.play(*(Reading(time, "a", {"x": value}) for time, value in enumerate(values, start)))


def alarms(run):
    return [(each.time, each.event[6:]) for each in run.events("limit_exceeded", "limit_cleared")]


def test_a_limit_holds_with_no_model_and_does_not_chatter():
    run = played([70, 81, 79, 82, 70, 70, 70, -6], Bench(make_map(**LIMIT)))
    assert alarms(run) == [(1, "exceeded"), (6, "cleared"), (7, "exceeded")]
    assert event_text(run.events("limit_exceeded")[0]) == "Limit exceeded: a.x is above 80 or below -5, at 81."
    assert "Alarm 1: limit exceeded, since" in " ".join(warning_lines(run.pipeline.status()))


def test_a_limit_waits_for_its_hold_time():
    run = played([90, 90, 70, 90, 90, 90, 90], limits=[{"channel": "a.x", "above": 80, "hold": 2}])
    assert alarms(run) == [(5, "exceeded")]


def test_a_limit_may_be_on_a_feature_and_a_misspelt_one_is_said():
    limits = [{"channel": "a.x.max", "above": 80}, {"channel": "a.x.peek", "above": 80}]
    run = played([0, 0, 0, 100, 0], window=4, limits=limits)
    assert alarms(run) == [(3, "exceeded")]
    assert "No sensor has the feature a.x.peek" in " ".join(warning_lines(run.pipeline.status()))


def test_an_alarm_outlasts_a_restart_and_is_not_repeated():
    second = Bench(make_map(**LIMIT))
    second.pipeline.restore(played([90, 90], **LIMIT).pipeline.state())
    assert alarms(played([90, 70, 70, 70], second, start=2)) == [(5, "cleared")]


def test_off_comes_at_once_whatever_is_held_and_also_for_a_window_in_which_it_started():
    run = played([5, 5, 5, 0, 0, 5, 5, 5], hold=60, running={"channel": "a.x", "above": 1})
    assert [each.prediction for each in run.predictions] == ["high"] * 3 + ["off"] * 2 + ["high"] * 3
    run = played([0, 0, 9, 9, 9, 9], window=3, running={"channel": "a.x", "above": 1})
    assert [frame.stamp for frame in run.frames] == [4, 5]


def test_in_a_silence_nothing_is_learned_or_alarmed_and_it_outlasts_a_restart():
    first, second = played([5], **LIMIT), Bench(make_map(**LIMIT))
    first.pipeline.watch.rules.silence(0, micros(4))
    second.pipeline.restore(first.pipeline.state())
    played([90] * 4, second, start=1)
    assert [each.prediction for each in second.predictions] == ["unknown"] * 3 + ["high"]
    assert (alarms(second), [frame.stamp for frame in second.frames]) == ([(4, "exceeded")], [4])
    assert [each.time for each in second.events("silence_ended")] == [4]


@pytest.mark.parametrize(
    ("task", "cause"),
    [
        ({"running": {"channel": "a.y", "above": 1}}, "there is no a.y"),
        ({"limits": [{"channel": "a.x.max", "above": 1}]}, "there is no a.x.max"),
        ({"limits": [{"channel": "a.x"}]}, "`above`, `below` or both"),
        ({"limits": [{"channel": "a.x", "above": 1, "below": 9}]}, "must be the smaller one"),
        ({"classes": []}, "unless the task has a `baseline`"),
        ({"classes": ["on", "off"], "running": {"channel": "a.x", "above": 1}}, "no class"),
    ],
)
def test_a_bad_rule_is_refused_with_its_cause(task, cause):
    with pytest.raises(InputError, match=cause):
        make_map(**task)


def test_an_alarm_ends_when_its_limit_is_changed():
    run = played([90, 90], **LIMIT)
    run.pipeline.reload(make_map(limits=[{"channel": "a.x", "above": 95}]))
    assert [name for _, name in alarms(played([90, 90], run, start=2))] == ["exceeded", "cleared"]


def test_time_with_no_readings_does_not_count_towards_a_hold():
    run = played([70, 90], limits=[{"channel": "a.x", "above": 80, "hold": 30}])
    assert alarms(played([90, 70], run, start=100)) == []
