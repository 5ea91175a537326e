"""The level of a machine."""

import json

import pytest

from edge_runtime.status.attention import LEVELS, UNREADABLE, assess
from sensor_adapters.errors import InputError
from tests.pipeline.parts import make_map
from tests.support.statuses import SOURCE, in_overlap, known_states, status_of

STATES = known_states()
WELL = STATES["well"].status


@pytest.mark.parametrize("state", STATES)
def test_each_state_has_its_level_and_its_reason(state):
    status, *expected = STATES[state]
    condition = assess(status)
    assert [condition["level"], condition["prediction"], next(iter(condition["notes"]), None)] == expected


def test_sensors_are_counted_also_where_none_was_ever_online():
    assert [assess(STATES[name].status)["sensors"] for name in ("unplugged", "dead")] == ["0 of 1", "1 of 2"]


def test_nothing_old_is_shown_as_current():
    fault = STATES["fault"].status
    later_keys = ("current", "faults", "healthy", "handover", "alarms")
    first_release = {key: fault[key] for key in fault if key not in later_keys}
    for status in (fault | {"running": False}, WELL | {"current": None}, first_release):
        condition = assess(status)
        assert (condition["level"], condition["prediction"], condition["confidence"]) == ("blind", None, None)
        assert UNREADABLE not in condition["notes"]


@pytest.mark.parametrize(
    ("classes", "task", "levels"),
    [
        (("pass", "fail"), {}, ["attention", "attention"]),
        (("pass", "fail"), {"faults": ["fail"]}, ["ok", "alarm"]),
        (("walking", "sitting", "running"), {}, ["attention", "attention"]),
        (("walking", "sitting"), {"faults": []}, ["ok", "ok"]),
        (("idle", "worn", "Normal"), {}, ["ok", "alarm"]),
        (("ok", "idle"), {"faults": ["idle"]}, ["ok", "alarm"]),
    ],
)
def test_a_class_is_well_or_a_fault_only_where_the_map_shows_that(classes, task, levels):
    assert [assess(status_of(x, classes=classes, **task))["level"] for x in (-3, 3)] == levels


def test_an_alarm_stands_with_no_prediction_and_an_earlier_release_has_one_for_each_sign():
    assert assess(STATES["fault"].status | {"current": None})["level"] == "alarm"
    for name in ("fault", "unfamiliar", "limit"):
        assert assess({key: each for key, each in STATES[name].status.items() if key != "alarms"})["level"] == "alarm"


def test_a_lost_broker_is_named_before_its_sensors():
    lost = {"sources": {"plant": SOURCE | {"connected": False}}}
    for name, level in ("outage", "blind"), ("dead", "attention"):
        condition = assess(STATES[name].status | lost)
        assert (condition["level"], condition["notes"][0]) == (level, "not connected: plant")


def test_a_misspelt_fault_is_refused_as_it_would_make_the_real_one_ok():
    with pytest.raises(InputError, match=r"'hihg' is not in task\.classes"):
        make_map(faults=["hihg"])


@pytest.mark.parametrize(
    ("changes", "level"),
    [
        ({"behind": ["a"]}, "blind"),
        ({"indistinguishable": ["worn"]}, "blind"),
        ({"baseline": {"done": False, "learned": 1, "needed": 9}}, "blind"),
        ({"episodes": [{"ended": False}]}, "attention"),
        ({"episodes": [{"ended": True}]}, "ok"),
        ({"missing_channels": {"a": ["x"]}}, "attention"),
        ({"unproven": ["worn"]}, "attention"),
        ({"unlabelled": ["worn"]}, "attention"),
        ({"label_requests": [{}]}, "attention"),
        ({"silent_until": WELL["time"], "current": WELL["current"] | {"prediction": "unknown"}}, "attention"),
        ({"problems": {"disk": "full"}}, "attention"),
        ({"sources": {"plant": SOURCE | {"connected": False}}}, "attention"),
        (in_overlap(WELL, "untested"), "ok"),
        (in_overlap(WELL, "unproven", seconds=7200), "attention"),
        (in_overlap(WELL, "unnamed"), "attention"),
        (status_of(running={"channel": "a.x", "above": 0}), "ok"),
    ],
)
def test_what_else_needs_a_look(changes, level):
    condition = assess(WELL | changes)
    assert condition["level"] == level
    assert UNREADABLE not in condition["notes"]


def test_no_value_raises_or_turns_a_fault_into_ok():
    fault = in_overlap(STATES["fault"].status, "unproven")
    for junk in (None, True, -1, 10**400, float("nan"), "x", [], [None], [[]], {}, {"a": None}, {"a": {}}):
        assert assess(junk)["level"] == "blind"
        changes = [{key: junk} for key in fault]
        changes += [{part: fault[part] | {key: junk}} for part in ("current", "handover") for key in fault[part]]
        for change in changes:
            condition = assess(fault | change)
            assert condition["level"] in LEVELS[:-1], change
            json.dumps(condition, allow_nan=False)
